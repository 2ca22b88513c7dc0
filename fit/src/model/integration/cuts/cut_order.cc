#include "fit/src/model/integration/cuts/cut_order.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit {
namespace {

// One place that is found in two ways differs by a few roundings.
bool coincide(double a, double b) {
  return std::abs(a - b) <= 0x1p-45 * std::min(std::abs(a), std::abs(b));
}

/// Fills `order` with the indices of the distinct cuts of one row, in rising order.
void order_row(std::span<const double> row, std::vector<std::int64_t>& order) {
  const double lower = row[kLowerEnd];
  const double upper = row[kUpperEnd];
  order.clear();
  if (!std::isinf(lower)) order.push_back(kLowerEnd);
  if (!(lower < upper)) {
    if (order.empty()) order.push_back(kOrigin);
    return;
  }
  if (!std::isinf(upper)) order.push_back(kUpperEnd);
  for (std::int64_t i = kFirstInner; i < std::ssize(row); ++i) {
    if (lower < row[i] && row[i] < upper) order.push_back(i);
  }
  if (order.empty()) order.push_back(kOrigin);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return row[i]; });
  std::size_t last = 0;
  for (const std::int64_t i : std::span(order).subspan(1)) {
    if (coincide(row[order[last]], row[i])) {
      order[last] = std::min(order[last], i);
    } else {
      order[++last] = i;
    }
  }
  order.resize(last + 1);
}

std::vector<Array> order_rows(const std::vector<Array>& inputs) {
  const auto last_size = [](const Array& array) {
    return static_cast<std::size_t>(array.shape()[array.shape().rank() - 1]);
  };
  const std::size_t candidates = last_size(inputs[0]);
  const std::size_t slots = last_size(inputs[1]);
  Array result = Array::uninitialized(inputs[1].shape(), DType::kInt64);
  const std::span<std::int64_t> indices = result.mutable_values<std::int64_t>();
  std::vector<std::int64_t> order;
  std::vector<std::int64_t> by_priority;
  std::size_t demand = 0;
  for (std::size_t r = 0; r < indices.size() / slots; ++r) {
    order_row(inputs[0].values<double>().subspan(r * candidates, candidates), order);
    demand = std::max(demand, order.size());
    if (order.size() > slots) {
      by_priority = order;
      std::ranges::sort(by_priority);
      std::erase_if(order, [&](std::int64_t i) { return i >= by_priority[slots]; });
    }
    for (std::size_t s = 0; s < slots; ++s) {
      indices[r * slots + s] =
          static_cast<std::int64_t>(r * candidates) + order[std::min(s, order.size() - 1)];
    }
  }
  return {result, static_cast<double>(demand)};
}

}  // namespace

SortedCuts sort_cuts(const Value& candidates, const Value& slots) {
  static const UserOp kOrder({.name = "order_of_cuts",
                              .compute = order_rows,
                              .result_types = [](const std::vector<ValueType>& inputs) {
                                return std::vector<ValueType>{{inputs[1].shape, DType::kInt64}, {}};
                              }});
  Extents shape = extents(candidates);
  shape.back() = extents(slots).back();
  const std::vector<Value> order = kOrder({stop_gradient(candidates), broadcast_to(slots, shape)});
  return {gather(flatten(candidates), order[0]), order[1]};
}

}  // namespace stitch::fit
