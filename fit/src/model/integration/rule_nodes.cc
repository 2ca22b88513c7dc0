#include "fit/src/model/integration/rule_nodes.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit {
namespace {

// A node keeps this far from its cut, relative to the cut's size, so that rounding cannot put it on
// a singularity or across a step.
constexpr double kClearance = 0x1p-48;

/// The same numbers without derivatives. They are computed once, and not within each loop that
/// uses them, which keeps those loops short to compile.
Value stored(const Value& value) {
  static const UserOp kCopy(
      {.name = "stored", .compute = [](const std::vector<Array>& inputs) { return inputs; }});
  return kCopy({stop_gradient(value)})[0];
}

Value both(const Value& a, const Value& b) { return a.empty() ? b : a && b; }

void set_samples(const RuleNodes& nodes) {
  Height shifted = nodes.integrand;
  Value scale = nodes.x.graph().constant(0.0);
  if (!shifted.log.empty()) {
    // A singularity at a point that is only checked must not set the scale.
    const Value log = select(shifted.log < kInfinity, shifted.log, std::nan(""));
    std::tie(shifted, scale) = rescaled_rows({log, shifted.factor});
  }
  Quadrature& quadrature = *nodes.quadrature;
  quadrature.samples = value_of(shifted) * nodes.lengths;
  Extents rows = extents(quadrature.samples);
  rows.pop_back();
  quadrature.scales = broadcast_to(scale, rows);
}

}  // namespace

Height RuleNodes::sum() const {
  return sum_over_nodes(integrand, quadrature->inputs.back() * lengths);
}

bool has_rows(const Integral& integral) {
  const auto is_array = [](const Value& v) { return !v.empty() && !v.shape().is_scalar(); };
  return std::ranges::any_of(integral.conditions,
                             [&](const auto& entry) { return is_array(entry.second); }) ||
         std::ranges::any_of(integral.spans, [&](const Span& span) {
           return is_array(span.bounds.lower) || is_array(span.bounds.upper);
         });
}

RuleNodes stitch_rule(Stitcher& stitcher, const Integral& integral,
                      const std::vector<stitch::detail::Breakpoints>& features) {
  RuleNodes nodes{std::make_shared<Quadrature>()};
  Quadrature& quadrature = *nodes.quadrature;
  quadrature.subject = integral.subject;
  quadrature.options.rows = integral.rows;
  quadrature.is_fully_cut = std::ranges::all_of(features, [&](const auto& along) {
    return along.is_complete && (features.size() == 1 || !along.is_coupled);
  });

  const Value weights = stitcher.placeholder("weights", {kDynamic});
  Point point = with_node_axis(integral.conditions);
  Value counts;  // False for nodes in a gap, or in a piece without length.
  for (std::size_t a = 0; a < features.size(); ++a) {
    const Span& span = integral.spans[a];
    const Cuts cuts(stitcher, span, features[a]);
    quadrature.axes.push_back({cuts, quadrature.is_fully_cut ? Value() : span.events});
    const auto add_input = [&](const char* name, DType dtype) {
      return quadrature.inputs.emplace_back(stitcher.placeholder(name, weights.shape(), dtype));
    };
    const Value near = gather(cuts.values(), add_input("near cuts", DType::kInt64), -1);
    Value length = gather(cuts.values(), add_input("far cuts", DType::kInt64), -1) - near;
    const Value offset = add_input("fractions", DType::kFloat64) * length;
    const Value least = stop_gradient(select(length > 0.0, kClearance, -kClearance) * abs(near));
    Value x = near + select(abs(offset) > abs(least), offset, least);
    if (cuts.are_fixed()) {
      x = stored(x);
      length = stored(length);
    }
    point[span.name] = x;

    counts = both(counts, length != 0.0);
    for (const Range& gap : span.gaps) counts = counts && (x <= gap.lower || x >= gap.upper);
    nodes.lengths = a == 0 ? abs(length) : nodes.lengths * abs(length);
    if (a == 0) nodes.x = x;
  }
  quadrature.inputs.push_back(weights);
  {
    const Stitcher::Scope scope(stitcher, {.inner = &quadrature.inner});
    nodes.integrand = only_where(counts, integral.integrand(point));
  }
  set_samples(nodes);
  stitcher.add(nodes.quadrature, has_rows(integral));
  return nodes;
}

}  // namespace stitch::fit
