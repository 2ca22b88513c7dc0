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

#include <algorithm>

#include "control/src/user_rules/rule_checks.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/refusal.h"

namespace stitch::detail {
namespace {

enum Input : std::uint8_t { kState, kCaptures };

constexpr int kHalvings = 20;
// A jump counts if it would change the solution by this many tolerances over all times.
constexpr double kLeastJump = 100;
// To take a switch out of an interval, an input is moved by this part of its size,
constexpr double kShift = 1e-4;
// or by so many times what the time or the state changes in the interval, if that is more.
constexpr double kShiftInGaps = 1024;

// A zero. Its derivative in `input` runs the first check, its second derivative the next.
Value checking_derivatives(const Value& input, std::span<const Value> checks) {
  Value zero = literal(input, 0);
  if (checks.empty()) return zero;
  const Value never = after(literal(input, Array::scalar(false)), {checks[0]});
  const Value deeper = checking_derivatives(input, checks.subspan(1));
  return custom_jvp(zero, {input}, [&](const Value& /*zero*/, const Values& tangents) {
    return select(never, deeper * sum(tangents[0]), 0);
  });
}

}  // namespace

bool is_made_of_pieces(const Subgraph& body) {
  return std::ranges::any_of(ancestors(nodes_of(body.results)), [](const Node* node) {
    if (node->type->is_tuple) {
      return node->attributes != nullptr &&
             std::ranges::any_of(node->attributes->bodies,
                                 [](const Body& inner) { return is_made_of_pieces(*inner); });
    }
    if (node->inputs.empty() || node->is(kElement) || node->is(kSize) ||
        !is_floating(node->input(0).dtype()))
      return false;
    return !is_floating(node->dtype()) || node->is(kMax) || node->is(kMin) ||
           (node->op->role == Role::kElementwise && node->op->elementwise.site <= Site::kTable);
  });
}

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

  // It keeps the half with the larger fourth difference, which only a jump keeps from shrinking.
  [[nodiscard]] Narrowed narrowed() const {
    enum Slot : std::uint8_t { kStart, kWidth, kIsRough };
    constexpr double kLeastWidth = 1.0 / (1 << kHalvings);
    const Value& like = search_.span_;
    const Value eighths = cast(arange(like.graph(), 9), like.dtype()) / 8;
    const auto halve = [&](const Values& now) {
      const Values samples =
          scan({}, {now[kStart] + now[kWidth] * eighths}, [&](const Values&, const Values& place) {
            return Scanned{{}, slopes_at(search_.f_, point(place[0]))};
          }).outputs;
      const auto fourth_difference = [&](int middle) {
        Value largest = literal(like, 0);
        for (std::size_t part = 0; part < samples.size(); ++part) {
          const auto rise = [&](int i) {
            return at(samples[part], middle + i) - at(samples[part], middle);
          };
          largest = maximum(largest, size(rise(-2) + rise(2) - 4 * (rise(-1) + rise(1)), part));
        }
        return largest;
      };
      const Value left = fourth_difference(2);
      const Value right = fourth_difference(6);
      return Values{select(right > left, now[kStart] + now[kWidth] / 2, now[kStart]),
                    now[kWidth] / 2, maximum(left, right) > kLeastJump};
    };
    const Values last = while_loop(
        {literal(like, 0), literal(like, 1), literal(like, Array::scalar(true))},
        [&](const Values& now) { return now[kIsRough] && now[kWidth] > kLeastWidth; }, halve);
    return {last[kStart], last[kStart] + last[kWidth], last[kIsRough]};
  }

  /// Per part of the slopes and per input: whether a jump between two places moves with that input.
  ///
  /// Such a jump leaves the interval, so the rise of the slope across it changes by as much under a
  /// small shift as under a larger one. A rise that is smooth in the input changes in proportion.
  /// A kink that leaves changes it too, but by less than `kink_share` of what the slope does.
  [[nodiscard]] Values movers(const Value& start, const Value& end, const Value& least_shift,
                              const Value& kink_share, const Value& inputs) const {
    const Values first = point(start);
    const Values last = point(end);
    const Value fractions =
        cast(start.graph().constant(Array::copy({0.0, 0.125, 1.0, -0.125, -1.0})), start.dtype());
    const auto try_input = [&](const Values&, const Values& input) {
      // Per part the rise, and the slope at the start, for each fraction of the shift.
      const Values found =
          scan({}, {fractions}, [&](const Values&, const Values& fraction) {
            const Values before = shifted_slopes(first, input[0], fraction[0], least_shift);
            Values rises = shifted_slopes(last, input[0], fraction[0], least_shift);
            for (std::size_t i = 0; i < rises.size(); ++i) rises[i] -= before[i];
            return Scanned{{}, joined(rises, before)};
          }).outputs;
      const auto change = [&](std::size_t output, int from, int to) {
        return size(at(found[output], to) - at(found[output], from), output % allowed_.size());
      };
      Values sizes;
      for (std::size_t i = 0; i < allowed_.size(); ++i) {
        const std::size_t slope = allowed_.size() + i;
        const Value smooth = maximum(change(slope, 1, 2), change(slope, 3, 4));
        const Value sudden = change(i, 0, 1);
        const Value is_jump = sudden > maximum(0.5 * change(i, 0, 2), kink_share * smooth);
        append(sizes, std::array{select(is_jump, sudden, 0), smooth});
      }
      return Scanned{{}, sizes};
    };
    const Values sizes = scan({}, {inputs}, try_input).outputs;
    Values flags;
    for (std::size_t i = 0; i < sizes.size(); i += 2) {
      // Rounding makes jumps too, of about what changing the last digits of the inputs does.
      const Value rounding = 100 * machine_epsilon(start.dtype()) / kShift * max(sizes[i + 1]);
      flags.push_back(sizes[i] > maximum(rounding, kLeastJump));
    }
    return flags;
  }

  /// A shift that gets past an interval for an input that is added to the time or the state.
  [[nodiscard]] Value shift_past(const Value& start, const Value& end) const {
    const Values first = point(start);
    const Values last = point(end);
    const auto gap = [&](std::size_t i) { return max_norm(last[i] - first[i]); };
    return kShiftInGaps * maximum(gap(0), gap(first.size() - 1));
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

  [[nodiscard]] Values shifted_slopes(Values point, const Value& input, const Value& fraction,
                                      const Value& least_shift) const {
    const auto shift = [&](Value& x, std::size_t number, const Value& distance) {
      x = select(input == static_cast<std::int64_t>(number),
                 x + cast(fraction, x.dtype()) * irregular_like(x, number) * distance, x);
    };
    shift(point[0], kState, kShift * abs(from_[0]) + abs(to_[0] - from_[0]) / kShiftInGaps);
    Equation f = search_.f_;
    for (std::size_t i = 0; i < f.captures.size(); ++i) {
      Value& x = f.captures[i];
      if (!is_floating(x.dtype())) continue;
      shift(x, kCaptures + i,
            maximum(kShift * select(x == 0, 1, abs(x)), cast(least_shift, x.dtype())));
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
    // The whole step is tried too, since it may hold a second switch. If the step is long, a shift
    // past it would be no small change.
    const Value zero = literal(span_, 0);
    const Value one = literal(span_, 1);
    const Value past_step = step.shift_past(zero, one);
    const Values tries = {stack({interval.start, zero}), stack({interval.end, one}),
                          stack({step.shift_past(interval.start, interval.end),
                                 select(past_step < kShift / 100, past_step, 0)}),
                          stack({one * (16 / kShiftInGaps), one})};
    return scan(flags, tries,
                [&](Values more, const Values& given) {
                  const Values movers = step.movers(given[0], given[1], given[2], given[3], inputs);
                  for (std::size_t i = 0; i < movers.size(); ++i)
                    more[i] = more[i] || (movers[i] && is_crossed);
                  return Scanned{more};
                })
        .state;
  };
  return cond(interval.has_jump, add_movers, [&] { return flags; });
}

Value SwitchSearch::guard(const Values& flags, const Value& path) const {
  const Values inputs = joined(Values{path}, f_.real_captures());
  Value zero = literal(path, 0);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) continue;
    const auto check = [&](std::size_t order, std::string_view derivative, std::string_view kind) {
      return refuse_unless(
          !at(flags[order], static_cast<std::int64_t>(i)),
          fmt::format("{} of odeint: the function has {} whose time depends on {}, and the "
                      "derivative cannot follow that; smooth it, as with sigmoid() or softplus(), "
                      "or solve each smooth piece with a call of its own{}",
                      derivative, kind, i == kState ? "the state" : describe(node_of(inputs[i])),
                      CallSite::suffix()));
    };
    const Values checks = {check(0, "a derivative", "a jump"),
                           check(1, "a second derivative", "a kink")};
    zero += cast(checking_derivatives(inputs[i], checks), zero.dtype());
  }
  return zero;
}

}  // namespace stitch::detail
