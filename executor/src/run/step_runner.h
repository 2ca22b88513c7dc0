#pragma once

#include "executor/src/program.h"
#include "executor/src/run/step.h"
#include "executor/src/run/step_graph.h"

namespace stitch::detail {

/// Runs the steps of a plan, and skips those whose inputs are as they were last time.
///
/// Scalars are compared by their bits and arrays by version. Arrays are kept after their last use
/// while the session's budget lasts; one that was dropped is computed again if a later run needs
/// it.
class StepRunner {
 public:
  StepRunner(const Lowered& lowered, Plan plan, RunContext& context);
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;
  ~StepRunner();

  void run(std::span<const Binding> inputs, std::span<Array> outputs);
  /// One line per step.
  [[nodiscard]] std::string describe() const;

 private:
  struct Entry {
    std::unique_ptr<Step> step;
    /// The cells and then the versions that its last run read.
    std::vector<std::uint64_t> seen;
    bool is_current = false;
    bool was_skipped = false;
    /// In this run, while steps may run side by side.
    bool is_done = false;
    std::vector<Slot*> last_uses;
  };

  void mark_transients(const Lowered& lowered);
  void forget_failed_work();
  void bind(std::span<const Binding> inputs);
  void let_go_of(const Array& state);
  void run_steps();
  bool skip_if_unchanged(Entry& entry);
  /// Its results then count as changed.
  void execute_anew(std::size_t index);
  void execute(std::size_t index);
  void run_step(Step& step);
  /// Computes the dropped arrays among `slots` again, before step `now`.
  void restore(std::span<Slot* const> slots, std::size_t now);
  void drop_unless_kept(Slot& slot);
  void drop(Slot& slot);

  // In parallel_steps.cc.
  void compile_side_by_side(std::span<const Binding> inputs);
  void find_needs();
  static bool stays_on_caller(const Step& step);
  bool has_graph_for_next_run();
  /// Returns false if a step failed.
  bool run_side_by_side();

  Plan plan_;
  RunContext& context_;
  Frame frame_;
  std::vector<Entry> entries_;
  std::vector<Location> inputs_;
  std::vector<Location> outputs_;
  std::vector<Slot*> output_slots_;
  std::uint64_t failures_ = 0;
  /// That of all arrays that this run is fed or computes.
  std::uint64_t run_version_ = 0;

  bool takes_inputs_ = false;

  bool may_use_threads_;
  std::uint64_t run_count_ = 0;
  /// That of the steps that last ran, and what it was when they were grouped.
  double work_ = 0;
  double grouped_work_ = 0;
  int grouping_count_ = 0;
  std::uint64_t next_grouping_ = 0;
  /// Per step: the earlier ones that it reads from.
  std::vector<std::vector<std::uint32_t>> needs_;
  std::optional<StepGraph> graph_;
};

}  // namespace stitch::detail
