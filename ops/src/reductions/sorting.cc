#include <stitch/ops/indexing.h>
#include <stitch/ops/sequences.h>

#include <bit>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>

#include "graph/src/arrays/array_access.h"
#include "ops/src/chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch {
namespace detail {
namespace {

// A key in the high half and a position in the low one. No two are equal, so any sort is stable.
__extension__ using KeyAndPosition = unsigned __int128;

// Keys are in the order of their elements. Both zeros have one key, and every NaN the largest.
template <class T>
std::uint64_t sort_key(T element) {
  constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(element)) return ~std::uint64_t{0};
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(element));
    return (bits & kSignBit) != 0 ? -bits : bits | kSignBit;
  } else {
    return static_cast<std::uint64_t>(element) ^ kSignBit;
  }
}

Array evaluate_argsort(const Evaluation& op) {
  const Array& x = op.input(0);
  Array result = Array::uninitialized(x.shape(), DType::kInt64);
  if (x.size() == 0) return result;
  const AxisSplit split(x.shape(), static_cast<int>(op.integer(0)));
  std::int64_t* positions = result.mutable_values<std::int64_t>().data();
  const auto length = static_cast<double>(split.size);
  const auto sort_rows = [&](std::int64_t first, std::int64_t end) {
    std::vector<KeyAndPosition> row(split.size);
    for (std::int64_t number = first; number < end; ++number) {
      const std::int64_t start =
          number / split.inner * split.inner * split.size + number % split.inner;
      dispatch(x.dtype(), [&]<class T>(T) {
        const T* elements = x.values<T>().data() + start;
        for (std::int64_t i = 0; i < split.size; ++i) {
          row[i] = KeyAndPosition{sort_key(elements[i * split.inner])} << 64U |
                   static_cast<std::uint64_t>(i);
        }
      });
      boost::sort::pdqsort_branchless(row.begin(), row.end());
      for (std::int64_t i = 0; i < split.size; ++i)
        positions[start + i * split.inner] = static_cast<std::int64_t>(row[i]);
    }
  };
  for_each_chunk(op.runtime, split.outer * split.inner, 8 * length * std::log2(length + 1),
                 sort_rows);
  return result;
}

// ints: the axis.
const Primitive kArgsort({
    .name = "argsort",
    .infer =
        [](const Application& op) {
          op.require_inputs(1);
          std::ignore = op.axis(0);
          return Type{DType::kInt64, op.shape(0)};
        },
    .evaluate = evaluate_argsort,
    .batch =
        [](const BatchContext& op) {
          return argsort(op.operands[0], static_cast<int>(op.integer(0)) + 1);
        },
    .differentiable_operands = 0,
});

}  // namespace
}  // namespace detail

using namespace detail;

Value argsort(const Operand& x, int axis) {
  const CallSite site(x);
  const Value& value = require_value("argsort", x);
  return apply_op(kArgsort, {value}, with_ints({normalize_axis("argsort", value, axis)}));
}

Value sort(const Operand& x, int axis) {
  const CallSite site(x);
  axis = normalize_axis("sort", require_value("sort", x), axis);
  return take_along_axis(x, argsort(x, axis), axis);
}

}  // namespace stitch
