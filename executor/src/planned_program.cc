#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "executor/src/cpu/compiler_status.h"
#include "executor/src/program.h"
#include "executor/src/run/step_runner.h"
#include "graph/src/apply.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

// Stored terms beyond this leave the CPU's caches.
constexpr double kLargeTermBytes = 0x1p24;

void stage(LoopPlan& loop) { loop.staged = cut_into_stages(loop.kernel, loop.arguments.size()); }

class PlannedProgram final : public Program {
 public:
  PlannedProgram(const Lowered& lowered, RunContext& context)
      : lowered_(lowered), context_(context) {
    Plan plan = make_plan(lowered);
    data_terms_ = plan.data_terms;
    for (const auto& [dims, count] : data_terms_) limits_[dims] = {count};
    adopt(std::move(plan));
  }

  void run(std::span<const Binding> inputs, std::span<Array> outputs) override {
    if (!data_terms_.empty()) fit_terms_to_budget(inputs);
    runner_->run(inputs, outputs);
  }

  [[nodiscard]] std::string describe() const override {
    const support::StandardFloatMode float_mode;
    std::string text = runner_->describe();
    if (context_.options.engine != Engine::kInterpreted && !compiler_problem().empty()) {
      text += fmt::format("No machine code is made: {}.\n", compiler_problem());
    }
    return text;
  }

 private:
  void adopt(Plan plan) {
    for (StepPlan& step : plan.steps) {
      auto* loop = std::get_if<LoopPlan>(&step);
      if (loop != nullptr && !context_.runs_on_device(*loop)) stage(*loop);
      if (auto* grams = std::get_if<GramPlan>(&step)) {
        for (GramPlan::Loop& part : grams->loops) stage(part.plan);
      }
    }
    runner_ = std::make_unique<StepRunner>(lowered_, std::move(plan), context_);
  }

  // If no input has that dynamic size, the largest that is bound stands in for it.
  [[nodiscard]] double size_of_dim(Dim dim, std::span<const Binding> inputs) const {
    if (!is_symbol(dim)) return static_cast<double>(dim);
    std::size_t largest = 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!lowered_.inputs[i].is_data) continue;
      largest = std::max(largest, inputs[i].value->size());
      const std::span<const Dim> dims = dims_of(lowered_.inputs[i].node->shape());
      for (int axis = 0; axis < std::ssize(dims); ++axis) {
        if (is_symbol(dims[axis]) && lowered_.canonical(dims[axis]) == lowered_.canonical(dim)) {
          return static_cast<double>(inputs[i].value->shape()[axis]);
        }
      }
    }
    return static_cast<double>(largest);
  }

  // Terms that would not fit the budget are computed inside the loop that uses them. Short ones
  // come first, since they stay in the CPU's caches and so save the most for each byte.
  void fit_terms_to_budget(std::span<const Binding> inputs) {
    by_size_.clear();
    for (const auto& [dims, count] : data_terms_) {
      double bytes = sizeof(double);
      for (const Dim dim : dims) bytes *= size_of_dim(dim, inputs);
      by_size_.emplace_back(std::max(bytes, 1.0), by_size_.size(), &dims);
    }
    std::ranges::sort(by_size_);
    auto room = static_cast<double>(context_.options.cache_bytes);
    bool has_changed = false;
    for (const auto& [bytes, order, dims] : by_size_) {
      const std::size_t all = data_terms_.at(*dims);
      const double count = std::min(static_cast<double>(all), std::floor(room / bytes));
      room -= count * bytes;
      const TermLimit limit{static_cast<std::size_t>(count),
                            count * bytes > kLargeTermBytes && all > 1};
      has_changed |= std::exchange(limits_.at(*dims), limit) != limit;
    }
    if (has_changed) adopt(make_plan(lowered_, limits_));
  }

  const Lowered& lowered_;
  RunContext& context_;
  std::unique_ptr<StepRunner> runner_;
  std::map<std::vector<Dim>, std::size_t> data_terms_;
  TermLimits limits_;
  // Memory to work in: the bytes of a term, the place of its dimensions among all, and those.
  std::vector<std::tuple<double, std::size_t, const std::vector<Dim>*>> by_size_;
};

}  // namespace

std::unique_ptr<Program> make_planned_program(const Lowered& lowered, RunContext& context) {
  return std::make_unique<PlannedProgram>(lowered, context);
}

}  // namespace stitch::detail
