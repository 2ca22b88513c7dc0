#include <fmt/format.h>
#include <nettle/md5.h>
#include <nettle/sha2.h>

#include <algorithm>
#include <array>

#include "fit/src/formats/readers.h"
#include "support/text/text.h"

namespace stitch::fit::files {
namespace {

template <std::size_t kSize, class Context>
std::string digest_of(const std::string& text, void (*start)(Context*),
                      void (*add)(Context*, std::size_t, const std::uint8_t*),
                      void (*finish)(Context*, std::size_t, std::uint8_t*)) {
  Context context{};
  std::array<std::uint8_t, kSize> bytes{};
  start(&context);
  add(&context, text.size(), reinterpret_cast<const std::uint8_t*>(text.data()));
  finish(&context, kSize, bytes.data());
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

// A patch addresses channels by number, so on another workspace it would apply, and be wrong.
void check_digests(const Json& digests, const Json& workspace) {
  digests.allow_keys({"sha256", "md5"});
  const std::string text = workspace.canonical_text();
  const auto check = [](const Json& stated, const std::string& actual) {
    if (support::lower_case(stated.string()) == actual) return;
    stated.fail(
        fmt::format("this patch set is for another workspace than the one given, whose "
                    "digest is {}",
                    actual));
  };
  if (const auto stated = digests.find("sha256")) {
    check(*stated, digest_of<SHA256_DIGEST_SIZE>(text, sha256_init, sha256_update, sha256_digest));
  }
  if (const auto stated = digests.find("md5")) {
    check(*stated, digest_of<MD5_DIGEST_SIZE>(text, md5_init, md5_update, md5_digest));
  }
}

Json chosen_patch(const Json& patches, const std::string& wanted) {
  const std::vector<Json> all = patches.nonempty_items();
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Json& patch : all) names.push_back(patch.at("metadata").name());
  if (wanted.empty()) {
    if (all.size() == 1) return all[0];
    patches.fail(fmt::format("choose one of these patches by name: {}", in_quotes(names)));
  }
  const auto count = std::ranges::count(names, wanted);
  if (count > 1) patches.fail(fmt::format("{} patches are named {}", count, in_quotes(wanted)));
  if (count == 0) {
    patches.fail(
        fmt::format("no patch is named {}; there is {}", in_quotes(wanted), in_quotes(names)));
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
    original.fail(fmt::format("the patch {} is asked for, but no patch set is given",
                              in_quotes(options.patch_name)));
  }
  return document;
}

}  // namespace stitch::fit::files
