#include "fit/src/formats/hs3/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

// The major and the minor number.
using RootVersion = std::pair<int, int>;
constexpr RootVersion kDraftRoot{6, 28};
constexpr RootVersion kFirstStandardRoot{6, 30};
constexpr RootVersion kLatestRoot{6, 40};
// What ROOT 6.28 gives as the version of the standard. Nothing else wrote that draft.
constexpr std::string_view kDraft = "0.1.90";
constexpr std::string_view kWayOut =
    "if you know what the file means, choose a dialect (--dialect)";

std::string version_text(const Json& version) {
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

// ROOT's HistFactory adds an Asimov data set, whose name sorts before that of the real data.
bool is_for_asimov_data(const Json& item) { return item.name().find("simov") != std::string::npos; }

}  // namespace

const Json& resolve(const Objects& objects, const Json& reference, std::string_view kind) {
  const auto found = objects.find(reference.string());
  if (found != objects.end()) return found->second;
  reference.fail("no {} is named {}", kind, in_quotes(reference.string()));
}

void allow_fields(const Json& object, std::vector<std::string_view> keys) {
  keys.insert(keys.end(), {"name", "type", "title", "description", "comment", "tags", "dict"});
  object.allow_keys(keys);
}

const std::string& type_of(const Json& object) {
  if (!object.has("type") && object.has("name") && object.keys().size() == 1) {
    object.fail(
        "has no type, and nothing but its name: RooFit writes that for a class that it cannot "
        "export, so this part of the model is lost; replace it with a formula or another class, "
        "and export again");
  }
  return object.at("type").string();
}

std::string_view type_or_none(const Json& object) {
  return object.has("type") ? std::string_view(type_of(object)) : std::string_view();
}

std::vector<Json> domain_references(const Json& analysis) {
  std::vector<Json> references;
  for (const auto* key : {"domain", "domains"}) {
    if (const auto listed = analysis.find(key))
      std::ranges::copy(listed->one_or_more(), std::back_inserter(references));
  }
  return references;
}

Range range_of(const Json& axis, Range otherwise) {
  // ROOT spells infinity as 1e30 in places.
  constexpr double kRootInfinity = 1e30;
  const auto end = [&](std::string_view key, double fallback) {
    const std::optional<Json> json = axis.find(key);
    if (!json) return fallback;
    const double value = json->number();
    return std::abs(value) >= kRootInfinity ? std::copysign(kInfinity, value) : value;
  };
  const Range range{end("min", otherwise.lower), end("max", otherwise.upper)};
  if (range.lower > range.upper) {
    axis.fail("the minimum {} is above the maximum {}", range.lower, range.upper);
  }
  return range;
}

Document::Document(const Json& json, const ModelOptions& options)
    : root(json), is_taken_as_written_(options.as_written) {
  read_origin(options.dialect);
  root.allow_keys({"metadata", "distributions", "functions", "data", "likelihoods", "domains",
                   "parameter_points", "analyses", "misc"});
  for (const std::string& name : options.conditional) conditional.emplace(name, false);
  for (const auto& [name, function] : functions) {
    if (distributions.contains(name)) function.fail("a distribution has this name too");
  }
  choose_likelihood(options.measurement);
  read_domains();
  read_points();
}

void Document::read_origin(Dialect dialect) {
  origin.is_roofit = dialect == Dialect::kRooFit;
  const std::optional<Json> metadata = root.find("metadata");
  if (!metadata) return;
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
  const bool is_draft = origin.is_roofit && standard && version_text(*standard) == kDraft;
  if (is_auto && standard && !is_draft && !is_known_standard(version_text(*standard))) {
    standard->fail(
        "{} is not among the known versions of HS3, which are 0.2 to 0.2.9, and {} from ROOT; {}",
        in_quotes(version_text(*standard)), kDraft, kWayOut);
  }
  origin.is_root_628 = is_draft;
  if (!origin.is_roofit || !root_release) return;

  const RootVersion version = root_version(*root_release);
  if (version == kDraftRoot || version >= kFirstStandardRoot) {
    origin.is_root_628 = version == kDraftRoot;
    if (version > kLatestRoot) {
      note("The file is from a ROOT later than 6.40, and is read as one of 6.40.");
    }
  } else if (is_auto) {
    root_release->fail(
        "what ROOT {} means by a file is not known; export it with ROOT 6.28, or 6.30 or later, or "
        "{}",
        in_quotes(version_text(*root_release)), kWayOut);
  }
}

void Document::choose_likelihood(const std::string& wanted) {
  const Objects analyses = root.named_items_at("analyses");
  const Objects likelihoods = root.named_items_at("likelihoods");
  const std::vector<Json> choices = root.items_at(analyses.empty() ? "likelihoods" : "analyses");
  if (choices.empty()) return;
  const std::string listed = in_quotes(transformed(choices, &Json::name));
  std::string name = wanted;
  if (wanted.empty()) {
    const auto real = std::ranges::find_if_not(choices, is_for_asimov_data);
    name = (real == choices.end() ? choices[0] : *real).name();
    if (choices.size() > 1) note("Of {}, this is {}.", listed, in_quotes(name));
  }
  if (analyses.contains(name)) {
    analysis = analyses.at(name);
    allow_fields(*analysis, {"likelihood", "parameters_of_interest", "domain", "domains", "init",
                             "prior", "aux_likelihood_terms"});
    likelihood = resolve(likelihoods, analysis->at("likelihood"), "likelihood");
    if (analysis->has("prior")) note("The analysis has a prior, which a likelihood leaves out.");
  } else if (likelihoods.contains(name)) {
    likelihood = likelihoods.at(name);
  } else {
    root.fail("no analysis or likelihood is named {}; there is {}", in_quotes(name), listed);
  }
}

void Document::read_domains() {
  const bool has_default = domains.contains("default_domain");
  if (has_default) read_domain(domains.at("default_domain"), true);
  std::set<std::string_view> done;
  for (const Json& reference : analysis ? domain_references(*analysis) : std::vector<Json>()) {
    const Json& domain = resolve(domains, reference, "domain");
    if (done.insert(domain.name()).second) read_domain(domain, !origin.is_roofit);
  }
  // The standard leaves open where the ranges of observables are, so any domain may hold them.
  if (has_default) return;
  for (const Json& domain : root.items_at("domains")) read_domain(domain, false);
}

void Document::read_domain(const Json& domain, bool overrides) {
  allow_fields(domain, {"axes"});
  if (domain.has("type") && type_of(domain) != "product_domain") {
    domain.at("type").fail("unknown type {}; only product_domain is known",
                           in_quotes(type_of(domain)));
  }
  if (const auto axes = domain.find("axes")) axes->require_distinct_names();
  for (const Json& axis : domain.items_at("axes")) {
    allow_fields(axis, {"min", "max", "nbins", "edges", "const"});
    Variable& variable = variable_at(axis);
    if (overrides || !variable.limits) variable.limits = range_of(axis);
    if (const auto is_const = axis.find("const")) variable.is_const = is_const->boolean();
    if (domain.name().ends_with("_global_observables")) variable.is_global = true;
  }
}

void Document::read_points() {
  const Objects points = root.named_items_at("parameter_points");
  const bool has_default = points.contains("default_values");
  if (has_default) read_point(points.at("default_values"));
  if (analysis && analysis->has("init")) {
    read_point(resolve(points, analysis->at("init"), "parameter point"));
  } else if (!has_default && !points.empty()) {
    const Json first = root.at("parameter_points").items()[0];
    read_point(first);
    if (points.size() > 1) note("The start values are {}.", in_quotes(first.name()));
  }
}

void Document::read_point(const Json& point) {
  allow_fields(point, {"parameters"});
  // ROOT writes null for an empty list.
  if (point.at("parameters").is_null()) return;
  point.at("parameters").require_distinct_names();
  for (const Json& entry : point.at("parameters").items()) {
    allow_fields(entry, {"value", "const", "min", "max", "nbins", "err", "relErr"});
    Variable& variable = variable_at(entry);
    variable.place = entry;
    variable.value = entry.at("value").number();
    if (const auto is_const = entry.find("const")) variable.is_const = is_const->boolean();
    if (!entry.has("min") && !entry.has("max")) continue;
    if (!variable.limits) variable.limits = range_of(entry);
    if (range_of(entry, *variable.limits) == *variable.limits) continue;
    note("{} has the limits of its domain, not the other ones beside its value.",
         in_quotes(entry.name()));
  }
}

Variable& Document::variable_at(const Json& place) {
  if (functions.contains(place.name()) || distributions.contains(place.name())) {
    place.fail("a function or a distribution has this name too");
  }
  return variables.try_emplace(place.name(), Variable{place}).first->second;
}

const Variable* Document::variable(const std::string& name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : &found->second;
}

Range Document::limits_of(const std::string& name) const {
  const Variable* known = variable(name);
  return known != nullptr ? known->limits.value_or(Range()) : Range();
}

bool Document::is_defined(const std::string& name) const {
  return variables.contains(name) || functions.contains(name) || parameters_.contains(name) ||
         distributions.contains(name) || observables.contains(name);
}

const Json& Document::distribution(const Json& reference) const {
  return resolve(distributions, reference, "distribution");
}

Parameter Document::parameter(const std::string& name, const Json& place,
                              const std::optional<ParameterDefaults>& defaults) {
  if (const auto made = parameters_.find(name); made != parameters_.end()) return made->second;
  if (observables.contains(name)) {
    place.fail("{} is an observable, but not one of this distribution's data", in_quotes(name));
  }
  if (distributions.contains(name) || functions.contains(name)) {
    place.fail("{} is a {}, which cannot stand here", in_quotes(name),
               functions.contains(name) ? "function" : "distribution");
  }
  const Variable* known = variable(name);
  if (known == nullptr && !defaults) {
    place.fail("{} is not defined; add it to 'parameter_points' or 'functions'", in_quotes(name));
  }
  size.parameters.add(1, place);
  const Variable given = known != nullptr ? *known : Variable{place};
  // A file that lists a variable with no domain means it to be unbounded.
  const Range limits = given.limits.value_or(given.value || !defaults ? Range() : defaults->limits);
  double value = given.value.value_or(defaults ? defaults->value : 0);
  if (!given.value && !defaults) {
    const double middle = (limits.lower + limits.upper) / 2;
    value = std::isfinite(middle) ? middle : std::clamp(0.0, limits.lower, limits.upper);
    note("{} has no start value, and starts at {:g}.", in_quotes(name), value);
  }
  Parameter made =
      given.place.blame([&] { return Parameter(name, value, limits.lower, limits.upper); });
  if (!given.limits) make_limits_soft(made);
  if (given.is_const.value_or(!given.value && defaults && defaults->is_const)) made.fix();
  parameters_.emplace(name, made);
  return made;
}

void Document::flag_ambiguity(const Json& place, std::string_view problem,
                              std::string_view remedy) {
  if (is_taken_as_written_) return note("Taken as written, though {}.", problem);
  place.fail("{}; {}, or take the file as written (--as-written)", problem, remedy);
}

bool Document::is_settled(const Quantity& quantity) const {
  return quantity.observables().empty() &&
         std::ranges::all_of(quantity.parameters(), [&](const Parameter& parameter) {
           return parameter.is_fixed() && !channel_parameters.contains(parameter.name());
         });
}

}  // namespace stitch::fit::hs3
