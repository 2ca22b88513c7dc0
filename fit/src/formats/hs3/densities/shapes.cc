#include "fit/src/formats/hs3/densities/shapes.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>

#include <algorithm>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

using Arguments = std::vector<Quantity>;

Observable as_observable(const Quantity& x) {
  if (node_of(x).kind == QuantityKind::kObservable) return detail::Access::observable(x);
  throw ModelError(fmt::format("this type needs an observable as its variable, but {} is not one",
                               x.name().empty() ? "its argument" : in_quotes(x.name())));
}

Arguments rest_of(const Arguments& a) { return {a.begin() + 1, a.end()}; }

// RooFit users write a Gaussian either way round.
Density make_gaussian(const Arguments& a) {
  return a[0].observables().empty() ? gaussian(a[1], a[0], a[2]) : gaussian(a[0], a[1], a[2]);
}

Density make_uniform(const Arguments& a) {
  std::vector<Density> factors;
  for (const Quantity& x : a) {
    if (!x.observables().empty()) factors.push_back(uniform(as_observable(x)));
  }
  return factors.size() == 1 ? factors[0] : product(std::move(factors));
}

Density make_argus(const Arguments& a) { return argus(a[0], a[1], a[2], a[3]); }
Density make_exp_polynomial(const Arguments& a) {
  const Quantity exponent = alias(polynomial_of(a[0], rest_of(a)), "exponent");
  // The shape has to mention its variable even if it is flat.
  return custom(formula("exp(exponent)", {exponent, a[0]}));
}
Density make_custom(const Arguments& a) { return custom(a[0]); }

const ShapeType* find_type(std::string_view type) {
  const auto found = std::ranges::find(shape_types(), type, &ShapeType::type);
  return found == shape_types().end() ? nullptr : &*found;
}

// The standard gives a side's numbers by a key for both sides, or by one for each. RooFit leaves
// out those of a side without a tail.
Arguments two_sided_arguments(const Json& json, Scope& scope) {
  allow_fields(json, {"m", "m0", "sigma", "sigma_L", "sigma_R", "alpha", "alpha_L", "alpha_R", "n",
                      "n_L", "n_R"});
  Arguments arguments{scope(json.at("m")), scope(json.at("m0"))};
  for (const std::string side : {"_L", "_R"}) {
    const auto has = [&](const std::string& key) { return json.has(key) || json.has(key + side); };
    const auto value = [&](const std::string& key) {
      if (json.has(key) && json.has(key + side)) {
        json.fail(fmt::format("has both '{0}' and '{0}{1}'; remove one", key, side));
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
Shape read_two_sided(const Json& json, Scope& scope) {
  Arguments a = two_sided_arguments(json, scope);
  const bool has_right_tail = json.has("alpha") || json.has("alpha_R");
  if (!has_right_tail && may_be_negative(a[3])) {
    const auto is_number = [](const Quantity& q) {
      return node_of(q).kind == QuantityKind::kNumber;
    };
    if (a[2].is(a[5]) || (is_number(a[2]) && is_number(a[5]) && a[2].value() == a[5].value())) {
      return {find_type("crystalball_dist"), {a.begin(), a.begin() + 5}};
    }
    if (a[3].observables().empty() && a[3].value() < 0) {
      json.at("alpha_L").fail("is negative; for a tail on the right, give 'alpha_R' and 'n_R'");
    }
  }
  for (const std::size_t alpha : {3, 6}) {
    if (!has_right_tail || !may_be_negative(a[alpha])) continue;
    a[alpha] = formula_in("abs(alpha)", {"alpha"}, {a[alpha]});
  }
  return {find_type("crystalball_doublesided_dist"), std::move(a)};
}

// ROOT 6.28 wrote the arguments of its own class: the median, and the factor of one deviation.
Shape read_log_normal_by_median(const Json& json, Scope& scope) {
  allow_fields(json, {"x", "m0", "k"});
  return {shape_type(json),
          {scope(json.at("x")), formula_in("log(m0)", {"m0"}, {scope(json.at("m0"))}),
           formula_in("abs(log(k))", {"k"}, {scope(json.at("k"))})}};
}

[[noreturn]] void fail_unknown_type(const Json& json) {
  std::vector<std::string_view> types;
  for (const ShapeType& shape : shape_types()) types.push_back(shape.type);
  json.at("type").fail(fmt::format(
      "unknown distribution type {}; besides mixtures, products, extensions, histograms and "
      "HistFactory, the types are {}",
      in_quotes(type_of(json)), fmt::join(types, ", ")));
}

}  // namespace

const std::vector<ShapeType>& shape_types() {
  constexpr std::string_view kGaussianCost = "0.5 * ((x - mean) / sigma)^2 + log(abs(sigma))";
  static const std::vector<ShapeType> kTypes{
      {"gaussian_dist", "gaussian", {"x", "mean", "sigma"}, "", make_gaussian, kGaussianCost},
      {"normal_dist", "gaussian", {"x", "mean", "sigma"}, "", make_gaussian, kGaussianCost},
      {"gauss_model_function",
       "gaussian",
       {"x", "mean", "sigma"},
       "",
       make_gaussian,
       kGaussianCost},
      {"bifurkated_gaussian_dist",
       "bifurcated_gaussian",
       {"x", "mean", "sigmaL", "sigmaR"},
       "",
       [](const Arguments& a) { return bifurcated_gaussian(a[0], a[1], a[2], a[3]); },
       "0.5 * ((x - mean) / (x < mean ? sigmaL : sigmaR))^2 + log(sigmaL + sigmaR)"},
      {"exponential_dist",
       "exponential",
       {"x", "c"},
       "",
       [](const Arguments& a) { return exponential(a[0], -a[1]); },
       "c * x - log(abs(c))"},
      {"lognormal_dist",
       "log_normal",
       {"x", "mu", "sigma"},
       "",
       [](const Arguments& a) { return log_normal(a[0], a[1], a[2]); },
       "0.5 * ((log(x) - mu) / sigma)^2 + log(x * abs(sigma))"},
      {"uniform_dist", "uniform", {}, "x", make_uniform, ""},
      {"polynomial_dist",
       "polynomial",
       {"x"},
       "coefficients",
       [](const Arguments& a) { return polynomial(a[0], rest_of(a)); },
       ""},
      {"legacy_exp_poly_dist", "exp_polynomial", {"x"}, "coefficients", make_exp_polynomial, ""},
      {"chebychev_dist",
       "chebyshev",
       {"x"},
       "coefficients",
       [](const Arguments& a) { return chebyshev(as_observable(a[0]), rest_of(a)); },
       ""},
      {"bernstein_poly_dist",
       "bernstein",
       {"x"},
       "coefficients",
       [](const Arguments& a) { return bernstein(as_observable(a[0]), rest_of(a)); },
       ""},
      {"ARGUS_dist", "argus", {"mass", "resonance", "slope", "power"}, "", make_argus, ""},
      {"argus_dist", "argus", {"mass", "resonance", "slope", "power"}, "", make_argus, ""},
      {"crystalball_dist",
       "crystal_ball",
       {"m", "m0", "sigma", "alpha", "n"},
       "",
       [](const Arguments& a) { return crystal_ball(a[0], a[1], a[2], a[3], a[4]); },
       ""},
      {"crystalball_doublesided_dist",
       "double_crystal_ball",
       {"m", "m0", "sigma_L", "alpha_L", "n_L", "sigma_R", "alpha_R", "n_R"},
       "",
       [](const Arguments& a) {
         return double_crystal_ball(a[0], a[1], {a[2], a[3], a[4]}, {a[5], a[6], a[7]});
       },
       ""},
      {"landau_dist",
       "landau",
       {"x", "mean", "sigma"},
       "",
       [](const Arguments& a) { return landau(a[0], a[1], a[2]); },
       ""},
      {"gamma_dist",
       "gamma",
       {"x", "gamma", "beta", "mu"},
       "",
       [](const Arguments& a) { return gamma(a[0], a[1], a[2], a[3]); },
       "(x - mu) / beta - (gamma - 1) * log((x - mu) / beta) + log(beta) + lgamma(gamma)"},
      {"poisson_dist",
       "poisson",
       {"x", "mean"},
       "",
       [](const Arguments& a) { return poisson(as_observable(a[0]), a[1]); },
       "mean - x * log(mean) + lgamma(x + 1)"},
      {"generic_dist", "custom", {"expression"}, "", make_custom, "-log(expression)"},
      {"density_function_dist", "custom", {"function"}, "", make_custom, "-log(function)"},
      {"log_density_function_dist",
       "custom",
       {"function"},
       "",
       [](const Arguments& a) { return custom(formula_in("exp(f)", {"f"}, a)); },
       "-function"},
  };
  return kTypes;
}

const ShapeType* shape_type(const Json& distribution) {
  return find_type(type_or_none(distribution));
}

bool Shape::has_observables() const { return !observables_of(arguments).empty(); }

bool Shape::is_symmetric() const {
  if (type->kind != "gaussian" || arguments[0].observables().empty()) return false;
  return !without(arguments[1].observables(), arguments[0].observables()).empty();
}

Density Shape::density() const { return type->make(arguments); }

Shape read_shape(const Json& json, Scope& scope) {
  const ShapeType* type = shape_type(json);
  if (type == nullptr) fail_unknown_type(json);
  if (type->kind == "double_crystal_ball" ||
      (type->kind == "crystal_ball" && !scope.document.origin.is_roofit)) {
    return read_two_sided(json, scope);
  }
  const bool is_root_628 = scope.document.origin.is_root_628;
  if (type->kind == "log_normal" && json.has("m0")) return read_log_normal_by_median(json, scope);
  if (type->kind == "bernstein" && is_root_628 && !json.has("x")) {
    json.fail("ROOT 6.28 has lost the variable of this polynomial; add it as 'x'");
  }
  std::vector<std::string_view> keys = type->keys;
  if (!type->list_key.empty()) keys.push_back(type->list_key);
  if (type->kind == "poisson") keys.emplace_back("integer");
  allow_fields(json, keys);

  Shape shape{type, {}};
  for (const std::string_view key : type->keys) {
    shape.arguments.push_back(key == "expression" ? scope.expression(json.at(key))
                                                  : scope(json.at(key)));
  }
  // ROOT 6.28 means exp(c x), and everything since means exp(-c x).
  if (type->kind == "exponential" && is_root_628) shape.arguments[1] = -shape.arguments[1];
  if (type->list_key.empty()) return shape;
  const Json list = json.at(type->list_key);
  const bool is_single = type->kind == "uniform" && !list.is_array();
  // The integral of a polynomial takes terms in proportion to the square of their number.
  constexpr std::size_t kMaxCoefficients = 100;
  if (type->list_key == "coefficients" && list.size() > kMaxCoefficients) {
    list.fail(fmt::format("there are over {} coefficients", kMaxCoefficients));
  }
  if (type->kind == "uniform" && !is_single) check_axis_count(list.size(), list);
  std::ranges::copy(is_single ? std::vector{scope(list)} : scope.list(list),
                    std::back_inserter(shape.arguments));
  return shape;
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
