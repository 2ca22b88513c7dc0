#include "control/src/user_rules/linear_call.h"

#include <stitch/control/branches.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/branches/branch.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "control/src/loops/loop.h"
#include "control/src/user_rules/user_op.h"
#include "gradients/src/activity.h"
#include "gradients/src/forward.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// For central differences, relative to the largest element of each moving operand.
double relative_step(DType dtype) { return dtype == DType::kFloat64 ? 1e-5 : 3e-3; }
double difference_tolerance(DType dtype) { return dtype == DType::kFloat64 ? 1e-7 : 1e-3; }

Value in_float64(const Value& x) { return cast(x, DType::kFloat64); }

// The reciprocal of a smaller size could overflow.
Value size_of(const Values& seeds) { return maximum(largest(seeds), 1e-30); }

std::string not_linear(const std::string& name) {
  return "the rule of " + name +
         " is not linear in its seeds, so this derivative does not follow from it; make it linear, "
         "tighten its solver's tolerance, or clip in a custom_vjp of its own";
}

Type infer_linear_call(const Application& op) {
  const std::int64_t count = op.integer(0);
  if (count < 1 || count > static_cast<std::int64_t>(op.input_count()))
    op.fail("a seed is missing");
  return infer_call(op);
}

class LinearCall {
 public:
  explicit LinearCall(const Operation& op)
      : node_(op.node()),
        graph_(op.output.graph()),
        body_(*node_.attributes->bodies[0]),
        seeds_(part_of(inputs_of(node_), 0, op.integer(0))),
        captures_(part_of(inputs_of(node_), op.integer(0))) {
    for (const Value& seed : seeds_) fixed_seeds_.push_back(stop_gradient(seed));
  }

  [[nodiscard]] Values tangents(std::span<const Value> given) const {
    const Values of_seeds = part_of(given, 0, seeds_.size());
    const Values of_captures = part_of(given, seeds_.size());
    Values total(body_.results.size());
    if (!without_holes(of_seeds).empty()) {
      const auto again = [&](const Values& seeds) {
        return call(or_zeros(seeds, seeds_), captures_);
      };
      total = call_on_tangents(name(), again, of_seeds);
    }
    if (without_holes(of_captures).empty()) return if_linear_here(total);

    const auto push = [&](const Values& seeds, const Value& is_zero) {
      const Values moved = or_zeros(along_captures(seeds, of_captures), call(seeds, captures_));
      return confirmed(moved, seeds, of_captures, moved, is_zero);
    };
    const Values terms = through_generic_seeds(push);
    for (std::size_t i = 0; i < total.size(); ++i) total[i] = plus(total[i], terms[i]);
    return if_linear_here(total);
  }

  [[nodiscard]] std::vector<Masked> cotangents(const VjpContext& op) const {
    const Values likes = wanted_only(op, fixed_seeds_);
    std::vector<Masked> found = without_masks(transposed(likes, op.masked_cotangents));
    append(found, of_captures(op));
    const Values values = if_linear_here(values_of(found));
    for (std::size_t i = 0; i < found.size(); ++i) found[i].value = values[i];
    return found;
  }

 private:
  [[nodiscard]] const std::string& name() const { return node_.attributes->text; }

  [[nodiscard]] Values call(const Values& seeds, const Values& captures) const {
    return elements(apply_op(kLinearCall, joined(seeds, captures), node_.attributes));
  }

  // Derivatives are taken at seeds of size 1, so the rule must not clip the seeds that it really
  // has. Smaller ones are scaled up, since a solver's tolerance is no such fault.
  [[nodiscard]] Values if_linear_here(const Values& derivatives) const {
    const Value size = size_of(fixed_seeds_);
    const Value tried = maximum(size, 1);
    const Values base = generic_seeds(fixed_seeds_);
    const Values at_base = call(base, captures_);
    const Values at_sum = call(added(times(fixed_seeds_, 1 / size), base), captures_);
    const Values direct = times(call(times(fixed_seeds_, tried / size), captures_), 1 / tried);
    Values conditions;
    for (std::size_t i = 0; i < direct.size(); ++i) {
      const Value allowed = kLinearityTolerance * (largest(at_base[i]) + largest(at_sum[i]));
      conditions.push_back(largest(fixed_seeds_) == 0 ||
                           agree(direct[i], at_sum[i] - at_base[i], allowed));
    }
    return provided_that(derivatives, conditions, not_linear(name()));
  }

  // For `likes`, which have holes where no cotangent is wanted. One sweep through the trips costs a
  // few calls, so calls for each element are only for a rule whose trips mislead.
  [[nodiscard]] Values transposed(const Values& likes, std::span<const Masked> cotangents) const {
    if (without_holes(likes).empty()) return likes;
    const auto by_calls = [&](std::span<const Masked> given) {
      Values found;
      for (std::size_t i = 0; i < likes.size(); ++i) {
        if (!likes[i].empty()) found.push_back(conform(by_elements(i, given), likes[i]));
      }
      return found;
    };
    // A user's op may have no derivative, or one that leads back to this rule.
    if (holds_op(node_, kUserOp)) return with_holes(likes, by_calls(cotangents));

    const auto rule = [&](const Values& seeds) {
      return inline_body(body_, graph_, joined(or_zeros(seeds, fixed_seeds_), captures_));
    };
    const auto transpose = [&](const Values& values) {
      std::vector<Masked> given(cotangents.begin(), cotangents.end());
      for (std::size_t i = 0; i < given.size(); ++i) given[i].value = values[i];
      const Probe probe(rule, likes, literal(seeds_[0], 1, DType::kFloat64));
      const auto by_sweep = [&] {
        return or_zeros(values_of(pulled(probe.answers(), probe.point(), given)),
                        without_holes(likes));
      };
      return cond(probe.nonlinearity() <= kLinearityTolerance &&
                      probe.has_right_derivative(1000 * probe.rounding()),
                  by_sweep, [&] { return by_calls(given); });
    };
    // As a call of its own, so that its derivatives in the captures are checked too.
    return with_holes(likes, call_as_linear(name(), transpose, values_of(cotangents)));
  }

  // The terms of <cotangents, rule(seed)>, where all other seeds are zero.
  [[nodiscard]] Value products(std::size_t index, const Value& seed,
                               std::span<const Masked> cotangents) const {
    Values seeds(seeds_.size());
    seeds[index] = seed;
    const Values results = call(or_zeros(seeds, fixed_seeds_), captures_);
    Values terms;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const auto& [value, is_live] = cotangents[i];
      if (value.empty()) continue;
      const Value term = results[i] * value;
      terms.push_back(cast(is_live.empty() ? term : select(is_live, term, 0), seed.dtype()));
    }
    return flatten_all(terms);
  }

  // Each element is the product with the rule's answer to one unit vector. One more call, on a
  // vector of the other sign, shows whether these answers add up as they must.
  [[nodiscard]] Value by_elements(std::size_t index, std::span<const Masked> cotangents) const {
    const Value& like = fixed_seeds_[index];
    const Value positions = arange(graph_, total_size({&like, 1}));
    const Extents shape = extents(like);
    const auto element = [&](const Values& /*state*/, const Values& position) {
      const Value unit = reshape(cast(positions == position[0], like.dtype()), shape);
      return Scanned{{}, {sum(products(index, unit, cotangents))}};
    };
    const Value result =
        reshape(make_scan({size(positions, 0), {}, {positions}}, element).outputs[0], shape);

    const Value probe = irregular_like(like, index);
    const Value direct = products(index, probe, cotangents);
    const Value allowed = kLinearityTolerance * (sum(abs(direct)) + sum(abs(result * probe)));
    return provided_that({result}, {agree(sum(direct), sum(result * probe), allowed)},
                         not_linear(name()))[0];
  }

  [[nodiscard]] Values along_captures(const Values& seeds, const Values& direction) const {
    return values_of(push_through(body_, graph_, joined(seeds, captures_),
                                  without_masks(joined(Values(seeds.size()), direction)))
                         .tangents);
  }

  [[nodiscard]] std::vector<Masked> of_captures(const VjpContext& op) const {
    std::vector<Want> wants(seeds_.size(), Want::kNothing);
    Values direction(captures_.size());
    for (std::size_t i = 0; i < captures_.size(); ++i) {
      const bool is_wanted = op.is_wanted[seeds_.size() + i];
      wants.push_back(is_wanted ? Want::kMaskedCotangent : Want::kNothing);
      // Equal elements move alike, so a symmetric matrix stays symmetric.
      if (is_wanted)
        direction[i] = stop_gradient(cos(1 + 100 * captures_[i] / scale_of(captures_[i])));
    }
    if (without_holes(direction).empty()) return without_masks(direction);
    const auto pull = [&](const Values& seeds) {
      std::vector<Masked> terms =
          pull_through(body_, graph_, joined(seeds, captures_), wants, op.masked_cotangents);
      terms.erase(terms.begin(), terms.begin() + std::ssize(seeds));
      return terms;
    };
    const Values values = through_generic_seeds([&](const Values& seeds, const Value& is_zero) {
      Values terms = values_of(pull(seeds));
      // A zero needs confirming too.
      for (std::size_t i = 0; i < terms.size(); ++i) {
        if (!direction[i].empty()) terms[i] = or_zero(terms[i], captures_[i]);
      }
      return confirmed(terms, seeds, direction, along_captures(seeds, direction), is_zero);
    });
    return has_masks(op.masked_cotangents) ? with_masks(values, pull(generic_seeds(fixed_seeds_)))
                                           : without_masks(values);
  }

  // A linear function of the seeds, as its difference between two generic points. The seeds
  // themselves may end the solver too soon, as small ones or an eigenvector do.
  [[nodiscard]] Values through_generic_seeds(
      const std::function<Values(const Values& seeds, const Value& is_zero)>& function) const {
    const auto difference = [&](const Values& seeds) {
      const Value size = size_of(seeds);
      const Value is_zero = largest(seeds) == 0;
      const Values base = generic_seeds(seeds);
      Values results = function(added(times(seeds, 1 / size), base), is_zero);
      const Values at_base = function(base, is_zero);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (!results[i].empty()) results[i] -= at_base[i];
      }
      return times(results, size);
    };
    return call_as_linear(name(), difference, seeds_);
  }

  static Value scale_of(const Value& x) {
    const Value size = largest(x);
    return select(size > 0, size, 1);
  }

  // A derivative in the captures, such as the solver's matrix, can only be that of the trips that
  // ran. That is right if they were enough for it too, which central differences of the rule tell.
  [[nodiscard]] Values confirmed(const Values& values, const Values& seeds, const Values& direction,
                                 const Values& claimed, const Value& is_zero) const {
    if (holds_op(node_, kUserOp) && !holds_op(node_, kLoop)) return values;
    Value speed = literal(seeds[0], 0, DType::kFloat64);
    for (std::size_t i = 0; i < captures_.size(); ++i) {
      if (direction[i].empty()) continue;
      speed = maximum(speed, in_float64(largest(direction[i]) / scale_of(captures_[i])) /
                                 relative_step(captures_[i].dtype()));
    }
    const Value step = 1 / select(speed > 0, speed, 1);
    const auto moved = [&](double steps) {
      Values captures = captures_;
      for (std::size_t i = 0; i < captures.size(); ++i) {
        if (!direction[i].empty())
          captures[i] += cast(steps * step, captures[i].dtype()) * direction[i];
      }
      return call(seeds, captures);
    };
    const std::array around = {moved(-2), moved(-1), moved(1), moved(2)};

    Values conditions;
    for (std::size_t i = 0; i < claimed.size(); ++i) {
      const DType dtype = around[0][i].dtype();
      const Value near = (around[2][i] - around[1][i]) / 2;
      const Value far = (around[3][i] - around[0][i]) / 4;
      const Value allowed = 4 * largest(far - near) +
                            difference_tolerance(dtype) *
                                (largest(near) + relative_step(dtype) * largest(around[2][i]));
      conditions.push_back(is_zero ||
                           agree(cast(step, dtype) * or_zero(claimed[i], near), near, allowed));
    }
    return provided_that(
        values, conditions,
        "the rule of " + name() +
            " rounds its seeds, or stops before its own derivative has converged, so a higher "
            "derivative is unknown; use solve(), or a custom_vjp whose rule wraps its solver or "
            "its rounding in another");
  }

  const Node& node_;
  Graph graph_;
  const Subgraph& body_;
  Values seeds_;
  Values captures_;
  Values fixed_seeds_;  // The seeds, without derivatives.
};

}  // namespace

const Primitive kLinearCall({
    .name = "linear_call",
    .infer = infer_linear_call,
    .tuple = {.evaluate = evaluate_branch,
              .jvp = [](const JvpContext& op) { return LinearCall(op).tangents(op.tangents); },
              .masked_vjp = [](const VjpContext& op) { return LinearCall(op).cotangents(op); },
              .batch = batch_by_loop,
              .only_calls_bodies = true},
});

Values call_as_linear(const std::string& name, const LinearFunction& function,
                      const Values& seeds) {
  const Values given = without_holes(seeds);
  Trace trace(given[0].graph(), types_of(given));
  Values pattern = function(with_holes(seeds, trace.parameters));
  trace.results = without_holes(pattern);
  if (trace.results.empty()) return pattern;
  const Closure closure = close(name, {&trace, 1});
  const Value call =
      apply_op(kLinearCall, joined(given, closure.captures),
               with({.ints = {std::ssize(given)}, .text = name, .bodies = closure.bodies}));
  return with_holes(pattern, elements(call));
}

Values call_on_tangents(const std::string& name, const LinearFunction& call,
                        const Values& tangents) {
  constexpr double kOtherScale = -0.25;
  const Value size = size_of(tangents);
  const Values results = call(times(tangents, 1 / size));
  const Values others = call(times(tangents, kOtherScale / size));
  Values conditions;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    conditions.push_back(
        agree(results[i], others[i] / kOtherScale, kLinearityTolerance * largest(results[i])));
  }
  if (!CallersTangents::is_active() || conditions.empty()) {
    return provided_that(times(results, size), conditions, not_linear(name));
  }
  const auto rescaled = [&] { return without_holes(times(results, size)); };
  const auto as_written = [&] { return without_holes(call(tangents)); };
  return with_holes(results, cond(all(stack(conditions)), rescaled, as_written));
}

}  // namespace stitch::detail
