#include "control/src/user_rules/curved_rule.h"

#include <stitch/control/loops.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>

#include <algorithm>
#include <limits>

#include "control/src/inlining.h"
#include "control/src/user_rules/linearity.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "graph/src/apply.h"
#include "graph/src/lists.h"
#include "graph/src/rebuilding.h"
#include "ops/src/nonlinear_cotangent.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// The sizes that are tried are powers of this, up to those whose squares stay in range.
constexpr double kSizeStep = 0x1p8;

// Tests of a sign are not meant: each of a pair of them would keep the term.
bool tests_smallness(const Node& test) {
  const auto is_modulus = [](const Node* side) { return side->is(kAbs); };
  return test.is(kEqual) || test.is(kNotEqual) || std::ranges::any_of(test.inputs, is_modulus);
}

bool is_plain_zero(const Node& node) {
  if (node.is(kBroadcast)) return is_plain_zero(node.input(0));
  if (node.is(kMultiply)) return is_zero(node.input(0)) || is_zero(node.input(1));
  return is_zero(node);
}

/// The `results` of a rule for generic `seeds`, with the same values. But where a term that would
/// be flushed to zero, as in `select(abs(a * t) < 1e-12, 0, a * t)`, is zero already, the term is
/// kept. No size of seeds gets such an element out of the flush, which would cut off its derivative
/// in `a`.
Values with_zero_terms_kept(Values results, const Values& seeds) {
  // Only what depends on the seeds has a copy.
  Substitution copies;
  for (const Value& seed : without_holes(seeds)) copies[node_of(seed)] = seed;
  const auto is_flush = [&](const Node& test) {
    return copies.contains(test) && tests_smallness(test);
  };

  for (const Node* node : ancestors_since(seeds, results)) {
    if (copies.contains(*node) || !copies.affects(*node)) continue;
    Values operands = copies.operands(*node);
    if (node->is(kSelect) && is_flush(node->input(0))) {
      if (is_plain_zero(node->input(1))) operands[0] = operands[0] && operands[2] != 0;
      if (is_plain_zero(node->input(2))) operands[0] = operands[0] || operands[1] == 0;
    }
    // The same flush, as a product with a mask.
    for (std::size_t i = 0; i < 2 && node->is(kMultiply); ++i) {
      const Node& mask = node->input(i);
      if (!mask.is(kCast) || mask.input(0).dtype() != DType::kBool || !is_flush(mask.input(0)))
        continue;
      operands[i] = select(operands[1 - i] == 0, 1, operands[i]);
    }
    copies[*node] = copy_node(*node, operands[0].graph(), operands);
  }
  for (Value& result : results) {
    if (!result.empty()) result = copies.of(node_of(result));
  }
  return results;
}

Value number(const Values& siblings, double value) {
  return literal(without_holes(siblings)[0], value, DType::kFloat64);
}

double smallest_size(const Values& values) {
  const auto is_double = [](const Value& value) { return value.dtype() == DType::kFloat64; };
  return std::ranges::all_of(without_holes(values), is_double) ? 0x1p-200 : 0x1p-40;
}

}  // namespace

CurvedRule::CurvedRule(std::string name, const LinearFunction& build, const Values& likes)
    : name_(std::move(name)),
      build_(build),
      singular_(singular_results(likes)),
      size_(linear_size(likes)),
      probe_([&](const Values& seeds) { return with_zero_terms_kept(build(seeds), seeds); }, likes,
             size_, singular_) {}

// Where the slope itself is not finite, as in clip(c / y, -9, 9) at y = 0. No size helps those.
Values CurvedRule::singular_results(const Values& likes) const {
  const auto at = [&](double size) { return build_(generic_seeds(likes, size)); };
  Values masks = at(0);
  const Values small = at(smallest_size(joined(likes, masks)));
  const Values large = at(1);
  for (std::size_t i = 0; i < masks.size(); ++i) {
    if (masks[i].empty()) continue;
    masks[i] = !isfinite(masks[i]) &&
               (small[i] == large[i] || (!isfinite(small[i]) && !isfinite(large[i])));
  }
  return masks;
}

// Goes down from 1, and then up. Once a size is roughly linear, another is only taken if it refines
// the same map: below its thresholds a rule may be linear again, but as another map.
Value CurvedRule::linear_size(const Values& likes) const {
  enum : std::uint8_t { kGoesOn, kTrial, kFactor, kBestSize, kBestError, kBestSlopes };
  // Answers that are all zero say nothing, so they count as worse than any others.
  constexpr double kNoAnswer = 2;
  Values state = {literal(number(likes, 0), Array::scalar(true)), number(likes, 1),
                  number(likes, 1 / kSizeStep), number(likes, 1), number(likes, kNoAnswer)};
  const Values pattern = build_(generic_seeds(likes));
  for (const Value& result : without_holes(pattern)) state.push_back(zero_like(result));
  const double smallest = smallest_size(joined(likes, pattern));

  const auto step = [&](const Values& now) {
    const Value& size = now[kTrial];
    const Value& best = now[kBestError];
    const Probe probe(build_, likes, size, singular_);
    const Value error = select(probe.nonlinearity() > 0 || largest(probe.answers()) > 0,
                               probe.nonlinearity(), kNoAnswer);
    const Value change = probe.distance(times(with_holes(pattern, part_of(now, kBestSlopes)), size),
                                        probe.answers());
    const Value has_map = best <= kLinearityTolerance;
    const Value is_better = select(has_map, error < best / 2 && change <= 30 * best, error < best);
    const Value is_down = now[kFactor] < 1;
    const Value ends = (has_map && !is_better) || size <= smallest || size >= 1 / smallest;
    const Value turns = ends && is_down;

    Values next = {error > probe.rounding() || !is_better,
                   select(turns, kSizeStep, size * now[kFactor]),
                   select(turns, kSizeStep, now[kFactor]), select(is_better, size, now[kBestSize]),
                   select(is_better, error, best)};
    next[kGoesOn] = next[kGoesOn] && (is_down || !ends);
    for (const Value& slope : without_holes(times(probe.answers(), 1 / size))) {
      next.push_back(select(is_better, slope, now[next.size()]));
    }
    return next;
  };
  const auto goes_on = [](const Values& now) { return now[kGoesOn]; };
  return stop_gradient(while_loop(state, goes_on, step)[kBestSize]);
}

// The answers of a rule of finite differences may be no better than this.
double CurvedRule::tolerance() const { return probe_.is_single_precision() ? 1e-3 : 1e-6; }

Value CurvedRule::is_linear() const { return probe_.nonlinearity() <= tolerance(); }

Values CurvedRule::checked(const Values& values, const Value& is_excused) const {
  const Values linear = provided_that(
      values, {is_excused || is_linear()},
      "the rule of " + name_ +
          " is not linear in seeds of any size, so this derivative does not follow from it; make "
          "it linear, or take only first derivatives in the rule's own mode");
  return provided_that(
      linear, {is_excused || !is_linear() || probe_.has_right_derivative(tolerance())},
      "the ops in the rule of " + name_ +
          " have another slope than the rule itself, so this derivative is unknown; "
          "write the rule with linear ops, such as solve()");
}

Values CurvedRule::applied(const Values& seeds) const {
  const Values& answers = probe_.answers();
  Values results = values_of(pushed(answers, probe_.point(), without_masks(seeds)));
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].empty()) continue;
    results[i] = select(singular_[i], std::numeric_limits<double>::quiet_NaN(),
                        or_zero(results[i], answers[i]));
  }
  return results;
}

Values CurvedRule::linearised(const Values& seeds) const {
  return checked(applied(seeds), largest(seeds) == 0);
}

std::vector<Masked> CurvedRule::transposed(std::span<const Masked> seeds) const {
  std::vector<Masked> found = pulled(probe_.answers(), probe_.point(), seeds);
  Values conditions;
  for (std::size_t i = 0; i < singular_.size(); ++i) {
    if (singular_[i].empty() || seeds[i].value.empty()) continue;
    // A clip would hide the infinite slope, and give zero.
    conditions.push_back(!singular_[i] || !isfinite(probe_.answers()[i]) ||
                         !isfinite(seeds[i].value) || seeds[i].value == 0);
  }
  const Values values = provided_that(
      checked(or_zeros(values_of(found), without_holes(probe_.point())),
              largest(values_of(seeds)) == 0),
      conditions,
      "the rule of " + name_ +
          " is not linear in an element that moves, since it clips an infinite slope or divides by "
          "its seed; guard that element with select()");
  for (std::size_t i = 0; i < found.size(); ++i) found[i].value = values[i];
  return found;
}

Values CurvedRule::as_written(Values results, const Values& seeds) const {
  const Values linear = applied(seeds);
  const Values usable = checked(linear, !is_linear());
  // Smaller seeds undo clipping, but not a threshold or rounding.
  const Value shrinking = size_ / maximum(largest(seeds), size_);
  const Values shrunk = build_(times(seeds, shrinking));
  const Value noise = 30 * probe_.nonlinearity() + 1000 * probe_.rounding();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    const DType dtype = results[i].dtype();
    const Value allowed = 2 * abs(shrunk[i] / cast(shrinking, dtype) - linear[i]) +
                          cast(noise, dtype) * (abs(linear[i]) + largest(shrunk[i]));
    const Value follows_map =
        is_linear() && isfinite(linear[i]) && abs(results[i] - linear[i]) <= allowed;
    results[i] = apply_op(kNonlinearCotangent,
                          {stop_gradient(results[i]), select(follows_map, usable[i], results[i])});
  }
  return results;
}

}  // namespace stitch::detail
