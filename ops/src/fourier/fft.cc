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
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace detail {
namespace {

// Stored graphs hold these numbers. Flipping the lowest bit gives the transpose.
enum class Transform : std::uint8_t { kForward = 0, kInverse = 1, kFromReal = 2, kToReal = 3 };

constexpr std::string_view kWrongRows =
    "the last two axes must hold the parts of the numbers to transform";

Transform transform_of(const Node& node) { return static_cast<Transform>(node.ints()[0]); }
std::int64_t parts_taken(Transform kind) { return kind == Transform::kFromReal ? 1 : 2; }
std::int64_t parts_given(Transform kind) { return kind == Transform::kToReal ? 1 : 2; }

bool are_lengths_of(Transform kind, std::int64_t taken, std::int64_t given) {
  if (kind == Transform::kFromReal) return given == taken / 2 + 1;
  return taken == (kind == Transform::kToReal ? given / 2 + 1 : given);
}

Type infer_fft(const Application& op) {
  op.require_inputs(2);
  if (op.integer(0) < 0 || op.integer(0) > static_cast<int>(Transform::kToReal))
    op.fail("there is no such transform");
  const auto kind = static_cast<Transform>(op.integer(0));
  const Type& rows = infer_matrices(op, 0);
  if (row_count(rows.shape) != parts_taken(kind)) op.fail_shape(kWrongRows);
  return {rows.dtype, with_sides(rows.shape, parts_given(kind), dim_of_operand(op, 1))};
}

Array evaluate_fft(const Evaluation& op) {
  const Transform kind = transform_of(op.node);
  const Array& rows = op.input(0);
  const std::int64_t taken = column_count(rows.shape());
  const std::int64_t given = size_of_operand(op, 1);
  if (taken == 0 || given == 0) op.fail_shape("a Fourier transform needs a length of at least 1");
  if (!are_lengths_of(kind, taken, given)) op.fail_shape(kWrongRows);
  Array result =
      Array::uninitialized(with_sides(rows.shape(), parts_given(kind), given), rows.dtype());
  if (result.size() == 0) return result;
  const std::int64_t length = std::max(taken, given);
  const double cost = 8 * static_cast<double>(length) * std::log2(length + 1);
  dispatch_floating(rows.dtype(), [&]<class T>(T) {
    const T* operands = rows.values<T>().data();
    T* results = result.mutable_values<T>().data();
    const auto transform_rows = [&](std::int64_t first, std::int64_t end) {
      FourierPlan plan(length, kind >= Transform::kFromReal);
      for (std::int64_t entry = first; entry < end; ++entry) {
        const T* from = operands + entry * parts_taken(kind) * taken;
        T* to = results + entry * parts_given(kind) * given;
        if (kind == Transform::kFromReal) {
          plan.transform_real(from, to);
        } else if (kind == Transform::kToReal) {
          plan.transform_real_transposed(from, to);
        } else {
          plan.transform(from, to, kind == Transform::kInverse);
        }
      }
    };
    for_each_chunk(op.runtime, batch_shape(rows.shape()).element_count(), cost, transform_rows);
  });
  return result;
}

Value transpose_fft(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  return apply_op(*op.node().op, {cotangent, size(op.input(0), -1)},
                  with_ints({op.integer(0) ^ 1}));
}

// An unscaled transform of [..., parts, length], where real numbers have one part and complex ones
// two. Operand 1 is the result's length. ints: the Transform.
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

// Cuts the last axis, or pads it with zeros.
Value resized(const Value& x, const Extent& length) {
  const std::int64_t own = column_count(x.shape());
  if (own != kDynamic && length.computed.empty()) {
    if (length.fixed == own) return x;
    return length.fixed < own ? slice(x, 0, length.fixed, -1) : pad(x, 0, length.fixed - own, -1);
  }
  return gather(pad(x, 0, 1, -1), minimum(arange(x.graph(), length), size(x, -1)), -1);
}

// The operand and the result have their parts on the second to last axis.
Value transformed_rows(std::string_view call, Transform kind, Value rows,
                       const FftOptions& options) {
  const Extent own = extents(rows).back();
  Extent length = options.length.value_or(own);
  if (kind == Transform::kToReal && !options.length)
    length = own.computed.empty() ? Extent(2 * own.fixed - 2) : Extent(2 * own.computed - 2);
  if (length.computed.empty() && length.fixed < 1)
    reject<ShapeError>("{}: the length is {}, but must be at least 1", call, length.fixed);
  if (options.length)
    rows = resized(rows, kind == Transform::kToReal ? halved_length(length) : length);

  const Value count = extent_value(rows, length);
  if (kind == Transform::kToReal) {
    // Each element stands for its conjugate too, except those that are their own mirror image.
    const Value frequencies = arange(rows.graph(), size(rows, -1));
    rows = select(frequencies == 0 || 2 * frequencies == count, rows, 2 * rows);
  }
  Value result = apply_op(
      kFft,
      {rows, kind == Transform::kFromReal ? extent_value(rows, halved_length(length)) : count},
      with_ints({static_cast<int>(kind)}));
  const Value divisor = cast(count, rows.dtype());
  if (options.norm == FftNorm::kOrtho) return result / sqrt(divisor);
  const bool is_backward = kind == Transform::kInverse || kind == Transform::kToReal;
  return is_backward == (options.norm == FftNorm::kBackward) ? result / divisor : result;
}

// A real result is in `real`.
Complex transformed_parts(std::string_view call, Transform kind, std::vector<Value> parts,
                          const FftOptions& options) {
  const int axis = normalize_axis(call, require_floating(call, parts[0]), options.axis);
  const int last = parts[0].shape().rank() - 1;
  for (Value& part : parts) part = move_axis(part, axis, last);
  const Value rows = transformed_rows(
      call, kind, parts.size() == 1 ? expand_dims(parts[0], last) : stack(parts, last), options);
  if (kind == Transform::kToReal) return {move_axis(squeeze(rows, last), last, axis)};
  return {move_axis(at(rows, 0, last), last, axis), move_axis(at(rows, 1, last), last, axis)};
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

Complex complex_fftn(std::string_view call, Transform kind, const ComplexOperand& z,
                     const FftnOptions& options) {
  const CallSite site(z.where);
  const Complex whole = broadcast_parts(z);
  return along_each_axis(call, kind, whole, options_per_axis(call, whole.real, options));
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
  const std::vector<FftOptions> axes =
      options_per_axis("rfftn", require_floating("rfftn", x), options);
  return along_each_axis("rfftn", Transform::kForward, rfft(x, axes.back()),
                         std::span(axes).first(axes.size() - 1));
}

Value irfftn(const ComplexOperand& z, const FftnOptions& options) {
  const CallSite site(z.where);
  const Complex whole = broadcast_parts(z);
  const std::vector<FftOptions> axes = options_per_axis("irfftn", whole.real, options);
  return irfft(
      along_each_axis("irfftn", Transform::kInverse, whole, std::span(axes).first(axes.size() - 1)),
      axes.back());
}

}  // namespace stitch
