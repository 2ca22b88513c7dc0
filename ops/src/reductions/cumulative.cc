#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <ranges>

#include "graph/src/arrays/array_access.h"
#include "ops/src/chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/reductions/compensated_sum.h"
#include "ops/src/reductions/reduction.h"
#include "ops/src/shapes/strided.h"

// Running sums and products. The ints of both primitives are the axis, and whether they run
// backwards, as their transposes do.

namespace stitch {
namespace detail {
namespace {

// Integers wrap around.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

int axis_of(const Node& node) { return static_cast<int>(node.ints()[0]); }
bool is_backwards(const Node& node) { return node.ints()[1] != 0; }
AttributesPtr turned_around(const Node& node) {
  return with_ints({axis_of(node), !is_backwards(node)});
}
AttributesPtr along_next_axis(const Node& node) {
  return with_ints({axis_of(node) + 1, is_backwards(node)});
}

Type infer_running(const Application& op, std::size_t operands) {
  op.require_inputs(operands);
  std::ignore = op.axis(0);
  std::ignore = op.integer(1);
  if (op.dtype(0) == DType::kBool)
    op.fail_type("it does not take bool values; cast() them to int64");
  return op.type(operands - 1);
}

// Neighbouring columns go together, so that memory is read in whole cache lines.
constexpr std::int64_t kColumnsAtOnce = 64;

// For a single column, the total stays in registers.
template <std::int64_t kMostColumns, class T>
void accumulate(const T* in, T* out, std::int64_t count, std::int64_t step, std::int64_t columns) {
  std::array<std::conditional_t<std::is_integral_v<T>, std::uint64_t, CompensatedSum>, kMostColumns>
      totals{};
  if constexpr (kMostColumns == 1) columns = 1;
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t place = i * step + column;
      if constexpr (std::is_integral_v<T>) {
        out[place] = T(totals[column] += in[place]);
      } else {
        totals[column].add(in[place]);
        out[place] = T(totals[column].value());
      }
    }
  }
}

Array evaluate_cumsum(const Evaluation& op) {
  const Array& terms = op.input(0);
  Array result = Array::uninitialized(terms.shape(), terms.dtype());
  if (result.size() == 0) return result;
  const AxisSplit split(terms.shape(), axis_of(op.node));
  const std::int64_t blocks = (split.inner + kColumnsAtOnce - 1) / kColumnsAtOnce;
  const std::int64_t step = is_backwards(op.node) ? -split.inner : split.inner;
  const std::int64_t first_row = is_backwards(op.node) ? split.size - 1 : 0;
  const auto cost = static_cast<double>(8 * split.size * std::min(split.inner, kColumnsAtOnce));
  dispatch(terms.dtype(), [&]<class T>(T) {
    const T* in = terms.values<T>().data();
    T* out = result.mutable_values<T>().data();
    for_each_chunk(
        op.runtime, split.outer * blocks, cost, [&](std::int64_t first, std::int64_t end) {
          for (std::int64_t i = first; i < end; ++i) {
            const std::int64_t column = i % blocks * kColumnsAtOnce;
            const std::int64_t start = (i / blocks * split.size + first_row) * split.inner + column;
            const auto kernel = split.inner == 1 ? accumulate<1, T> : accumulate<kColumnsAtOnce, T>;
            kernel(in + start, out + start, split.size, step,
                   std::min(kColumnsAtOnce, split.inner - column));
          }
        });
  });
  return result;
}

const Primitive kCumsum({
    .name = "cumsum",
    .role = Role::kMovement,
    .infer = [](const Application& op) { return infer_running(op, 1); },
    .evaluate = evaluate_cumsum,
    .jvp = linear_jvp,
    .transpose =
        [](const Operation& op, const Value& cotangent, std::size_t) {
          return apply_op(*op.node().op, {cotangent}, turned_around(op.node()));
        },
    .batch =
        [](const BatchContext& op) {
          return apply_op(*op.node().op, op.operands, along_next_axis(op.node()));
        },
});

constexpr std::string_view kLinksMismatch = "it takes one factor between each two terms";

bool links(const Shape& factors, const Shape& terms, int axis) {
  const std::int64_t count = factors[axis];
  return compatible(with_dim(factors, axis, count == kDynamic ? count : count + 1), terms);
}

Type infer_recurrence(const Application& op) {
  const Type type = infer_running(op, 2);
  if (op.dtype(0) != op.dtype(1)) op.fail_type("the types differ");
  if (!links(op.shape(0), op.shape(1), op.axis(0))) op.fail_shape(kLinksMismatch);
  return {.is_tuple = true, .elements = {type}};
}

template <class T>
void recur(const T* factors, T* terms, const AxisSplit& split, bool backwards) {
  const std::int64_t gaps = split.size - 1;
  for (std::int64_t i = 0; i < gaps; ++i) {
    const std::int64_t gap = (backwards ? gaps - 1 - i : i) * split.inner;
    const T* from = terms + gap + (backwards ? split.inner : 0);
    T* to = terms + gap + (backwards ? 0 : split.inner);
    for (std::int64_t j = 0; j < split.inner; ++j) {
      to[j] = T(Wrapping<T>(to[j]) + Wrapping<T>(factors[gap + j]) * Wrapping<T>(from[j]));
    }
  }
}

std::vector<Array> evaluate_recurrence(const Evaluation& op) {
  Array result = op.input(1);
  if (!links(op.input(0).shape(), result.shape(), axis_of(op.node))) op.fail_shape(kLinksMismatch);
  const AxisSplit split(result.shape(), axis_of(op.node));
  dispatch(result.dtype(), [&]<class T>(T) {
    const T* factors = op.input(0).values<T>().data();
    T* terms = result.mutable_values<T>().data();
    const std::int64_t block = split.size * split.inner;
    for_each_chunk(op.runtime, split.outer, 4.0 * static_cast<double>(block),
                   [&](std::int64_t first, std::int64_t end) {
                     for (std::int64_t i = first; i < end; ++i) {
                       recur(factors + i * (block - split.inner), terms + i * block, split,
                             is_backwards(op.node));
                     }
                   });
  });
  return {result};
}

Value recurrence(const Value& factors, const Value& terms, const AttributesPtr& settings);

// The entries of `x` at which each link starts, or ends.
Value link_ends(const Node& node, const Value& x, bool at_start) {
  return at_start != is_backwards(node) ? slice(x, 0, -1, axis_of(node))
                                        : slice(x, 1, kEnd, axis_of(node));
}

std::vector<Value> recurrence_jvp(const JvpContext& op) {
  const Node& node = op.node();
  Value terms = op.tangents[1];
  if (!op.tangents[0].empty()) {
    const Value carried = op.tangents[0] * link_ends(node, element(op.output, 0), true);
    const Value placed =
        pad(carried, is_backwards(node) ? 0 : 1, is_backwards(node) ? 1 : 0, axis_of(node));
    terms = terms.empty() ? placed : terms + placed;
  }
  return {recurrence(op.input(0), terms, node.attributes)};
}

// A result uses all that comes before it. What comes after the last live one must not reach it.
std::vector<Masked> recurrence_vjp(const VjpContext& op) {
  const Node& node = op.node();
  const auto& [cotangent, is_live] = op.masked_cotangents[0];
  Value is_term_used;
  Value is_link_used;
  if (!is_live.empty() && !is_live.shape().is_scalar()) {
    const Value counts = conform(cast(is_live, cotangent.dtype()), cotangent);
    is_term_used = apply_op(kCumsum, {counts}, turned_around(node)) > 0;
    is_link_used = reshape(link_ends(node, is_term_used, false), extents(op.input(0)));
  }
  const auto used = [&](const Value& links) {
    return is_link_used.empty() ? links : select(is_link_used, links, 0);
  };
  const Value of_terms = recurrence(used(op.input(0)), cotangent, turned_around(node));
  const Value of_factors =
      link_ends(node, of_terms, false) * link_ends(node, element(op.output, 0), true);
  return {{used(of_factors), is_link_used}, {of_terms, is_term_used}};
}

// y[i + 1] = factors[i] y[i] + terms[i + 1]. Its derivatives are recurrences too, and never divide,
// so products built on it are right where a factor is 0. It gives a tuple of one, as only those
// have a vjp rule, and it is linear in the terms but not in the factors.
const Primitive kRecurrence({
    .name = "recurrence",
    .infer = infer_recurrence,
    .tuple =
        {
            .evaluate = evaluate_recurrence,
            .jvp = recurrence_jvp,
            .masked_vjp = recurrence_vjp,
            .batch =
                [](const BatchContext& op) {
                  return std::vector{
                      recurrence(op.batched(0), op.batched(1), along_next_axis(op.node()))};
                },
            .linear_operand = 1,
        },
});

Value recurrence(const Value& factors, const Value& terms, const AttributesPtr& settings) {
  return element(apply_op(kRecurrence, {factors, terms}, settings), 0);
}

// The products of the first 0, 1, ..., n entries.
Value leading_products(const Value& x, int axis) {
  return recurrence(x, pad(zeros_like(x), 1, 0, axis, 1), with_ints({axis, 0}));
}

// A static size is halved by element-wise products, which fuse.
Value product_along(Value x, int axis) {
  if (x.shape()[axis] <= 0 || x.dtype() == DType::kBool)
    return gather(leading_products(x, axis), -1, axis);
  Value left_over;
  for (std::int64_t count = x.shape()[axis]; count > 1; count /= 2) {
    if (count % 2 == 1)
      left_over = left_over.empty() ? at(x, -1, axis) : left_over * at(x, -1, axis);
    x = slice(x, 0, count / 2, axis) * slice(x, count / 2, count / 2 * 2, axis);
  }
  return left_over.empty() ? squeeze(x, axis) : squeeze(x, axis) * left_over;
}

}  // namespace
}  // namespace detail

using namespace detail;

Value cumsum(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("cumsum", x);
  return apply_op(kCumsum, {value}, with_ints({normalize_axis("cumsum", value, axis), 0}));
}

Value cumprod(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("cumprod", x);
  axis = normalize_axis("cumprod", value, axis);
  return reshape(slice(leading_products(value, axis), 1, kEnd, axis), extents(value));
}

Value prod(const Operand& x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  Value product = apply_op(kIdentity, {require_value("prod", x)});
  const std::vector<std::int64_t> resolved = resolve_axes("prod", product, axes);
  for (const std::int64_t axis : resolved | std::views::reverse) {
    product = product_along(product, static_cast<int>(axis));
  }
  return keep == KeepDims::kYes ? restore_axes(product, resolved) : product;
}

}  // namespace stitch
