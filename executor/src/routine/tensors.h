#pragma once

#include <map>
#include <set>

#include "executor/src/routine/host.h"
#include "executor/src/routine/tiles.h"

namespace stitch::detail::routine {

/// An array or a scalar that a routine has computed or been given.
struct Tensor {
  Type type;
  /// Of the loop or branch from which on it is there.
  int depth = 0;
  // It is in one or more of these places.
  std::vector<Lane> elements;
  std::optional<Memory> memory;
  std::optional<Array> constant;
  const Array* held = nullptr;  ///< By the host. Only such a tensor may have a dynamic size.
  /// Whether its memory is scratch that no other tensor has, so that its last user may write to it.
  bool is_owned = false;
};

inline std::int64_t bytes_of(const Type& type) {
  return type.shape.element_count() * static_cast<std::int64_t>(size_of(type.dtype));
}

/// Reads, makes and copies tensors.
class Tensors {
 public:
  /// Gives the lanes of each pack.
  using Compute = std::function<std::vector<Lanes>(std::span<const Position> packs)>;
  /// How an array is cut up while it is made.
  struct Layout {
    Dims tile;
    Dims pack;
  };

  Tensors(Builder& builder, Host& host) : b(builder), tiles(builder), host_(host) {}

  /// Whether it is kept in registers.
  [[nodiscard]] bool is_small(const Shape& shape) const;
  /// A small array is one tile.
  [[nodiscard]] Layout layout_of(const Shape& shape) const;

  [[nodiscard]] Tensor scalar(Id value) const;
  Id value_of(Tensor& scalar) { return b.pack(read(scalar, {})); }
  Memory allocate(const Type& type);

  Lanes read(Tensor& tensor, const Position& position);
  /// `shift` is a further number of elements.
  Lanes read(const Memory& memory, const Type& type, const Position& position,
             std::optional<Id> shift = {});
  void write(const Memory& memory, const Shape& shape, const Position& position, const Lanes& lanes,
             std::optional<Id> shift = {});
  /// Stores it first if need be, where it was made.
  const Memory& memory_of(Tensor& tensor);
  void copy(Tensor& tensor, const Memory& to);

  /// Arrays of one shape, in one pass. `compute` gives all packs of the first, then of the second,
  /// and so on. One that has no place gets new memory, or stays in registers if it is one tile.
  std::vector<Tensor> make(std::span<const Type> types, const Layout& layout,
                           std::vector<std::optional<Memory>> places, const Compute& compute);
  Tensor make(const Type& type, const Layout& layout, const std::optional<Memory>& place,
              const Compute& compute) {
    return make({&type, 1}, layout, {place}, compute)[0];
  }

  /// The results belong to the host.
  std::vector<Tensor> call_host(std::span<Tensor* const> operands, std::span<const Type> results,
                                Host::Service serve);
  /// Calls `fail`, which throws, with the value of `detail`, if the condition holds.
  void fail_if(Id condition, Id detail, std::function<void(std::int64_t)> fail);
  /// The position that an index means on an axis of `table`. Negative ones count from the end.
  Id checked_index(Id index, const Node& table, int axis, std::string_view op);

  Builder& b;
  Tiles tiles;
  /// The sizes of tables that are updated at computed indices. Those stay in memory, since a load
  /// of a whole register must wait for the store of one element.
  std::set<std::int64_t> table_sizes;

 private:
  Id index_of(const Shape& shape, const Position& position, std::optional<Id> shift);

  Host& host_;
  std::map<std::pair<Id, std::int64_t>, Id> checked_;
};

/// A small array that stays in registers from trip to trip, or from a branch to its end.
class SmallVariable {
 public:
  SmallVariable(Tensors& tensors, Type type, Tensors::Layout layout);

  void set(Tensor& value);
  Tensor get();

 private:
  Tensors& tensors_;
  Type type_;
  Tensors::Layout layout_;
  std::vector<Position> packs_;
  std::vector<Register> registers_;
};

}  // namespace stitch::detail::routine
