#include "executor/src/plan/views.h"

#include <algorithm>

#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail {
namespace {

using Axes = std::vector<View::BaseAxis>;

// The scalar operands of a broadcast or an arange give the sizes of its dynamic axes.
void note_computed_sizes(const Node& node, std::size_t first, const Axes& axes,
                         std::vector<SizeSource>& sizes) {
  for (int axis = 0; axis < node.shape().rank(); ++axis) {
    if (node.ints()[axis] >= 0) continue;
    const Node& size = node.input(first++);
    if (node.shape()[axis] == kDynamic) {
      sizes.push_back({axes[axis].view_axis, &size, SizeSource::kValue});
    }
  }
}

Axes operand_axes(const Node& view, Axes axes, std::vector<SizeSource>& sizes) {
  const Shape& operand = view.input(0).shape();
  if (view.is(kSlice)) {
    const auto axis = static_cast<int>(view.ints()[0]);
    const SliceRange range(view.ints(), operand[axis]);
    axes[axis].start = range.start + axes[axis].start * range.step;
    axes[axis].step *= range.step;
    return axes;
  }
  Axes below(operand.rank());
  if (view.is(kBroadcast)) {
    note_computed_sizes(view, 1, axes, sizes);
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand[axis] != 1) below[axis] = axes[axes.size() - operand.rank() + axis];
    }
    return below;
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (view.ints()[axis] != kNewAxis) below[view.ints()[axis]] = axes[axis];
  }
  return below;
}

class Resolver {
 public:
  Resolver(const Node& top, int rank, std::vector<SizeSource>& sizes,
           const std::function<bool(const Node&)>& looks_through)
      : top_(top), rank_(rank), sizes_(sizes), looks_through_(looks_through) {}

  void follow(Piece piece) {
    View& view = piece.view;
    // A scalar is always in memory, even one that is a view.
    while ((!view.base->shape().is_scalar() || (view.base == &top_ && rank_ == 0)) &&
           !view.base->is(kArange) && looks_through_(*view.base)) {
      if (!is_view(*view.base)) return follow_parts(piece);
      view.axes = operand_axes(*view.base, std::move(view.axes), sizes_);
      view.base = view.base->inputs[0];
    }
    if (view.base->is(kArange)) note_computed_sizes(*view.base, 0, view.axes, sizes_);
    for (int axis = 0; axis < view.base->shape().rank() && !view.base->is(kArange); ++axis) {
      if (view.base->shape()[axis] == kDynamic)
        sizes_.push_back({view.axes[axis].view_axis, view.base, axis});
    }
    pieces.push_back(std::move(piece));
  }

  std::vector<Piece> pieces;

 private:
  void follow_parts(const Piece& whole) {
    const Node& node = *whole.view.base;
    const auto axis = static_cast<int>(node.ints()[0]);
    std::int64_t start = node.is(kUnslice) ? SliceRange(node.ints(), node.shape()[axis]).start : 0;
    for (const Node* part : node.inputs.first(node.is(kUnslice) ? 1 : node.inputs.size())) {
      Piece piece = whole;
      piece.view.base = part;
      View::BaseAxis& along = piece.view.axes[axis];
      const std::int64_t size = part->shape()[axis];
      along.start -= std::exchange(start, start + size);
      const std::int64_t count = along.view_axis == View::kNoAxis
                                     ? 1
                                     : top_.shape()[along.view_axis - rank_ + top_.shape().rank()];
      const std::int64_t last = along.start + (count - 1) * along.step;
      const bool is_missed = last < 0 || along.start >= size;
      if (along.start < 0 || last >= size)
        piece.bounds.push_back({along, size, last >= size, &node});
      if (size == 1) along = {};
      // Even a part that is missed has its say on the other sizes.
      const std::size_t known = pieces.size();
      follow(std::move(piece));
      if (is_missed) pieces.resize(known);
    }
  }

  const Node& top_;
  int rank_;
  std::vector<SizeSource>& sizes_;
  const std::function<bool(const Node&)>& looks_through_;
};

}  // namespace

bool is_plain_broadcast(const Node& node) {
  if (!node.is(kBroadcast)) return false;
  const std::span<const Dim> from = dims_of(node.input(0).shape());
  return std::ranges::equal(from, dims_of(node.shape()).last(from.size()),
                            [](Dim size, Dim target) { return size == 1 || size == target; });
}

bool is_view(const Node& node) {
  if (node.is(kSlice)) return node.input(0).shape()[static_cast<int>(node.ints()[0])] != kDynamic;
  return node.is(kRearrange) || is_plain_broadcast(node);
}

bool has_parts(const Node& node) {
  if (!node.is(kConcatenate) && (!node.is(kUnslice) || node.ints()[3] != 1)) return false;
  const auto axis = static_cast<int>(node.ints()[0]);
  // The parts must agree on which of the other sizes are static.
  const auto fits = [&](const Node* part) {
    return part->shape()[axis] > 0 &&
           with_dim(part->shape(), axis, 1) == with_dim(node.shape(), axis, 1);
  };
  return node.shape()[axis] > 0 &&
         std::ranges::all_of(node.inputs.first(node.is(kUnslice) ? 1 : node.inputs.size()), fits);
}

std::vector<Piece> resolve_pieces(const Node& node, int rank, std::vector<SizeSource>& sizes,
                                  const std::function<bool(const Node&)>& looks_through) {
  View view{&node, Axes(node.shape().rank())};
  for (int axis = 0; axis < node.shape().rank(); ++axis) {
    const std::int64_t size = node.shape()[axis];
    if (size == 1) continue;
    const int view_axis = rank - node.shape().rank() + axis;
    view.axes[axis].view_axis = view_axis;
    if (size != kDynamic) sizes.push_back({view_axis, &node, SizeSource::kStatic, size});
  }
  Resolver resolver(node, rank, sizes, looks_through);
  resolver.follow({std::move(view)});
  return std::move(resolver.pieces);
}

View resolve_view(const Node& node, int rank) {
  std::vector<SizeSource> unused;
  return resolve_pieces(node, rank, unused, is_view)[0].view;
}

std::vector<const Node*> packed_scalars(const Node& node) {
  if (!node.shape().is_static()) return {};
  const Node& joined = node.is(kReshape) ? node.input(0) : node;
  if (!joined.is(kConcatenate) || !is_stack(joined)) return {};
  std::vector<const Node*> scalars;
  for (const Node* part : joined.inputs) {
    const bool is_lifted = part->is(kRearrange) || part->is(kBroadcast);
    if (part->shape().element_count() != 1) return {};
    if (is_lifted && part->input(0).shape().is_scalar()) {
      scalars.push_back(part->inputs[0]);
    } else if (part->is(kConstant)) {
      scalars.push_back(part);
    } else {
      return {};
    }
  }
  return scalars;
}

}  // namespace stitch::detail
