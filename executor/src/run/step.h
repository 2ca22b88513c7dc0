#pragma once

#include <unordered_map>

#include "executor/src/plan/plan.h"
#include "executor/src/run/frame.h"
#include "executor/src/run_context.h"

namespace stitch::detail {

/// One step of a plan, tied to its frame.
class Step {
 public:
  virtual ~Step() = default;
  /// The arrays in `reads` are present.
  virtual void run() = 0;
  /// Counts a run that was not needed.
  virtual void count_skip() {}
  /// Before the first run, with the sizes of those symbols that the inputs have. Sets `work`, and
  /// may give a job that compiles the step's code.
  virtual std::function<void()> foresee(const std::unordered_map<Dim, std::int64_t>& /*sizes*/) {
    return {};
  }
  /// Lines for people on what runs inside it.
  virtual std::string describe_bodies() { return ""; }

  /// What the step depends on, and the arrays that it makes.
  std::vector<std::uint32_t> read_cells;
  std::vector<Slot*> reads;
  std::vector<MemorySide> read_sides;
  std::vector<Slot*> writes;
  std::vector<std::uint32_t> written_cells;
  /// An array that it can change in place of a copy, if no later step reads it,
  Slot* updated = nullptr;
  /// and its memory, if it may in this run.
  Array* given_away = nullptr;
  /// A rough time of its last run, in nanoseconds. It decides on threads, and never on bits.
  double work = 0;
  /// Whether it runs users' code, or has effects, and so keeps to the calling thread and its turn.
  bool needs_caller = false;
  /// Whether sizes do not bound its time.
  bool may_last = false;
  /// Whether it holds a loop with a condition, which bad values can make endless.
  bool may_not_end = false;
  /// False if it must run every time: it is impure, or as quick as the check would be.
  bool is_skippable = true;
  /// Where it runs and puts its arrays.
  MemorySide side = MemorySide::kHost;

 protected:
  explicit Step(Frame& frame) : frame_(frame) {}

  Location input(const Node& node, MemorySide needed = MemorySide::kHost) {
    const Location location = frame_.locate(node);
    if (location.slot != nullptr) {
      reads.push_back(location.slot);
      read_sides.push_back(needed);
    } else {
      read_cells.push_back(location.cell);
    }
    return location;
  }
  Location output(const Node& node) {
    const Location location = frame_.locate(node);
    location.slot != nullptr ? writes.push_back(location.slot)
                             : written_cells.push_back(location.cell);
    return location;
  }

  /// One per source of the loop's sizes.
  std::vector<Location> size_inputs(const LoopPlan& plan) {
    std::vector<Location> locations;
    locations.reserve(plan.sizes.size());
    for (const SizeSource& source : plan.sizes) {
      const bool is_static = source.axis == SizeSource::kStatic;
      locations.push_back(is_static ? Location() : input(*source.node, MemorySide::kEither));
    }
    return locations;
  }

  Frame& frame_;
};

/// The plans, the frame and the context outlive the steps.
std::unique_ptr<Step> make_step(const ScalarsPlan& plan, Frame& frame, RunContext& context);
std::unique_ptr<Step> make_step(const ReadPlan& plan, Frame& frame, RunContext& context);
std::unique_ptr<Step> make_step(const PackPlan& plan, Frame& frame, RunContext& context);
std::unique_ptr<Step> make_step(const CallPlan& plan, Frame& frame, RunContext& context);
std::unique_ptr<Step> make_step(const LoopPlan& plan, Frame& frame, RunContext& context);
std::unique_ptr<Step> make_step(const GramPlan& plan, Frame& frame, RunContext& context);

}  // namespace stitch::detail
