#include "executor/src/run/step.h"
#include "graph/src/arrays/array_access.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

// Steps that move single elements between arrays and scalars.

namespace stitch::detail {
namespace {

class SizeStep final : public Step {
 public:
  SizeStep(const Node& size, Frame& frame)
      : Step(frame),
        array_(input(size.input(0), MemorySide::kEither)),
        result_(output(size)),
        axis_(size.ints()[0]) {}

  void run() override { frame_.cells()[result_.cell].set(array_.slot->array->shape()[axis_]); }

 private:
  Location array_;
  Location result_;
  int axis_;
};

// The base of a view with one element has static sizes.
class ReadStep final : public Step {
 public:
  ReadStep(const ReadPlan& plan, Frame& frame) : Step(frame), result_(output(*plan.node)) {
    const Strides strides = row_major_strides(plan.view.base->shape());
    for (std::size_t axis = 0; axis < plan.view.axes.size(); ++axis) {
      offset_ += plan.view.axes[axis].start * strides[axis];
    }
    if (!plan.view.base->is(kArange)) base_ = input(*plan.view.base);
  }

  void run() override {
    Cell& cell = frame_.cells()[result_.cell];
    if (base_.node == nullptr) return cell.set(offset_);
    const DType dtype = result_.node->dtype();
    cell.set_from(static_cast<const std::byte*>(frame_.data(base_)) + offset_ * size_of(dtype),
                  dtype);
  }

 private:
  Location base_;
  Location result_;
  std::int64_t offset_ = 0;
};

class PackStep final : public Step {
 public:
  PackStep(const PackPlan& plan, Frame& frame) : Step(frame), result_(output(*plan.node)) {
    for (const Node* scalar : plan.scalars) scalars_.push_back(input(*scalar));
  }

  void run() override {
    const Node& node = *result_.node;
    dispatch(node.dtype(), [&]<class T>(T) {
      T* out = static_cast<T*>(result_.slot->prepare(node.shape(), node.dtype()));
      for (const Location& scalar : scalars_) std::memcpy(out++, frame_.data(scalar), sizeof(T));
    });
  }

 private:
  Location result_;
  std::vector<Location> scalars_;
};

}  // namespace

std::unique_ptr<Step> make_step(const ReadPlan& plan, Frame& frame, RunContext& /*context*/) {
  if (plan.node->is(kSize)) return std::make_unique<SizeStep>(*plan.node, frame);
  return std::make_unique<ReadStep>(plan, frame);
}

std::unique_ptr<Step> make_step(const PackPlan& plan, Frame& frame, RunContext& /*context*/) {
  return std::make_unique<PackStep>(plan, frame);
}

}  // namespace stitch::detail
