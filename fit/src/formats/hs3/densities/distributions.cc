#include "fit/src/formats/hs3/densities/distributions.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>

#include <algorithm>
#include <utility>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/product.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

Part constraint_part(const Json& json) { return {.constraints = {{json.name(), json}}}; }

Part rate_part(const Quantity& rate) {
  Part part{.density = rate_density(rate)};
  const std::vector<Observable> observables = rate.observables();
  if (observables.size() == 1) return part;
  for (const Observable& x : observables) part.possible_conditions.insert(x.name());
  return part;
}

// A loss integrates all of a density over its bins or none of it. Only for a shape that is flat in
// each bin are the two the same.
void check_one_bin_rule(const Part& part, const Part& whole, const Json& reference) {
  if (!whole.is_integrated || part.is_integrated || !part.density) return;
  if (node_of(*part.density).is_piecewise_constant()) return;
  reference.fail(
      "this is taken at the bin centres, but another part is integrated over the bins; integrate "
      "the whole instead");
}

// Sums and products may repeat their variable as "x".
void check_stated_variables(const Json& json, const Part& whole) {
  const std::optional<Json> stated = json.find("x");
  if (!stated || !whole.density) return;
  for (const Json& name : stated->one_or_more()) {
    if (has_name(whole.density->observables(), name.string())) continue;
    name.fail("no part is a distribution of {}", in_quotes(name.string()));
  }
}

// Factors that share an observable, directly or through others.
struct Group {
  std::vector<const Part*> parts;
  std::vector<Observable> observables;

  [[nodiscard]] Density density() const {
    if (parts.size() == 1) return *parts[0]->density;
    return joint(transformed(parts, [](const Part* part) { return *part->density; }));
  }
};

void join_groups(std::vector<Group>& groups, const Part& part) {
  Group joined{{}, part.density->observables()};
  for (Group& group : groups) {
    const std::vector<Observable> further = without(group.observables, joined.observables);
    if (further.size() == group.observables.size()) continue;
    if (joined.parts.empty()) joined.parts.swap(group.parts);
    std::ranges::copy(std::exchange(group.parts, {}), std::back_inserter(joined.parts));
    std::ranges::copy(further, std::back_inserter(joined.observables));
  }
  std::erase_if(groups, [](const Group& group) { return group.parts.empty(); });
  joined.parts.push_back(&part);
  groups.push_back(std::move(joined));
}

// Each level holds the one below twice: at the events, and inside its integral.
void add_joint_level(Part& whole, const Json& json) {
  constexpr std::size_t kMaxDepth = 8;
  if (++whole.joint_depth <= kMaxDepth) return;
  json.fail(
      "products of factors that share an observable are nested more than {} deep; "
      "list the factors in one product",
      kMaxDepth);
}

Density weighted_sum(const Json& json, std::vector<Density> summands,
                     std::vector<Quantity> weights) {
  const std::optional<Json> flag = json.find("extended");
  if (weights.size() + 1 == summands.size() && !(flag && flag->boolean())) {
    return mixture(std::move(summands), std::move(weights));
  }
  if (weights.empty()) return extended_mixture(std::move(summands));
  if (weights.size() != summands.size()) {
    json.at("coefficients")
        .fail(
            "there are {} coefficients for {} summands; an extended mixture has as many, and any "
            "other may have one fewer",
            weights.size(), summands.size());
  }
  if (!flag || flag->boolean()) return extended_mixture(std::move(summands), std::move(weights));
  const Quantity total = sum_of(weights);
  weights.pop_back();
  for (Quantity& weight : weights) weight = weight / total;
  return mixture(std::move(summands), std::move(weights));
}

// The range of each observable in the domain that `name` names. As in RooFit, one that the domain
// does not list has its whole range.
std::map<std::string, Range> read_window(const Json& name, const Density& density,
                                         Document& document) {
  if (!density.conditions().empty()) {
    name.fail("a yield in a named range needs a density without conditions");
  }
  const Json& domain = resolve(document.domains, name, "domain");
  document.yield_windows.insert(name.string());
  const std::vector<Json> axes = domain.items_at("axes");
  std::map<std::string, Range> window;
  for (const Observable& x : density.observables()) {
    const Range whole{x.lower(), x.upper()};
    const auto axis = std::ranges::find(axes, x.name(), &Json::name);
    const Range range = axis == axes.end() ? whole : range_of(*axis, whole);
    if (range.lower < whole.lower || range.upper > whole.upper || range.lower == range.upper) {
      name.fail("this range is empty, or reaches past that of {}", in_quotes(x.name()));
    }
    if (node_of(density).is_discrete(x.name())) {
      name.fail("a yield in a named range cannot be read for the whole numbers {}",
                in_quotes(x.name()));
    }
    window.emplace(x.name(), range);
  }
  return window;
}

void add_strings(const Json& json, std::string_view key, std::vector<Json>& strings) {
  const std::optional<Json> value = json.find(key);
  if (!value) return;
  for (const Json& item : value->one_or_more()) {
    if (item.is_string()) strings.push_back(item);
  }
}

}  // namespace

DistributionReader::DistributionReader(Scope& scope) : scope_(scope) {
  for (const auto& [name, is_used] : scope.document.conditional) {
    if (scope.document.observables.contains(name)) conditions_.insert(name);
  }
}

const Part& DistributionReader::cached(const Json& distribution) {
  std::pair key(distribution.name(), conditions_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  scope_.document.read_distributions.insert(distribution.name());
  const TrailStep step(trail_, distribution);
  Part part = distribution.blame([&] { return read(distribution); });
  if (type_of(distribution) != "product_dist") open_if_named(distribution, part);
  // A part that only passes on another's density leaves it its name.
  if (part.density && (named_.insert(&node_of(*part.density)).second || part.size == 1)) {
    part.density->named(distribution.name());
  }
  return known_.emplace(std::move(key), std::move(part)).first->second;
}

Part DistributionReader::read(const Json& json) {
  const std::string& type = type_of(json);
  if (type == "histfactory_dist") return {.histfactory = json};
  if (type == "mixture_dist") return read_mixture(json);
  if (type == "product_dist") return read_product(json);
  if (type == "extend_pdf" || type == "rate_extended_dist" || type == "bincounts_extended_dist") {
    return read_extension(json);
  }
  if (type == "rate_density_dist" || type == "bincounts_density_dist") return read_rate(json);
  if (type == "fft_conv_pdf") return read_convolution(json);
  if (type == "weighted_sum_dist") return read_function_sum(json);
  if (type == "efficiency_product_pdf_dist") return read_efficiency(json);
  if (type == "binsampling" || type == "binsampling_dist") return read_sampled(json);
  if (type == "histogram_dist") return read_template(json);
  if (type == "decay_dist") return shape_part(read_decay(json, scope_));
  if (is_multivariate_normal(json)) {
    const std::optional<Density> normal = read_multivariate_density(json, scope_);
    return normal ? shape_part(*normal) : constraint_part(json);
  }
  const Hs3Shape shape = read_shape(json, scope_);
  const std::vector<Quantity>& a = shape.values;
  if (observables_of(a).empty()) return constraint_part(json);
  // A Gaussian may have observables of its own in both its x and its mean.
  const bool is_symmetric = constrains_as(json, AsConstraint::kGaussian) &&
                            !a[0].observables().empty() &&
                            !without(a[1].observables(), a[0].observables()).empty();
  return shape_part(shape.density(), is_symmetric);
}

void DistributionReader::add_member(const Part& part, const Json& reference, Part& whole) {
  constexpr std::size_t kMaxSize = 100'000;
  if (part.is_integrated) {
    whole.is_integrated = true;
    scope_.document.size.numbers.add(bin_count(part.axes), reference);
    whole.axes = part.axes;
  }
  whole.constraints.insert(part.constraints.begin(), part.constraints.end());
  whole.size += part.size;
  if (whole.size > kMaxSize) reference.fail("the model has over {} shapes", kMaxSize);
  scope_.document.size.terms.add(part.size, reference);
  whole.joint_depth = std::max(whole.joint_depth, part.joint_depth);
  whole.possible_conditions.insert(part.possible_conditions.begin(),
                                   part.possible_conditions.end());
  whole.likely_conditions.insert(part.likely_conditions.begin(), part.likely_conditions.end());
  for (const auto& [name, likely] : part.open_conditionals) {
    whole.open_conditionals[name].insert(likely.begin(), likely.end());
  }
  for (const auto& [name, is_surprising] : part.conditions_as_variables) {
    whole.conditions_as_variables[name] |= is_surprising;
  }
}

std::vector<Axis> DistributionReader::counted_axes(const Json& axes) {
  std::vector<Axis> list = read_axes(axes);
  scope_.document.size.numbers.add(bin_count(list), axes);
  return list;
}

const Density& DistributionReader::density_member(const Json& reference, Part& whole) {
  const Part& part = cached(scope_.document.distribution(reference));
  add_member(part, reference, whole);
  if (part.density) return *part.density;
  reference.fail("{} {}", in_quotes(reference.string()),
                 part.histfactory ? "is a HistFactory channel, which cannot stand here"
                                  : "depends on no observable of the data");
}

Part DistributionReader::read_mixture(const Json& json) {
  allow_fields(json, {"summands", "coefficients", "extended", "x"});
  const std::vector<Json> references = json.at("summands").nonempty_items();
  Part whole;
  const auto has_data = [&](const Json& reference) {
    const Part& part = cached(scope_.document.distribution(reference));
    return part.density || part.histfactory;
  };
  if (std::ranges::none_of(references, has_data)) return constraint_part(json);
  std::vector<Density> summands =
      transformed(references, [&](const Json& one) { return density_member(one, whole); });
  for (const Json& reference : references) {
    check_one_bin_rule(cached(scope_.document.distribution(reference)), whole, reference);
  }
  const std::optional<Json> weights = json.find("coefficients");
  whole.density = weighted_sum(json, std::move(summands),
                               weights ? scope_.list(*weights) : std::vector<Quantity>());
  check_stated_variables(json, whole);
  return whole;
}

Part DistributionReader::read_product(const Json& json) {
  allow_fields(json, {"factors", "x"});
  Part whole;
  std::vector<Group> groups;
  const std::vector<Json> references = json.at("factors").nonempty_items();
  const std::vector<Part> parts = read_factors(json);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Part& part = parts[i];
    const Json& reference = references[i];
    add_member(part, reference, whole);
    if ((part.histfactory && !groups.empty()) ||
        (whole.histfactory && (part.histfactory || part.density))) {
      reference.fail("a HistFactory channel can only be multiplied by constraints");
    }
    if (part.histfactory) whole.histfactory = part.histfactory;
    if (part.density) join_groups(groups, part);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) check_one_bin_rule(parts[i], whole, references[i]);
  const auto is_joint = [](const Group& group) { return group.parts.size() > 1; };
  if (std::ranges::any_of(groups, is_joint)) add_joint_level(whole, json);
  std::vector<Density> factors = transformed(groups, &Group::density);
  if (factors.size() == 1) whole.density = factors[0];
  if (factors.size() > 1) whole.density = product(std::move(factors));
  check_stated_variables(json, whole);
  return whole;
}

Part DistributionReader::read_extension(const Json& json) {
  const bool is_roofit = type_of(json) == "extend_pdf";
  const bool is_counts = type_of(json) == "bincounts_extended_dist";
  std::vector<std::string_view> keys{is_roofit ? "pdf" : "dist", is_roofit ? "norm" : "rate"};
  if (is_roofit) keys.emplace_back("range");
  if (is_counts) keys.emplace_back("axes");
  allow_fields(json, keys);
  Part whole{.is_integrated = is_counts};
  const Density& density = density_member(json.at(keys[0]), whole);
  Quantity yield = scope_(json.at(keys[1]));
  if (const std::optional<Json> range = json.find("range")) {
    yield = yield / fraction_within(density, read_window(*range, density, scope_.document));
  }
  // RooFit's yield multiplies the one that the density has already.
  const std::optional<Quantity> inner = node_of(density).expected_count();
  if (is_roofit && inner) yield = yield * *inner;
  whole.density = extended(density, yield);
  if (const auto axes = json.find("axes")) whole.axes = counted_axes(*axes);
  return whole;
}

Part DistributionReader::read_convolution(const Json& json) {
  allow_fields(json, {"conv_var", "pdf1", "pdf2", "ipOrder"});
  const Json variable = json.at("conv_var");
  Part whole;
  std::vector<Density> parts;
  for (const auto* key : {"pdf1", "pdf2"}) {
    const Density& part = parts.emplace_back(density_member(json.at(key), whole));
    const std::vector<Observable> used = node_of(part).coordinates();
    if (used.size() == 1 && used[0].name() == variable.string()) continue;
    json.at(key).fail("a part of a convolution has to depend on {} and on no other observable",
                      in_quotes(variable.string()));
  }
  whole.density = convolution(parts[0].observables()[0], parts[0], parts[1]);
  // The grid shifts RooFit's result by about a bin, and too small a buffer wraps its tails around.
  scope_.document.flag_ambiguity(
      json,
      fmt::format("RooFit's export does not record the grid and the buffer of the FFT in {}, so "
                  "its exact convolution can differ from RooFit's",
                  in_quotes(json.name())),
      "write the result as a formula");
  return whole;
}

Part DistributionReader::read_rate(const Json& json) {
  const bool is_counts = type_of(json) == "bincounts_density_dist";
  std::vector<std::string_view> keys{"x", "density"};
  if (is_counts) keys.emplace_back("axes");
  allow_fields(json, keys);
  Quantity rate = scope_(json.at("density"));
  // A flat rate does not mention its variables.
  for (const Json& x : variates_of(json, scope_.document)) {
    if (!has_name(rate.observables(), x.string())) rate = rate + 0.0 * scope_(x);
  }
  Part whole = rate_part(rate);
  whole.is_integrated = is_counts;
  if (is_counts) whole.axes = counted_axes(json.at("axes"));
  return whole;
}

Part DistributionReader::read_function_sum(const Json& json) {
  allow_fields(json, {"samples", "coefficients", "extended"});
  const std::size_t count = json.at("samples").nonempty_items().size();
  std::vector<Quantity> terms = scope_.list(json.at("samples"));
  std::vector<Quantity> weights = scope_.list(json.at("coefficients"));
  if (!weights.empty() && weights.size() + 1 == count) weights.push_back(1.0 - sum_of(weights));
  if (weights.size() != count) json.at("coefficients").fail("needs one per sample, or one fewer");
  for (std::size_t i = 0; i < count; ++i) terms[i] = weights[i] * terms[i];
  const bool is_extended = json.has("extended") && json.at("extended").boolean();
  if (is_extended) return rate_part(sum_of(terms));
  return shape_part(custom(sum_of(terms)));
}

Part DistributionReader::read_efficiency(const Json& json) {
  allow_fields(json, {"pdf", "eff"});
  Part whole;
  const Density& spectrum = density_member(json.at("pdf"), whole);
  const Quantity efficiency = scope_(json.at("eff"));
  if (spectrum.is_extended()) json.at("pdf").fail("extend the product, not its factor");
  whole.density = spectrum;
  if (efficiency.observables().empty()) return whole;
  add_joint_level(whole, json);
  std::vector<Observable> over = spectrum.observables();
  for (const Observable& x : unconditional(without(efficiency.observables(), over))) {
    if (has_name(spectrum.conditions(), x.name())) continue;
    whole.likely_conditions.insert(x.name());
    over.push_back(x);
  }
  for (const Observable& x : over) {
    if (over.size() > 1) whole.possible_conditions.insert(x.name());
  }
  whole.density = joint_over({spectrum, custom(efficiency)}, std::move(over));
  return whole;
}

Part DistributionReader::read_sampled(const Json& json) {
  allow_fields(json, {"pdf", "observable", "epsilon"});
  Part whole{.is_integrated = true};
  whole.density = density_member(json.at("pdf"), whole);
  const std::vector<Observable> observables = whole.density->observables();
  const std::optional<Json> sampled = json.find("observable");
  if (sampled && (observables.size() > 1 || observables[0].name() != sampled->string())) {
    sampled->fail("this has to be the only observable of the density");
  }
  return whole;
}

Part DistributionReader::read_template(const Json& json) {
  allow_fields(json, {"data"});
  const Json data = json.at("data");
  const Histogram histogram = read_histogram(data, counted_axes(data.at("axes")));
  std::vector<Observable> observables;
  for (const Json& axis : data.at("axes").items()) {
    const Quantity x = scope_(axis.at("name"));
    if (!is_observable(x)) axis.fail("is not an observable of the data");
    observables.push_back(detail::Access::observable(x));
  }
  return shape_part(histogram_template(std::move(observables), histogram));
}

std::vector<std::string> references_of(const Json& distribution) {
  std::vector<Json> strings;
  for (const auto* key :
       {"summands", "factors", "samples", "pdf", "pdf1", "pdf2", "dist", "resolutionModel"}) {
    add_strings(distribution, key, strings);
  }
  for (const Json& sample : distribution.items_at("samples")) {
    if (!sample.is_object()) continue;
    for (const Json& modifier : sample.items_at("modifiers")) {
      for (const auto* key : {"constraint", "constraint_name", "constraints"}) {
        add_strings(modifier, key, strings);
      }
    }
  }
  return transformed(strings, &Json::string);
}

std::vector<Json> variates_of(const Json& distribution, const Document& document) {
  std::vector<Json> variates;
  std::vector<const Json*> pending{&distribution};
  NameSet seen{distribution.name()};
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Json& json = *pending[next];
    const Family* family = family_of(json);
    if (family != nullptr && family->signature.arguments[0].name == "x") {
      add_strings(json, family->hs3.keys[0], variates);
    } else {
      for (const auto* key : {"x", "m", "mass", "t"}) add_strings(json, key, variates);
    }
    const std::optional<Json> data = json.find("data");
    for (const Json& axis : (data ? *data : json).items_at("axes"))
      add_strings(axis, "name", variates);
    if (type_or_none(json) == "histfactory_dist") continue;
    for (const std::string& name : references_of(json)) {
      const auto found = document.distributions.find(name);
      if (found != document.distributions.end() && seen.insert(name).second) {
        pending.push_back(&found->second);
      }
    }
  }
  return variates;
}

}  // namespace stitch::fit::hs3
