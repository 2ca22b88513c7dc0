#include <fmt/format.h>

#include <algorithm>

#include "control/src/body_types.h"
#include "control/src/loops/loop.h"
#include "graph/src/arrays/array_access.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

class LoopRun {
 public:
  explicit LoopRun(const Evaluation& op)
      : op_(op), loop_(*op.node.attributes), length_(size_of_operand(op, 0)) {
    for (const Array* input : op.inputs.subspan(1)) arguments_.push_back(*input);
    for (std::size_t i = loop_.state_count; i < loop_.first_constant(); ++i) {
      if (arguments_[i].shape()[0] != length_) {
        op.fail_shape(fmt::format("each sequence must have {} entries, one per step", length_));
      }
      entry_shapes_.push_back(shape_of(dims_of(arguments_[i].shape()).subspan(1)));
    }
  }

  std::vector<Array> run() {
    std::int64_t trips = 0;
    for (; trips < length_ && goes_on(); ++trips) {
      step(loop_.is_reverse ? length_ - 1 - trips : trips);
    }
    std::vector<Array> results;
    results.reserve(loop_.step.results.size() + 1);
    for (const Array& state : std::span(arguments_).first(loop_.state_count)) {
      results.push_back(state.is_on_device() ? state : state.owned());
    }
    if (loop_.condition != nullptr) stack_entries(trips);
    while (outputs_.size() < loop_.output_count()) outputs_.push_back(no_outputs(outputs_.size()));
    append(results, outputs_);
    results.push_back(Array::scalar(trips));
    return results;
  }

 private:
  bool goes_on() {
    op_.runtime.check_cancelled();
    return loop_.condition == nullptr ||
           op_.runtime.call(*loop_.condition, arguments_)[0].values<bool>()[0];
  }

  void step(std::int64_t position) {
    for (std::size_t i = 0; i < loop_.sequence_count; ++i) {
      const Array& sequence = op_.input(1 + loop_.state_count + i);
      const std::size_t offset = position * (sequence.byte_count() / length_);
      const void* entry = static_cast<const char*>(sequence.data()) + offset;
      arguments_[loop_.state_count + i] =
          sequence.is_on_device() ? Array::device_view(entry, sequence.dtype(), entry_shapes_[i])
                                  : ArrayAccess::view(sequence.dtype(), entry, entry_shapes_[i]);
    }
    const std::span<const Array> results =
        op_.runtime.advance(loop_.step, arguments_, loop_.state_count);
    for (std::size_t i = 0; i < loop_.state_count; ++i) {
      require_shape("the state", results[i], dims_of(arguments_[i].shape()));
      arguments_[i] = results[i];
    }
    for (std::size_t i = 0; i < loop_.output_count(); ++i) {
      const Array& entry = results[loop_.state_count + i];
      loop_.condition == nullptr ? store_output(i, entry, position) : entries_.push_back(entry);
    }
  }

  // With a condition, the length of the outputs is known only at the end.
  void stack_entries(std::int64_t trips) {
    length_ = trips;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      store_output(i % loop_.output_count(), std::exchange(entries_[i], {}),
                   static_cast<std::int64_t>(i / loop_.output_count()));
    }
  }

  void store_output(std::size_t index, const Array& entry, std::int64_t position) {
    if (index == outputs_.size()) {
      outputs_.push_back(
          op_.runtime.make_stack(with_leading_axis(length_, dims_of(entry.shape())), entry));
    }
    Array& output = outputs_[index];
    require_shape("an output", entry, dims_of(output.shape()).subspan(1));
    op_.runtime.store_entry(output, position, entry);
  }

  void require_shape(std::string_view what, const Array& value, std::span<const Dim> dims) const {
    if (std::ranges::equal(dims_of(value.shape()), dims)) return;
    op_.fail_shape(fmt::format("{} must keep its shape from trip to trip, but went from {} to {}",
                               what, to_string(shape_of(dims)), to_string(value.shape())));
  }

  /// An output of no trips. Its other sizes are those that the shape rule promised.
  [[nodiscard]] Array no_outputs(std::size_t index) const {
    const Value& entry = loop_.step.results[loop_.state_count + index];
    const Shape shape =
        replace_symbols(entry.shape(), [&](Dim symbol) { return size_without_trips(symbol); });
    return Array::zeros(with_leading_axis(0, dims_of(shape)), entry.dtype());
  }

  [[nodiscard]] std::int64_t size_without_trips(Dim symbol) const {
    const std::optional<SizeOrigin> origin = find_size(loop_.step, symbol, loop_.first_constant());
    if (!origin) return 0;
    const std::size_t index = origin->parameter;
    if (origin->axis == SizeOrigin::kValue) return size_of_operand(op_, 1 + index);
    const bool is_sequence = index >= loop_.state_count && index < loop_.first_constant();
    return op_.input(1 + index).shape()[origin->axis + (is_sequence ? 1 : 0)];
  }

  const Evaluation& op_;
  LoopParts loop_;
  std::int64_t length_;
  std::vector<Array> arguments_;
  std::vector<Shape> entry_shapes_;
  std::vector<Array> outputs_;
  std::vector<Array> entries_;
};

}  // namespace

std::vector<Array> evaluate_loop(const Evaluation& op) { return LoopRun(op).run(); }

}  // namespace stitch::detail
