#include "executor/src/cuda/loops/totals.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "executor/src/cuda/loops/expressions.h"
#include "executor/src/cuda/loops/prelude.h"
#include "executor/src/cuda/runtime/backend.h"
#include "executor/src/kernel/accumulator.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail::cuda {
namespace {

// Enough to fill a large GPU in whole waves: 8 for each of an H100's 132 multiprocessors. Asking
// the device instead would make the bits depend on it.
constexpr std::int64_t kAmpleBlocks = 1056;
// Merging a thread's totals costs about as much as a few of its terms.
constexpr std::int64_t kMinTermsPerThread = 16;
constexpr std::int64_t kMinTermsForBlock = kBlockThreads / 2;
constexpr std::int64_t kMaxTermsForWarp = kWarpThreads * 32;

std::string merging_source(TotalKind kind) {
  return kernel_source("const char* totals; Index elements, splits; char* values; Index stride;",
                       fmt::format(R"(
  const Team team = find_team(a.elements, kWarpThreads, 1);
  {0} total = {1};
  const {0}* totals = (const {0}*)a.totals + team.element * a.splits;
  for (Index i = team.lane; team.has_element && i < a.splits; i += kWarpThreads) total.merge(totals[i]);
  merge_in_warp(total, kWarpThreads);
  if (team.has_element && team.lane == 0) *(T*)(a.values + team.element * a.stride) = total.value();
)",
                                   kind.type(), kind.empty()),
                       kind.dtype, {.reductions = true});
}

}  // namespace

std::string TotalKind::type() const {
  if (has_errors(code, dtype)) return fmt::format("FloatingSum<{}>", type_name(dtype));
  const char* extremum = code == Code::kReduceMax ? "Larger" : "Smaller";
  return fmt::format("Exact<{}, {}>", type_name(dtype),
                     code == Code::kReduceSum ? "Add" : extremum);
}

std::string TotalKind::empty() const {
  if (has_errors(code, dtype)) return "{0, 0}";
  std::uint64_t bits = 0;
  dispatch(dtype, [&]<class T>(T) {
    const T identity = reduction_identity<T>(code);
    std::memcpy(&bits, &identity, sizeof identity);
  });
  return "{" + constant(dtype, bits) + "}";
}

void Teams::limit_terms_per_thread(std::int64_t terms, std::int64_t most) {
  const std::int64_t needed = blocks_for(terms, lanes * most);
  if (needed > splits) splits = blocks_for(needed, splits) * splits;
}

Teams choose_teams(std::int64_t elements, std::int64_t terms, bool terms_are_adjacent) {
  Teams teams;
  if (elements == 0 || terms == 0) return teams;
  if (terms_are_adjacent || elements < kWarpThreads) {
    const bool takes_block =
        terms > (elements < kAmpleBlocks ? kMinTermsForBlock : kMaxTermsForWarp);
    const auto covering = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(terms));
    teams.lanes = takes_block ? kBlockThreads : std::min(covering, kWarpThreads);
  }
  teams.splits = std::clamp<std::int64_t>(kAmpleBlocks / teams.blocks(elements), 1,
                                          blocks_for(terms, teams.lanes * kMinTermsPerThread));
  return teams;
}

void merge_splits(Backend& backend, TotalKind kind, const void* totals, std::int64_t elements,
                  std::int64_t splits, const void* values, std::int64_t stride) {
  const int variant = static_cast<int>(kind.code) * 4 + static_cast<int>(kind.dtype);
  backend.launch(backend.function("merge_splits", variant, [&] { return merging_source(kind); }),
                 Teams{.lanes = kWarpThreads}.blocks(elements),
                 {word_of(totals), elements, splits, word_of(values), stride});
}

}  // namespace stitch::detail::cuda
