#include <fmt/format.h>

#include <algorithm>

#include "executor/src/cpu/compiler_status.h"
#include "executor/src/program.h"
#include "executor/src/run/step_runner.h"
#include "graph/src/apply.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

// Stored terms beyond this leave the CPU's caches.
constexpr std::size_t kLargeTermBytes = std::size_t{16} << 20U;

void stage(LoopPlan& loop) { loop.staged = cut_into_stages(loop.kernel, loop.arguments.size()); }

class PlannedProgram final : public Program {
 public:
  PlannedProgram(const Lowered& lowered, RunContext& context)
      : lowered_(lowered), context_(context) {
    Plan plan = make_plan(lowered, ~std::size_t{0});
    stored_terms_ = data_terms_ = plan.data_terms;
    adopt(std::move(plan));
  }

  void run(std::span<const Binding> inputs, std::span<Array> outputs) override {
    if (data_terms_ > 0) fit_terms_to_budget(inputs);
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

  // Terms that would not fit the budget are computed inside the loop that uses them.
  void fit_terms_to_budget(std::span<const Binding> inputs) {
    std::size_t elements = 1;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Lowered::Input& input = lowered_.inputs[i];
      if (input.feed == Lowered::kNotFed && input.source->is(kPlaceholder)) {
        elements = std::max(elements, inputs[i].value->size());
      }
    }
    const std::size_t terms =
        std::min(data_terms_, context_.options.cache_bytes / (elements * sizeof(double)));
    const bool is_large = terms * elements * sizeof(double) > kLargeTermBytes && data_terms_ > 1;
    if (terms == stored_terms_ && is_large == was_large_) return;
    was_large_ = is_large;
    adopt(make_plan(lowered_, terms, is_large));
    stored_terms_ = terms;
  }

  const Lowered& lowered_;
  RunContext& context_;
  std::unique_ptr<StepRunner> runner_;
  std::size_t data_terms_;
  std::size_t stored_terms_;
  bool was_large_ = false;
};

}  // namespace

std::unique_ptr<Program> make_planned_program(const Lowered& lowered, RunContext& context) {
  return std::make_unique<PlannedProgram>(lowered, context);
}

}  // namespace stitch::detail
