#include "fit/src/formats/hs3/origin.h"

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <string>
#include <utility>

namespace stitch::fit::hs3 {
namespace {

using support::in_quotes;
using support::Json;

// The major and the minor number.
using RootVersion = std::pair<int, int>;
constexpr RootVersion kDraftRoot{6, 28};
constexpr RootVersion kFirstStandardRoot{6, 30};
constexpr RootVersion kLatestRoot{6, 40};
// What ROOT 6.28 gives as the version of the standard. Nothing else wrote that draft.
constexpr std::string_view kDraft = "0.1.90";
constexpr std::string_view kWayOut =
    "if you know what the file means, choose a dialect (--dialect)";

std::string text_of(const Json& version) {
  return version.is_number() ? fmt::format("{}", version.number()) : version.string();
}

// 0.2, and 0.2.0 to 0.2.9.
bool is_known_standard(std::string_view version) {
  if (version.starts_with('v')) version.remove_prefix(1);
  return version == "0.2" || (version.starts_with("0.2.") && version.size() == 5 &&
                              version.back() >= '0' && version.back() <= '9');
}

// ROOT spells its versions "6.28.12", "6.28/12" and "v6-28-12". Anything else gives 0.0.
RootVersion root_version(const Json& json) {
  const std::string text = json.is_number() ? fmt::format("{:.2f}", json.number()) : json.string();
  const char* const end = text.data() + text.size();
  RootVersion version;
  const char* next =
      std::from_chars(text.data() + (text.starts_with('v') ? 1 : 0), end, version.first).ptr;
  if (next != end) std::from_chars(next + 1, end, version.second);
  return version;
}

}  // namespace

Origin read_origin(const Json& root, Dialect dialect) {
  Origin origin{.is_roofit = dialect == Dialect::kRooFit};
  const std::optional<Json> metadata = root.find("metadata");
  if (!metadata) return origin;
  const bool is_auto = dialect == Dialect::kAuto;

  std::optional<Json> root_release;
  for (const Json& package : metadata->items_at("packages")) {
    const std::string& name = package.is_string() ? package.string() : package.name();
    if (name == "stitch") origin.is_own = true;
    if (name != "ROOT" && name != "root") continue;
    if (is_auto) origin.is_roofit = true;
    if (package.is_object()) root_release = package.find("version");
  }

  const std::optional<Json> standard = metadata->find("hs3_version");
  const bool is_draft = origin.is_roofit && standard && text_of(*standard) == kDraft;
  if (is_auto && standard && !is_draft && !is_known_standard(text_of(*standard))) {
    standard->fail(fmt::format(
        "{} is not among the known versions of HS3, which are 0.2 to 0.2.9, and {} from ROOT; {}",
        in_quotes(text_of(*standard)), kDraft, kWayOut));
  }
  origin.is_root_628 = is_draft;
  if (!origin.is_roofit || !root_release) return origin;

  const RootVersion version = root_version(*root_release);
  if (version == kDraftRoot || version >= kFirstStandardRoot) {
    origin.is_root_628 = version == kDraftRoot;
    origin.is_later_root = version > kLatestRoot;
  } else if (is_auto) {
    root_release->fail(fmt::format(
        "what ROOT {} means by a file is not known; export it with ROOT 6.28, or 6.30 or later, or "
        "{}",
        in_quotes(text_of(*root_release)), kWayOut));
  }
  return origin;
}

}  // namespace stitch::fit::hs3
