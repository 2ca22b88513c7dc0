#pragma once

#include <stitch/control/loops.h>

#include "control/src/trace.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// Both `scan` and `while_loop`.
///
/// Operands: the most trips, the initial state, the sequences, the constants. ints: the counts of
/// state values and of sequences, and whether it runs in reverse. Results: the last state, the
/// stacked outputs, the number of trips. Body 0 takes the state, one entry of each sequence and the
/// constants, and gives the next state and the outputs. Body 1, if any, takes the same and says
/// whether to go on; such a loop has no sequences. It has outputs only where the planner has merged
/// it with its derivatives, and marked it with an `extension`.
extern const Primitive kLoop;

/// Where the parts of a loop stand among the parameters and results of its step.
struct LoopParts {
  explicit LoopParts(const Attributes& attributes);

  [[nodiscard]] std::size_t first_constant() const { return state_count + sequence_count; }
  [[nodiscard]] std::size_t output_count() const { return step.results.size() - state_count; }
  /// The entries of `values` that belong to the state, the sequences or the constants.
  [[nodiscard]] Values state(std::span<const Value> values) const;
  [[nodiscard]] Values sequences(std::span<const Value> values) const;
  [[nodiscard]] Values constants(std::span<const Value> values) const;

  const Subgraph& step;
  const Subgraph* condition;  ///< Null for a scan.
  std::size_t state_count;
  std::size_t sequence_count;
  bool is_reverse;
};

struct LoopInputs {
  Value length;  ///< An int64 scalar. With a condition, it is only a limit.
  Values state;
  Values sequences;
  bool is_reverse = false;
};

using ScanStep = std::function<Scanned(const Values& state, const Values& entries)>;

/// The parameters of the trace are the state and the entries, its results the state and outputs.
Trace trace_step(const Graph& graph, const std::vector<Type>& state,
                 const std::vector<Type>& entries, const ScanStep& step);
/// `bodies` are the step and perhaps a condition. Gives all results of the loop.
Values apply_loop(std::string_view call, const LoopInputs& inputs, std::span<const Trace> bodies);
/// A scan for rules, whose steps need no checks.
Scanned make_scan(const LoopInputs& inputs, const ScanStep& step);
/// The results of a loop, without the number of trips.
Scanned split_results(const Values& results, std::size_t state_count);

inline std::vector<Type> entry_types(std::span<const Value> sequences) {
  return transformed(types_of(sequences), entry_type);
}
/// Throws ShapeError unless all have a leading axis, and those may have one size.
void require_one_length(std::string_view call, std::span<const Value> sequences);
/// The first sequence with a static length, or else the first.
const Value& best_known_length(std::span<const Value> sequences);

std::vector<Array> evaluate_loop(const Evaluation& op);
std::vector<Masked> loop_jvp(const JvpContext& op);
std::vector<Masked> loop_vjp(const VjpContext& op);
Values batch_loop(const BatchContext& op);

}  // namespace stitch::detail
