#include "executor/src/run/loop.h"

#include <stitch/graph/error.h>

#include <numeric>

#include "executor/src/cpu/code_cache.h"
#include "executor/src/cpu/compiler_status.h"
#include "graph/src/lists.h"
#include "graph/src/stop_check.h"

namespace stitch::detail {
namespace {

// Below these, a run takes a few microseconds at most, which never repays milliseconds of
// compiling.
constexpr double kMinCompiledElements = 16;
constexpr double kMinCompiledWork = 4096;
// A longer kernel takes seconds to compile, which on few elements only thousands of runs repay.
constexpr std::size_t kMaxQuickInstructions = 12'000;
constexpr double kMinElementsOfLongKernel = 128;

double elements_in(const LoopPlan& plan, const Strides& domain) {
  return std::accumulate(
      domain.begin(), domain.begin() + plan.domain.rank(), 1.0,
      [](double count, std::int64_t size) { return count * static_cast<double>(size); });
}

double work_for(double elements, std::int64_t cost) {
  constexpr double kWorkPerLoop = 100;
  constexpr double kInstructionsPerNanosecond = 24;
  return kWorkPerLoop + elements * static_cast<double>(cost) / kInstructionsPerNanosecond;
}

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
  const double elements = elements_in(plan_, domain);
  is_compiled_ = repays_compiling(elements);
  rows
      ? layout_.arrange(plan_, domain, shapes_, *rows)
      : layout_.arrange(plan_, domain, shapes_, cost_, is_compiled_ && plan_.staged.stages.empty());
  domain_ = domain;
  rows_ = rows;
  work = work_for(elements, cost_);
  choose_calls();
}

std::function<void()> LoopStep::foresee(const std::unordered_map<Dim, std::int64_t>& sizes) {
  Strides domain;
  domain.fill(1);
  for (int axis = 0; axis < plan_.domain.rank(); ++axis) {
    const Dim dim = dims_of(plan_.domain)[axis];
    if (is_symbol(dim) && !sizes.contains(dim)) return {};
    domain[axis] = is_symbol(dim) ? sizes.at(dim) : dim;
  }
  work = work_for(elements_in(plan_, domain), cost_);
  if (!repays_compiling(elements_in(plan_, domain))) return {};
  return [this, domain] { arrange(domain); };
}

bool LoopStep::repays_compiling(double elements) const {
  const Engine engine = context_.options.engine;
  const bool is_long = plan_.kernel.instructions.size() > kMaxQuickInstructions;
  const bool repays = elements >= (is_long ? kMinElementsOfLongKernel : kMinCompiledElements) &&
                      elements * static_cast<double>(cost_) >= kMinCompiledWork;
  return elements > 0 && (engine == Engine::kCompiled || repays) && compiles_loops(engine);
}

void LoopStep::choose_calls() {
  if (!is_compiled_) {
    calls_ = {{interpreter_ ? &*interpreter_ : &interpreter_.emplace(plan_.kernel), numbers_}};
    return;
  }
  if (machine_code_.empty() ||
      compiled_for_ != std::tie(layout_.accesses, layout_.short_row, layout_.moves_with_rows)) {
    compile();
  }
  const std::vector<Stage>& stages = plan_.staged.stages;
  for (std::size_t i = 0; i < machine_code_.size(); ++i)
    calls_.push_back({machine_code_[i].get(), stages.empty() ? numbers_ : stages[i].arguments});
}

void LoopStep::compile() {
  const std::vector<Stage>& stages = plan_.staged.stages;
  std::vector<std::shared_ptr<const Executable>> code(std::max<std::size_t>(stages.size(), 1));
  if (stages.empty()) {
    Kernel kernel = plan_.kernel;
    kernel.short_row = layout_.short_row;
    kernel.moves_with_rows = layout_.moves_with_rows;
    code[0] = machine_code_for(kernel, layout_.accesses);
  }
  context_.parallel_for(stages.size(), [&](std::size_t i) {
    throw_if_asked_to_stop();
    context_.check_cancelled();
    code[i] = machine_code_for(
        stages[i].kernel, transformed(stages[i].arguments, [&](std::uint32_t argument) {
          return argument < arguments_.size() ? layout_.accesses[argument] : Access::kContiguous;
        }));
  });
  machine_code_ = std::move(code);
  compiled_for_ = {layout_.accesses, layout_.short_row, layout_.moves_with_rows};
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
  SessionStatistics& statistics = context_.counts();
  ++(is_compiled_ ? statistics.loops_compiled : statistics.loops_interpreted);
  if (layout_.task_count > 1 && context_.options.threads != 1) ++statistics.loops_parallel;
  return {layout_,
          arguments_,
          calls_,
          is_compiled_ ? plan_.staged.panel_rows : 0,
          layout_.short_row > 0,
          context_};
}

void LoopStep::throw_bad_index(const std::function<void(const LoopWalk&)>& repeat) const {
  const IndexChecker checker(plan_);
  const std::array calls = {LoopWalk::Call{&checker, numbers_}};
  repeat({layout_, arguments_, calls, 0, false, context_});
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
