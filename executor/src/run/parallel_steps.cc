#include <algorithm>
#include <unordered_map>

#include "executor/src/run/step_runner.h"
#include "graph/src/lists.h"

// The part of StepRunner that runs steps side by side. It only gets ahead of the plan's order:
// whatever it leaves undone, because a step failed, lacks a dropped array or must stay on the
// calling thread, is then done in that order. So errors too are the same on any number of threads.

namespace stitch::detail {
namespace {

// Longer steps use all threads themselves, and their arrays are too large to hold side by side.
constexpr double kMostSharedWork = 2e6;
// The tasks are made again when the work of a run has changed by this factor.
constexpr double kRegroupingFactor = 1.5;

}  // namespace

void StepRunner::compile_side_by_side(std::span<const Binding> inputs) {
  std::unordered_map<Dim, std::int64_t> sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::span<const Dim> dims = dims_of(inputs_[i].node->shape());
    for (std::size_t axis = 0; axis < dims.size(); ++axis)
      sizes[dims[axis]] = inputs[i].value->shape()[static_cast<int>(axis)];
  }
  std::vector<std::function<void()>> jobs;
  for (const Entry& entry : entries_) {
    if (std::function<void()> job = entry.step->foresee(sizes)) jobs.push_back(std::move(job));
    work_ += entry.step->work;
  }
  context_.parallel_for(jobs.size(), [&](std::size_t job) {
    try {
      jobs[job]();
    } catch (...) {
      if (!would_recur()) throw;
    }
  });
}

void StepRunner::find_needs() {
  std::unordered_map<std::uint32_t, std::uint32_t> cell_writers;
  std::unordered_map<const Slot*, std::vector<std::uint32_t>> readers;
  for (std::uint32_t index = 0; index < entries_.size(); ++index) {
    const Step& step = *entries_[index].step;
    std::vector<std::uint32_t>& needs = needs_.emplace_back();
    for (const std::uint32_t cell : step.read_cells) {
      if (const auto writer = cell_writers.find(cell); writer != cell_writers.end())
        needs.push_back(writer->second);
    }
    for (const Slot* slot : step.reads) {
      if (slot->is_intermediate) needs.push_back(slot->producer);
      if (slot == step.updated) append(needs, readers[slot]);
      readers[slot].push_back(index);
    }
    std::ranges::sort(needs);
    needs.erase(std::ranges::unique(needs).begin(), needs.end());
    for (const std::uint32_t cell : step.written_cells) cell_writers[cell] = index;
  }
}

bool StepRunner::stays_on_caller(const Step& step) {
  return step.needs_caller || (step.work > kMostSharedWork && !step.may_last);
}

bool StepRunner::has_graph_for_next_run() {
  if (work_ < StepGraph::kLeastWork || context_.share_in_graph) return false;
  const bool has_changed =
      work_ > grouped_work_ * kRegroupingFactor || work_ * kRegroupingFactor < grouped_work_;
  // The first run may have compiled, and runs that take turns must not regroup each time.
  if (has_changed && run_count_ >= next_grouping_) {
    if (needs_.empty()) find_needs();
    std::vector<StepGraph::Item> items;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      const Step& step = *entries_[index].step;
      const bool is_left_out = entries_[index].was_skipped || stays_on_caller(step);
      items.push_back({needs_[index], is_left_out ? 0 : step.work, step.may_not_end});
    }
    graph_.emplace(items);
    grouped_work_ = work_;
    next_grouping_ = run_count_ + (std::uint64_t{1} << std::min(grouping_count_++ / 4, 8));
  }
  return graph_ && graph_->repays() && context_.has_workers();
}

bool StepRunner::run_side_by_side() {
  for (Slot& slot : frame_.slots()) slot.uses_left = slot.last_use == entries_.size() ? 1 : 0;
  bool may_last = false;
  // A step that is left for later may fail, so one after it that may not end must not run yet.
  std::size_t first_left = entries_.size();
  std::size_t last_endless = 0;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.is_done) continue;
    if (stays_on_caller(*entry.step)) first_left = std::min(first_left, index);
    if (entry.step->may_not_end && index < first_left) last_endless = index;
    may_last = may_last || entry.step->may_last;
    for (Slot* slot : entry.step->reads) ++slot->uses_left;
    for (Slot* slot : entry.step->writes) ++slot->uses_left;
  }
  return graph_->run(context_, may_last, [&](std::size_t index) {
    Entry& entry = entries_[index];
    const auto is_done = [&](std::uint32_t earlier) { return entries_[earlier].is_done; };
    if (entry.is_done || stays_on_caller(*entry.step) ||
        (entry.step->may_not_end && index > first_left) ||
        !std::ranges::all_of(needs_[index], is_done))
      return;
    if (!skip_if_unchanged(entry)) {
      if (std::ranges::any_of(entry.step->reads, &Slot::is_absent)) {
        if (index < last_endless) context_.has_failed_step = true;  // That one may have started.
        return;
      }
      execute_anew(index);
    }
    entry.is_done = true;
    for (const auto* touched : {&entry.step->reads, &entry.step->writes}) {
      for (Slot* slot : *touched) {
        if (--slot->uses_left == 0 && slot->is_intermediate) drop_unless_kept(*slot);
      }
    }
  });
}

}  // namespace stitch::detail
