#include "executor/src/run/loop.h"

#include <stitch/graph/error.h>

#include "executor/src/cpu/code_cache.h"
#include "executor/src/cpu/compiler_status.h"
#include "graph/src/stop_check.h"

namespace stitch::detail {
namespace {

// Below these, a run takes a few microseconds at most, which never repays milliseconds of
// compiling.
constexpr std::int64_t kMinCompiledElements = 16;
constexpr double kMinCompiledWork = 4096;
// A longer kernel takes seconds to compile, which on few elements only thousands of runs repay.
constexpr std::size_t kMaxQuickInstructions = 12'000;
constexpr std::int64_t kMinElementsOfLongKernel = 128;

// Repeats a failed run to say which index was bad.
class IndexChecker final : public Executable {
 public:
  explicit IndexChecker(const LoopPlan& plan)
      : Executable(1, true), plan_(plan), interpreter_(plan.kernel) {}
  bool run(const KernelArgument* arguments, std::int64_t count) const override {
    Interpreter::BadIndex bad{};
    if (interpreter_.run(arguments, count, bad)) return true;
    throw RunError(bad_index_message(*plan_.arguments[bad.argument].view.base, bad.index,
                                     arguments[bad.argument].stride));
  }

 private:
  const LoopPlan& plan_;
  Interpreter interpreter_;
};

bool walk_task(const LoopWalk& walk, std::int64_t task) {
  throw_if_asked_to_stop();
  // Per thread, so that a run allocates nothing.
  thread_local TaskWalk own_walk;
  TaskWalk& task_walk = own_walk;
  task_walk.start(walk, task);
  return task_walk.run(walk.layout.length_of(task));
}

}  // namespace

LoopStep::LoopStep(const LoopPlan& plan, Frame& frame, RunContext& context)
    : Step(frame), plan_(plan), context_(context), cost_(plan.kernel.cost()) {
  for (const LoopArgument& argument : plan.arguments) add_argument(argument);
  size_locations_ = size_inputs(plan);
}

void LoopStep::add_argument(const LoopArgument& argument) {
  const Node& node = *argument.view.base;
  numbers_.push_back(arguments_.size());
  LoopWalk::Argument& added = arguments_.emplace_back();
  added.element_bytes =
      argument.code == Code::kIndex ? 1 : static_cast<std::int64_t>(size_of(node.dtype()));
  added.is_errors = argument.is_errors;
  added.is_columns = argument.is_columns;
  if (is_reduction(argument.code)) {
    added.totals =
        argument.is_errors ? &totals_.back() : &totals_.emplace_back(argument.code, node.dtype());
  }
  if (argument.code == Code::kIndex || argument.is_errors || argument.is_columns) {
    locations_.emplace_back();
  } else {
    locations_.push_back(argument.code >= Code::kStore ? output(node) : input(node));
  }
}

void LoopStep::run() {
  arrange(measure());
  const LoopWalk walk = start();
  std::atomic<bool> has_bad_index = false;
  context_.parallel_for(layout_.task_count, [&walk, &has_bad_index](std::size_t task) {
    if (!walk_task(walk, static_cast<std::int64_t>(task))) has_bad_index = true;
  });
  if (has_bad_index) {
    throw_bad_index([&](const LoopWalk& again) {
      for (std::int64_t task = 0; task < layout_.task_count; ++task) walk_task(again, task);
    });
  }
  finish();
}

Strides LoopStep::measure() const { return measure_domain(plan_, size_locations_, frame_); }

void LoopStep::arrange(const Strides& domain, const std::optional<RowLayout>& rows) {
  if (!calls_.empty() && domain == domain_ && rows == rows_) return;
  calls_.clear();
  find_argument_shapes(plan_, domain, shapes_);
  rows ? layout_.arrange(plan_, domain, shapes_, *rows)
       : layout_.arrange(plan_, domain, shapes_, cost_);
  domain_ = domain;
  rows_ = rows;
  choose_calls();
}

void LoopStep::choose_calls() {
  const Engine engine = context_.options.engine;
  const double work = static_cast<double>(layout_.element_count) * static_cast<double>(cost_);
  const bool is_long = plan_.kernel.instructions.size() > kMaxQuickInstructions;
  const bool repays =
      layout_.element_count >= (is_long ? kMinElementsOfLongKernel : kMinCompiledElements) &&
      work >= kMinCompiledWork;
  is_compiled_ = layout_.element_count > 0 && (engine == Engine::kCompiled || repays) &&
                 compiles_loops(engine);
  if (!is_compiled_) {
    calls_ = {{interpreter_ ? &*interpreter_ : &interpreter_.emplace(plan_.kernel), numbers_}};
    return;
  }
  if (machine_code_.empty() || compiled_accesses_ != layout_.accesses ||
      is_compiled_for_short_rows_ != layout_.has_short_rows()) {
    compile();
  }
  const std::vector<Stage>& stages = plan_.staged.stages;
  for (std::size_t i = 0; i < machine_code_.size(); ++i)
    calls_.push_back({machine_code_[i].get(), stages.empty() ? numbers_ : stages[i].arguments});
}

void LoopStep::compile() {
  std::vector<std::shared_ptr<const Executable>> code;
  const auto add = [&](Kernel kernel, std::span<const Access> accesses) {
    kernel.has_short_rows = layout_.has_short_rows();
    code.push_back(machine_code_for(kernel, accesses));
  };
  if (plan_.staged.stages.empty()) add(plan_.kernel, layout_.accesses);
  for (const Stage& stage : plan_.staged.stages) {
    throw_if_asked_to_stop();
    context_.check_cancelled();
    std::vector<Access> accesses(stage.arguments.size());
    std::ranges::transform(stage.arguments, accesses.begin(), [&](std::uint32_t argument) {
      return argument < arguments_.size() ? layout_.accesses[argument] : Access::kContiguous;
    });
    add(stage.kernel, accesses);
  }
  machine_code_ = std::move(code);
  compiled_accesses_ = layout_.accesses;
  is_compiled_for_short_rows_ = layout_.has_short_rows();
}

void* LoopStep::output_memory(std::size_t argument) {
  const Location& location = locations_[argument];
  return location.slot == nullptr
             ? frame_.data(location)
             : location.slot->prepare(shapes_[argument], location.node->dtype());
}

LoopWalk LoopStep::start() {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (locations_[i].node == nullptr) continue;
    LoopWalk::Argument& argument = arguments_[i];
    const Code code = plan_.arguments[i].code;
    if (is_reduction(code)) {
      argument.totals->reset(shapes_[i].element_count(),
                             layout_.is_shared_by_tasks(i) ? layout_.task_count : 1);
      continue;
    }
    argument.address = reinterpret_cast<std::intptr_t>(
        code == Code::kStore ? output_memory(i) : frame_.data(locations_[i]));
    if (code == Code::kLookUp) argument.table_size = locations_[i].slot->array->shape()[0];
  }
  SessionStatistics& statistics = context_.statistics;
  count_up(is_compiled_ ? statistics.loops_compiled : statistics.loops_interpreted);
  if (layout_.task_count > 1 && context_.options.threads != 1) count_up(statistics.loops_parallel);
  return {layout_, arguments_, calls_, is_compiled_ ? plan_.staged.panel_rows : 0, context_};
}

void LoopStep::throw_bad_index(const std::function<void(const LoopWalk&)>& repeat) const {
  const IndexChecker checker(plan_);
  const std::array calls = {LoopWalk::Call{&checker, numbers_}};
  repeat({layout_, arguments_, calls, 0, context_});
  throw RunError("gather: a computed index is outside its table");
}

void LoopStep::finish() {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    const LoopWalk::Argument& argument = arguments_[i];
    if (argument.totals != nullptr && !argument.is_errors)
      argument.totals->finish(output_memory(i));
  }
}

std::unique_ptr<Step> make_step(const LoopPlan& plan, Frame& frame, RunContext& context) {
  if (context.runs_on_device(plan)) return context.accelerator->make_step(plan, frame);
  return std::make_unique<LoopStep>(plan, frame, context);
}

}  // namespace stitch::detail
