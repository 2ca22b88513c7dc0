#include "executor/src/run/loop_sizes.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

namespace stitch::detail {
namespace {

std::int64_t size_from(const SizeSource& source, const Location& location, Frame& frame) {
  if (source.axis == SizeSource::kStatic) return source.size;
  if (source.axis != SizeSource::kValue) return location.slot->array->shape()[source.axis];
  const auto size = frame.cells()[location.cell].get<std::int64_t>();
  if (size < 0) throw RunError(fmt::format("{}: a size is {}", describe(*source.node), size));
  return size;
}

}  // namespace

// The sources are sorted by axis.
Strides measure_domain(const LoopPlan& plan, std::span<const Location> locations, Frame& frame) {
  Strides domain;
  domain.fill(1);
  for (std::size_t i = 0; i < plan.sizes.size(); ++i) {
    const int axis = plan.sizes[i].loop_axis;
    const std::int64_t size = size_from(plan.sizes[i], locations[i], frame);
    if (i > 0 && plan.sizes[i - 1].loop_axis == axis && size != domain[axis]) {
      throw ShapeError(fmt::format(
          "{} has size {} where {} has size {}, but they are combined element by element; dynamic "
          "sizes must be equal, and do not broadcast from 1",
          describe(*plan.sizes[i - 1].node), domain[axis], describe(*plan.sizes[i].node), size));
    }
    domain[axis] = size;
  }
  return domain;
}

void find_argument_shapes(const LoopPlan& plan, const Strides& domain, std::vector<Shape>& shapes) {
  std::ignore = shape_of(std::span(domain).first(plan.domain.rank()));
  shapes.resize(plan.arguments.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const View& view = plan.arguments[i].view;
    std::array<Dim, Shape::kMaxRank> dims{};
    for (std::size_t axis = 0; axis < view.axes.size(); ++axis) {
      const std::int64_t size = view.base->shape()[static_cast<int>(axis)];
      dims[axis] = size == kDynamic ? domain[view.axes[axis].view_axis] : size;
    }
    shapes[i] = shape_of(std::span(dims).first(view.axes.size()));
  }
}

ArgumentPlace place_of(const View& view, const Shape& base_shape) {
  ArgumentPlace place;
  std::int64_t stride = 1;
  for (int axis = static_cast<int>(view.axes.size()) - 1; axis >= 0; --axis) {
    const View::BaseAxis& along = view.axes[axis];
    place.offset += along.start * stride;
    if (along.view_axis != View::kNoAxis) place.strides[along.view_axis] = along.step * stride;
    stride *= base_shape[axis];
  }
  return place;
}

void MergedAxes::append(int axis, std::int64_t size, std::span<const ArgumentPlace> in_domain,
                        int first_open) {
  const auto continues = [&](const ArgumentPlace& merged, const ArgumentPlace& given) {
    return merged.strides[rank - 1] == given.strides[axis] * size;
  };
  if (rank == first_open || !std::ranges::equal(places, in_domain, continues)) extents[rank++] = 1;
  extents[rank - 1] *= size;
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i].strides[rank - 1] = in_domain[i].strides[axis];
  }
}

std::string bad_index_message(const Node& table, std::int64_t index, std::int64_t size) {
  return fmt::format("gather from {}: index {} is outside an axis of size {}", describe(table),
                     index, size);
}

}  // namespace stitch::detail
