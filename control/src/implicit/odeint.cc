#include <stitch/control/custom_derivatives.h>
#include <stitch/control/loops.h>
#include <stitch/control/solvers.h>
#include <stitch/control/vmap.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/searching.h>
#include <stitch/ops/slicing.h>

#include "control/src/implicit/equation.h"
#include "control/src/implicit/runge_kutta.h"
#include "control/src/implicit/switches.h"
#include "control/src/trace.h"
#include "control/src/user_rules/rule_checks.h"
#include "gradients/src/arguments.h"
#include "gradients/src/forward.h"
#include "gradients/src/vectorize.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

// The value comes from one adaptive pass. Its steps need not suit derivatives: at an equilibrium
// they are huge. So a run that needs a derivative makes a second pass, whose controller also
// watches sensitivities along generic directions, and records its steps. Derivatives are those of a
// plain scan over these fixed steps. They never see the controller, both modes agree to rounding,
// and nothing is integrated backwards, which would be unstable for a damped system.

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kOdeint = "odeint";

OdeSlopes plain_slopes(const Equation& f) {
  return [&f](const Values& y, const Value& t) { return Values{f({y[0], t})}; };
}

// A stack of states with the static or dynamic sizes that the caller expects.
Value as_path(const Value& states, const Value& initial, const Value& times) {
  Extents sizes = extents(initial);
  sizes.insert(sizes.begin(), extents(times)[0]);
  return reshape(states, sizes);
}

Value adaptive_path(const OdeController& controller, const Value& initial, const Value& times) {
  const auto interval = [&](const Values& state, const Values& ends) {
    OdeProgress first = OdeProgress::of(state, 1);
    first.fraction = literal(first.fraction, 0);
    const auto goes_on = [&](const Values& now) {
      const OdeProgress progress = OdeProgress::of(now, 1);
      return progress.fraction < 1 && controller.is_alive(progress);
    };
    const Values last = while_loop(first.state(), goes_on, [&](const Values& now) {
      return controller.attempt(OdeProgress::of(now, 1), ends[0], ends[1]).state();
    });
    return Scanned{last, {last[0]}};
  };
  const Scanned all = scan(controller.start({initial}, times).state(),
                           {slice(times, 0, -1), slice(times, 1, kEnd)}, interval);
  const Value path = concatenate({expand_dims(initial, 0), all.outputs[0]});
  return after(as_path(path, initial, times),
               controller.checks(OdeProgress::of(all.state, 1), kOdeint));
}

/// The equation with its sensitivities: a first and a second one for relative changes of the start
/// and of the captures, and another first one in which small captures change by more. That one
/// resolves a term whose amplitude is nearly zero.
class Sensitivities {
 public:
  Sensitivities(const Equation& f, double rtol, bool moves_captures)
      : f_(f), relative_(f.captures.size()), boosted_(f.captures.size()) {
    const Values captures = moves_captures ? f.real_captures() : Values();
    for (std::size_t i = 0; i < captures.size(); ++i) {
      if (captures[i].empty()) continue;
      const Value size = select(captures[i] == 0, 1, finite_or_zero(abs(captures[i])));
      // With a greater boost, the rounding of terms that cancel would exceed the tolerance.
      const double boost = std::max(0.01 * rtol / machine_epsilon(size.dtype()), 1.0);
      const Value direction = irregular_like(size, i + 1);
      relative_[i] = direction * size;
      boosted_[i] = direction * minimum(boost * size, maximum(size, 1));
    }
  }

  /// `scale` is the size below which an element of the solution counts as small.
  [[nodiscard]] Values start(const Value& initial, const Value& t, double scale) const {
    const Value size = abs(initial) + scale;
    Value direction = irregular_like(initial, 0) * select(size > 0, size, 1);
    // A start at the 0 of a root has no derivative, but the captures still have theirs.
    const Value is_regular = all(isfinite(f_.tangent({initial, t}, {direction, {}})));
    direction = select(is_regular || initial != 0, direction, 0);
    Values parts = {initial, direction, zeros_like(initial)};
    if (!without_holes(boosted_).empty()) parts.push_back(direction);
    return parts;
  }

  // A derivative that is infinite, as that of sqrt at 0, must not silence all the others.
  Values operator()(const Values& y, const Value& t) const {
    const Equation own{f_.body, own_nodes(f_.captures)};
    const Values moving = own_nodes({y[0], y[1]});
    const Value first = own.tangent({moving[0], t}, {moving[1], {}}, relative_);
    const Value second = push_forward({&first, 1}, joined(moving, own.captures),
                                      joined(part_of(y, 1, 2), relative_))[0];
    const Values at = {y[0], t};
    Values slopes = {f_(at), finite_or_zero(first),
                     finite_or_zero(conform(or_zero(second, first), first))};
    if (y.size() > slopes.size()) {
      slopes.push_back(finite_or_zero(f_.tangent(at, {y[3], {}})) +
                       finite_or_zero(f_.tangent(at, Values(2), boosted_)));
    }
    return slopes;
  }

  [[nodiscard]] SwitchSearch::Slopes to_first_order() const {
    return [relative = relative_](const Equation& f, const Values& y, const Value& t) {
      return Values{f({y[0], t}), f.tangent({y[0], t}, {y[1], {}}, relative)};
    };
  }

 private:
  const Equation& f_;
  Values relative_;
  Values boosted_;
};

struct SensitiveStart {
  OdeProgress progress;
  SwitchSearch switches;
};

// Gives `controller` as many sensitivities as the equation has derivatives for. Asking for one of
// the others fails when that derivative is built.
SensitiveStart start_with_sensitivities(OdeController& controller, const Equation& f,
                                        const Value& initial, const Value& times) {
  const double scale = controller.rtol > 0 ? controller.atol / controller.rtol : 1;
  const Value span = abs(at(times, -1) - at(times, 0));
  for (const bool moves_captures : {true, false}) {
    try {
      const Sensitivities sensitivities(f, controller.rtol, moves_captures);
      controller.slopes = sensitivities;
      return {controller.start(sensitivities.start(initial, at(times, 0), scale), times),
              {f, sensitivities.to_first_order(), controller, span}};
    } catch (const GraphError&) {
      controller.slopes = plain_slopes(f);
    }
  }
  const auto slopes = [](const Equation& moved, const Values& y, const Value& t) {
    return plain_slopes(moved)(y, t);
  };
  return {controller.start({initial}, times), {f, slopes, controller, span}};
}

/// Step i goes from `ends[i]` to `ends[i + 1]`, which are fractions of an interval between two
/// times. A 1 ends an interval, and so stands for the 0 of the next.
struct RecordedSteps {
  Value ends;
  Value count;
  Values switches;  ///< The flags of a SwitchSearch.
};

RecordedSteps record_steps(const OdeController& controller, const SensitiveStart& start,
                           const Value& times) {
  const OdeProgress& first = start.progress;
  const std::size_t parts = first.y.size();
  const std::size_t interval = first.state().size();
  const std::size_t count = interval + 1;
  const std::size_t ends = interval + 2;
  const std::size_t switches = interval + 3;
  const Value intervals = size(times, 0) - 1;

  const auto goes_on = [&](const Values& now) {
    return now[interval] < intervals && controller.is_alive(OdeProgress::of(now, parts));
  };
  const auto step = [&](const Values& now) {
    const OdeProgress before = OdeProgress::of(now, parts);
    const Value from = gather(times, now[interval]);
    const Value to = gather(times, now[interval] + 1);
    OdeProgress next = controller.attempt(before, from, to);
    const auto point = [&](const OdeProgress& progress) {
      const Value t = from + cast(progress.fraction, from.dtype()) * (to - from);
      return joined(part_of(progress.y, 0, std::min<std::size_t>(parts, 2)),
                    Values{select(progress.fraction == 1, to, t)});
    };
    const Values flags = start.switches.after_step(part_of(now, switches), point(before),
                                                   point(next), now[count] == 0);
    // Sensitivities that have come to rest exactly would allow steps so long that they amplify the
    // rounding of the others. A nudge keeps such steps from passing.
    if (parts > 1) {
      const Value allowed = controller.atol + controller.rtol * (abs(next.y[0]) + abs(next.y[1]));
      next.y[1] +=
          select(next.fraction > before.fraction, 0.1 * irregular_like(allowed, 0) * allowed, 0);
    }
    const Value end = next.fraction;
    const Value has_moved = end > before.fraction;
    next.fraction = select(end == 1, 0, end);
    return joined(next.state(),
                  Values{now[interval] + cast(end == 1, DType::kInt64),
                         now[count] + cast(has_moved, DType::kInt64),
                         scatter_add(now[ends], now[count] + 1, select(has_moved, end, 0))},
                  flags);
  };
  const Value none = index_literal(times, 0);
  const Extent room = times.shape().is_static()
                          ? Extent(controller.max_steps + times.shape()[0] + 1)
                          : Extent(size(times, 0) + (controller.max_steps + 1));
  const Value no_ends = cast(arange(times.graph(), room) == 0, DType::kFloat64);
  const Values last = while_loop(
      joined(first.state(), Values{none, none, no_ends}, start.switches.none()), goes_on, step);
  const Values checks = controller.checks(OdeProgress::of(last, parts), "a derivative of odeint");
  return {stop_gradient(last[ends]), after(last[count], checks), part_of(last, switches)};
}

// A zero that has the derivatives of `x`. The planner drops its products with anything else.
Value shift_of(const Value& x) {
  return custom_jvp(zero_like(x), {x},
                    [](const Value& /*zero*/, const Values& tangents) { return tangents[0]; });
}

// The recorded steps stay in place when the times move, since they may straddle a switch. Only the
// first starts elsewhere, and a step of no length leads to each later time.
Value replayed_path(const RecordedSteps& steps, const Equation& f, const Value& initial,
                    const Value& moving_times) {
  const Value times = stop_gradient(moving_times);
  const Value numbers = arange(times.graph(), steps.count);
  const Value before = gather(steps.ends, numbers);
  const Value start = select(before == 1, 0, before);
  const Value interval = cast(cumsum(cast(before == 1, DType::kFloat64)), DType::kInt64) - 1;
  const Value from = gather(times, interval);
  const Value span = gather(times, interval + 1) - from;
  const Value t = from + cast(start, times.dtype()) * span;
  const Value h = cast(gather(steps.ends, numbers + 1) - start, times.dtype()) * span;

  const OdeSlopes slopes = plain_slopes(f);
  const auto advance = [&](const Values& y, const Values& step) {
    std::vector<Values> stages = {slopes(y, step[0])};
    return runge_kutta_step(slopes, y, step[0], step[1], stages);
  };
  const Value delay = cast(numbers == 0, times.dtype()) * shift_of(at(moving_times, 0));
  const Scanned all =
      scan({initial}, {t + delay, h - delay}, [&](const Values& y, const Values& step) {
        const Values next = advance(y, step);
        return Scanned{next, next};
      });
  const Value later = slice(times, 1, kEnd);
  const Value last_steps = searchsorted(interval, arange(times.graph(), extents(later)[0]) + 1) - 1;
  const Value states =
      vmap({gather(all.outputs[0], last_steps), later, shift_of(slice(moving_times, 1, kEnd))},
           [&](const Values& one) { return advance({one[0]}, part_of(one, 1)); })[0];
  return as_path(concatenate({expand_dims(initial, 0), states}), initial, times);
}

Value checked_times(const Value& times) {
  const Value gaps = slice(times, 1, kEnd) - slice(times, 0, -1);
  const Value is_monotone = all(gaps >= 0) || all(gaps <= 0);
  return after(times,
               {solver_check(size(times, 0) > 0 && all(isfinite(times)) && is_monotone, kOdeint,
                             "there must be times, which are finite and increase or "
                             "decrease throughout; sort them")});
}

Value solve_ode(const Equation& f, const OdeController& controller, const Value& initial,
                const Value& given_times) {
  const InternalNodes internal;
  const Value times = checked_times(given_times);
  OdeController sensitive = controller;
  const SensitiveStart start = start_with_sensitivities(sensitive, f, initial, times);
  const RecordedSteps steps = record_steps(sensitive, start, times);
  const Value replayed = replayed_path(steps, f, initial, times);
  return custom_jvp(stop_gradient(adaptive_path(controller, initial, times)),
                    {replayed + start.switches.guard(steps.switches, replayed)},
                    [](const Value& /*path*/, const Values& tangents) { return tangents[0]; });
}

}  // namespace
}  // namespace detail

using namespace detail;

Value odeint(const std::function<Value(const Value&, const Value&)>& f, const Operand& initial,
             const Operand& times, const OdeOptions& options) {
  constexpr std::int64_t kMostSteps = 100'000'000;
  const CallSite site(initial);
  const Value y = require_real(kOdeint, "the initial state", initial);
  const Value t = require_real(kOdeint, "the vector of times", times);
  require_in_graph(kOdeint, {&t, 1}, y.graph());
  if (t.shape().rank() != 1 || t.shape()[0] == 0) {
    reject<ShapeError>("odeint: the times are {}; give a vector that starts with the initial time",
                       describe(node_of(t)));
  }
  if (t.dtype() != y.dtype()) {
    reject<TypeError>(
        "odeint: the state {} and the times {} differ in type; convert one with cast()",
        describe(node_of(y)), describe(node_of(t)));
  }
  const bool is_double = y.dtype() == DType::kFloat64;
  OdeController controller{
      .rtol = require_tolerance(kOdeint, "rtol", options.rtol.value_or(is_double ? 1e-8 : 1e-5)),
      .atol = require_tolerance(kOdeint, "atol", options.atol.value_or(is_double ? 1e-10 : 1e-6)),
      .max_steps = require_count(kOdeint, "max_steps", options.max_steps, kMostSteps)};
  if (controller.rtol == 0 && controller.atol == 0) {
    reject<GraphError>("odeint: rtol and atol are both 0, which no step can meet; raise one");
  }
  const Equation equation = Equation::trace(kOdeint, {y, literal(y, 0)}, [&](const Values& at) {
    return call_user(kOdeint, f, at[0], at[1]);
  });
  controller.slopes = plain_slopes(equation);
  controller.has_pieces = is_made_of_pieces(*equation.body);
  const Value path = solve_ode(equation, controller, y, t);
  return published(path, path);
}

}  // namespace stitch
