#include "fit/src/model/integration/terms.h"

#include <stitch/gradients/separation.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

using stitch::detail::SeparatedTerm;

// More rows would make a look at each term cost more than the looks at the whole that it saves.
constexpr std::size_t kMostTermsSampled = 64;

/// The sums for a value, a gradient and a Hessian in so many parameters.
double sums_for(std::size_t parameters) {
  return 0.5 * static_cast<double>((parameters + 1) * (parameters + 2));
}

/// Empty unless summing them apart saves work.
std::vector<SeparatedTerm> terms_worth_summing(const Stitcher& stitcher, const NodeSum& sum) {
  const Value& whole = sum.integrand.factor;
  if (!sum.integrand.log.empty()) return {};
  std::vector<Value> outer = stitcher.free_variables();
  std::ranges::copy(sum.conditions, std::back_inserter(outer));
  std::vector<SeparatedTerm> terms = stitch::detail::separated(whole, {sum.nodes, outer, true});
  double repeated = 0;
  for (const SeparatedTerm& term : terms) {
    if (term.outer_count > 0) repeated += sums_for(term.outer_count);
  }
  const std::vector<Value> leaves = stitch::detail::leaves_of(whole);
  const auto count = std::ranges::count_if(outer, [&](const Value& one) {
    return std::ranges::any_of(leaves, [&](const Value& leaf) { return leaf.is(one); });
  });
  const bool has_fixed_term = std::ranges::count(terms, 0, &SeparatedTerm::outer_count) > 0;
  if (!has_fixed_term || repeated > sums_for(count)) terms.clear();
  return terms;
}

struct SumOfTerms {
  Value total;
  /// As in Quadrature.
  Value cancellation;
};

SumOfTerms add_up(const std::vector<SeparatedTerm>& terms, const NodeSum& nodes) {
  const Value weights = nodes.all_weights();
  Value total;
  Value magnitude;
  // Until here all has the axis of the nodes, though coefficients do not vary along it.
  for (const SeparatedTerm& term : terms) {
    const Value integral = sum(term.function * weights, -1, KeepDims::kYes);
    Value part = term.coefficient * integral;
    // A function of parameters may be undefined if the range lies beyond the piece that uses it.
    if (term.is_piecewise && term.outer_count == 0) {
      part = select(integral == 0.0 && !isfinite(term.coefficient), 0.0, part);
    }
    if (!term.is_present.empty()) part = select(term.is_present, part, 0.0);
    total = total.empty() ? part : total + part;
    const Value size = select(part == 0.0, 0.0, abs(term.coefficient)) *
                       sum(abs(term.function * weights), -1, KeepDims::kYes);
    magnitude = magnitude.empty() ? size : magnitude + size;
  }
  const Value ratios = flatten(select(abs(total) > 0.0, magnitude / abs(total), 0.0));
  const Value none = total.graph().constant(Array::copy({1.0}));
  return {sum(total, -1), max(concatenate({ratios, none}))};
}

}  // namespace

Value NodeSum::all_weights() const { return weights.empty() ? ones_like(nodes[0]) : weights; }

std::pair<Height, bool> sum_by_terms(Stitcher& stitcher, const Integral& integral,
                                     const NodeSum& sum) {
  const std::vector<SeparatedTerm> terms = terms_worth_summing(stitcher, sum);
  if (terms.empty()) return {sum_over_nodes(sum.integrand, sum.all_weights()), true};
  const auto [total, cancellation] = add_up(terms, sum);
  if (integral.is_normalisation) {
    const auto check = std::make_shared<Quadrature>();
    check->subject = integral.subject;
    check->refine = [](Refinement& /*unused*/) {};
    check->cancellation = cancellation;
    check->scales = total;
    stitcher.add(check, has_rows(integral));
  }
  return {{{}, total}, std::ranges::any_of(terms, &SeparatedTerm::outer_count)};
}

Height sum_by_terms(Stitcher& stitcher, const Integral& integral, const RuleNodes& nodes) {
  Quadrature& quadrature = *nodes.quadrature;
  const NodeSum sum{nodes.integrand, quadrature.inputs.back() * nodes.lengths, quadrature.inputs};
  const std::vector<SeparatedTerm> terms = terms_worth_summing(stitcher, sum);
  if (terms.empty()) return nodes.sum();
  const auto [total, cancellation] = add_up(terms, sum);
  if (!integral.is_normalisation) return {{}, total};
  quadrature.cancellation = cancellation;

  const auto has_variable = [](const Value& value) {
    const std::vector<Variable> variables = value.graph().variables();
    return std::ranges::any_of(stitch::detail::leaves_of(value), [&](const Value& leaf) {
      return std::ranges::any_of(variables, [&](const Value& one) { return one.is(leaf); });
    });
  };
  const auto is_finite = [](const Span& span) {
    return !span.bounds.lower.empty() && !span.bounds.upper.empty();
  };
  if (quadrature.has_rows() || !quadrature.inner.empty() || terms.size() > kMostTermsSampled ||
      std::ranges::any_of(terms, &SeparatedTerm::outer_count) ||
      !std::ranges::all_of(integral.spans, is_finite)) {
    return {{}, total};
  }
  const Value functions = stack(transformed(terms, [&](const SeparatedTerm& term) {
    return broadcast_to(term.function, extents(nodes.lengths));
  }));
  // The rule would have to suit them at any value of a fixed parameter.
  if (has_variable(functions * nodes.lengths)) return {{}, total};
  const Value offsets = stitcher.placeholder("offsets", {std::ssize(terms)});
  quadrature.terms = {
      .samples = (functions + expand_dims(offsets, -1)) * nodes.lengths,
      .scales = zeros_like(offsets),
      .offsets = offsets,
      .magnitudes = stitch::sum(abs(functions) * sum.weights, -1) / stitch::sum(sum.weights)};
  return {{}, total};
}

}  // namespace stitch::fit
