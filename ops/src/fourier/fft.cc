#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex_arrays.h>
#include <stitch/ops/fft.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numeric>

#include "graph/src/reject.h"
#include "ops/src/chunks.h"
#include "ops/src/decompositions/matrix_batch.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/fourier/plan.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_set.h"
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace detail {
namespace {

// Stored graphs hold a Transform, whose transpose has the lowest bit flipped. A complex one that
// goes down the columns has this added.
constexpr std::int64_t kDownColumns = 4;

constexpr std::string_view kWrongRows =
    "the last two axes must hold the parts of the numbers to transform";

std::int64_t parts_taken(Transform kind) { return kind == Transform::kFromReal ? 1 : 2; }
std::int64_t parts_given(Transform kind) { return kind == Transform::kToReal ? 1 : 2; }

bool are_lengths_of(Transform kind, std::int64_t taken, std::int64_t given) {
  if (kind == Transform::kFromReal) return given == taken / 2 + 1;
  return taken == (kind == Transform::kToReal ? given / 2 + 1 : given);
}

Type infer_fft(const Application& op) {
  op.require_inputs(2);
  if (op.integer(0) < 0 || op.integer(0) > kDownColumns + static_cast<int>(Transform::kInverse))
    op.fail("there is no such transform");
  if (op.integer(0) >= kDownColumns) {
    std::ignore = dim_of_operand(op, 1);
    return infer_matrices(op, 0);
  }
  const auto kind = static_cast<Transform>(op.integer(0));
  const Type& rows = infer_matrices(op, 0);
  if (row_count(rows.shape) != parts_taken(kind)) op.fail_shape(kWrongRows);
  return {rows.dtype, with_sides(rows.shape, parts_given(kind), dim_of_operand(op, 1))};
}

// Where the sequences of an array lie. Each matrix holds `per_matrix`, in runs of neighbours whose
// real parts are followed by their imaginary parts.
struct SequenceLayout {
  std::int64_t matrix_size;
  std::int64_t step;
  std::int64_t run;
  std::int64_t per_matrix;

  template <class T>
  [[nodiscard]] Sequences<T> group(T* data, std::int64_t first, int count) const {
    Sequences<T> found{data, step, run};
    for (int i = 0; i < count; ++i) {
      const std::int64_t column = (first + i) % per_matrix;
      found.starts[i] = (first + i) / per_matrix * matrix_size + 2 * column - column % run;
    }
    std::fill(found.starts.begin() + count, found.starts.end(), found.starts[count - 1]);
    return found;
  }
};

void transform_sequences(const Evaluation& op, Transform kind, std::int64_t length,
                         const SequenceLayout& from, const SequenceLayout& to, Array& result) {
  // Lanes do not repay for one or two sequences, nor once their buffers are far beyond the caches.
  constexpr std::int64_t kFewestInLanes = 3;
  constexpr std::int64_t kLongestInLanes = 1 << 16;
  const std::int64_t count = result.shape().element_count() / to.matrix_size * to.per_matrix;
  const bool is_paired = kind >= Transform::kFromReal && length % 2 == 0;
  const auto is_quicker_alone = [&] {
    if (length > kLongestInLanes) return true;
    const std::int64_t working = working_length(is_paired ? length / 2 : length);
    return from.step == 1 && working > kLongestCachedGroup && MatrixTransform::suits(working);
  };
  const FourierPlan::Key key{length, is_paired, count >= kFewestInLanes && !is_quicker_alone()};
  const std::int64_t width = key.is_in_lanes ? kFourierGroup : 1;
  const double cost = 8 * static_cast<double>(length) * std::log2(length + 1);
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    const T* operands = op.input(0).values<T>().data();
    T* results = result.mutable_values<T>().data();
    const auto transform_groups = [&](std::int64_t begin, std::int64_t end) {
      const FourierPlan plan(key);
      for (std::int64_t first = begin * width; first < end * width; first += width) {
        const auto members = static_cast<int>(std::min(width, count - first));
        plan->run(kind, members, from.group(operands, first, members),
                  to.group(results, first, members));
      }
    };
    for_each_chunk(op.runtime, (count + width - 1) / width, cost, transform_groups);
  });
}

Array evaluate_fft(const Evaluation& op) {
  const auto kind = static_cast<Transform>(op.integer(0) % kDownColumns);
  const bool is_down = op.integer(0) >= kDownColumns;
  const Shape& shape = op.input(0).shape();
  const std::int64_t taken = column_count(shape);
  const std::int64_t given = size_of_operand(op, 1);
  if (taken == 0 || given == 0 || row_count(shape) == 0)
    op.fail_shape("a Fourier transform needs a length of at least 1");
  if (is_down ? taken % 2 != 0 || taken / 2 % given != 0 : !are_lengths_of(kind, taken, given))
    op.fail_shape(kWrongRows);
  Array result = Array::uninitialized(is_down ? shape : with_sides(shape, parts_given(kind), given),
                                      op.input(0).dtype());
  if (result.size() == 0) return result;
  if (is_down) {
    const SequenceLayout columns{row_count(shape) * taken, taken, given, taken / 2};
    transform_sequences(op, kind, row_count(shape), columns, columns, result);
  } else {
    transform_sequences(op, kind, std::max(taken, given), {parts_taken(kind) * taken, 1, taken, 1},
                        {parts_given(kind) * given, 1, given, 1}, result);
  }
  return result;
}

Value transpose_fft(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  const Value length = op.integer(0) >= kDownColumns ? op.input(1) : size(op.input(0), -1);
  return apply_op(*op.node().op, {cotangent, length}, with_ints({op.integer(0) ^ 1}));
}

// An unscaled transform of [..., parts, length], where real numbers have one part and complex ones
// two. Operand 1 is the result's length. ints: the Transform.
//
// With kDownColumns it takes [..., length, columns]. In each row, runs of real parts alternate with
// runs of imaginary parts, and operand 1 is the length of a run.
const Primitive kFft({
    .name = "fft",
    .infer = infer_fft,
    .evaluate = evaluate_fft,
    .jvp = linear_jvp,
    .transpose = transpose_fft,
    .coupled = [](const Operation& /*op*/, std::size_t /*from*/, const Value& is_live,
                  std::size_t /*to*/) { return any(is_live, {-2, -1}, KeepDims::kYes); },
    .batch =
        [](const BatchContext& op) {
          if (op.is_batched[1]) {
            reject<GraphError>("vmap: the length of {} varies over the batch", describe(op.node()));
          }
          return apply_op(*op.node().op, op.operands, op.node().attributes);
        },
    .differentiable_operands = 1,
    .maps_over_matrices = true,
});

Extent halved_length(const Extent& length) {
  return length.computed.empty() ? Extent(length.fixed / 2 + 1)
                                 : Extent(floor_divide(length.computed, 2) + 1);
}

// Cuts an axis, or pads it with zeros.
Value resized(const Value& x, const Extent& length, int axis) {
  const std::int64_t own = x.shape()[axis];
  if (own != kDynamic && length.computed.empty()) {
    if (length.fixed == own) return x;
    return length.fixed < own ? slice(x, 0, length.fixed, axis)
                              : pad(x, 0, length.fixed - own, axis);
  }
  return gather(pad(x, 0, 1, axis), minimum(arange(x.graph(), length), size(x, axis)), axis);
}

// Resizes an axis of `rows` to what the transform takes, and gives the transform's length.
Extent fit_to_length(std::string_view call, Transform kind, Value& rows, int axis,
                     const std::optional<Extent>& wanted) {
  const Extent own = extents(rows)[axis];
  Extent length = wanted.value_or(own);
  if (kind == Transform::kToReal && !wanted)
    length = own.computed.empty() ? Extent(2 * own.fixed - 2) : Extent(2 * own.computed - 2);
  if (length.computed.empty() && length.fixed < 1)
    reject<ShapeError>("{}: the length is {}, but must be at least 1", call, length.fixed);
  if (wanted)
    rows = resized(rows, kind == Transform::kToReal ? halved_length(length) : length, axis);
  return length;
}

// Complex transforms along `axes` of [..., parts, length], with no transpose.
Value transformed_columns(Transform kind, Value rows, std::span<const FftOptions> axes) {
  for (const FftOptions& each : axes) {
    const Value columns = merge_axes(rows, each.axis + 1, rows.shape().rank() - each.axis - 1);
    rows = reshape(apply_op(kFft, {columns, size(rows, -1)},
                            with_ints({kDownColumns + static_cast<int>(kind)})),
                   extents(rows));
  }
  return rows;
}

// The cotangents of two halves of a row are joined in the loop that computes them, while those of
// two entries of an axis would be stored and scattered.
Complex parts_of_rows(const Value& rows) {
  const std::int64_t length = column_count(rows.shape());
  if (length == kDynamic) return {at(rows, 0, -2), at(rows, 1, -2)};
  const Value joined = merge_axes(rows, rows.shape().rank() - 2, 2);
  return {slice(joined, 0, length, -1), slice(joined, length, kEnd, -1)};
}

// Transforms [..., parts, length] along the last axis, and along the `outer` ones, which come just
// before the parts. A real result is in `real`.
Complex transformed_rows(std::string_view call, Transform kind, Value rows,
                         const FftOptions& options, std::span<const FftOptions> outer) {
  const bool is_backward = kind == Transform::kInverse || kind == Transform::kToReal;
  const Transform outer_kind = is_backward ? Transform::kInverse : Transform::kForward;
  const Extent length = fit_to_length(call, kind, rows, rows.shape().rank() - 1, options.length);
  const Value count = extent_value(rows, length);
  Value total = count;
  for (const FftOptions& each : outer) {
    const Extent outer_length = fit_to_length(call, outer_kind, rows, each.axis, each.length);
    total *= extent_value(rows, outer_length);
  }

  if (kind == Transform::kToReal) {
    // Each element stands for its conjugate too, except those that are their own mirror image.
    const Value frequencies = arange(rows.graph(), size(rows, -1));
    rows = select(frequencies == 0 || 2 * frequencies == count, rows, 2 * rows);
    rows = transformed_columns(outer_kind, rows, outer);
  }
  Value result = apply_op(
      kFft,
      {rows, kind == Transform::kFromReal ? extent_value(rows, halved_length(length)) : count},
      with_ints({static_cast<int>(kind)}));
  if (kind != Transform::kToReal) result = transformed_columns(outer_kind, result, outer);
  Complex parts = kind == Transform::kToReal ? Complex{squeeze(result, -2)} : parts_of_rows(result);
  if (options.norm != FftNorm::kOrtho && is_backward != (options.norm == FftNorm::kBackward))
    return parts;
  Value divisor = cast(total, rows.dtype());
  if (options.norm == FftNorm::kOrtho) divisor = sqrt(divisor);
  return {parts.real / divisor, parts.imag.empty() ? Value() : parts.imag / divisor};
}

// A real result is in `real`.
Complex transformed_parts(std::string_view call, Transform kind, std::vector<Value> parts,
                          const FftOptions& options, std::span<const FftOptions> outer = {}) {
  const int axis = normalize_axis(call, require_floating(call, parts[0]), options.axis);
  const int last = parts[0].shape().rank() - 1;
  for (Value& part : parts) part = move_axis(part, axis, last);
  const Complex z = transformed_rows(
      call, kind, parts.size() == 1 ? expand_dims(parts[0], last) : stack(parts, last), options,
      outer);
  if (kind == Transform::kToReal) return {move_axis(z.real, last, axis)};
  return {move_axis(z.real, last, axis), move_axis(z.imag, last, axis)};
}

Complex transformed_complex(std::string_view call, Transform kind, const ComplexOperand& z,
                            const FftOptions& options) {
  const CallSite site(z.where);
  const Complex whole = broadcast_parts(z);
  return transformed_parts(call, kind, {whole.real, whole.imag}, options);
}

std::vector<FftOptions> options_per_axis(std::string_view call, const Value& x,
                                         const FftnOptions& options) {
  std::vector<int> axes = options.axes;
  if (axes.empty()) {
    axes.resize(options.lengths.empty() ? x.shape().rank() : options.lengths.size());
    std::iota(axes.begin(), axes.end(), -static_cast<int>(axes.size()));
  }
  if (axes.empty()) reject<ShapeError>("{}: {} has no axis", call, describe(node_of(x)));
  if (!options.lengths.empty() && options.lengths.size() != axes.size()) {
    reject<ShapeError>("{}: there are {} lengths for {} axes; give one for each, or none", call,
                       options.lengths.size(), axes.size());
  }
  std::vector<FftOptions> each;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    each.push_back({.axis = normalize_axis(call, x, axes[i]), .norm = options.norm});
    if (!options.lengths.empty()) each.back().length = options.lengths[i];
  }
  return each;
}

Complex along_each_axis(std::string_view call, Transform kind, Complex z,
                        std::span<const FftOptions> axes) {
  for (const FftOptions& options : axes) z = transformed_complex(call, kind, z, options);
  return z;
}

Complex transformed_axes(std::string_view call, Transform kind, const std::vector<Value>& parts,
                         const FftnOptions& options) {
  const std::vector<FftOptions> axes = options_per_axis(call, parts[0], options);
  const auto outer = std::span(axes).first(axes.size() - 1);
  // Derivatives take all elements of a matrix as coupled. That is exact only if the axes after a
  // column's are transformed too, so any other choice of axes is moved to the end one by one.
  int next = parts[0].shape().rank() - static_cast<int>(axes.size());
  if (std::ranges::all_of(axes, [&](const FftOptions& each) { return each.axis == next++; }))
    return transformed_parts(call, kind, parts, axes.back(), outer);
  if (kind == Transform::kFromReal) {
    return along_each_axis(call, Transform::kForward,
                           transformed_parts(call, kind, parts, axes.back()), outer);
  }
  const Transform outer_kind = kind == Transform::kToReal ? Transform::kInverse : kind;
  return transformed_complex(
      call, kind, along_each_axis(call, outer_kind, {parts[0], parts[1]}, outer), axes.back());
}

Complex complex_fftn(std::string_view call, Transform kind, const ComplexOperand& z,
                     const FftnOptions& options) {
  const CallSite site(z.where);
  const Complex whole = broadcast_parts(z);
  return transformed_axes(call, kind, {whole.real, whole.imag}, options);
}

}  // namespace
}  // namespace detail

using namespace detail;

Complex fft(const ComplexOperand& z, const FftOptions& options) {
  return transformed_complex("fft", Transform::kForward, z, options);
}

Complex ifft(const ComplexOperand& z, const FftOptions& options) {
  return transformed_complex("ifft", Transform::kInverse, z, options);
}

Complex rfft(const Operand& x, const FftOptions& options) {
  const CallSite site(x);
  return transformed_parts("rfft", Transform::kFromReal, {require_value("rfft", x)}, options);
}

Value irfft(const ComplexOperand& z, const FftOptions& options) {
  return transformed_complex("irfft", Transform::kToReal, z, options).real;
}

Complex fftn(const ComplexOperand& z, const FftnOptions& options) {
  return complex_fftn("fftn", Transform::kForward, z, options);
}

Complex ifftn(const ComplexOperand& z, const FftnOptions& options) {
  return complex_fftn("ifftn", Transform::kInverse, z, options);
}

Complex rfftn(const Operand& x, const FftnOptions& options) {
  const CallSite site(x);
  return transformed_axes("rfftn", Transform::kFromReal, {require_floating("rfftn", x)}, options);
}

Value irfftn(const ComplexOperand& z, const FftnOptions& options) {
  return complex_fftn("irfftn", Transform::kToReal, z, options).real;
}

}  // namespace stitch
