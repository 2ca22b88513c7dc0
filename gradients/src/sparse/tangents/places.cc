#include "gradients/src/sparse/tangents/places.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <numeric>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {

Sources axes_up_to(int rank) {
  Sources axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value along_axis(const Value& vector, int rank, int axis) {
  if (rank == 1) return vector;
  Sources sources(rank, kNewAxis);
  sources[rank - 1 - axis] = 0;
  return rearrange(vector, std::move(sources));
}

Extents extents_where(const Value& like, const std::function<bool(int)>& is_kept) {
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
  const auto is_number = [&](const Place* part) { return part == nullptr || number(*part); };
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
