#include "fit/src/hs3/constraints.h"

#include <fmt/format.h>
#include <stitch/fit/constraints.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/hs3/data.h"
#include "fit/src/hs3/distributions.h"
#include "fit/src/hs3/multivariate.h"
#include "fit/src/hs3/shapes.h"

namespace stitch::fit::hs3 {
namespace {

std::set<std::string> variate_names(const Json& distribution, const Document& document) {
  std::set<std::string> names;
  for (const Json& variate : variates_of(distribution, document)) names.insert(variate.string());
  return names;
}

bool cuts_gaussian(Range range, double centre, double width) {
  constexpr double kNegligibleBeyond = 7;
  return std::min(centre - range.lower, range.upper - centre) < kNegligibleBeyond * width;
}

// The constant variable that a shape is normalised over, if there is one.
std::optional<Parameter> measured_variable(const Shape& shape, const Document& document) {
  const Quantity& first = shape.arguments[0];
  for (const Parameter& parameter : first.parameters()) {
    const Variable* variable = document.variable(parameter.name());
    if (!parameter.is_fixed() || variable == nullptr) continue;
    if (first.is(parameter) || variable->is_global) return parameter;
  }
  return std::nullopt;
}

}  // namespace

void ConstraintReader::add(const Json& distribution) {
  if (added_.contains(distribution.name())) return;
  DistributionReader reader(scope_);
  const Part& part = reader(distribution);
  if (part.histfactory) distribution.fail("a HistFactory channel cannot be a constraint");
  for (const auto& entry : part.constraints) {
    const Json& json = entry.second;
    if (added_.insert(entry.first).second) json.blame([&] { add_single(json, scope_); });
  }
}

void ConstraintReader::add_measurement(const Json& distribution, double measured) {
  Document& document = scope_.document;
  const std::set<std::string> names = variate_names(distribution, document);
  if (names.size() != 1) {
    distribution.fail(fmt::format("is paired with one number, but has {} variables", names.size()));
  }
  const std::string& name = *names.begin();
  const ShapeType* type = shape_type(distribution);
  distribution.blame([&] {
    if (type == nullptr || (type->kind != "gaussian" && type->kind != "poisson")) {
      return add_density(distribution, name, measured);
    }
    Scope scope(document, {{name, measured}});
    const Observable x = observable_named(name, document);
    if (type->kind == "gaussian" &&
        cuts_gaussian(x.ranges()[0], measured, scope(distribution.at("sigma")).value())) {
      return add_density(distribution, name, measured);
    }
    add_single(distribution, scope);
  });
}

void ConstraintReader::add_single(const Json& json, Scope& scope) {
  if (type_of(json) == "multivariate_normal_dist") {
    return losses.push_back(MultivariateNormal(json, scope).constraint());
  }
  if (shape_type(json) == nullptr) {
    const std::set<std::string> names = variate_names(json, scope.document);
    const Variable* x = names.size() == 1 ? scope.document.variable(*names.begin()) : nullptr;
    if (x == nullptr || !x->value || !x->is_const.value_or(false)) {
      json.fail("depends on no observable, and has no one constant variable to be a constraint");
    }
    return add_density(json, *names.begin(), *x->value);
  }
  const Shape shape = read_shape(json, scope);
  const std::vector<Quantity>& a = shape.arguments;
  const std::string_view kind = shape.type->kind;
  if (kind == "uniform") return;
  if (kind == "gaussian") {
    const bool is_x_measured = is_constant(a[0]) && !spec_.find(a[0]);
    if (add_gaussian(a[is_x_measured ? 1 : 0], a[is_x_measured ? 0 : 1], a[2])) return;
  }
  if (kind == "poisson" && is_constant(a[0])) {
    const std::optional<Json> rounds = json.find("integer");
    return add_poisson(a[1], rounds && rounds->boolean() ? std::floor(a[0].value()) : a[0].value());
  }
  if (const std::optional<Parameter> x = measured_variable(shape, scope.document)) {
    const bool is_unbounded = std::isinf(x->lower()) && std::isinf(x->upper());
    if (shape.type->cost.empty() || kind == "custom" || !is_unbounded) {
      return add_density(json, x->name(), x->value());
    }
  }
  if (shape.type->cost.empty()) {
    json.fail("depends on no observable; as a constraint, this type needs a constant variable");
  }
  losses.push_back(custom_loss(formula_in(shape.type->cost, shape.type->keys, a)));
}

bool ConstraintReader::add_gaussian(const Quantity& quantity, const Quantity& measured,
                                    const Quantity& width) {
  if (!is_constant(measured)) return false;
  const double error = width.value();
  if (!(error > 0)) throw ModelError(fmt::format("the width is {}, but must be positive", error));
  const Variable* variable = scope_.document.variable(measured.name());
  if (variable != nullptr && variable->is_global &&
      cuts_gaussian(variable->limits.value_or(Range()), measured.value(), error)) {
    const Observable x = observable_named(measured.name(), scope_.document);
    losses.push_back(constraint(gaussian(x, quantity, width), measured.value()));
  } else if (!is_constant(width)) {
    losses.push_back(
        constraint(gaussian(Observable("measured"), quantity, width), measured.value()));
  } else if (const std::optional<hist::Input> input = spec_.find(quantity)) {
    spec_.gaussian_constraints.push_back({*input, measured.value(), error});
  } else {
    losses.push_back(gaussian_constraint(quantity, measured.value(), error));
  }
  return true;
}

void ConstraintReader::add_poisson(const Quantity& mean, double count) {
  hist::check_counts({count});
  const detail::QuantityNode& node = node_of(mean);
  for (std::size_t i = 0; i < 2 && node.kind == QuantityKind::kProduct; ++i) {
    const std::optional<hist::Input> input = spec_.find(node.arguments[i]);
    const Quantity& scale = node.arguments[1 - i];
    if (input && is_constant(scale) && !spec_.find(scale)) {
      return spec_.poisson_constraints.push_back({*input, count, scale.value()});
    }
  }
  losses.push_back(poisson_constraint(mean, count));
}

void ConstraintReader::add_density(const Json& json, const std::string& variate, double measured) {
  const Observable x = observable_named(variate, scope_.document);
  if (!x.contains(measured)) {
    json.fail(
        fmt::format("the measured {} is outside the range of {}", measured, in_quotes(variate)));
  }
  Scope scope(scope_.document, {{variate, x}});
  DistributionReader reader(scope);
  const Part& part = reader(json);
  if (!part.density) json.fail(fmt::format("is not a density of {}", in_quotes(variate)));
  losses.push_back(constraint(*part.density, measured));
  for (const auto& [name, further] : part.constraints) add(further);
}

}  // namespace stitch::fit::hs3
