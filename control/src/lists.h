#pragma once

#include "graph/src/node.h"

// Ops with bodies spend much of their time on lists of values.

namespace stitch::detail {

using Values = std::vector<Value>;
using Body = std::shared_ptr<const Subgraph>;

template <class T, class Range>
void append(std::vector<T>& list, const Range& more) {
  list.insert(list.end(), more.begin(), more.end());
}

template <class... Ranges>
Values joined(const Ranges&... parts) {
  Values all;
  (append(all, parts), ...);
  return all;
}

inline Values part_of(std::span<const Value> values, std::size_t first,
                      std::size_t count = std::dynamic_extent) {
  return joined(values.subspan(first, count));
}

/// A list of derivatives has holes, empty values for zeros. It goes through a body without them.
inline Values without_holes(Values values) {
  std::erase_if(values, [](const Value& value) { return value.empty(); });
  return values;
}

/// `values` in the places where `pattern` has no hole.
inline Values with_holes(Values pattern, std::span<const Value> values) {
  auto next = values.begin();
  for (Value& value : pattern) {
    if (!value.empty()) value = *next++;
  }
  return pattern;
}

inline std::vector<Type> types_of(std::span<const Value> values) {
  std::vector<Type> types;
  for (const Value& value : values) types.push_back(*node_of(value).type);
  return types;
}

/// The type of one entry along the leading axis.
inline Type entry_type(const Type& sequence) {
  return {sequence.dtype, shape_of(dims_of(sequence.shape).subspan(1))};
}

}  // namespace stitch::detail
