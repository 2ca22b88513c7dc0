#include "executor/src/run/tile_sums.h"

#include "executor/src/cpu/code_cache.h"
#include "executor/src/kernel/accumulator.h"
#include "executor/src/kernel/interpreter.h"
#include "executor/src/plan/product_tiles.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kFactors = 2 * ProductTile::kSide;

}  // namespace

std::shared_ptr<const Executable> TileSums::make_executable(bool compiled) {
  if (!compiled) return std::make_shared<Interpreter>(tile_kernel());
  std::vector<Access> accesses(kFactors, Access::kContiguous);
  accesses.resize(kFactors + 2 * kCells, Access::kFixed);
  return machine_code_for(tile_kernel(), accesses);
}

void TileSums::reset(const LoopPlan& plan) {
  panel_.resize(std::max<std::size_t>(panel_.size(), plan.panel_rows));
  sums_.assign(plan.tiles.size(), {});
}

KernelArgument TileSums::panel_row(std::size_t row) const {
  return {reinterpret_cast<std::intptr_t>(&panel_[row]), 1};
}

void TileSums::add_block(const LoopPlan& plan, const Executable& executable, std::int64_t count) {
  alignas(64) std::array<std::array<double, Executable::kMaxLanes>, 2 * kCells> lanes;
  std::array<KernelArgument, kFactors + 2 * kCells> arguments;
  for (std::size_t i = 0; i < lanes.size(); ++i)
    arguments[kFactors + i] = {reinterpret_cast<std::intptr_t>(&lanes[i])};

  for (std::int64_t start = 0, length = 0; start < count; start += length) {
    length = executable.next_count(count - start);
    const auto used = static_cast<std::size_t>(std::min(length, executable.lanes()));
    for (std::size_t tile = 0; tile < plan.tiles.size(); ++tile) {
      for (std::size_t i = 0; i < kFactors; ++i) {
        arguments[i] = {
            reinterpret_cast<std::intptr_t>(&panel_[plan.tiles[tile].factors[i]].values[start]), 1};
      }
      executable.run(arguments.data(), length);
      for (std::size_t cell = 0; cell < kCells; ++cell) {
        sums_[tile][cell].add(plain_sum<double>({lanes[2 * cell].data(), used}));
      }
    }
  }
}

}  // namespace stitch::detail
