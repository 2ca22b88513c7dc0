#pragma once

#include <vector>

#include "executor/src/cpu/llvm/vector_builder.h"

namespace stitch::detail {

/// The frame of a KernelFunction: its loop, the values carried around it, and its ways to memory.
/// Once it is made, the builder is in the loop's body.
///
/// A call is either whole vectors or one partial vector, so the lane mask is fixed outside the
/// loop. Few instructions need it, as the caller ignores the idle lanes of sums. With short rows,
/// each trip takes one such vector of the next row.
class VectorLoop {
 protected:
  using V = llvm::Value*;

  VectorLoop(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module);
  /// Ends the body, and the function.
  void close();

  llvm::BasicBlock* block();
  /// Emits at the end of another block.
  template <class Make>
  std::invoke_result_t<Make> in(llvm::BasicBlock* place, Make make) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(place);
    return make();
  }

  /// The value at the start of an iteration. `carry_on` gives it that for the next.
  Vector carried(const Vector& initial);
  void carry_on(const Vector& last, const Vector& next);

  V splat(V scalar);
  Vector everywhere(V part);
  V address(std::uint32_t argument);
  /// With short rows: whether the argument moves with them, and where it is in this one.
  [[nodiscard]] bool moves_with_rows(std::uint32_t argument) const {
    return has_short_rows_ && moves_with_rows_[argument];
  }
  V row_start(std::uint32_t argument);

  /// Pointers to this iteration's registers if they are contiguous, else vectors of pointers.
  Vector elements(std::uint32_t argument, DType dtype);
  /// These two leave out idle lanes.
  Vector load(const Vector& pointers, DType dtype);
  void store(const Vector& value, const Vector& pointers, DType dtype);

  // The instructions kLoad, kStore, kIndex, kLookUp and kPiecewise.
  Vector stream(std::uint32_t argument, DType dtype);
  Vector load_where(const Vector& is_read, std::uint32_t argument, DType dtype);
  void store_output(const Vector& value, std::uint32_t argument, DType dtype);
  Vector positions(std::uint32_t argument);
  Vector gather(std::uint32_t argument, DType dtype, const Vector& indices);
  /// `tables` are all the arguments that are read at these positions.
  Vector piecewise(std::uint32_t argument, std::span<const std::uint32_t> tables,
                   const Vector& positions);

  std::span<const Access> accesses_;
  bool has_short_rows_;
  int lanes_;
  VectorBuilder b_;
  llvm::Function* function_;
  llvm::BasicBlock* entry_;
  llvm::BasicBlock* exit_;
  Vector mask_;
  V is_partial_;

 private:
  V carried(V initial);
  V first_lane(int part);
  V field(std::uint32_t argument, std::size_t offset, llvm::Type* type);
  V stride(std::uint32_t argument);
  V load(V pointers, DType dtype, V mask);
  Vector column(std::uint32_t argument, DType dtype);
  V polynomials(std::vector<V> rows, V u);

  const std::vector<bool>& moves_with_rows_;
  std::size_t prefetch_bytes_;
  llvm::BasicBlock* loop_;
  llvm::BasicBlock* partial_exit_;
  V index_;  ///< Of the row, or else of the first element.
  Vector lane_numbers_;
  V were_indices_good_;
  V are_indices_good_;
  /// Each phi of the loop, with its value for the next iteration.
  std::vector<std::pair<V, V>> next_values_;
};

}  // namespace stitch::detail
