#include <stitch/ops/arithmetic.h>

#include <algorithm>

#include "gradients/src/sparse/tangents/places.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"

// How places pass the ops that move elements. Where no formula is left, the op itself is applied to
// the numbers of the variables.

namespace stitch::detail {
namespace {

// The axes of a formula after a reshape. Runs of old and new axes with equal sizes are matched from
// the end, and an old run must step evenly. Nothing if one does not.
std::optional<decltype(Place::axes)> reshaped_axes(const Place& place, const Shape& from,
                                                   const Shape& to) {
  const auto dim = [](const Shape& shape, int axis) { return dims_of(shape).rbegin()[axis]; };
  decltype(Place::axes) axes{};
  int i = 0;
  int j = 0;
  while (true) {
    while (i < from.rank() && dim(from, i) == 1) ++i;
    while (j < to.rank() && dim(to, j) == 1) ++j;
    if (i == from.rank() || j == to.rank()) break;
    if (dim(from, i) == dim(to, j)) {
      axes[j++] = place.axes[i++];
      continue;
    }
    const std::int64_t stride = place.axes[i].stride;
    std::int64_t old_size = 1;
    std::int64_t new_size = 1;
    do {
      if (old_size <= new_size) {
        if (i == from.rank() || dim(from, i) <= 0) return std::nullopt;
        if (dim(from, i) > 1 && place.axes[i] != Place::Axis{stride * old_size})
          return std::nullopt;
        old_size *= dim(from, i++);
      } else {
        if (j == to.rank() || dim(to, j) <= 0) return std::nullopt;
        if (dim(to, j) > 1) axes[j].stride = stride * new_size;
        new_size *= dim(to, j++);
      }
    } while (old_size != new_size);
  }
  return i == from.rank() && j == to.rank() ? std::optional(axes) : std::nullopt;
}

}  // namespace

template <class Apply>
const Place* Places::spelt_out(const Place& place, const Value& like, std::span<const int> axes,
                               const Apply& apply) {
  const Extents sizes = extents_where(like, [&](int axis) {
    return place.varies_along(axis) || std::ranges::count(axes, axis) > 0;
  });
  Value spelt = numbers(place, like);
  if (spelt.shape().rank() != like.shape().rank() || !axes.empty())
    spelt = broadcast_to(spelt, sizes);
  return indexed(apply(spelt), std::array{&place});
}

const Place* Places::moved(const Place& place, const Node& node) {
  const Value operand = value_of(node.input(0));
  if (node.is(kUnslice)) {
    const std::array axis = {from_last(node.shape(), node.ints()[0])};
    const Place* padded = spelt_out(place, operand, axis, [&](const Value& numbers) {
      return apply_op(kUnslice, {numbers + 1, value_of(node.input(1))}, node.attributes) - 1;
    });
    places_[padded->id].has_holes = true;
    return padded;
  }
  if (place.is_uniform()) return &place;
  if (node.is(kRearrange)) return rearranged(place, operand.shape().rank(), node.ints());
  if (node.is(kReshape)) return reshaped(place, node);
  if (node.is(kSlice)) return sliced(place, node);
  return gathered(place, operand, static_cast<int>(node.ints()[0]), value_of(node.input(1)));
}

const Place* Places::of_terms(const Place& place, const Node& node) {
  if (node.is(kScatter)) {
    return gathered(place, value_of(node), static_cast<int>(node.ints()[0]),
                    value_of(node.input(1)));
  }
  Sources sources = axes_up_to(node.shape().rank());
  for (const std::int64_t axis : node.ints()) sources.insert(sources.begin() + axis, kNewAxis);
  return rearranged(place, node.shape().rank(), sources);
}

const Place* Places::of_result(const Place& place, const Node& node) {
  const int rank = node.input(0).shape().rank();
  Sources sources = axes_up_to(rank);
  if (node.is(kScatter)) {
    const auto first = sources.begin() + node.ints()[0];
    sources.insert(sources.erase(first, first + node.input(1).shape().rank()), kNewAxis);
  } else {
    std::erase_if(sources,
                  [&](std::int64_t axis) { return std::ranges::binary_search(node.ints(), axis); });
  }
  return rearranged(place, rank, sources);
}

const Place* Places::rearranged(const Place& place, int rank,
                                std::span<const std::int64_t> sources) {
  Place result = place;
  result.axes = {};
  for (int axis = 0; axis < std::ssize(sources); ++axis) {
    const std::int64_t source = sources.rbegin()[axis];
    if (source == kNewAxis) continue;
    result.axes[axis] = place.axes[rank - 1 - source];
    if (place.case_axis == rank - 1 - source) result.case_axis = axis;
  }
  for (const Place*& part : result.cases) {
    if (part != nullptr) part = rearranged(*part, rank, sources);
  }
  return intern(std::move(result));
}

const Place* Places::sliced(const Place& place, const Node& node) {
  const Value operand = value_of(node.input(0));
  const int axis = from_last(node.shape(), node.ints()[0]);
  if (!place.varies_along(axis)) return &place;
  const std::int64_t size = operand.shape()[static_cast<int>(node.ints()[0])];
  const int index_axis = place.axes[axis].index_axis;
  if (size == kDynamic ||
      (index_axis != Place::kNone && place.index.shape()[index_axis] == kDynamic)) {
    return spelt_out(place, operand, std::array{axis}, [&](const Value& numbers) {
      return apply_op(kSlice, {numbers}, node.attributes);
    });
  }
  const SliceRange range(node.ints(), size);
  if (range.count == 0) return nullptr;
  if (axis == place.case_axis && range.count == 1) return place.cases[range.start];

  if (!place.cases.empty()) {
    Place result{.case_axis = place.case_axis};
    for (std::int64_t i = 0; i < (axis == place.case_axis ? range.count : std::ssize(place.cases));
         ++i) {
      const Place* part = place.cases[axis == place.case_axis ? range.start + i * range.step : i];
      result.cases.push_back(part == nullptr ? nullptr : sliced(*part, node));
    }
    if (std::ranges::count(result.cases, nullptr) == std::ssize(result.cases)) return nullptr;
    inherit(result, result.cases);
    return intern(std::move(result));
  }
  Place result = place;
  Place::Axis& own = result.axes[axis];
  result.offset += range.start * own.stride;
  own.stride *= range.step;
  if (own.index_axis != Place::kNone) {
    const std::int64_t stop = range.start + (range.count - 1) * range.step + 1;
    result.index = shared(kSlice, {place.index}, {own.index_axis, range.start, stop, range.step});
  }
  if (range.count == 1) own = {};
  return intern(std::move(result));
}

const Place* Places::gathered(const Place& place, const Value& table, int axis,
                              const Value& indices) {
  const int own = from_last(table.shape(), axis);
  if (place.varies_along(own) && !place.is_formula()) {
    return spelt_out(place, table, {}, [&](const Value& numbers) {
      return shared(kGather, {numbers, indices}, {axis});
    });
  }
  Sources sources = axes_up_to(table.shape().rank());
  sources.insert(sources.erase(sources.begin() + axis), indices.shape().rank(), kNewAxis);
  Place result = *rearranged(place, table.shape().rank(), sources);
  if (!place.varies_along(own)) return intern(std::move(result));

  // Looking the positions up turns negative indices round, and refuses those that are out of range.
  Value& positions = positions_[dims_of(table.shape())[axis]];
  if (positions.empty()) positions = arange(table.graph(), extents(table)[axis]);
  result.index = shared(kGather, {positions, indices}, {0});
  result.scale = place.axes[own].stride;
  for (int k = 0; k < indices.shape().rank(); ++k) {
    if (indices.shape()[k] != 1) result.axes[own + from_last(indices.shape(), k)].index_axis = k;
  }
  return intern(std::move(result));
}

const Place* Places::reshaped(const Place& place, const Node& node) {
  const Value operand = value_of(node.input(0));
  if (const auto axes = reshaped_axes(place, operand.shape(), node.shape());
      axes && place.cases.empty()) {
    Place result = place;
    result.axes = *axes;
    return intern(std::move(result));
  }
  const Value spelt = broadcast_to(numbers(place, operand), extents(operand));
  return indexed(reshape(spelt, extents(value_of(node))), std::array{&place});
}

const Place* Places::joined(std::span<const Place* const> parts, const Node& node) {
  const int axis = from_last(node.shape(), node.ints()[0]);
  if (parts.size() == 1) return parts[0];
  if (std::ranges::all_of(node.inputs, [&](const Node* part) {
        return part->shape()[static_cast<int>(node.ints()[0])] == 1;
      })) {
    Place stacked{.cases = {parts.begin(), parts.end()}, .case_axis = axis};
    inherit(stacked, parts);
    return intern(std::move(stacked));
  }
  Values pieces;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Value like = value_of(node.input(i));
    const Extents sizes =
        extents_where(like, [&](int other) { return other == axis || any_varies(parts, other); });
    pieces.push_back(broadcast_to(
        parts[i] == nullptr ? index_literal(like, -1) : numbers(*parts[i], like), sizes));
  }
  return indexed(apply_op(kConcatenate, pieces, node.attributes), parts);
}

}  // namespace stitch::detail
