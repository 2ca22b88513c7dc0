#pragma once

#include <algorithm>

#include "graph/src/primitive.h"

namespace stitch::detail {

/// Calls task(first, end) on ranges that cover [0, count), on the session's threads if that pays.
/// `cost` is a rough count of instructions per item.
template <class Task>
void for_each_chunk(Runtime& runtime, std::int64_t count, double cost, const Task& task) {
  constexpr double kCostPerChunk = 1 << 17;
  const auto size = static_cast<std::int64_t>(kCostPerChunk / (cost + 1)) + 1;
  if (count <= size) return task(std::int64_t{0}, count);
  runtime.parallel_for((count + size - 1) / size, [&](std::size_t chunk) {
    const auto first = static_cast<std::int64_t>(chunk) * size;
    task(first, std::min(first + size, count));
  });
}

}  // namespace stitch::detail
