#include <algorithm>

#include "executor/src/routine/body.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"
#include "ops/src/shapes/strided.h"

// The elements of a node at a position. Slices, paddings, stacks and transposes only change the
// position, or choose between lanes.

namespace stitch::detail::routine {
namespace {

Dims key_of(const Position& position) {
  Dims key;
  for (const auto& [at, counter, scale] : position.axes) {
    key.insert(key.end(), {reinterpret_cast<std::intptr_t>(counter), scale});
    key.insert(key.end(), at.begin(), at.end());
  }
  return key;
}

/// A stretch of a concatenation or a padded slice along its axis.
struct Part {
  const Node* source;  ///< Null for zeros.
  std::int64_t start;
  std::int64_t end;
};

Part part_at(const Node& node, std::int64_t place) {
  const auto axis = static_cast<int>(node.ints()[0]);
  if (node.is(kUnslice)) {
    const SliceRange range(node.ints(), node.shape()[axis]);
    const std::int64_t end = range.start + range.count;
    if (place < range.start) return {nullptr, 0, range.start};
    return place < end ? Part{node.inputs[0], range.start, end}
                       : Part{nullptr, end, node.shape()[axis]};
  }
  if (is_stack(node)) return {node.inputs[place], place, place + 1};
  Part part{};
  for (auto input = node.inputs.begin(); part.end <= place; ++input)
    part = {*input, part.end, part.end + (*input)->shape()[axis]};
  return part;
}

// Fills the lanes with get(group) for each group of those that have one key.
template <class Key, class Get>
Lanes by_groups(int count, const Key& key_at, const Get& get) {
  Lanes lanes(count);
  PerLane<bool> is_done(count);
  for (int first = 0; first < count; ++first) {
    if (is_done[first]) continue;
    PerLane<int> group;
    for (int lane = first; lane < count; ++lane) {
      if (key_at(lane) == key_at(first)) group.push_back(lane);
    }
    const Lanes found = get(group);
    for (std::size_t i = 0; i < group.size(); ++i) {
      lanes[group[i]] = found[i];
      is_done[group[i]] = true;
    }
  }
  return lanes;
}

}  // namespace

Lanes BodyWriter::fetch(const Node& node, const Position& position) {
  // Storing a few parts is quicker than a loop for each.
  const bool has_parts = node.is(kConcatenate) || node.is(kUnslice);
  if (made_[node] || (has_parts && tensors_.is_small(node.shape()) && !position.is_static()))
    return tensors_.read(tensor_of(node), position);
  if (method_of(node) != Method::kEach) return compute(node, position);
  Lanes& known = fetched_[{&node, key_of(position)}];
  if (known.empty() ||
      !std::ranges::all_of(known, [&](const Lane& lane) { return b_.is_visible(lane.value); })) {
    known = compute(node, position);
  }
  return known;
}

Lanes BodyWriter::compute(const Node& node, const Position& position) {
  if (node.is(kGather)) return look_up(node, position);
  if (node.is(kConcatenate) || node.is(kUnslice)) return pick_from_parts(node, position);
  if (node.op->role == Role::kElementwise) {
    const std::vector<Lanes> operands = transformed(node.inputs, [&](const Node* input) {
      return fetch(*input, position.in_operand(input->shape()));
    });
    return b_.apply(*node.op, node.dtype(), operands);
  }
  if (node.is(kArange)) {
    const auto& [at, counter, scale] = position.axes[0];
    Lanes numbers;
    for (const std::int64_t number : at) numbers.push_back({b_.integer(number)});
    if (counter == nullptr) return numbers;
    return b_.apply(kAdd, {Lanes(position.lanes, Lane{b_.times(counter->value, scale)}), numbers});
  }
  const Node& operand = node.input(0);
  if (node.is(kBroadcast)) return fetch(operand, position.in_operand(operand.shape()));
  Position moved = position;
  if (node.is(kSlice)) {
    const SliceRange range(node.ints(), operand.shape()[static_cast<int>(node.ints()[0])]);
    Coordinate& axis = moved.axes[node.ints()[0]];
    for (std::int64_t& at : axis.at) at = range.start + at * range.step;
    axis.scale *= range.step;
  } else {
    moved.axes.assign(operand.shape().rank(), position.start());
    for (std::size_t axis = 0; axis < position.axes.size(); ++axis) {
      if (node.ints()[axis] != kNewAxis) moved.axes[node.ints()[axis]] = position.axes[axis];
    }
  }
  return fetch(operand, moved);
}

Lanes BodyWriter::pick_from_parts(const Node& node, const Position& position) {
  const Coordinate& along = position.axes[node.ints()[0]];
  PerLane<Part> parts;
  for (int lane = 0; lane < position.lanes; ++lane) {
    const Part& part = parts.emplace_back(part_at(node, along.on_first_trip(lane)));
    if (along.on_last_trip(lane) >= part.end)
      throw Cut{along.counter, (part.end - along.at[lane] + along.scale - 1) / along.scale};
  }
  const auto from_part = [&](const PerLane<int>& group) {
    const Part& part = parts[group[0]];
    if (part.source == nullptr) return Lanes(group.size(), Lane{b_.constant(node.dtype(), 0)});
    Position inside = position.with_lanes(group);
    for (std::int64_t& at : inside.axes[node.ints()[0]].at) at -= part.start;
    return fetch(*part.source, inside);
  };
  return by_groups(position.lanes, [&](int lane) { return parts[lane].start; }, from_part);
}

Lanes BodyWriter::look_up(const Node& gather, const Position& position) {
  const Node& table = gather.input(0);
  const auto axis = static_cast<int>(gather.ints()[0]);
  const auto first = position.axes.begin() + axis;
  const int rank = gather.input(1).shape().rank();
  const Lanes indices = fetch(gather.input(1), {position.lanes, {first, first + rank}});
  Position in_table = position;
  in_table.axes.erase(in_table.axes.begin() + axis, in_table.axes.begin() + axis + rank);
  Coordinate& entries = *in_table.axes.insert(in_table.axes.begin() + axis, position.start());

  PerLane<Id> rows;
  for (const Lane& index : indices)
    rows.push_back(tensors_.checked_index(b_.pack({index}), table, axis, "gather from"));
  if (std::ranges::all_of(rows, [&](Id row) { return b_.bits_of({row}).has_value(); })) {
    for (int lane = 0; lane < position.lanes; ++lane)
      entries.at[lane] = b_.bits_of({rows[lane]}).value_or(0);
    return fetch(table, in_table);
  }
  const Memory& memory = tensors_.memory_of(tensor_of(table));
  const std::int64_t stride = row_major_strides(table.shape())[axis];
  const auto from_row = [&](const PerLane<int>& group) {
    return tensors_.read(memory, *table.type, in_table.with_lanes(group),
                         b_.times(rows[group[0]], stride));
  };
  return by_groups(position.lanes, [&](int lane) { return rows[lane]; }, from_row);
}

}  // namespace stitch::detail::routine
