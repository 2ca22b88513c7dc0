#include "gradients/src/sparse/tangents/places.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <numeric>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/slice_range.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {
namespace {

using Sources = std::vector<std::int64_t>;

Sources axes_up_to(int rank) {
  Sources axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A vector as an array of that rank, in which it runs along one axis.
Value along_axis(const Value& vector, int rank, int axis) {
  if (rank == 1) return vector;
  Sources sources(rank, kNewAxis);
  sources[rank - 1 - axis] = 0;
  return rearrange(vector, std::move(sources));
}

// The sizes of `like` along the axes for which `is_kept` holds, and 1 elsewhere.
template <class Predicate>
Extents extents_where(const Value& like, const Predicate& is_kept) {
  Extents sizes = extents(like);
  for (int axis = 0; axis < like.shape().rank(); ++axis) {
    if (!is_kept(from_last(like.shape(), axis))) sizes[axis] = 1;
  }
  return sizes;
}

void inherit(Place& place, std::span<const Place* const> origins) {
  for (const Place* origin : origins) {
    place.has_holes |= origin == nullptr || origin->has_holes;
    if (origin != nullptr) append(place.sources, origin->sources);
  }
  std::ranges::sort(place.sources);
  place.sources.erase(std::ranges::unique(place.sources).begin(), place.sources.end());
}

bool any_varies(std::span<const Place* const> places, int axis) {
  return std::ranges::any_of(
      places, [&](const Place* place) { return place != nullptr && place->varies_along(axis); });
}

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

std::array<Value, 2> split_keys(const Value& keys) {
  const Value rows = floor_divide(keys, key_of(1, 0));
  return {rows, keys - rows * key_of(1, 0)};
}

std::vector<int> Place::varying_axes() const {
  std::vector<int> found;
  for (int axis = 0; axis < Shape::kMaxRank; ++axis) {
    if (varies_along(axis)) found.push_back(axis);
  }
  return found;
}

Places::Places(std::span<const Value> parameters)
    : sibling_(parameters[0]), parameter_blocks_(static_cast<int>(parameters.size())) {
  for (const Value& parameter : parameters) start(add_block(parameter));
  parameter_count_ = next_start_;
}

int Places::add_block(const Value& like, std::optional<Extent> start) {
  blocks_.push_back({like, std::move(start)});
  return static_cast<int>(blocks_.size()) - 1;
}

Extent Places::start(int block) {
  auto& [like, first] = blocks_[block];
  if (first) return *first;
  const Extent given = next_start_;
  first = given;
  if (given.computed.empty() && like.shape().is_static()) {
    next_start_.fixed += like.shape().element_count();
  } else {
    next_start_ = extent_value(sibling_, given) + size(like);
  }
  return given;
}

const Place* Places::intern(Place place) {
  const Node* index = place.index.empty() ? nullptr : &node_of(place.index);
  const Place*& known = known_[{place.block, place.offset, place.axes, index, place.scale,
                                place.cases, place.case_axis}];
  if (known != nullptr) return known;
  place.id = places_.size();
  for (int axis = 0; axis < Shape::kMaxRank; ++axis) {
    place.varies[axis] = place.axes[axis] != Place::Axis{} || axis == place.case_axis ||
                         any_varies(place.cases, axis);
  }
  return known = &places_.emplace_back(std::move(place));
}

const Place* Places::single(int block, std::int64_t element) {
  Place place{.block = block, .offset = element};
  if (!is_parameter(block)) place.sources = {block};
  return intern(std::move(place));
}

const Place* Places::whole(int block) {
  const Value like = blocks_[block].like;
  const Shape& shape = like.shape();
  Place place = *single(block, 0);
  // Strides are numbers, so only the first axis may be dynamic.
  const bool has_strides =
      shape.is_scalar() || std::ranges::none_of(dims_of(shape).subspan(1), is_symbol);
  if (!has_strides) place.index = reshape(arange(like.graph(), size(like)), extents(like));
  std::int64_t stride = 1;
  for (int axis = shape.rank(); axis-- > 0; stride *= std::max<std::int64_t>(shape[axis], 1)) {
    if (shape[axis] == 1) continue;
    place.axes[from_last(shape, axis)] = has_strides ? Place::Axis{stride} : Place::Axis{0, axis};
  }
  return intern(std::move(place));
}

const Place* Places::indexed(const Value& numbers, std::span<const Place* const> origins) {
  Place place{.index = numbers};
  for (int axis = 0; axis < numbers.shape().rank(); ++axis) {
    if (numbers.shape()[axis] != 1) place.axes[from_last(numbers.shape(), axis)].index_axis = axis;
  }
  inherit(place, origins);
  return intern(std::move(place));
}

const Place* Places::listed(const Value& numbers, int axis, std::span<const Place* const> origins) {
  return indexed(along_axis(numbers, axis + 1, axis), origins);
}

const Place* Places::keyed(const Place& place, const Value& keys, bool is_at_rows) {
  if (place.is_uniform()) return &place;
  auto& [rows, columns] = halves_[&node_of(keys)];
  if (rows.empty()) halves_[&node_of(keys)] = split_keys(keys);
  Place result = place;
  result.index = is_at_rows ? rows : columns;
  result.scale = place.axes[0].stride;
  result.axes[0] = {0, keys.shape()[0] == 1 ? Place::kNone : 0};
  return intern(std::move(result));
}

Value Places::shared(const Primitive& op, const Values& operands,
                     std::vector<std::int64_t> settings) {
  Value& node = nodes_[{&op, nodes_of(operands), settings}];
  if (node.empty()) node = apply_op(op, operands, with_ints(std::move(settings)));
  return node;
}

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

Value Places::numbers(const Place& place, const Value& like) {
  const int rank = like.shape().rank();
  Value& known = numbers_[{&place, copy_dims(like.shape())}];
  if (!known.empty()) return known;
  if (!place.cases.empty()) return known = numbers_of_cases(place, like);

  const Extent first = place.block == Place::kNone ? Extent(0) : start(place.block);
  const std::int64_t offset = place.offset + (first.computed.empty() ? first.fixed : 0);
  Value total = first.computed;
  const auto add = [&](const Value& term, std::int64_t factor) {
    const Value scaled = factor == 1 ? term : term * factor;
    total = total.empty() ? scaled : total + scaled;
  };
  Sources sources(rank, kNewAxis);
  for (int axis = 0; axis < rank; ++axis) {
    const auto [stride, index_axis] = place.axes[from_last(like.shape(), axis)];
    sources[axis] = index_axis;
    if (stride == 0) continue;
    const Value positions = arange(like.graph(), extents(like)[axis]);
    add(along_axis(positions, rank, from_last(like.shape(), axis)), stride);
  }
  if (!place.index.empty()) {
    const bool is_aligned = sources == axes_up_to(place.index.shape().rank());
    add(is_aligned ? place.index : rearrange(place.index, sources), place.scale);
  }
  if (offset != 0 || total.empty()) add(index_literal(like, offset), 1);
  return known = total;
}

std::optional<std::int64_t> Places::number(const Place& place) {
  if (!place.is_formula() || !place.is_uniform()) return std::nullopt;
  const Extent first = start(place.block);
  return first.computed.empty() ? std::optional(first.fixed + place.offset) : std::nullopt;
}

Value Places::keys(const Place& row, const Place& column, const Value& like) {
  // The keys of a sparse matrix need not be taken apart and put together again.
  for (const auto& [whole, halves] : halves_) {
    if (!row.index.is(halves[0]) || !column.index.is(halves[1]) || column.scale != 1 ||
        row.scale != 1 || !identical(whole->shape(), like.shape()) ||
        row.varies != std::bitset<Shape::kMaxRank>(1) || column.varies != row.varies) {
      continue;
    }
    return value_of(*whole) + keys(*single(row.block, row.offset),
                                   *single(column.block, column.offset), index_literal(like, 0));
  }
  const Value rows = numbers(row, like);
  const Value columns = numbers(column, like);
  const Value all = rows * key_of(1, 0) + columns;
  return conform(row.has_holes || column.has_holes ? select(rows < 0 || columns < 0, -1, all) : all,
                 like);
}

Value Places::numbers_of_cases(const Place& place, const Value& like) {
  const int rank = like.shape().rank();
  const auto is_number = [&](const Place* part) {
    return part == nullptr || number(*part);
  };
  if (std::ranges::all_of(place.cases, is_number)) {
    const std::vector<std::int64_t> table = transformed(place.cases, [&](const Place* part) {
      return part == nullptr ? std::int64_t{-1} : number(*part).value_or(-1);
    });
    return along_axis(like.graph().constant(Array::copy(table)), rank, place.case_axis);
  }
  const Extents sizes =
      extents_where(like, [&](int axis) { return any_varies(place.cases, axis); });
  const Values pieces = transformed(place.cases, [&](const Place* part) {
    return broadcast_to(part == nullptr ? index_literal(like, -1) : numbers(*part, like), sizes);
  });
  return concatenate(pieces, from_last(like.shape(), place.case_axis));
}

}  // namespace stitch::detail
