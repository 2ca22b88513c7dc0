#include "control/src/linear_call.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/branch.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "control/src/loop.h"
#include "control/src/rule_checks.h"
#include "gradients/src/activity.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// A rule that clips or normalises misses linearity by far more than this, and a solver by less.
constexpr double kLinearityTolerance = 1e-2;

// For central differences, relative to the largest element of each moving operand.
double relative_step(DType dtype) { return dtype == DType::kFloat64 ? 1e-5 : 3e-3; }
double difference_tolerance(DType dtype) { return dtype == DType::kFloat64 ? 1e-7 : 1e-3; }

Value in_float64(const Value& x) { return cast(x, DType::kFloat64); }

std::string not_linear(const std::string& name) {
  return "the rule of " + name +
         " is not linear in its seeds, so this derivative does not follow from it; make it linear, "
         "or tighten its solver's tolerance";
}

Values times(Values values, const Value& factor) {
  for (Value& value : values) {
    if (!value.empty()) value *= cast(factor, value.dtype());
  }
  return values;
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
        captures_(part_of(inputs_of(node_), op.integer(0))) {}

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
    if (without_holes(of_captures).empty()) return total;

    const auto push = [&](const Values& seeds) {
      const Values pushed = along_captures(seeds, of_captures);
      return confirmed(pushed, seeds, of_captures, pushed);
    };
    const Values terms = call_as_linear(name(), push, seeds_);
    for (std::size_t i = 0; i < total.size(); ++i) {
      if (!terms[i].empty()) total[i] = total[i].empty() ? terms[i] : total[i] + terms[i];
    }
    return total;
  }

  [[nodiscard]] Values cotangents(const VjpContext& op) const {
    Values found(seeds_.size());
    for (std::size_t i = 0; i < seeds_.size(); ++i) {
      if (op.is_wanted[i]) found[i] = transposed(i, op.masked_cotangents);
    }
    append(found, of_captures(op));
    return found;
  }

 private:
  [[nodiscard]] const std::string& name() const { return node_.attributes->text; }

  [[nodiscard]] Values call(const Values& seeds, const Values& captures) const {
    return elements(apply_op(kLinearCall, joined(seeds, captures), node_.attributes));
  }

  // The terms of <cotangents, rule(seed)>, where all other seeds are zero.
  [[nodiscard]] Value products(std::size_t index, const Value& seed,
                               std::span<const Masked> cotangents) const {
    Values seeds(seeds_.size());
    seeds[index] = seed;
    const Values results = call(or_zeros(seeds, seeds_), captures_);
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
  [[nodiscard]] Value transposed(std::size_t index, std::span<const Masked> cotangents) const {
    const Value& like = seeds_[index];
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

  [[nodiscard]] Values of_captures(const VjpContext& op) const {
    std::vector<Want> wants(seeds_.size(), Want::kNothing);
    Values direction(captures_.size());
    for (std::size_t i = 0; i < captures_.size(); ++i) {
      const bool is_wanted = op.is_wanted[seeds_.size() + i];
      wants.push_back(is_wanted ? Want::kCotangent : Want::kNothing);
      // Equal elements move alike, so a symmetric matrix stays symmetric.
      if (is_wanted)
        direction[i] = stop_gradient(cos(1 + 100 * captures_[i] / scale_of(captures_[i])));
    }
    if (without_holes(direction).empty()) return direction;
    const auto pull = [&](const Values& seeds) {
      const Values pulled = values_of(
          pull_through(body_, graph_, joined(seeds, captures_), wants, op.masked_cotangents));
      return confirmed(part_of(pulled, seeds.size()), seeds, direction,
                       along_captures(seeds, direction));
    };
    return call_as_linear(name(), pull, seeds_);
  }

  static Value scale_of(const Value& x) {
    const Value size = largest(x);
    return select(size > 0, size, 1);
  }

  // A derivative in the captures, such as the solver's matrix, can only be that of the trips that
  // ran. That is right if they were enough for it too, which central differences of the rule tell.
  [[nodiscard]] Values confirmed(const Values& values, const Values& seeds, const Values& direction,
                                 const Values& claimed) const {
    if (!holds_op(node_, kLoop)) return values;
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
      conditions.push_back(agree(cast(step, dtype) * or_zero(claimed[i], near), near, allowed));
    }
    return provided_that(
        values, conditions,
        "the loop in the rule of " + name() +
            " ends before its own derivative has converged, so a higher derivative is unknown; use "
            "solve(), or a custom_vjp whose rule wraps its solver in another");
  }

  const Node& node_;
  Graph graph_;
  const Subgraph& body_;
  Values seeds_;
  Values captures_;
};

}  // namespace

const Primitive kLinearCall({
    .name = "linear_call",
    .infer = infer_linear_call,
    .tuple = {.evaluate = evaluate_branch,
              .jvp = [](const JvpContext& op) { return LinearCall(op).tangents(op.tangents); },
              .vjp = [](const VjpContext& op) { return LinearCall(op).cotangents(op); },
              .batch = batch_by_loop},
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
  Value size;
  for (const Value& tangent : without_holes(tangents)) {
    const Value own = in_float64(largest(tangent));
    size = size.empty() ? own : maximum(size, own);
  }
  // The reciprocal of a smaller size could overflow.
  size = maximum(size, 1e-30);
  const Values results = call(times(tangents, 1 / size));
  const Values others = call(times(tangents, kOtherScale / size));
  Values conditions;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    conditions.push_back(
        agree(results[i], others[i] / kOtherScale, kLinearityTolerance * largest(results[i])));
  }
  return provided_that(times(results, size), conditions, not_linear(name));
}

}  // namespace stitch::detail
