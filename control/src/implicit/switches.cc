#include "control/src/implicit/switches.h"

#include <fmt/format.h>
#include <stitch/control/branches.h>
#include <stitch/control/custom_derivatives.h>
#include <stitch/control/loops.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "control/src/user_rules/rule_checks.h"
#include "graph/src/apply.h"
#include "ops/src/refusal.h"

namespace stitch::detail {
namespace {

enum Input : std::uint8_t { kState, kTime, kCaptures };

constexpr int kHalvings = 20;
// A jump counts if it would change the solution by this many tolerances over all times.
constexpr double kLeastJump = 100;
// Inputs are moved by this part of their size, which takes a switch out of the narrowed interval.
constexpr double kShift = 1e-4;

// A zero. Its derivative in `input` runs the first check, its second derivative the next.
Value checking_derivatives(const Value& input, std::span<const Value> checks) {
  const Value zero = literal(input, 0);
  if (checks.empty()) return zero;
  const Value never = after(literal(input, Array::scalar(false)), {checks[0]});
  const Value deeper = checking_derivatives(input, checks.subspan(1));
  return custom_jvp(zero, {input}, [&](const Value& /*zero*/, const Values& tangents) {
    return select(never, deeper * sum(tangents[0]), 0);
  });
}

}  // namespace

/// The straight line from the start of a step, at place 0, to its end, at 1.
class SwitchSearch::Step {
 public:
  Step(const SwitchSearch& search, Values from, Values to)
      : search_(search), from_(std::move(from)), to_(std::move(to)) {
    for (std::size_t part = 0; part + 1 < from_.size(); ++part) {
      const Value size = maximum(abs(from_[part]), abs(to_[part]));
      allowed_.push_back((part == 0 ? literal(size, search.atol_) : allowed_[0]) +
                         search.rtol_ * size);
    }
  }

  struct Narrowed {
    Value start;
    Value end;
    Value has_jump;
  };

  // It keeps the half with the larger second difference, which only a jump keeps from shrinking.
  // The fourth difference ends the search at once in most steps.
  [[nodiscard]] Narrowed narrowed() const {
    enum Slot : std::uint8_t { kStart, kWidth, kLargest, kIsRough };
    constexpr double kLeastWidth = 1.0 / (1 << kHalvings);
    const Value& like = search_.span_;
    const Value quarters = cast(arange(like.graph(), 5), like.dtype()) / 4;
    const auto halve = [&](const Values& now) {
      const Values samples =
          scan({}, {now[kStart] + now[kWidth] * quarters}, [&](const Values&, const Values& place) {
            return Scanned{{}, slopes_at(search_.f_, point(place[0]))};
          }).outputs;
      Value left = literal(like, 0);
      Value right = left;
      Value fourth = left;
      for (std::size_t part = 0; part < samples.size(); ++part) {
        const auto second = [&, &all = samples[part]](int i) {
          return at(all, i - 1) - 2 * at(all, i) + at(all, i + 1);
        };
        left = maximum(left, size(second(1), part));
        right = maximum(right, size(second(3), part));
        fourth = maximum(fourth, size(second(1) - 2 * second(2) + second(3), part));
      }
      const Value second = maximum(left, right);
      return Values{select(right > left, now[kStart] + now[kWidth] / 2, now[kStart]),
                    now[kWidth] / 2, maximum(now[kLargest], second),
                    second > maximum(now[kLargest] / 8, kLeastJump) && fourth > second / 8};
    };
    const Values last = while_loop(
        {literal(like, 0), literal(like, 1), literal(like, 0), literal(like, Array::scalar(true))},
        [&](const Values& now) { return now[kIsRough] && now[kWidth] > kLeastWidth; }, halve);
    return {last[kStart], last[kStart] + last[kWidth], last[kIsRough]};
  }

  // Per part of the slopes and per input: whether moving that input makes the jump vanish.
  [[nodiscard]] Values movers(const Narrowed& interval, const Value& inputs) const {
    const Values before = slopes_at(search_.f_, point(interval.start));
    const Values behind = slopes_at(search_.f_, point(interval.end));
    const std::size_t parts = before.size();
    const Values moved = scan({}, {inputs}, [&](const Values&, const Values& input) {
                           const Values a = shifted_slopes(point(interval.start), input[0]);
                           const Values b = shifted_slopes(point(interval.end), input[0]);
                           Values sizes(2 * parts);
                           for (std::size_t i = 0; i < parts; ++i) {
                             sizes[i] = size(b[i] - a[i], i);
                             sizes[parts + i] =
                                 minimum(size(a[i] - before[i], i), size(b[i] - behind[i], i));
                           }
                           return Scanned{{}, sizes};
                         }).outputs;
    Values flags;
    for (std::size_t i = 0; i < parts; ++i) {
      const Value jump = size(behind[i] - before[i], i);
      // Rounding makes jumps too, of about what changing the last digits of the inputs does.
      const Value rounding = 100 * machine_epsilon(jump.dtype()) / kShift * max(moved[parts + i]);
      flags.push_back(jump > maximum(rounding, kLeastJump) && moved[i] < jump / 16);
    }
    return flags;
  }

 private:
  // The ends are exact, so that no switch can lie between two steps.
  [[nodiscard]] Values point(const Value& place) const {
    Values between;
    for (std::size_t i = 0; i < from_.size(); ++i)
      between.push_back(select(place == 1, to_[i], from_[i] + place * (to_[i] - from_[i])));
    return between;
  }

  [[nodiscard]] Values slopes_at(const Equation& f, const Values& point) const {
    return search_.slopes_(f, part_of(point, 0, point.size() - 1), point.back());
  }

  [[nodiscard]] Values shifted_slopes(Values point, const Value& input) const {
    const auto shift = [&](Value& x, std::size_t number, const Value& size) {
      x = select(input == static_cast<std::int64_t>(number),
                 x + kShift * irregular_like(x, number) * size, x);
    };
    shift(point[0], kState, abs(point[0]) + abs(to_[0] - from_[0]));
    shift(point.back(), kTime, abs(point.back()) + search_.span_);
    Equation f = search_.f_;
    for (std::size_t i = 0; i < f.captures.size(); ++i) {
      Value& x = f.captures[i];
      if (is_floating(x.dtype())) shift(x, kCaptures + i, select(x == 0, 1, abs(x)));
    }
    return slopes_at(f, point);
  }

  // In tolerances, of what this change of a slope would do over all times.
  [[nodiscard]] Value size(const Value& change, std::size_t part) const {
    return search_.span_ * max_norm(finite_or_zero(change / allowed_[part]));
  }

  const SwitchSearch& search_;
  Values from_;
  Values to_;
  Values allowed_;
};

SwitchSearch::SwitchSearch(const Equation& f, Slopes slopes, const OdeController& controller,
                           Value span)
    : f_(f),
      slopes_(std::move(slopes)),
      rtol_(controller.rtol),
      atol_(controller.atol),
      span_(std::move(span)) {}

Values SwitchSearch::none() const {
  const Value flags = arange(span_.graph(), kCaptures + std::ssize(f_.captures)) < 0;
  return {flags, flags};
}

Values SwitchSearch::after_step(const Values& flags, const Values& from, const Values& to,
                                const Value& is_first) const {
  const Step step(*this, from, to);
  const Step::Narrowed interval = step.narrowed();
  const auto add_movers = [&] {
    const Value inputs = arange(span_.graph(), extents(flags[0])[0]);
    // A solution that only leaves a switch, as one that starts at rest does, has not crossed it.
    const Value is_crossed = interval.start > 0 || (!is_first && inputs != int{kState});
    const Values movers = step.movers(interval, inputs);
    Values more = flags;
    for (std::size_t i = 0; i < movers.size(); ++i) more[i] = more[i] || (movers[i] && is_crossed);
    return more;
  };
  return cond(interval.has_jump, add_movers, [&] { return flags; });
}

Value SwitchSearch::guard(const Values& flags, const Value& path, const Value& times) const {
  const Values inputs = joined(Values{path, times}, f_.real_captures());
  Value zero = literal(path, 0);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) continue;
    const auto check = [&](std::size_t order, std::string_view derivative, std::string_view kind) {
      return refuse_unless(
          !at(flags[order], static_cast<std::int64_t>(i)),
          fmt::format("{} of odeint: the function has {} whose time depends on {}, and the "
                      "derivative cannot follow that; smooth it, as with sigmoid() or softplus(), "
                      "or solve each smooth piece with a call of its own{}",
                      derivative, kind,
                      i == kState  ? "the state"
                      : i == kTime ? "the given times"
                                   : describe(node_of(inputs[i])),
                      CallSite::suffix()));
    };
    const Values checks = {check(0, "a derivative", "a jump"),
                           check(1, "a second derivative", "a kink")};
    zero += cast(checking_derivatives(inputs[i], checks), zero.dtype());
  }
  return zero;
}

}  // namespace stitch::detail
