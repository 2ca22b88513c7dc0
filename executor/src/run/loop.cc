#include <stitch/graph/error.h>

#include <optional>

#include "executor/src/cpu/code_cache.h"
#include "executor/src/cpu/compiler_status.h"
#include "executor/src/kernel/interpreter.h"
#include "executor/src/plan/product_tiles.h"
#include "executor/src/run/loop_sizes.h"
#include "executor/src/run/loop_walk.h"
#include "executor/src/run/step.h"
#include "executor/src/run/tile_sums.h"

namespace stitch::detail {
namespace {

// Below these, a run takes a few microseconds at most, which never repays milliseconds of
// compiling.
constexpr std::int64_t kMinCompiledElements = 16;
constexpr double kMinCompiledWork = 4096;
// Above this, LLVM would take many seconds.
constexpr std::size_t kMaxCompiledInstructions = 12'000;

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

class LoopStep final : public Step {
 public:
  LoopStep(const LoopPlan& plan, Frame& frame, RunContext& context)
      : Step(frame),
        plan_(plan),
        context_(context),
        cost_(plan.kernel.cost() +
              static_cast<std::int64_t>(plan.tiles.size()) * tile_kernel().cost() / 2) {
    for (const LoopArgument& argument : plan.arguments) add_argument(argument);
    size_locations_ = size_inputs(plan);
  }

  void run(Runtime& /*runtime*/) override {
    const Strides domain = measure_domain(plan_, size_locations_, frame_);
    if (executable_ == nullptr || domain != domain_) arrange(domain);
    bind_arguments();
    walk();
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const LoopWalk::Argument& argument = arguments_[i];
      if (argument.totals != nullptr && !argument.is_errors)
        argument.totals->finish(output_memory(i));
    }
  }

  void count_skip() override { ++context_.statistics.loops_skipped; }

 private:
  void add_argument(const LoopArgument& argument) {
    const Node& node = *argument.view.base;
    LoopWalk::Argument& added = arguments_.emplace_back();
    added.element_bytes =
        argument.code == Code::kIndex ? 1 : static_cast<std::int64_t>(size_of(node.dtype()));
    added.is_errors = argument.is_errors;
    if (is_reduction(argument.code)) {
      added.totals =
          argument.is_errors ? &totals_.back() : &totals_.emplace_back(argument.code, node.dtype());
    }
    if (argument.code == Code::kIndex || argument.is_errors) {
      locations_.emplace_back();
    } else {
      locations_.push_back(argument.code >= Code::kStore ? output(node) : input(node));
    }
  }

  void arrange(const Strides& domain) {
    executable_ = nullptr;
    find_argument_shapes(plan_, domain, shapes_);
    layout_.arrange(plan_, domain, shapes_, cost_);
    domain_ = domain;
    executable_ = choose_executable();
  }

  const Executable* choose_executable() {
    const Engine engine = context_.options.engine;
    const double work = static_cast<double>(layout_.element_count) * static_cast<double>(cost_);
    const bool is_tiny = layout_.element_count < kMinCompiledElements || work < kMinCompiledWork;
    is_compiled_ = layout_.element_count > 0 && (engine == Engine::kCompiled || !is_tiny) &&
                   plan_.kernel.instructions.size() <= kMaxCompiledInstructions &&
                   compiles_loops(engine);
    if (!plan_.tiles.empty()) tile_code_ = TileSums::make_executable(is_compiled_);
    if (!is_compiled_) return interpreter_ ? &*interpreter_ : &interpreter_.emplace(plan_.kernel);
    if (machine_code_ == nullptr || compiled_accesses_ != layout_.accesses) {
      machine_code_ = machine_code_for(plan_.kernel, layout_.accesses);
      compiled_accesses_ = layout_.accesses;
    }
    return machine_code_.get();
  }

  void* output_memory(std::size_t argument) {
    const Location& location = locations_[argument];
    return location.slot == nullptr
               ? frame_.data(location)
               : location.slot->prepare(shapes_[argument], location.node->dtype());
  }

  void bind_arguments() {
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
  }

  void walk() {
    SessionStatistics& statistics = context_.statistics;
    ++(is_compiled_ ? statistics.loops_compiled : statistics.loops_interpreted);
    if (layout_.task_count > 1 && context_.options.threads != 1) ++statistics.loops_parallel;

    const LoopWalk walk{plan_, layout_, arguments_, *executable_, tile_code_.get(), context_};
    std::atomic<bool> has_bad_index = false;
    context_.parallel_for(layout_.task_count, [&walk, &has_bad_index](std::size_t task) {
      if (!walk.run_task(static_cast<std::int64_t>(task))) has_bad_index = true;
    });
    if (!has_bad_index) return;
    const IndexChecker checker(plan_);
    const LoopWalk again{plan_, layout_, arguments_, checker, tile_code_.get(), context_};
    for (std::int64_t task = 0; task < layout_.task_count; ++task)
      std::ignore = again.run_task(task);
    throw RunError("gather: a computed index is outside its table");
  }

  const LoopPlan& plan_;
  RunContext& context_;
  std::int64_t cost_;
  // Per argument.
  std::vector<LoopWalk::Argument> arguments_;
  std::vector<Location> locations_;
  std::vector<Shape> shapes_;
  std::deque<LoopTotals> totals_;
  std::vector<Location> size_locations_;
  // For the sizes of the last run.
  Strides domain_{};
  LoopLayout layout_;
  const Executable* executable_ = nullptr;
  bool is_compiled_ = false;

  std::optional<Interpreter> interpreter_;
  std::shared_ptr<const Executable> machine_code_;
  std::vector<Access> compiled_accesses_;
  std::shared_ptr<const Executable> tile_code_;
};

}  // namespace

std::unique_ptr<Step> make_step(const LoopPlan& plan, Frame& frame, RunContext& context) {
  if (context.runs_on_device(plan)) return context.accelerator->make_step(plan, frame);
  return std::make_unique<LoopStep>(plan, frame, context);
}

}  // namespace stitch::detail
