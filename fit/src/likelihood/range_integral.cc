#include "fit/src/likelihood/range_integral.h"

#include <fmt/format.h>
#include <stitch/fit/categories.h>
#include <stitch/ops/logic.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

/// `x` itself if the range leaves all of it.
Observable narrowed(const detail::DensityNode& density, const Observable& x,
                    const FitRange& range) {
  std::vector<Range> left = range.ranges_of(x);
  if (left == x.ranges()) return x;
  if (x.is_category() && !left.empty()) {
    std::vector<State> states = x.states();
    std::erase_if(states, [&](const State& one) { return !range.contains(x.name(), one.value); });
    return Category(x.name(), transformed(states, &State::value),
                    transformed(states, &State::label));
  }
  if (density.is_discrete(x.name())) {
    // Ends halfway between counts keep a single one, and lie on the edges of bins.
    for (Range& one : left) {
      one = {std::ceil(std::max(one.lower, 0.0)) - 0.5, std::floor(one.upper) + 0.5};
    }
  }
  std::erase_if(left, [](Range one) { return !(one.lower < one.upper); });
  if (!left.empty()) return {x.name(), std::move(left)};
  throw density.error(fmt::format("the fit range, {}, leaves nothing of '{}', which is in [{}, {}]",
                                  to_string(range), x.name(), x.lower(), x.upper()));
}

/// The ranges of `kept`, or for a category one for each run of its states among those of `whole`.
std::vector<Range> box_sides(const Observable& kept, const Observable& whole) {
  if (!whole.is_category()) return kept.ranges();
  std::vector<Range> runs;
  bool is_in_run = false;
  for (const Range& state : whole.ranges()) {
    const bool is_kept = kept.contains(state.lower);
    if (is_kept && !is_in_run) runs.push_back(state);
    if (is_kept) runs.back().upper = state.upper;
    is_in_run = is_kept;
  }
  return runs;
}

/// Whether its integral over any box would be a numeric one of its shape.
bool has_numeric_boxes(const detail::DensityNode& node) {
  const Family* family = node.description.family;
  return node.is_custom() || node.multiplies_parts() ||
         (family != nullptr && family->make == nullptr && !family->curve.integral &&
          !family->curve.log_total);
}

bool shares_name(const std::vector<Observable>& a, const std::vector<Observable>& b) {
  return without(a, b).size() < a.size();
}

}  // namespace

RangeIntegral::RangeIntegral(Density density, const FitRange& range)
    : density_(std::move(density)) {
  const detail::DensityNode& node = node_of(density_);
  const std::vector<Observable> own = node.observables();
  observables_ = transformed(own, [&](const Observable& x) { return narrowed(node, x, range); });
  if (std::ranges::equal(own, observables_, &Quantity::is)) return;

  // A sum keeps its arrays of components whole, where it has no factors to leave out.
  const bool is_discrete = node.is_discrete(own[0].name());
  const auto is_array_of_densities = [](const Density& part) {
    return component_count(node_of(part)).has_value();
  };
  const bool is_simple = node.coordinates().size() == 1 && !is_discrete &&
                         std::ranges::any_of(node.description.parts, is_array_of_densities);
  if (!is_simple && !node.coefficients().empty()) {
    split_sum(range);
  } else if (!node.factors().empty()) {
    split_product(range);
  } else {
    form_ = has_numeric_boxes(node) ? Form::kNumeric : Form::kBoxes;
    conditions_ = density_.conditions();
    if (!is_discrete || node.description.family == nullptr) return;
    form_ = Form::kCounts;
    DensityDescription description = node.description;
    description.arguments[0] = observables_[0];
    truncated_ = node.remake(std::move(description));
  }
}

void RangeIntegral::split_sum(const FitRange& range) {
  form_ = Form::kSum;
  coefficients_ = elements_of(node_of(density_).coefficients());
  add_conditions(observables_of(coefficients_));
  for (const Density& summand : node_of(density_).summands()) {
    add_conditions(parts_.emplace_back(summand, range).conditions_);
  }
}

void RangeIntegral::split_product(const FitRange& range) {
  form_ = Form::kProduct;
  std::vector<Density> backwards = node_of(density_).factors();
  std::ranges::reverse(backwards);
  for (const Density& factor : backwards) {
    if (shares_name(factor.observables(), conditions_)) {
      givers_.push_back(factor);
      add_conditions(factor.conditions());
    } else if (RangeIntegral part(factor, range); part.cuts()) {
      add_conditions(part.conditions_);
      parts_.push_back(std::move(part));
    }
  }
  conditions_ = without(conditions_, observables_);
}

void RangeIntegral::add_conditions(const std::vector<Observable>& more) {
  std::ranges::move(without(more, conditions_), std::back_inserter(conditions_));
}

std::vector<Box> RangeIntegral::boxes(const Stitcher& stitcher) const {
  std::vector<Box> all(1);
  const std::vector<Observable> own = density_.observables();
  for (std::size_t a = 0; a < own.size(); ++a) {
    const std::vector<Range> sides = box_sides(observables_[a], own[a]);
    for (const Box& box : std::exchange(all, {})) {
      for (const Range& side : sides)
        all.emplace_back(box)[own[a].name()] = bounds_of(stitcher, side);
    }
  }
  return all;
}

Height RangeIntegral::masked(const Point& point, Height height) const {
  for (const Observable& x : observables_) {
    const auto found = point.find(x.name());
    if (found == point.end() || node_of(density_).simulation(x.name()) == nullptr) continue;
    Value is_in;
    for (const auto& [lower, upper] : x.ranges()) {
      const Value here = found->second >= lower && found->second <= upper;
      is_in = is_in.empty() ? here : is_in || here;
    }
    height = only_where(is_in, height);
  }
  return height;
}

Height RangeIntegral::probability(Stitcher& stitcher, const Point& given) const {
  const detail::DensityNode& node = node_of(density_);
  if (form_ == Form::kWhole) return {{}, stitcher.constant(1)};
  if (form_ == Form::kProduct) return product_of_parts(stitcher, given);
  if (form_ == Form::kSum) {
    if (parts_.size() == 1) return parts_[0].probability(stitcher, given);
    const Height sum = sum_of_parts(stitcher, given);
    const std::optional<Quantity> total = node.expected_count();
    return total ? divided(sum, {{}, stitcher(*total)}) : sum;
  }
  Point point = restricted(given, conditions_);
  if (form_ == Form::kNumeric) {
    Integral part = shape_integral(stitcher, point);
    // It may be a faint tail of one summand, or zero.
    part.rows = Rows::kTogether;
    part.is_normalisation = false;
    const std::optional<Height> total = node.normalisation(stitcher, point);
    return divided(integrate(stitcher, part),
                   total ? *total : integrate(stitcher, node.shape_integral(stitcher, point)));
  }
  if (truncated_) {
    // The two distributions differ by that factor at each count in the range.
    point[observables_[0].name()] = stitcher.constant(std::ceil(observables_[0].lower()));
    return divided(node.density(stitcher, point), node_of(*truncated_).density(stitcher, point));
  }
  return sum_of(transformed(
      boxes(stitcher), [&](const Box& box) { return node.probability(stitcher, box, point); }));
}

Height RangeIntegral::density(Stitcher& stitcher, const Point& point) const {
  const detail::DensityNode& node = node_of(density_);
  if (form_ != Form::kNumeric)
    return divided(node.density(stitcher, point), probability(stitcher, point));
  const Height height = node.shape(stitcher, point);
  return divided(height, integrate(stitcher, shape_integral(stitcher, point)));
}

Integral RangeIntegral::shape_integral(Stitcher& stitcher, const Point& point) const {
  const detail::DensityNode& node = node_of(density_);
  Integral integral = node.shape_integral(stitcher, point);
  integral.subject = fmt::format("the integral of '{}' over the fit range", node.name());
  for (std::size_t a = 0; a < observables_.size(); ++a) {
    const Value events = integral.spans[a].events;
    integral.spans[a] = node.span(stitcher, observables_[a]);
    integral.spans[a].events = events;
  }
  integral.integrand = [this, shape = integral.integrand](const Point& at) {
    return masked(at, shape(at));
  };
  return integral;
}

// A sum never divides by its total yield, which may be zero.
Height RangeIntegral::count(Stitcher& stitcher) const {
  const detail::DensityNode& node = node_of(density_);
  if (form_ == Form::kSum) return sum_of_parts(stitcher, {});
  if (form_ != Form::kBoxes) {
    return scaled(probability(stitcher, {}), stitcher(node.expected_count().value()));
  }
  return sum_of(
      transformed(boxes(stitcher), [&](const Box& box) { return node.count_in(stitcher, box); }));
}

Height RangeIntegral::sum_of_parts(Stitcher& stitcher, const Point& given) const {
  return weighted_sum(
      transformed(parts_, [&](const auto& part) { return part.probability(stitcher, given); }),
      transformed(coefficients_, [&](const Quantity& one) { return stitcher(one, given); }));
}

Height RangeIntegral::product_of_parts(Stitcher& stitcher, const Point& given) const {
  std::vector<Span> spans;
  std::vector<Observable> integrated;
  for (const Density& giver : givers_) {
    for (const Observable& x : giver.observables()) {
      integrated.push_back(*std::ranges::find(observables_, x.name(), &Observable::name));
      spans.push_back(node_of(density_).span(stitcher, integrated.back()));
    }
  }
  const auto product_at = [&](const Point& point, bool is_within) {
    Height result;
    for (const RangeIntegral& part : parts_) {
      if (shares_name(part.conditions_, integrated) != is_within) continue;
      result = result * part.probability(stitcher, point);
    }
    return result;
  };
  if (givers_.empty()) return product_at(given, false);
  const auto integrand = [&](const Point& point) {
    Height result = product_at(point, true);
    for (const Density& giver : givers_) result = result * node_of(giver).density(stitcher, point);
    return masked(point, result);
  };
  const Height within = integrate(
      stitcher, {.subject = fmt::format("the integral of '{}' over the fit range", density_.name()),
                 .spans = std::move(spans),
                 .conditions = restricted(given, conditions_),
                 .integrand = integrand});
  return within * product_at(given, false);
}

}  // namespace stitch::fit
