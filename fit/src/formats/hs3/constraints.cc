#include "fit/src/formats/hs3/constraints.h"

#include <fmt/format.h>
#include <stitch/fit/constraints.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/formats/hs3/densities/distributions.h"
#include "fit/src/formats/hs3/densities/shapes.h"

namespace stitch::fit::hs3 {
namespace {

NameSet constrained_names(const Json& distribution, const Document& document) {
  NameSet names;
  for (const Json& variate : variates_of(distribution, document)) names.insert(variate.string());
  return names;
}

bool cuts_gaussian(Range range, double centre, double width) {
  constexpr double kNegligibleBeyond = 7;
  return std::min(centre - range.lower, range.upper - centre) < kNegligibleBeyond * width;
}

// Likewise for the counts about `count`, which have a longer tail on the right.
bool cuts_poisson(Range range, double count) {
  constexpr double kDeviations = 7;
  constexpr double kTail = 20;
  const double reach = kDeviations * std::sqrt(count);
  return range.lower > std::max(0.0, count - reach) || range.upper < count + reach + kTail;
}

Observable sole_variate(const Json& distribution, const Document& document) {
  const NameSet names = constrained_names(distribution, document);
  if (names.size() == 1) return observable_named(*names.begin(), document);
  distribution.fail(
      "is paired with one number, but has {} variables; give it point data with an axis",
      names.size());
}

// Whether it is a Gaussian or a Poisson distribution of `x` that the range leaves whole, and so
// needs no integral.
bool is_plain_measurement(const Json& json, const Observable& x, double measured, Scope& scope) {
  const bool is_poisson = constrains_as(json, AsConstraint::kPoisson);
  if (!is_poisson && !constrains_as(json, AsConstraint::kGaussian)) return false;
  if (!json.at("x").is_string() || json.at("x").string() != x.name()) return false;
  const Range range = x.ranges()[0];
  if (is_poisson) return !cuts_poisson(range, measured);
  const Quantity width = scope(json.at("sigma"));
  return range == Range() ||
         (scope.document.is_settled(width) && !cuts_gaussian(range, measured, width.value()));
}

// The constant variable that a shape is normalised over, if there is one.
std::optional<Parameter> measured_variable(const Hs3Shape& shape, const Document& document) {
  const Quantity& first = shape.values[0];
  const Hs3Form& form = shape.family->hs3;
  // A parameter of the channels stays one, unless the shape has no form that could take it.
  const bool needs_number = form.cost.empty() && form.constraint != AsConstraint::kLocation;
  for (const Parameter& parameter : first.parameters()) {
    const Variable* variable = document.variable(parameter.name());
    const bool is_usable = needs_number ? parameter.is_fixed() : document.is_settled(parameter);
    if (!is_usable || variable == nullptr) continue;
    if (first.is(parameter) || variable->is_global) return parameter;
  }
  return std::nullopt;
}

double poisson_count(const Json& json, double given, Document& document) {
  if (const auto rounds = json.find("integer"))
    return rounds->boolean() ? std::floor(given) : given;
  if (document.origin.is_root_628 && given != std::floor(given)) {
    document.flag_ambiguity(
        json, fmt::format("ROOT 6.28 does not record whether the count {} was rounded down", given),
        "add 'integer' as true or false");
  }
  return given;
}

class ConstraintReader {
 public:
  ConstraintReader(Document& document, hist::Spec& spec) : document_(document), spec_(spec) {}

  // Adds each constraint in `distribution`, unless it has been added.
  void add(const Json& distribution) {
    if (added_.contains(distribution.name())) return;
    const Part part = DistributionReader(scope_)(distribution);
    if (part.histfactory) distribution.fail("a HistFactory channel cannot be a constraint");
    for (const auto& entry : part.constraints) {
      const Json& json = entry.second;
      if (added_.insert(entry.first).second) json.blame([&] { add_single(json, scope_); });
    }
  }

  void add_measurement(const Measurement& measured) {
    const Json& distribution = measured.distribution;
    const Observable x =
        measured.variable ? *measured.variable : sole_variate(distribution, document_);
    added_.insert(distribution.name());
    document_.read_distributions.insert(distribution.name());
    distribution.blame([&] {
      Scope scope(document_, {{x.name(), measured.value}});
      if (is_plain_measurement(distribution, x, measured.value, scope)) {
        return add_single(distribution, scope);
      }
      add_density(distribution, x, measured.value);
    });
  }

  std::vector<Loss> losses;

 private:
  void add_single(const Json& json, Scope& scope) {
    if (is_multivariate_normal(json)) {
      return losses.push_back(read_multivariate_constraint(json, scope));
    }
    if (family_of(json) == nullptr) {
      const NameSet names = constrained_names(json, document_);
      const Variable* x = names.size() == 1 ? document_.variable(*names.begin()) : nullptr;
      if (x == nullptr || !x->value || !x->is_const.value_or(false)) {
        json.fail("depends on no observable, and has no one constant variable to be a constraint");
      }
      return add_density(json, observable_named(*names.begin(), document_), *x->value);
    }
    Hs3Shape shape = read_shape(json, scope);
    std::vector<Quantity>& a = shape.values;
    const Hs3Form& form = shape.family->hs3;
    if (form.constraint == AsConstraint::kNothing) return;
    if (form.constraint == AsConstraint::kGaussian) {
      const bool is_x_measured = document_.is_settled(a[0]);
      if (add_gaussian(a[is_x_measured ? 1 : 0], a[is_x_measured ? 0 : 1], a[2])) return;
    }
    if (form.constraint == AsConstraint::kPoisson && document_.is_settled(a[0])) {
      const double count = poisson_count(json, a[0].value(), document_);
      const Variable* x = document_.variable(a[0].name());
      // A sum over whole numbers cannot normalise a count that is not one.
      if (x != nullptr && x->is_global && count == std::floor(count) &&
          cuts_poisson(x->limits.value_or(Range()), count)) {
        return add_density(json, observable_named(a[0].name(), document_), count);
      }
      return add_poisson(a[1], count);
    }
    if (const std::optional<Parameter> x = measured_variable(shape, document_)) {
      const bool is_unbounded = std::isinf(x->lower()) && std::isinf(x->upper());
      if (form.cost.empty() || form.constraint == AsConstraint::kUnnormalised || !is_unbounded) {
        return add_density(json, observable_named(x->name(), document_), x->value());
      }
    }
    if (form.constraint == AsConstraint::kLocation) {
      // With a parameter for x, this is the density of an offset from it that was measured as 0.
      a[1] = a[1] - a[0];
      a[0] = Observable("offset");
      return losses.push_back(constraint(shape.density(), 0));
    }
    if (form.cost.empty()) {
      json.fail("depends on no observable; as a constraint, this type needs a constant variable");
    }
    losses.push_back(custom_loss(formula_in(form.cost, form.keys, a)));
  }

  bool add_gaussian(const Quantity& quantity, const Quantity& measured, const Quantity& width) {
    if (!document_.is_settled(measured)) return false;
    const double error = width.value();
    if (!(error > 0)) throw ModelError(fmt::format("the width is {}, but must be positive", error));
    const Variable* variable = document_.variable(measured.name());
    const bool is_cut = variable != nullptr &&
                        cuts_gaussian(variable->limits.value_or(Range()), measured.value(), error);
    if (is_cut && !variable->is_global) {
      document_.note(
          "The limits of {} do not cut off its Gaussian, as no analysis lists it as a global "
          "observable.",
          in_quotes(measured.name()));
    }
    if (is_cut && variable->is_global) {
      const Observable x = observable_named(measured.name(), document_);
      losses.push_back(constraint(gaussian(x, quantity, width), measured.value()));
    } else if (!document_.is_settled(width)) {
      losses.push_back(
          constraint(gaussian(Observable("measured"), quantity, width), measured.value()));
    } else if (const std::optional<hist::Input> input = spec_.find(quantity)) {
      spec_.gaussian_constraints.push_back({*input, measured.value(), error});
    } else {
      losses.push_back(gaussian_constraint(quantity, measured.value(), error));
    }
    return true;
  }

  void add_poisson(const Quantity& mean, double count) {
    hist::check_counts({count});
    const detail::QuantityNode& node = node_of(mean);
    for (std::size_t i = 0; i < 2 && node.kind == QuantityKind::kProduct; ++i) {
      const std::optional<hist::Input> input = spec_.find(node.arguments[i]);
      const Quantity& scale = node.arguments[1 - i];
      if (input && document_.is_settled(scale)) {
        return spec_.poisson_constraints.push_back({*input, count, scale.value()});
      }
    }
    losses.push_back(poisson_constraint(mean, count));
  }

  void add_density(const Json& json, const Observable& x, double measured) {
    const std::string& variate = x.name();
    if (!x.contains(measured)) {
      json.fail("the measured {} is outside the range of {}", measured, in_quotes(variate));
    }
    Scope scope(document_, {{variate, x}});
    const Part part = DistributionReader(scope)(json);
    if (!part.density) json.fail("is not a density of {}", in_quotes(variate));
    if (document_.channel_parameters.contains(variate)) {
      document_.note("{} is taken at {} = {:g}, whatever that parameter becomes.",
                     in_quotes(json.name()), in_quotes(variate), measured);
    }
    losses.push_back(constraint(*part.density, measured));
    for (const auto& [name, further] : part.constraints) add(further);
  }

  Document& document_;
  hist::Spec& spec_;
  Scope scope_{document_};
  NameSet added_;
};

}  // namespace

std::vector<Loss> read_constraints(const std::vector<Measurement>& measurements,
                                   const std::vector<Json>& distributions, Document& document,
                                   hist::Spec& spec) {
  ConstraintReader reader(document, spec);
  for (const Measurement& measured : measurements) reader.add_measurement(measured);
  for (const Json& distribution : distributions) reader.add(distribution);
  return std::move(reader.losses);
}

}  // namespace stitch::fit::hs3
