#include <algorithm>
#include <chrono>

#include "control/src/branches/branch.h"
#include "control/src/loops/loop.h"
#include "control/src/user_rules/user_op.h"
#include "executor/src/body_runtime.h"
#include "executor/src/plan/lowering.h"
#include "executor/src/routine/compiled_loop.h"
#include "executor/src/run/step.h"
#include "gradients/src/activity.h"
#include "graph/src/arrays/array_access.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"

namespace stitch::detail {
namespace {

// In nanoseconds.
constexpr double kWorkPerCall = 200;
constexpr double kWorkPerElement = 0.3;
constexpr double kWorkPerProduct = 0.015;
constexpr double kPresumedLoopWork = 1e5;

bool is_while_loop(const Node& node) {
  return node.is(kLoop) && LoopParts(*node.attributes).condition != nullptr;
}

class CallStep final : public Step {
 public:
  CallStep(const CallPlan& plan, Frame& frame, RunContext& context)
      : Step(frame),
        node_(*plan.node),
        context_(context),
        runtime_(context),
        scalars_(node_.inputs.size()),
        arrays_(node_.inputs.size()) {
    is_skippable = is_pure(node_);
    needs_caller = !is_skippable || holds_op(node_, kUserOp) || is_collective(node_);
    may_last = node_.op->tuple.only_calls_bodies;
    may_not_end = holds(node_, is_while_loop);
    if (node_.is(kLoop)) loop_.emplace(node_, context);
    if (context.accelerator != nullptr) {
      device_kernel_ = context.accelerator->kernel_for(node_);
      if (device_kernel_ || node_.op->tuple.only_calls_bodies) side = MemorySide::kDevice;
    }
    const auto reads_elements = node_.op->tuple.reads_elements;
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      const bool is_read_on_host = device_kernel_
                                       ? device_kernel_->host_operand == i
                                       : reads_elements != nullptr && reads_elements(node_, i);
      operands_.push_back(input(node_.input(i), is_read_on_host ? MemorySide::kHost : side));
    }
    for (const Node* result : plan.results) results_.push_back(output(*result));
    if (node_.op->updates_in_place && context.accelerator == nullptr) updated = operands_[0].slot;
  }

  void run() override {
    context_.check_cancelled();
    ++context_.counts().calls_run;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Location& operand = operands_[i];
      if (operand.slot == nullptr) {
        ArrayAccess::set_scalar(scalars_[i], operand.node->dtype(), frame_.data(operand));
      }
      arrays_[i] = operand.slot == nullptr ? &scalars_[i] : operand.slot->array;
    }
    if (is_cache_lookup(node_)) return run_and_compare();
    if (!may_last) {
      run_kernel();
      work = work_for([](const Location& array) { return array.slot->array->shape(); });
      return;
    }
    const auto start = std::chrono::steady_clock::now();
    run_kernel();
    work =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
  }

  std::function<void()> foresee(const std::unordered_map<Dim, std::int64_t>& sizes) override {
    work = work_for([&](const Location& array) {
      return replace_symbols(array.node->shape(), [&](Dim symbol) {
        return sizes.contains(symbol) ? sizes.at(symbol) : 1;
      });
    });
    if (!loop_ || !loop_->can_prepare()) return {};
    work = kPresumedLoopWork;
    return [this] { loop_->prepare(); };
  }

  std::string describe_bodies() override {
    if (loop_ && loop_->can_prepare()) loop_->prepare();
    if (loop_ && !loop_->describe().empty()) return loop_->describe();
    if (!loop_ && node_.op->tuple.evaluate != evaluate_branch) return "";
    const std::vector<Body>& bodies = node_.attributes->bodies;
    if (bodies.size() == 1 || (!loop_ && !node_.is(kCond))) return runtime_.describe(*bodies[0]);
    return (loop_ ? "each trip:\n" : "if true:\n") + runtime_.describe(*bodies[0]) +
           (loop_ ? "condition:\n" : "if false:\n") + runtime_.describe(*bodies[1]);
  }

  void count_skip() override { ++context_.counts().calls_skipped; }

 private:
  // A kernel touches each element, and one on matrices does so about once for each row.
  template <class ShapeOf>
  [[nodiscard]] double work_for(const ShapeOf& shape_at) const {
    double elements = 0;
    std::int64_t edge = 0;
    for (const auto* arrays : {&operands_, &results_}) {
      for (const Location& array : *arrays) {
        if (array.slot == nullptr) continue;
        const Shape shape = shape_at(array);
        elements += static_cast<double>(shape.element_count());
        if (!node_.op->maps_over_matrices || shape.rank() < 2) continue;
        const std::int64_t shorter = std::ranges::min(dims_of(shape).last(2));
        edge = edge == 0 ? shorter : std::min(edge, shorter);
      }
    }
    const double per_element = kWorkPerElement + kWorkPerProduct * static_cast<double>(edge);
    return kWorkPerCall + (node_.is(kReshape) ? 0 : elements * per_element);
  }

  // On a hit a cache gives the very arrays of last time. They keep their versions, so that the
  // steps that read them can be skipped.
  void run_and_compare() {
    last_.resize(writes.size());
    for (std::size_t i = 0; i < writes.size(); ++i) last_[i].array = writes[i]->owned;
    run_kernel();
    for (std::size_t i = 0; i < writes.size(); ++i) {
      const Array last = std::exchange(last_[i].array, Array());
      const Array& now = writes[i]->owned;
      if (now.data() == last.data() && now.shape() == last.shape()) {
        writes[i]->version = last_[i].version;
      }
      last_[i].version = writes[i]->version;
    }
  }

  void run_kernel() {
    // The kernel can then take over the memory of the last results.
    for (Slot* slot : writes) slot->owned = Array();

    const Evaluation evaluation{node_, arrays_, runtime_, given_away};
    if (device_kernel_) return keep(evaluation, results_[0], device_kernel_->evaluate(evaluation));
    if (!node_.type->is_tuple) return keep(evaluation, results_[0], node_.op->evaluate(evaluation));
    std::optional<std::vector<Array>> whole = loop_ ? loop_->run(evaluation) : std::nullopt;
    const std::vector<Array> tuple =
        whole ? std::move(*whole) : node_.op->tuple.evaluate(evaluation);
    for (const Location& result : results_)
      keep(evaluation, result, tuple.at(result.node->ints()[0]));
  }

  void keep(const Evaluation& evaluation, const Location& result, Array value) {
    require_type(evaluation, value, *result.node->type);
    if (result.slot == nullptr)
      return frame_.cells()[result.cell].set_from(value.data(), value.dtype());
    result.slot->owned = std::move(value);
    result.slot->array = &result.slot->owned;
  }

  struct LastResult {
    Array array;  ///< Only while the op runs.
    std::uint64_t version = 0;
  };

  const Node& node_;
  RunContext& context_;
  BodyRuntime runtime_;
  std::optional<CompiledLoop> loop_;
  std::optional<DeviceKernel> device_kernel_;
  std::vector<Location> operands_;
  std::vector<Location> results_;
  std::vector<Array> scalars_;
  std::vector<const Array*> arrays_;
  std::vector<LastResult> last_;
};

}  // namespace

std::unique_ptr<Step> make_step(const CallPlan& plan, Frame& frame, RunContext& context) {
  return std::make_unique<CallStep>(plan, frame, context);
}

}  // namespace stitch::detail
