#include "fit/src/model/decays/oscillating_decay.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <cmath>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/decays/decay_law.h"
#include "fit/src/model/decays/tag_sums.h"
#include "fit/src/model/integration/integral.h"

namespace stitch::fit {
namespace {

/// The places of the arguments. Widths, fractions, biases and the acceptance's coefficients follow.
enum DecayArgument : std::uint8_t {
  kTime,
  kFirstTerm,
  kLifetime = kFirstTerm + 4,
  kDeltaM,
  kDeltaGamma,
  kFirstWidth,
};

/// What a decay has besides its arguments.
struct DecayForm {
  std::size_t gaussian_count;
  std::vector<double> knots;
  bool is_two_sided;
  std::vector<Observable> conditions;

  [[nodiscard]] std::size_t first_fraction() const { return kFirstWidth + gaussian_count; }
  [[nodiscard]] std::size_t first_bias() const { return first_fraction() + gaussian_count - 1; }
  [[nodiscard]] std::size_t first_coefficient() const { return first_bias() + gaussian_count; }
};

/// The coefficients of the four functions. An empty one is zero.
using DecayCoefficients = std::array<Value, 4>;

Height weighted_terms(const DecayFunctions& functions, const DecayCoefficients& coefficients) {
  Value total;
  for (std::size_t k = 0; k < coefficients.size(); ++k) {
    if (coefficients[k].empty()) continue;
    const Value term = coefficients[k] * functions.terms[k];
    total = total.empty() ? term : total + term;
  }
  return {functions.log, total.empty() ? functions.log.graph().constant(0.0) : total};
}

Value positive_or_nan(const Value& test, const Value& value) {
  return value * select(stop_gradient(test) > 0.0, 1.0, std::nan(""));
}

class OscillatingDecay final : public detail::DensityNode {
 public:
  OscillatingDecay(DensityDescription made_by, DecayForm form)
      : DensityNode(std::move(made_by)), form_(std::move(form)) {}

  void check() const override {
    if (!is_observable(argument(kTime)) || time().is_category()) {
      throw error("t must be a continuous observable");
    }
    for (std::size_t i = kFirstTerm; i < description.arguments.size(); ++i) {
      const std::string& name = description.argument_names[i];
      require_scalar(argument(i), fmt::format("{}: '{}'", description.kind, name),
                     "give one element");
      if (has_name(argument(i).observables(), time().name())) {
        throw error(fmt::format("'{}' must not depend on the time '{}'", name, time().name()));
      }
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    std::vector<Observable> all = tags();
    all.insert(all.begin(), time());
    return all;
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return height_at(law_at(stitcher, point), point, coefficients_at(stitcher, point, {{}}));
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return divided(shape(stitcher, point), total(stitcher, point));
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    DecayCoefficients in_box;
    for (const TagValues& values : combinations_of(tags())) {
      Value is_inside = stitcher.graph().constant(Array::scalar(true));
      for (const auto& [name, value] : values) {
        const auto& [lower, upper] = box.at(name);
        if (!lower.empty()) is_inside = is_inside && lower <= value;
        if (!upper.empty()) is_inside = is_inside && upper >= value;
      }
      const DecayCoefficients own = coefficients_at(stitcher, given, {values});
      for (std::size_t k = 0; k < own.size(); ++k) {
        if (own[k].empty()) continue;
        const Value term = select(is_inside, own[k], 0.0);
        in_box[k] = in_box[k].empty() ? term : in_box[k] + term;
      }
    }
    const DecayFunctions areas = law_at(stitcher, given).integrals(box.at(time().name()));
    Height part = divided(weighted_terms(areas, in_box), total(stitcher, given));
    // Rounding can leave an empty bin, as where the acceptance is zero, a little below zero.
    const Value size = stop_gradient(value_of(part));
    part.factor = select(size < 0.0 && size > -1e-9, 0.0, part.factor);
    return part;
  }

  [[nodiscard]] Height marginal(Stitcher& stitcher, const std::string& kept,
                                const Point& point) const override {
    const DecayCoefficients summed =
        coefficients_at(stitcher, point, combinations_of(without(tags(), {Observable(kept)})));
    return divided(kept == time().name() ? height_at(law_at(stitcher, point), point, summed)
                                         : over_ranges(stitcher, point, summed),
                   total(stitcher, point));
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    if (observable != time().name()) return {};
    std::vector<ShapeHint> all = {{0.0, argument(kLifetime)}};
    for (std::size_t g = 0; g < form_.gaussian_count; ++g) {
      all.push_back({argument(form_.first_bias() + g), argument(kFirstWidth + g)});
    }
    return all;
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t place) const override {
    if (place >= form_.first_bias() && place < form_.first_coefficient()) {
      const bool is_exact = is_number(argument(kFirstWidth + place - form_.first_bias()), 0);
      return is_exact ? ArgumentUse::kEdge : ArgumentUse::kShape;
    }
    const bool is_term = place >= kFirstTerm && place < kLifetime;
    return is_term || place >= form_.first_fraction() ? ArgumentUse::kLinear : ArgumentUse::kShape;
  }
  [[nodiscard]] bool has_signed_shape() const override { return true; }

 private:
  [[nodiscard]] const Quantity& argument(std::size_t place) const {
    return description.arguments[place];
  }
  [[nodiscard]] Observable time() const { return detail::Access::observable(argument(kTime)); }

  /// The categories that it is a density of.
  [[nodiscard]] std::vector<Observable> tags() const {
    const auto first = description.arguments.begin();
    std::vector<Observable> found = observables_of({first + kFirstTerm, first + kLifetime});
    std::erase_if(found, [](const Observable& x) { return !x.is_category(); });
    return without(without(std::move(found), form_.conditions),
                   observables_of({first + kLifetime, description.arguments.end()}));
  }

  DecayLaw law_at(Stitcher& stitcher, const Point& point) const {
    const auto node = [&](std::size_t place) { return stitcher(argument(place), point); };
    const auto unless_zero = [&](std::size_t place) {
      return is_number(argument(place), 0) ? Value() : node(place);
    };
    DecayLaw law{.rate = reciprocal(node(kLifetime)),
                 .delta_m = unless_zero(kDeltaM),
                 .is_two_sided = form_.is_two_sided};
    Value slowest = law.rate;
    if (!is_number(argument(kDeltaGamma), 0)) {
      law.half_delta_gamma = 0.5 * node(kDeltaGamma);
      slowest = law.rate - abs(law.half_delta_gamma);
    }
    law.rate = positive_or_nan(slowest, law.rate);

    Value rest = stitcher.constant(1);
    for (std::size_t g = 0; g < form_.gaussian_count; ++g) {
      const Value fraction = g + 1 < form_.gaussian_count ? node(form_.first_fraction() + g) : rest;
      const Value width = unless_zero(kFirstWidth + g);
      law.smearings.push_back({fraction, node(form_.first_bias() + g),
                               width.empty() ? width : positive_or_nan(width, width)});
      rest = rest - fraction;
    }
    if (form_.knots.empty()) return law;
    law.acceptance = BSpline{form_.knots};
    for (std::size_t i = form_.first_coefficient(); i < description.arguments.size(); ++i) {
      law.acceptance->coefficients.push_back(node(i));
    }
    return law;
  }

  DecayCoefficients coefficients_at(Stitcher& stitcher, const Point& point,
                                    const std::vector<TagValues>& summed_over) const {
    DecayCoefficients result;
    for (std::size_t k = 0; k < result.size(); ++k) {
      result[k] = sum_over_tags(stitcher, argument(kFirstTerm + k), point, summed_over);
    }
    return result;
  }

  [[nodiscard]] Height height_at(const DecayLaw& law, const Point& point,
                                 const DecayCoefficients& coefficients) const {
    const Value& t = point.at(time().name());
    const Height height = weighted_terms(law.at(t), coefficients);
    return law.acceptance ? scaled(height, (*law.acceptance)(t)) : height;
  }

  Height over_ranges(Stitcher& stitcher, const Point& point,
                     const DecayCoefficients& coefficients) const {
    const DecayLaw law = law_at(stitcher, point);
    return sum_of(transformed(time().ranges(), [&](Range range) {
      return weighted_terms(law.integrals(bounds_of(stitcher, range)), coefficients);
    }));
  }

  Height total(Stitcher& stitcher, const Point& point) const {
    return over_ranges(stitcher, point, coefficients_at(stitcher, point, combinations_of(tags())));
  }

  DecayForm form_;
};

/// The resolution with at least one Gaussian, and a bias for each.
Resolution spelt_out(const std::string& kind, const Resolution& given) {
  Resolution result{elements_of(given.widths), elements_of(given.fractions),
                    elements_of(given.biases)};
  if (result.widths.empty()) result.widths = {0.0};
  const std::size_t count = result.widths.size();
  if (result.fractions.size() + 1 != count) {
    throw ModelError(fmt::format("{}: a resolution of {} Gaussians takes {} fractions, not {}",
                                 kind, count, count - 1, result.fractions.size()));
  }
  if (result.biases.size() <= 1) {
    result.biases.assign(count, result.biases.empty() ? 0.0 : Quantity(result.biases[0]));
  }
  if (result.biases.size() != count) {
    throw ModelError(fmt::format(
        "{}: the resolution has {} Gaussians, but {} biases; give one for all, or one for each",
        kind, count, result.biases.size()));
  }
  return result;
}

}  // namespace

Density make_decay(std::string kind, const Observable& t, const Quantity& lifetime,
                   const DecayTerms& terms, const DecayOptions& options) {
  const Resolution resolution = spelt_out(kind, options.resolution);
  DensityDescription description{
      .kind = std::move(kind),
      .arguments = {t, terms.cosh, terms.sinh, terms.cos, terms.sin, lifetime, options.delta_m,
                    options.delta_gamma},
      .argument_names = {"t", "cosh", "sinh", "cos", "sin", "lifetime", "delta_m", "delta_gamma"}};
  for (std::size_t i = kFirstTerm; i < kFirstWidth; ++i) {
    description.arguments[i] =
        per_component(description.arguments[i],
                      fmt::format("{}: '{}'", description.kind, description.argument_names[i]));
  }
  append_arguments(description, "widths", resolution.widths);
  append_arguments(description, "fractions", resolution.fractions);
  append_arguments(description, "biases", resolution.biases);
  DecayForm form{resolution.widths.size(), {}, options.two_sided, options.conditions};
  if (options.acceptance) {
    const Quantity x = options.acceptance->x();
    if (!is_observable(x) || x.name() != t.name()) {
      throw ModelError(
          fmt::format("{}: the acceptance must be a spline of '{}'", description.kind, t.name()));
    }
    form.knots = options.acceptance->knots();
    append_arguments(description, "acceptance", options.acceptance->coefficients());
  }
  const std::vector<Observable> others =
      observables_of({description.arguments.begin() + kFirstTerm, description.arguments.end()});
  if (const auto unused = without(options.conditions, others); !unused.empty()) {
    throw ModelError(fmt::format("{}: '{}' cannot be a condition, as no argument depends on it",
                                 description.kind, unused[0].name()));
  }
  return make_density<OscillatingDecay>(std::move(description), std::move(form));
}

Density oscillating_decay(const Observable& t, const Quantity& lifetime, const DecayTerms& terms,
                          const DecayOptions& options) {
  return make_decay("oscillating_decay", t, lifetime, terms, options);
}

}  // namespace stitch::fit
