#include <fmt/format.h>
#include <nettle/nettle-meta.h>

#include <algorithm>
#include <cstddef>

#include "fit/src/formats/readers.h"
#include "fit/src/model/lists.h"
#include "support/text/text.h"

namespace stitch::fit::files {
namespace {

std::string digest_of(const std::string& text, const nettle_hash& hash) {
  std::vector<std::max_align_t> context(1 + hash.context_size / sizeof(std::max_align_t));
  std::vector<std::uint8_t> bytes(hash.digest_size);
  hash.init(context.data());
  hash.update(context.data(), text.size(), reinterpret_cast<const std::uint8_t*>(text.data()));
  hash.digest(context.data(), bytes.size(), bytes.data());
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

// A patch addresses channels by number, so on another workspace it would apply, and be wrong.
void check_digests(const Json& digests, const Json& workspace) {
  digests.allow_keys({"sha256", "md5"});
  const std::string text = workspace.canonical_text();
  for (const nettle_hash* hash : {&nettle_sha256, &nettle_md5}) {
    const std::optional<Json> stated = digests.find(hash->name);
    if (!stated) continue;
    const std::string actual = digest_of(text, *hash);
    if (support::lower_case(stated->string()) == actual) continue;
    stated->fail("this patch set is for another workspace than the one given, whose digest is " +
                 actual);
  }
}

Json chosen_patch(const Json& patches, const std::string& wanted) {
  const std::vector<Json> all = patches.nonempty_items();
  const auto names =
      transformed(all, [](const Json& patch) { return patch.at("metadata").name(); });
  if (wanted.empty()) {
    if (all.size() == 1) return all[0];
    patches.fail("choose one of these patches by name: {}", in_quotes(names));
  }
  const auto count = std::ranges::count(names, wanted);
  if (count > 1) patches.fail("{} patches are named {}", count, in_quotes(wanted));
  if (count == 0) {
    patches.fail("no patch is named {}; there is {}", in_quotes(wanted), in_quotes(names));
  }
  return all[std::ranges::find(names, wanted) - names.begin()];
}

}  // namespace

Json apply_patches(Json document, const ModelOptions& options) {
  const Json original = document;
  bool has_set = false;
  for (const std::filesystem::path& path : options.patches) {
    const Json file = Json::read(path);
    if (file.is_array()) {
      document = document.patched(file);
      continue;
    }
    if (!file.is_object() || !file.has("patches")) {
      file.fail("neither a JSON patch, which is a list, nor a patch set, which has 'patches'");
    }
    has_set = true;
    check_pyhf_version(file);
    if (const auto digests = file.at("metadata").find("digests")) check_digests(*digests, original);
    document = document.patched(chosen_patch(file.at("patches"), options.patch_name).at("patch"));
  }
  if (!has_set && !options.patch_name.empty()) {
    original.fail("the patch {} is asked for, but no patch set is given",
                  in_quotes(options.patch_name));
  }
  return document;
}

}  // namespace stitch::fit::files
