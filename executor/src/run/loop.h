#pragma once

#include <optional>

#include "executor/src/kernel/interpreter.h"
#include "executor/src/run/loop_walk.h"
#include "executor/src/run/step.h"

namespace stitch::detail {

/// A loop on the CPU.
class LoopStep final : public Step {
 public:
  LoopStep(const LoopPlan& plan, Frame& frame, RunContext& context);

  void run() override;
  void count_skip() override { ++context_.counts().loops_skipped; }
  std::function<void()> foresee(const std::unordered_map<Dim, std::int64_t>& sizes) override;

  // The parts of `run`, in order, for a step that walks several loops together.

  [[nodiscard]] Strides measure() const;
  /// Without `rows`, the loop chooses its own layout.
  void arrange(const Strides& domain, const std::optional<RowLayout>& rows = std::nullopt);
  /// The walk is valid until the next call of `arrange`.
  LoopWalk start();
  /// After a walk has failed: repeats it, to say which index was bad.
  [[noreturn]] void throw_bad_index(const std::function<void(const LoopWalk&)>& repeat) const;
  void finish();

  /// Per element; see Kernel::cost.
  [[nodiscard]] std::int64_t cost() const { return cost_; }
  [[nodiscard]] const LoopLayout& layout() const { return layout_; }

 private:
  void add_argument(const LoopArgument& argument);
  [[nodiscard]] bool repays_compiling(double elements) const;
  void choose_calls();
  void compile();
  void* output_memory(std::size_t argument);

  const LoopPlan& plan_;
  RunContext& context_;
  std::int64_t cost_;
  // Per argument.
  std::vector<LoopWalk::Argument> arguments_;
  std::vector<std::uint32_t> numbers_;
  std::vector<Location> locations_;
  std::vector<Shape> shapes_;
  std::deque<LoopTotals> totals_;
  std::vector<Location> size_locations_;
  // For the sizes of the last run.
  Strides domain_{};
  std::optional<RowLayout> rows_;
  LoopLayout layout_;
  std::vector<LoopWalk::Call> calls_;
  bool is_compiled_ = false;

  std::optional<Interpreter> interpreter_;
  std::vector<std::shared_ptr<const Executable>> machine_code_;  // Per call.
  /// The parts of the layout that it was made for.
  std::tuple<std::vector<Access>, std::int64_t, std::vector<bool>> compiled_for_;
};

}  // namespace stitch::detail
