#include <algorithm>

#include "executor/src/routine/body.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

// Scatters, which change a table where it lies if nothing reads its old elements later.

namespace stitch::detail::routine {
namespace {

/// The operands of the three kinds. A plain scatter starts from zeros.
struct UpdateParts {
  explicit UpdateParts(const Node& node)
      : table(node.is(kScatter) ? nullptr : node.inputs[0]),
        indices(node.input(1)),
        updates(node.input(node.is(kScatter) ? 0 : 2)),
        axis(static_cast<int>(node.ints()[0])),
        sum(node.dtype() == DType::kBool ? &kOr : &kAdd) {
    if (node.is(kScatterSet)) sum = nullptr;
  }

  /// Of a position among the updates.
  [[nodiscard]] Position in_indices(const Position& position) const {
    const auto first = position.axes.begin() + axis;
    return {position.lanes, {first, first + indices.shape().rank()}};
  }
  [[nodiscard]] Position in_row(Position position, std::int64_t row) const {
    const auto first = position.axes.begin() + axis;
    position.axes.insert(position.axes.erase(first, first + indices.shape().rank()),
                         {PerLane<std::int64_t>(position.lanes, row)});
    return position;
  }

  const Node* table;
  const Node& indices;
  const Node& updates;
  int axis;
  const Primitive* sum;  ///< Null if updates replace the entries.
};

}  // namespace

// With constant indices, each element of a small table is a sum of known lanes.
std::optional<Tensor> BodyWriter::update_in_registers(const Node& node) {
  const UpdateParts parts(node);
  const Shape& updates = parts.updates.shape();
  if (!tensors_.is_small(node.shape()) || !parts.indices.is(kConstant) ||
      updates.element_count() > std::int64_t{4} * kMostLanes * b_.width()) {
    return {};
  }
  std::vector<std::vector<Lane>> terms(node.shape().element_count());
  for (const Position& pack :
       packs_of(whole_tile(dims_of(updates)), tensors_.layout_of(updates).pack)) {
    const Lanes values = fetch(parts.updates, pack);
    const Lanes indices = fetch(parts.indices, parts.in_indices(pack));
    for (int lane = 0; lane < pack.lanes; ++lane) {
      const Id row = tensors_.checked_index(indices[lane].value, node, parts.axis, "scatter into");
      const std::optional<std::int64_t> known = b_.bits_of({row});
      if (!known) return {};
      terms[parts.in_row(pack, *known).offsets(node.shape())[lane]].push_back(values[lane]);
    }
  }
  const Lane zero{b_.constant(node.dtype(), 0)};
  const auto total_at = [&](const Position& pack) {
    Lanes total = parts.table != nullptr ? fetch(*parts.table, pack) : Lanes(pack.lanes, zero);
    const PerLane<std::int64_t> offsets = pack.offsets(node.shape());
    for (std::size_t layer = 0;; ++layer) {
      Lanes next = parts.sum != nullptr ? Lanes(pack.lanes, zero) : total;
      bool has_any = false;
      for (int lane = 0; lane < pack.lanes; ++lane) {
        if (layer >= terms[offsets[lane]].size()) continue;
        next[lane] = terms[offsets[lane]][layer];
        has_any = true;
      }
      if (!has_any) return total;
      total = parts.sum != nullptr ? b_.apply(*parts.sum, {total, next}) : next;
    }
  };
  return tensors_.make(
      *node.type, packing_.layout_of(node.shape()), {},
      [&](std::span<const Position> packs) { return transformed(packs, total_at); });
}

Tensor BodyWriter::update(const Node& node) {
  if (std::optional<Tensor> small = update_in_registers(node)) return std::move(*small);
  const UpdateParts parts(node);
  Tensor result{*node.type};
  if (placement_.takes_over(node, 0) && tensor_of(*parts.table).is_owned) {
    result.memory = tensor_of(*parts.table).memory;
    result.is_owned = true;
  } else {
    result.is_owned = !places_[node];
    result.memory = result.is_owned ? tensors_.allocate(*node.type) : places_[node];
    const auto start_at = [&](const Position& pack) {
      return parts.table != nullptr ? fetch(*parts.table, pack)
                                    : Lanes(pack.lanes, Lane{b_.constant(node.dtype(), 0)});
    };
    tensors_.make(*node.type, tensors_.layout_of(node.shape()), result.memory,
                  [&](std::span<const Position> packs) { return transformed(packs, start_at); });
  }

  // A pack lies in one row, since indices may repeat.
  const Memory memory = tensors_.memory_of(result);
  const std::span<const Dim> dims = dims_of(parts.updates.shape());
  Dims pack = leading_tile(dims, b_.width());
  std::fill_n(pack.begin(), parts.axis + parts.indices.shape().rank(), 1);
  const bool is_unrolled = product_of(dims) <= kMostLanes * product_of(pack);
  const std::int64_t stride = row_major_strides(node.shape())[parts.axis];
  tensors_.tiles.walk(
      dims, is_unrolled ? Dims(dims.begin(), dims.end()) : pack, [&](const Tile& tile) {
        for (const Position& position : packs_of(tile, pack)) {
          const Id index =
              b_.pack(fetch(parts.indices, parts.in_indices(position.with_lanes({0}))));
          const Id shift =
              b_.times(tensors_.checked_index(index, node, parts.axis, "scatter into"), stride);
          const Position row = parts.in_row(position, 0);
          Lanes lanes = fetch(parts.updates, position);
          if (parts.sum != nullptr)
            lanes = b_.apply(*parts.sum,
                             {tensors_.read(b_.written(memory), *node.type, row, shift), lanes});
          tensors_.write(memory, node.shape(), row, lanes, shift);
        }
      });
  result.memory = b_.written(memory);
  return result;
}

}  // namespace stitch::detail::routine
