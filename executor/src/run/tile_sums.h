#pragma once

#include "executor/src/plan/plan.h"
#include "ops/src/reductions/compensated_sum.h"

namespace stitch::detail {

/// The panel of a loop with product tiles, and the tiles' sums over one task.
class TileSums {
 public:
  /// Elements per block: the panel should stay in the second-level cache.
  static constexpr std::int64_t kBlock = 512;

  /// Code for `tile_kernel`.
  static std::shared_ptr<const Executable> make_executable(bool compiled);

  void reset(const LoopPlan& plan);
  [[nodiscard]] KernelArgument panel_row(std::size_t row) const;
  /// Once the loop's kernel has filled `count` elements of each row.
  void add_block(const LoopPlan& plan, const Executable& executable, std::int64_t count);
  [[nodiscard]] double sum(std::size_t tile, std::size_t cell) const {
    return sums_[tile][cell].value();
  }

 private:
  static constexpr std::size_t kCells = ProductTile::kSide * ProductTile::kSide;

  // The padding keeps rows from competing for the same cache sets.
  struct alignas(64) Row {
    std::array<double, kBlock + 8> values;
  };

  std::vector<Row> panel_;
  std::vector<std::array<CompensatedSum, kCells>> sums_;
};

}  // namespace stitch::detail
