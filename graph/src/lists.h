#pragma once

#include "graph/src/node.h"
#include "support/transformed.h"

// Transforms and ops with bodies spend much of their time on lists of values.

namespace stitch::detail {

using Values = std::vector<Value>;
using Body = std::shared_ptr<const Subgraph>;

using support::transformed;

/// `shape`, with function(symbol) in place of each size that is not static.
template <class Function>
Shape replace_symbols(const Shape& shape, const Function& function) {
  return shape_of(transformed(
      dims_of(shape), [&](Dim dim) -> Dim { return is_symbol(dim) ? function(dim) : dim; }));
}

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
template <class T>
std::vector<T> with_holes(const Values& pattern, const std::vector<T>& values) {
  auto next = values.begin();
  return transformed(pattern, [&](const Value& place) { return place.empty() ? T() : *next++; });
}

inline std::vector<Type> types_of(std::span<const Value> values) {
  return transformed(values, [](const Value& value) { return *node_of(value).type; });
}

/// The type of one entry along the leading axis.
inline Type entry_type(const Type& sequence) {
  return {sequence.dtype, shape_of(dims_of(sequence.shape).subspan(1))};
}

/// The shape of a sequence of such entries.
inline Shape with_leading_axis(Dim size, std::span<const Dim> entry) {
  std::vector<Dim> dims = {size};
  append(dims, entry);
  return shape_of(dims);
}

}  // namespace stitch::detail
