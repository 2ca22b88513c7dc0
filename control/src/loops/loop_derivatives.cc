#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <algorithm>

#include "control/src/body_derivatives.h"
#include "control/src/loops/loop.h"
#include "control/src/loops/recording.h"
#include "gradients/src/activity.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

// Forward mode is the loop again, with tangents in its state. Reverse mode runs the loop again to
// record its states, and then goes through them backwards. Both are scans over the number of trips
// that the original made.

namespace stitch::detail {
namespace {

using Flags = std::vector<bool>;

std::vector<const Node*> flagged(const Values& values, const Flags& flags) {
  std::vector<const Node*> nodes;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) nodes.push_back(&node_of(values[i]));
  }
  return nodes;
}

/// Flags each state value whose entry in `probes` is active. Returns whether any is new.
bool spread(Flags& flags, const Activity& activity, std::span<const Value> probes) {
  bool has_grown = false;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (flags[i] || !activity.is_active(node_of(probes[i]))) continue;
    flags[i] = has_grown = true;
  }
  return has_grown;
}

/// Per parameter of the step: whether it moves with the flagged ones, on any trip.
Flags moving_parameters(const LoopParts& loop, Flags moves) {
  const Values next_state = loop.state(loop.step.results);
  while (spread(moves, {nodes_of(next_state), flagged(loop.step.parameters, moves)}, next_state)) {
  }
  return moves;
}

/// Per parameter of the step: whether it moves, and reaches a flagged result on any trip.
Flags reaching_parameters(const LoopParts& loop, const Flags& moves, Flags is_seeded) {
  const Values& parameters = loop.step.parameters;
  while (true) {
    const Activity activity(flagged(loop.step.results, is_seeded), flagged(parameters, moves));
    if (spread(is_seeded, activity, loop.state(parameters))) continue;
    Flags reaches(parameters.size());
    spread(reaches, activity, parameters);
    for (std::size_t i = 0; i < loop.state_count; ++i) reaches[i] = is_seeded[i] && moves[i];
    return reaches;
  }
}

LoopInputs inputs_of_scan(const Operation& op, const LoopParts& loop, const Values& arguments) {
  const Value length =
      loop.condition != nullptr ? element(op.output, loop.step.results.size()) : op.input(0);
  return {length, loop.state(arguments), loop.sequences(arguments), loop.is_reverse};
}

/// The loop again, with tangents. A state carries a mask too if it starts with dead elements, as a
/// constant does.
class TangentLoop {
 public:
  explicit TangentLoop(const JvpContext& op)
      : op_(op),
        loop_(*op.node().attributes),
        arguments_(part_of(inputs_of(op.node()), 1)),
        given_(op.masked_tangents.subspan(1)) {
    for (const Masked& tangent : given_) moves_.push_back(!tangent.value.empty());
    moves_ = moving_parameters(loop_, moves_);
    for (std::size_t i = 0; i < loop_.first_constant(); ++i) {
      const bool is_state = i < loop_.state_count;
      const bool is_whole = !given_[i].value.empty() && given_[i].is_live.empty();
      if (is_state) has_mask_.push_back(moves_[i] && !is_whole);
      add_pair(is_state ? state_ : sequences_, given_[i], arguments_[i], moves_[i], !is_whole);
    }
  }

  std::vector<Masked> run() {
    LoopInputs inputs = inputs_of_scan(op_, loop_, arguments_);
    append(inputs.state, without_holes(state_));
    append(inputs.sequences, without_holes(sequences_));
    const Scanned last =
        make_scan(inputs, [&](const Values& state, const Values& at) { return step(state, at); });
    std::vector<Masked> results =
        as_pairs(joined(with_holes(state_, part_of(last.state, loop_.state_count)),
                        with_holes(outputs_, last.outputs)));
    results.emplace_back();  // The number of trips.
    return results;
  }

 private:
  static void add_pair(Values& pairs, const Masked& tangent, const Value& like, bool moves,
                       bool has_mask) {
    pairs.push_back(moves ? or_zero(tangent.value, like) : Value());
    pairs.push_back(moves && has_mask ? conform(mask_of(tangent, like), like) : Value());
  }

  Scanned step(const Values& state, const Values& entries) {
    const Values now = joined(loop_.state(state), part_of(entries, 0, loop_.sequence_count),
                              loop_.constants(arguments_));
    const Values carried = with_holes(state_, part_of(state, loop_.state_count));
    std::vector<Masked> along =
        as_pairs(joined(carried, with_holes(sequences_, part_of(entries, loop_.sequence_count))));
    append(along, given_.subspan(loop_.first_constant()));
    const Pushed pushed = push_through(loop_.step, op_.output.graph(), now, along);

    Values next;
    for (std::size_t i = 0; i < pushed.tangents.size(); ++i) {
      const Masked& tangent = pushed.tangents[i];
      if (i < loop_.state_count) {
        add_pair(next, tangent, moves_[i] ? along[i].value : Value(), moves_[i], has_mask_[i]);
      } else {
        add_pair(outputs_, tangent, tangent.value, !tangent.value.empty(),
                 !tangent.is_live.empty());
      }
    }
    return {joined(loop_.state(pushed.results), without_holes(next)), without_holes(outputs_)};
  }

  const JvpContext& op_;
  LoopParts loop_;
  Values arguments_;
  std::span<const Masked> given_;
  Flags moves_;
  Flags has_mask_;
  Values state_;
  Values sequences_;
  Values outputs_;
};

/// The state and entries of the backward loop are pairs of a cotangent and its mask, with holes.
class BackwardLoop {
 public:
  explicit BackwardLoop(const VjpContext& op)
      : loop_(*op.node().attributes),
        graph_(op.output.graph()),
        arguments_(part_of(inputs_of(op.node()), 1)),
        forward_(inputs_of_scan(op, loop_, arguments_)),
        given_(op.masked_cotangents),
        wants_(wants_of(op, 1)) {
    Flags is_seeded;
    for (const Masked& seed : op.masked_cotangents.first(loop_.step.results.size())) {
      is_seeded.push_back(!seed.value.empty());
    }
    const Flags moves = moving_parameters(loop_, {op.is_wanted.begin() + 1, op.is_wanted.end()});
    const Flags reaches = reaching_parameters(loop_, moves, is_seeded);
    for (std::size_t i = 0; i < wants_.size(); ++i) {
      if (i < loop_.state_count) wants_[i] = Want::kMaskedCotangent;
      if (!reaches[i]) wants_[i] = Want::kNothing;
      const bool is_all_live = i < loop_.state_count && is_seeded[i] && given_[i].is_live.empty();
      masks_.push_back(is_all_live ? MaskForm::kNone : MaskForm::kFlag);
    }
    for (const auto& [value, is_live] : given_.subspan(loop_.state_count, loop_.output_count())) {
      // A scalar mask is the same on every trip.
      const bool is_shared = is_live.empty() || is_live.shape().is_scalar();
      append(seeds_, std::array{value, is_shared ? Value() : conform(is_live, value)});
    }
  }

  std::vector<Masked> run() {
    Trace trace = trace_backward();
    while (std::exchange(has_wider_masks_, false)) trace = trace_backward();
    LoopInputs inputs = backward_inputs();
    const auto [backward, recorded] =
        record_trips(loop_, forward_, loop_.constants(arguments_), trace);
    append(inputs.sequences, recorded);
    const Scanned last =
        split_results(apply_loop("gradient", inputs, {&backward, 1}), inputs.state.size());

    const Values totals = with_holes(totals_, last.state);
    const Values outputs = with_holes(outputs_, last.outputs);
    std::vector<Masked> cotangents(1);
    auto total = totals.begin();
    auto output = outputs.begin();
    for (std::size_t i = 0; i < wants_.size(); ++i) {
      auto& pair = is_sequence(i) ? output : total;
      cotangents.push_back({pair[0].empty() ? pair[0] : conform(pair[0], arguments_[i]), pair[1]});
      pair += 2;
    }
    return cotangents;
  }

 private:
  /// How a cotangent carries its mask from trip to trip. Each is far cheaper than the next, and is
  /// tried until the step shows that it will not do.
  enum class MaskForm : std::uint8_t { kNone, kFlag, kWhole };

  [[nodiscard]] bool is_sequence(std::size_t index) const {
    return index >= loop_.state_count && index < loop_.first_constant();
  }

  [[nodiscard]] LoopInputs backward_inputs() const {
    return {forward_.length, without_holes(totals_),
            joined(without_holes(seeds_), forward_.sequences), !loop_.is_reverse};
  }

  Trace trace_backward() {
    forms_now_ = masks_;
    totals_.clear();
    outputs_.clear();
    for (std::size_t i = 0; i < wants_.size(); ++i) {
      if (is_sequence(i)) continue;
      add_pair(totals_, i, i < loop_.state_count ? given_[i] : Masked{}, arguments_[i]);
    }
    const LoopInputs inputs = backward_inputs();
    std::vector<Type> entries = entry_types(inputs.sequences);
    append(entries, types_of(forward_.state));
    return trace_step(graph_, types_of(inputs.state), entries,
                      [&](const Values& state, const Values& at) { return step(state, at); });
  }

  void add_pair(Values& pairs, std::size_t index, const Masked& cotangent, const Value& like) {
    const Want want = wants_[index];
    pairs.push_back(want == Want::kNothing ? Value()
                                           : conform(or_zero(cotangent.value, like), like));
    const bool is_all_live = !cotangent.value.empty() && cotangent.is_live.empty();
    if (want == Want::kMaskedCotangent && !is_all_live) need_mask(index, MaskForm::kFlag);
    const bool has_mask = want == Want::kMaskedCotangent && forms_now_[index] != MaskForm::kNone;
    pairs.push_back(has_mask ? carried(mask_of(cotangent, like), index, like) : Value());
  }

  void need_mask(std::size_t index, MaskForm form) {
    has_wider_masks_ = has_wider_masks_ || masks_[index] < form;
    masks_[index] = std::max(masks_[index], form);
  }

  Value carried(const Value& mask, std::size_t index, const Value& like) {
    if (is_sequence(index)) {
      // Stacked, it must have as many axes as its sequence.
      Extents sizes = extents(mask);
      sizes.insert(sizes.begin(), like.shape().rank() - mask.shape().rank(), 1);
      return broadcast_to(mask, sizes);
    }
    if (forms_now_[index] == MaskForm::kWhole) return conform(mask, like);
    if (mask.shape().is_scalar()) return mask;
    need_mask(index, MaskForm::kWhole);
    return any(mask);
  }

  Scanned step(const Values& state, const Values& entries) {
    const Values totals = with_holes(totals_, state);
    const std::size_t first_state = entries.size() - loop_.state_count;
    const Values arguments =
        joined(part_of(entries, first_state),
               part_of(entries, first_state - loop_.sequence_count, loop_.sequence_count),
               loop_.constants(arguments_));
    const Values pairs =
        joined(part_of(totals, 0, 2 * loop_.state_count), with_holes(seeds_, entries));
    std::vector<Masked> seeds = as_pairs(pairs);
    for (std::size_t i = loop_.state_count; i < seeds.size(); ++i) {
      if (seeds[i].is_live.empty()) seeds[i].is_live = given_[i].is_live;
    }
    const std::vector<Masked> terms = pull_through(loop_.step, graph_, arguments, wants_, seeds);

    Values next;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      // Sizes are read from the new state, so that an old one is not recorded for its shape alone.
      const Value like = i < loop_.state_count ? totals[2 * i] : arguments[i];
      add_pair(is_sequence(i) ? outputs_ : next, i, terms[i], like);
    }
    // What the trips give to a constant adds up.
    for (std::size_t i = 2 * loop_.state_count; i < next.size(); ++i) {
      if (!next[i].empty()) next[i] = i % 2 == 0 ? totals[i] + next[i] : totals[i] || next[i];
    }
    return {without_holes(next), without_holes(outputs_)};
  }

  LoopParts loop_;
  Graph graph_;
  Values arguments_;
  LoopInputs forward_;
  std::span<const Masked> given_;
  std::vector<Want> wants_;
  std::vector<MaskForm> masks_;      // Per parameter of the step: for the next trace,
  std::vector<MaskForm> forms_now_;  // and in this one.
  bool has_wider_masks_ = false;
  Values totals_;   // For the state and the constants.
  Values seeds_;    // For the stacked outputs.
  Values outputs_;  // For the sequences.
};

}  // namespace

std::vector<Masked> loop_jvp(const JvpContext& op) { return TangentLoop(op).run(); }

std::vector<Masked> loop_vjp(const VjpContext& op) { return BackwardLoop(op).run(); }

}  // namespace stitch::detail
