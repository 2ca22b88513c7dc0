#pragma once

#include <atomic>
#include <deque>

#include "executor/src/accelerator.h"
#include "graph/src/node_map.h"

namespace stitch::detail {

/// The eight bytes of one scalar, of any type.
struct alignas(8) Cell {
  std::array<std::byte, 8> bytes{};

  template <class T>
  [[nodiscard]] T get() const {
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  template <class T>
  void set(T value) {
    std::memcpy(bytes.data(), &value, sizeof value);
  }
  void set_from(const void* element, DType dtype) {
    if (size_of(dtype) == sizeof bytes) {
      std::memcpy(bytes.data(), element, sizeof bytes);
    } else {
      std::memcpy(bytes.data(), element, size_of(dtype));
    }
  }
};

/// The place of one array.
struct Slot {
  const Node* node = nullptr;
  /// `owned`, or an input or constant. Null if the array has not been computed or has been dropped.
  const Array* array = nullptr;
  Array owned;
  /// Changes with the content, but not when the array is dropped and computed again.
  std::uint64_t version = 0;
  std::size_t counted_bytes = 0;
  std::size_t producer = 0;
  std::size_t last_use = 0;
  /// By steps that run side by side, and by the results.
  std::atomic<std::size_t> uses_left = 0;
  bool is_intermediate = false;
  /// For an input: whether a step could update it in place, and its memory if this run may.
  bool is_updated = false;
  Array* given_away = nullptr;
  /// No later run will need this value.
  bool is_transient = false;
  Mirror mirror;
  /// In place of `mirror`, for a variable or bound data, whose copy all plans share.
  Mirror* stored_mirror = nullptr;

  [[nodiscard]] bool is_absent() const { return array == nullptr; }
  /// Memory to write the array to: the last run's, if it fits and nobody else holds it.
  void* prepare(const Shape& shape, DType dtype);
};

/// Where a node's value is: scalars have a cell, arrays a slot.
struct Location {
  const Node* node = nullptr;
  Slot* slot = nullptr;
  std::uint32_t cell = 0;
};

/// The memory of a plan. It lasts from run to run.
class Frame {
 public:
  /// Makes room for the node on first use; constants are filled in.
  Location locate(const Node& node);

  [[nodiscard]] Cell* cells() { return cells_.data(); }
  [[nodiscard]] std::deque<Slot>& slots() { return slots_; }
  [[nodiscard]] void* data(const Location& location) {
    if (location.slot == nullptr) return &cells_[location.cell];
    return const_cast<void*>(location.slot->array->data());
  }

 private:
  NodeMap<Location> locations_;
  std::vector<Cell> cells_;
  std::deque<Slot> slots_;
};

}  // namespace stitch::detail
