#include "fit/src/model/integration/cuts/survey.h"

#include <stitch/stitch.h>

#include <algorithm>

namespace stitch::fit {
namespace {

using stitch::detail::Breakpoint;
using stitch::detail::Breakpoints;
using stitch::detail::Feature;
using stitch::detail::with_axes;

// Beyond this many, cuts are only crossed with the bounds.
constexpr std::size_t kMostCutsToPair = 24;
// A peak that passes many edges, as those of a template, smooths them out unless it is narrow, and
// then adapting finds them.
constexpr std::int64_t kMostEdgesForAPeak = 8;

Breakpoint edge_at(const Value& x) { return {x, 0, Feature::kEdge, !x.shape().is_scalar()}; }

bool is_long_list(const Breakpoint& point) {
  const Shape& shape = point.place.shape();
  return point.list_axes > 0 && (shape[shape.rank() - 1] > kMostEdgesForAPeak);
}

}  // namespace

bool has_peak(const Breakpoints& along) {
  const auto is_peak = [](const auto& one) {
    return one.feature == stitch::detail::Feature::kPeak;
  };
  return std::ranges::any_of(along.solved, is_peak) || std::ranges::any_of(along.unsolved, is_peak);
}

Survey::Survey(Stitcher& stitcher, const Integral& integral) : graph_(stitcher.graph()) {
  Point point = integral.conditions;
  for (const auto& [name, condition] : point) {
    if (!condition.shape().is_scalar()) form_.conditions.push_back(condition);
  }
  for (const Span& span : integral.spans) {
    point[span.name] = variables_.emplace_back(stitcher.placeholder(span.name, {1}));
  }
  const Stitcher::Scope scope(stitcher, {.survey = this});
  height_ = integral.integrand(point);
  if (!height_.log.empty()) form_.exponents.push_back(height_.log);
  if (!height_.factor.empty()) form_.factors.push_back(height_.factor);
}

Breakpoints Survey::along(std::size_t span) const {
  stitch::detail::Form form = form_;
  form.others.insert(form.others.end(), variables_.begin(), variables_.end());
  Breakpoints features = stitch::detail::breakpoints(form, variables_[span]);
  features.is_complete &= is_complete_;
  return features;
}

Height Survey::add_integral(Stitcher& stitcher, const Integral& inner) {
  is_plain_ = false;
  Survey own(stitcher, inner);
  while (!own.variables_.empty()) {
    const Value x = own.variables_.back();
    own.variables_.pop_back();
    if (!inner.is_smooth && !inner.spans[own.variables_.size()].is_sum()) {
      stitch::detail::Form form = own.form_;
      form.conditions.insert(form.conditions.end(), own.variables_.begin(), own.variables_.end());
      own.add_crossings(inner.spans[own.variables_.size()], stitch::detail::breakpoints(form, x));
    }
    own.form_.others.push_back(x);
  }
  std::ranges::copy(own.form_.zeros, std::back_inserter(form_.zeros));
  std::ranges::copy(own.form_.others, std::back_inserter(form_.others));
  std::ranges::copy(own.searched_edges_, std::back_inserter(searched_edges_));
  is_complete_ &= own.is_complete_;
  return own.height_;
}

void Survey::add_features(const Value& x, const Breakpoints& features) {
  is_plain_ = false;
  is_complete_ &= features.is_complete;
  for (const Breakpoint& point : features.solved) add_crossing(edge_at(x), point);
  for (const stitch::detail::Equation& equation : features.unsolved) {
    if (equation.is_extremum) continue;
    form_.zeros.push_back(
        {equation.residual(with_axes(x, equation.list_axes), 0), equation.feature});
  }
}

void Survey::add_crossings(const Span& span, Breakpoints features) {
  for (const Value& bound : {span.bounds.lower, span.bounds.upper}) {
    if (!bound.empty()) add_features(bound, features);
  }
  is_complete_ &= features.is_complete;
  for (const stitch::detail::Equation& equation : features.unsolved) {
    if (!equation.is_conditional || equation.feature != Feature::kEdge) continue;
    searched_edges_.push_back(equation.residual(graph_.constant(0.0), 0));
  }
  std::vector<Breakpoint>& points = features.solved;
  for (const Range& gap : span.gaps) {
    for (const double end : {gap.lower, gap.upper}) points.push_back(edge_at(graph_.constant(end)));
  }
  if (points.size() > kMostCutsToPair) is_complete_ = false;
  for (std::size_t i = 0; i < points.size() && points.size() <= kMostCutsToPair; ++i) {
    for (std::size_t j = 0; j < i; ++j) add_crossing(points[i], points[j]);
  }
}

void Survey::add_crossing(const Breakpoint& one, const Breakpoint& other) {
  // The list axes of `b` go after those of `a`, so it can have rows only if `a` has no list.
  const auto can_lead = [](const Breakpoint& a, const Breakpoint& b) {
    return a.is_conditional && (a.list_axes == 0 || !b.is_conditional);
  };
  const auto [a, b] = can_lead(one, other) ? std::tie(one, other) : std::tie(other, one);
  if (!can_lead(a, b)) return;
  const Feature feature = a.feature == b.feature ? a.feature : Feature::kPeak;
  if (feature == Feature::kPeak && (is_long_list(a) || is_long_list(b))) {
    is_complete_ = false;
  } else {
    form_.zeros.push_back({with_axes(a.place, b.list_axes) - b.place, feature});
  }
}

}  // namespace stitch::fit
