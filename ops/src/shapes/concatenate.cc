#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "graph/src/arrays/array_access.h"
#include "ops/src/chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

constexpr std::string_view kMismatch = "the shapes must agree on every other axis";

Type infer_concatenate(const Application& op) {
  const int axis = op.axis(0);
  const bool is_marked_as_stack = op.attributes().ints.size() > 1;
  std::vector<Dim> dims = copy_dims(op.shape(0));
  dims[axis] = 0;
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    if (op.dtype(i) != op.dtype(0)) op.fail_type("the types differ; convert with cast()");
    if (op.shape(i).rank() != op.shape(0).rank()) op.fail_shape(kMismatch);
    if (is_marked_as_stack && op.shape(i)[axis] != 1) op.fail_shape(kMismatch);
    for (int other = 0; other < op.shape(i).rank(); ++other) {
      const Dim size = op.shape(i)[other];
      Dim& dim = dims[other];
      if (other == axis) {
        dim = is_symbol(dim) || is_symbol(size) ? new_symbol() : dim + size;
      } else if (!is_symbol(size)) {
        if (!is_symbol(dim) && dim != size) op.fail_shape(kMismatch);
        dim = size;
      }
    }
  }
  return {op.dtype(0), shape_of(dims)};
}

constexpr std::int64_t kBlockElements = 2048;

template <class T>
void copy_rows(const T* from, std::int64_t length, std::int64_t count, T* to, std::int64_t stride) {
  if (length == 1) {
    for (std::int64_t i = 0; i < count; ++i) to[i * stride] = from[i];
  } else {
    for (std::int64_t i = 0; i < count; ++i)
      std::copy_n(from + i * length, length, to + i * stride);
  }
}

Array evaluate_concatenate(const Evaluation& op) {
  const auto axis = static_cast<int>(op.integer(0));
  const Shape& first = op.input(0).shape();
  std::int64_t total = 0;
  for (const Array* part : op.inputs) {
    for (int other = 0; other < first.rank(); ++other) {
      if (other != axis && part->shape()[other] != first[other]) op.fail_shape(kMismatch);
    }
    total += part->shape()[axis];
  }

  Array result = Array::uninitialized(with_dim(first, axis, total), op.node.dtype());
  const AxisSplit split(first, axis);
  if (result.size() == 0) return result;
  const std::int64_t row = total * split.inner;
  dispatch(result.dtype(), [&]<class T>(T) {
    T* rows = result.mutable_values<T>().data();
    // A block of rows takes one part after the other, while it stays in the cache.
    const std::int64_t block = std::max<std::int64_t>(1, kBlockElements / row);
    for_each_chunk(op.runtime, split.outer, static_cast<double>(row),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (; begin < end; begin += block) {
                       T* to = rows + begin * row;
                       for (const Array* part : op.inputs) {
                         const std::int64_t length = part->shape()[axis] * split.inner;
                         copy_rows(part->values<T>().data() + begin * length, length,
                                   std::min(block, end - begin), to, row);
                         to += length;
                       }
                     }
                   });
  });
  return result;
}

Value concatenate_jvp(const JvpContext& op) {
  std::vector<Value> parts(op.tangents.begin(), op.tangents.end());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].empty()) parts[i] = zero_like(op.input(i));
  }
  return apply_op(kConcatenate, parts, op.node().attributes);
}

Value transpose_concatenate(const Operation& op, const Value& cotangent, std::size_t operand) {
  const auto axis = static_cast<int>(op.integer(0));
  const Value part = op.input(operand);
  if (op.output.shape()[axis] == kDynamic) {
    Value positions = arange(part.graph(), size(part, axis));
    for (std::size_t i = 0; i < operand; ++i) positions += size(op.input(i), axis);
    return gather(cotangent, positions, axis);
  }
  const std::int64_t start = part_offset(op.node(), operand);
  return slice(cotangent, start, start + part.shape()[axis], axis);
}

Value batch_concatenate(const BatchContext& op) {
  std::vector<Value> parts(op.operands.size());
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = op.batched(i);
  return concatenate(parts, static_cast<int>(op.integer(0)) + 1);
}

void require_some(std::string_view call, const ValueList& values) {
  if (values.values().empty()) {
    throw ShapeError(std::string(call) + ": give at least one value" + CallSite::suffix());
  }
}

}  // namespace

const Primitive kConcatenate({
    .name = "concatenate",
    .role = Role::kMovement,
    .infer = infer_concatenate,
    .evaluate = evaluate_concatenate,
    .jvp = concatenate_jvp,
    .transpose = transpose_concatenate,
    .batch = batch_concatenate,
});

bool is_stack(const Node& concatenation) { return concatenation.ints().size() > 1; }

std::int64_t part_offset(const Node& concatenation, std::size_t operand) {
  if (is_stack(concatenation)) return static_cast<std::int64_t>(operand);
  const auto axis = static_cast<int>(concatenation.ints()[0]);
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < operand; ++i) offset += concatenation.input(i).shape()[axis];
  return offset;
}

}  // namespace detail

using namespace detail;

Value concatenate(const ValueList& values, int axis) {
  const CallSite site(values);
  require_some("concatenate", values);
  const std::vector<Value>& parts = values.values();
  axis = normalize_axis("concatenate", parts[0], axis);
  const bool are_single = std::ranges::all_of(parts, [&](const Value& part) {
    return part.shape().rank() > axis && part.shape()[axis] == 1;
  });
  return apply_op(kConcatenate, parts, are_single ? with_ints({axis, 1}) : with_ints({axis}));
}

Value stack(const ValueList& values, int axis) {
  const CallSite site(values);
  require_some("stack", values);
  std::vector<Value> parts = values.values();
  for (Value& part : parts) part = expand_dims(part, axis);
  return concatenate(parts, axis);
}

Value pad(const Operand& x, std::int64_t before, std::int64_t after, int axis,
          const Operand& fill) {
  const CallSite site(x);
  const Value& value = require_value("pad", x);
  axis = normalize_axis("pad", value, axis);
  const Value filler = value_or_literal("pad", fill, value, value.dtype());
  if (before < 0 || after < 0 || !filler.shape().is_scalar()) {
    throw ShapeError(
        "pad: the widths must be at least 0 and the fill a scalar; to cut, use slice()" +
        CallSite::suffix());
  }
  const auto margin = [&](std::int64_t width) {
    Extents sizes = extents(value);
    sizes[axis] = width;
    return broadcast_to(filler, sizes);
  };
  std::vector<Value> parts = {value};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(margin(after));
  return concatenate(parts, axis);
}

}  // namespace stitch
