#include "fit/src/formats/hs3/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

template <class T>
const T* lookup(const std::map<std::string, T>& objects, const std::string& name) {
  const auto found = objects.find(name);
  return found == objects.end() ? nullptr : &found->second;
}

const Json& resolve(const std::map<std::string, Json>& objects, const Json& reference,
                    std::string_view kind) {
  if (const Json* object = lookup(objects, reference.string())) return *object;
  reference.fail(fmt::format("no {} is named {}", kind, in_quotes(reference.string())));
}

std::optional<Json> named(const std::vector<Json>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Json::name);
  return found == items.end() ? std::nullopt : std::optional(*found);
}

// ROOT's HistFactory adds an Asimov data set, whose name sorts before that of the real data.
bool is_for_asimov_data(const Json& item) { return item.name().find("simov") != std::string::npos; }

}  // namespace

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
    axis.fail(fmt::format("the minimum {} is above the maximum {}", range.lower, range.upper));
  }
  return range;
}

Document::Document(const Json& json, const ModelOptions& options)
    : root(json),
      origin(read_origin(json, options.dialect)),
      is_taken_as_written_(options.as_written) {
  root.allow_keys({"metadata", "distributions", "functions", "data", "likelihoods", "domains",
                   "parameter_points", "analyses", "misc"});
  if (origin.is_later_root)
    note("The file is from a ROOT later than 6.40, and is read as one of 6.40.");
  for (const std::string& name : options.conditional) conditional.emplace(name, false);
  index_objects();
  choose_likelihood(options.measurement);
  read_domains();
  read_points();
}

void Document::index_objects() {
  for (const auto* section : {"distributions", "functions", "data", "likelihoods", "domains",
                              "parameter_points", "analyses"}) {
    if (const auto list = root.find(section)) list->require_distinct_names();
  }
  for (const Json& item : root.items_at("distributions")) distributions_.emplace(item.name(), item);
  for (const Json& item : root.items_at("data")) data_.emplace(item.name(), item);
  for (const Json& item : root.items_at("functions")) {
    if (distributions_.contains(item.name())) item.fail("a distribution has this name too");
    functions_.emplace(item.name(), item);
  }
}

void Document::choose_likelihood(const std::string& wanted) {
  const std::vector<Json> analyses = root.items_at("analyses");
  const std::vector<Json> likelihoods = root.items_at("likelihoods");
  const std::vector<Json>& choices = analyses.empty() ? likelihoods : analyses;
  if (choices.empty()) return;
  if (wanted.empty()) {
    const auto real = std::ranges::find_if_not(choices, is_for_asimov_data);
    const Json& chosen = real == choices.end() ? choices[0] : *real;
    (analyses.empty() ? likelihood : analysis) = chosen;
    if (choices.size() > 1) {
      note(fmt::format("Of {}, this is {}.", in_quotes(transformed(choices, &Json::name)),
                       in_quotes(chosen.name())));
    }
  } else {
    analysis = named(analyses, wanted);
    if (!analysis) likelihood = named(likelihoods, wanted);
    if (!analysis && !likelihood) {
      root.fail(fmt::format("no analysis or likelihood is named {}; there is {}", in_quotes(wanted),
                            in_quotes(transformed(choices, &Json::name))));
    }
  }
  if (!analysis) return;
  allow_fields(*analysis, {"likelihood", "parameters_of_interest", "domain", "domains", "init",
                           "prior", "aux_likelihood_terms"});
  likelihood = named(likelihoods, analysis->at("likelihood").string());
  if (!likelihood) analysis->at("likelihood").fail("no likelihood has this name");
  if (analysis->has("prior")) note("The analysis has a prior, which a likelihood leaves out.");
}

void Document::read_domains() {
  const std::vector<Json> domains = root.items_at("domains");
  const std::vector<Json> references =
      analysis ? domain_references(*analysis) : std::vector<Json>();
  const std::optional<Json> general = named(domains, "default_domain");
  if (general) read_domain(*general, true);
  std::map<std::string, Json> by_name;
  for (const Json& domain : domains) by_name.emplace(domain.name(), domain);
  std::set<std::string_view> done;
  for (const Json& reference : references) {
    const Json& domain = resolve(by_name, reference, "domain");
    if (done.insert(domain.name()).second) read_domain(domain, !origin.is_roofit);
  }
  // The standard leaves open where the ranges of observables are, so any domain may hold them.
  if (general) return;
  for (const Json& domain : domains) read_domain(domain, false);
}

void Document::read_domain(const Json& domain, bool overrides) {
  allow_fields(domain, {"axes"});
  if (domain.has("type") && type_of(domain) != "product_domain") {
    domain.at("type").fail(
        fmt::format("unknown type {}; only product_domain is known", in_quotes(type_of(domain))));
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
  const std::vector<Json> points = root.items_at("parameter_points");
  const std::optional<Json> general = named(points, "default_values");
  if (general) read_point(*general);
  if (const std::optional<Json> init = analysis ? analysis->find("init") : std::nullopt) {
    const std::optional<Json> point = named(points, init->string());
    if (!point)
      init->fail(fmt::format("no parameter point is named {}", in_quotes(init->string())));
    read_point(*point);
  } else if (!general && !points.empty()) {
    read_point(points[0]);
    if (points.size() > 1)
      note(fmt::format("The start values are {}.", in_quotes(points[0].name())));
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
    note(fmt::format("{} has the limits of its domain, not the other ones beside its value.",
                     in_quotes(entry.name())));
  }
}

Variable& Document::variable_at(const Json& place) {
  if (functions_.contains(place.name()) || distributions_.contains(place.name())) {
    place.fail("a function or a distribution has this name too");
  }
  return variables_.try_emplace(place.name(), Variable{place}).first->second;
}

const Json* Document::function(const std::string& name) const { return lookup(functions_, name); }

const Variable* Document::variable(const std::string& name) const {
  return lookup(variables_, name);
}

bool Document::is_defined(const std::string& name) const {
  return variables_.contains(name) || functions_.contains(name) || parameters_.contains(name) ||
         distributions_.contains(name) || observables.contains(name);
}

const Json& Document::distribution(const Json& reference) const {
  return resolve(distributions_, reference, "distribution");
}

const Json& Document::data(const Json& reference) const {
  return resolve(data_, reference, "data set");
}

Parameter Document::parameter(const std::string& name, const Json& place,
                              const std::optional<ParameterDefaults>& defaults) {
  if (const Parameter* known = lookup(parameters_, name)) return *known;
  if (observables.contains(name)) {
    place.fail(fmt::format("{} is an observable, but not one of this distribution's data",
                           in_quotes(name)));
  }
  if (distributions_.contains(name) || functions_.contains(name)) {
    place.fail(fmt::format("{} is a {}, which cannot stand here", in_quotes(name),
                           functions_.contains(name) ? "function" : "distribution"));
  }
  const Variable* known = variable(name);
  if (known == nullptr && !defaults) {
    place.fail(fmt::format("{} is not defined; add it to 'parameter_points' or 'functions'",
                           in_quotes(name)));
  }
  size.parameters.add(1, place);
  const Variable given = known != nullptr ? *known : Variable{place};
  // A file that lists a variable with no domain means it to be unbounded.
  const Range limits = given.limits.value_or(given.value || !defaults ? Range() : defaults->limits);
  double value = given.value.value_or(defaults ? defaults->value : 0);
  if (!given.value && !defaults) {
    const double middle = (limits.lower + limits.upper) / 2;
    value = std::isfinite(middle) ? middle : std::clamp(0.0, limits.lower, limits.upper);
    note(fmt::format("{} has no start value, and starts at {:g}.", in_quotes(name), value));
  }
  Parameter made =
      given.place.blame([&] { return Parameter(name, value, limits.lower, limits.upper); });
  if (!given.limits) make_limits_soft(made);
  if (given.is_const.value_or(!given.value && defaults && defaults->is_const)) made.fix();
  parameters_.emplace(name, made);
  return made;
}

void Document::note(std::string sentence) {
  if (noted_.insert(sentence).second) notes.push_back(std::move(sentence));
}

void Document::flag_ambiguity(const Json& place, std::string_view problem,
                              std::string_view remedy) {
  if (is_taken_as_written_) return note(fmt::format("Taken as written, though {}.", problem));
  place.fail(fmt::format("{}; {}, or take the file as written (--as-written)", problem, remedy));
}

bool Document::is_settled(const Quantity& quantity) const {
  return quantity.observables().empty() &&
         std::ranges::all_of(quantity.parameters(), [&](const Parameter& parameter) {
           return parameter.is_fixed() && !channel_parameters.contains(parameter.name());
         });
}

}  // namespace stitch::fit::hs3
