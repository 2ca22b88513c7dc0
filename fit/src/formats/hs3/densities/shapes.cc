#include "fit/src/formats/hs3/densities/shapes.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>

#include <algorithm>
#include <ranges>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

using Values = std::vector<Quantity>;

// These types stand for no function of ours, and so have no name.

Density read_exp_polynomial(const Values& a) {
  const Quantity exponent = alias(polynomial_of(a[0], {a.begin() + 1, a.end()}), "exponent");
  // The shape has to mention its variable even if it is flat.
  return custom(formula("exp(exponent)", {exponent, a[0]}));
}

const Family kExpPolynomial({
    .signature = {.arguments = {"x", {"coefficients", Argument::kOptionalList}}},
    .hs3 = {.types = {"legacy_exp_poly_dist"},
            .keys = {"x", "coefficients"},
            .read = read_exp_polynomial},
});

const Family kDensityFunction({
    .signature = {.arguments = {"function"}},
    .hs3 = {.types = {"density_function_dist"},
            .keys = {"function"},
            .cost = "-log(function)",
            .constraint = AsConstraint::kUnnormalised,
            .read = [](const Values& a) { return custom(a[0]); }},
});

const Family kLogDensityFunction({
    .signature = {.arguments = {"function"}},
    .hs3 = {.types = {"log_density_function_dist"},
            .keys = {"function"},
            .cost = "-function",
            .constraint = AsConstraint::kUnnormalised,
            .read = [](const Values& a) { return custom(formula_in("exp(f)", {"f"}, a)); }},
});

Hs3Shape read_by_keys(const Json& json, Scope& scope) {
  Hs3Shape shape{family_of(json)};
  const Hs3Form& form = shape.family->hs3;
  std::vector<std::string_view> keys = form.keys;
  if (!form.flag.empty()) keys.push_back(form.flag);
  allow_fields(json, keys);
  for (const std::string_view key : std::span(keys).first(shape.family->single_count())) {
    shape.values.push_back(key == "expression" ? scope.expression(json.at(key))
                                               : scope(json.at(key)));
  }
  if (!shape.family->has_list()) return shape;
  const Json list = json.at(form.keys.back());
  // The integral of a polynomial takes terms in proportion to the square of their number.
  constexpr std::size_t kMaxCoefficients = 100;
  if (list.size() > kMaxCoefficients) {
    list.fail("there are over {} coefficients", kMaxCoefficients);
  }
  std::ranges::copy(scope.list(list), std::back_inserter(shape.values));
  return shape;
}

// The readers below are for types whose keys or meaning depend on who wrote the file.

// The standard gives a side's numbers by a key for both sides, or by one for each. RooFit leaves
// out those of a side without a tail.
Values two_sided_arguments(const Json& json, Scope& scope) {
  allow_fields(json, {"m", "m0", "sigma", "sigma_L", "sigma_R", "alpha", "alpha_L", "alpha_R", "n",
                      "n_L", "n_R"});
  Values arguments{scope(json.at("m")), scope(json.at("m0"))};
  for (const std::string side : {"_L", "_R"}) {
    const auto has = [&](const std::string& key) { return json.has(key) || json.has(key + side); };
    const auto value = [&](const std::string& key) {
      if (json.has(key) && json.has(key + side)) {
        json.fail("has both '{0}' and '{0}{1}'; remove one", key, side);
      }
      return scope(json.at(json.has(key) ? key : key + side));
    };
    const bool has_tail = has("alpha") || has("n") || type_of(json) == "crystalball_dist";
    arguments.insert(arguments.end(), {value("sigma"), has_tail ? value("alpha") : kInfinity,
                                       has_tail ? value("n") : 1.0});
  }
  return arguments;
}

bool may_be_negative(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  if (node.kind == QuantityKind::kNumber) return node.value < 0;
  if (node.kind != QuantityKind::kParameter) return true;
  return (node.is_fixed ? node.value : node.limits.lower) < 0;
}

// A negative alpha moves the tail of RooFit's one-tailed shape to the right. With two tails, only
// its size counts.
Hs3Shape read_two_sided(const Json& json, Scope& scope) {
  Values a = two_sided_arguments(json, scope);
  const bool has_right_tail = json.has("alpha") || json.has("alpha_R");
  if (!has_right_tail && may_be_negative(a[3])) {
    if (a[2].is(a[5]) || (is_number(a[2]) && is_number(a[5], a[2].value()))) {
      return {Family::by_name().at("crystal_ball"), {a.begin(), a.begin() + 5}};
    }
    if (a[3].observables().empty() && a[3].value() < 0) {
      json.at("alpha_L").fail("is negative; for a tail on the right, give 'alpha_R' and 'n_R'");
    }
  }
  for (const std::size_t alpha : {3, 6}) {
    if (!has_right_tail || !may_be_negative(a[alpha])) continue;
    a[alpha] = formula_in("abs(alpha)", {"alpha"}, {a[alpha]});
  }
  return {Family::by_name().at("double_crystal_ball"), std::move(a)};
}

Hs3Shape read_crystal_ball(const Json& json, Scope& scope) {
  return scope.document.origin.is_roofit ? read_by_keys(json, scope) : read_two_sided(json, scope);
}

// ROOT 6.28 wrote the arguments of its own class: the median, and the factor of one deviation.
Hs3Shape read_log_normal(const Json& json, Scope& scope) {
  if (!json.has("m0")) return read_by_keys(json, scope);
  allow_fields(json, {"x", "m0", "k"});
  return {family_of(json),
          {scope(json.at("x")), formula_in("log(m0)", {"m0"}, {scope(json.at("m0"))}),
           formula_in("abs(log(k))", {"k"}, {scope(json.at("k"))})}};
}

// ROOT 6.28 means exp(c x), and everything since means exp(-c x).
Hs3Shape read_exponential(const Json& json, Scope& scope) {
  Hs3Shape shape = read_by_keys(json, scope);
  if (scope.document.origin.is_root_628) shape.values[1] = -shape.values[1];
  return shape;
}

Hs3Shape read_bernstein(const Json& json, Scope& scope) {
  if (json.has("x") || !scope.document.origin.is_root_628) return read_by_keys(json, scope);
  json.fail("ROOT 6.28 has lost the variable of this polynomial; add it as 'x'");
}

Hs3Shape read_uniform(const Json& json, Scope& scope) {
  if (!json.has("x") || !json.at("x").is_array()) return read_by_keys(json, scope);
  allow_fields(json, {"x"});
  check_axis_count(json.at("x").size(), json.at("x"));
  return {family_of(json), scope.list(json.at("x"))};
}

Quantity integral_quantity(const std::vector<Parameter>& parameters,
                           std::function<Value(Stitcher&)> stitch) {
  auto node = std::make_shared<detail::QuantityNode>();
  node->kind = QuantityKind::kFunction;
  node->arguments.assign(parameters.begin(), parameters.end());
  node->stitch = std::move(stitch);
  return detail::Access::quantity(std::move(node));
}

}  // namespace

const Family* family_of(const Json& distribution) {
  const auto found = Family::by_hs3_type().find(type_or_none(distribution));
  return found == Family::by_hs3_type().end() ? nullptr : found->second;
}

bool constrains_as(const Json& distribution, AsConstraint constraint) {
  const Family* family = family_of(distribution);
  return family != nullptr && family->hs3.constraint == constraint;
}

Hs3Shape read_shape(const Json& json, Scope& scope) {
  static const std::map<std::string_view, Hs3Shape (*)(const Json&, Scope&)> kReaders{
      {"bernstein_poly_dist", read_bernstein},
      {"crystalball_dist", read_crystal_ball},
      {"crystalball_doublesided_dist", read_two_sided},
      {"exponential_dist", read_exponential},
      {"lognormal_dist", read_log_normal},
      {"uniform_dist", read_uniform}};
  const auto special = kReaders.find(type_of(json));
  if (special != kReaders.end()) return special->second(json, scope);
  if (family_of(json) != nullptr) return read_by_keys(json, scope);
  json.at("type").fail(
      "unknown distribution type {}; besides mixtures, products, extensions, histograms and "
      "HistFactory, the types are {}",
      in_quotes(type_of(json)), fmt::join(std::views::keys(Family::by_hs3_type()), ", "));
}

Density rate_density(const Quantity& rate) {
  const auto count = [rate](Stitcher& stitcher) {
    Integral integral{.subject = fmt::format("the integral of the rate '{}'", rate.name()),
                      .integrand = [&](const Point& at) { return Height{{}, stitcher(rate, at)}; }};
    for (const Observable& x : rate.observables()) {
      integral.spans.push_back(span_of(stitcher, x.name(), x.ranges()));
    }
    return value_of(integrate(stitcher, integral));
  };
  return extended(custom(rate), integral_quantity(rate.parameters(), count));
}

Quantity fraction_within(const Density& density, const std::map<std::string, Range>& window) {
  return integral_quantity(density.parameters(), [density, window](Stitcher& stitcher) {
    Box box;
    for (const auto& [name, range] : window) box.emplace(name, bounds_of(stitcher, range));
    return value_of(node_of(density).probability(stitcher, box, {}));
  });
}

Quantity formula_in(std::string_view text, const std::vector<std::string_view>& names,
                    const std::vector<Quantity>& arguments) {
  std::vector<Quantity> used;
  used.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    used.push_back(alias(arguments[i], std::string(names[i])));
  }
  return formula(std::string(text), std::move(used));
}

}  // namespace stitch::fit::hs3
