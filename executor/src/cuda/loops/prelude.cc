#include "executor/src/cuda/loops/prelude.h"

#include <fmt/format.h>

#include "executor/src/cuda/runtime/command.h"

namespace stitch::detail::cuda {
namespace {

constexpr std::string_view kBasics = R"(
#define INLINE __device__ __forceinline__
typedef long long Index;
typedef unsigned long long Bits;

INLINE Index thread_number() { return (Index)blockIdx.x * kBlockThreads + threadIdx.x; }

template <class V> INLINE V load(const V* from) { return __ldg(from); }
INLINE bool load(const bool* from) { return __ldg((const unsigned char*)from) != 0; }

// The first thread of a run to meet a bad index tells the host.
struct Faults {
  unsigned* claim;
  Index* report;
};

// The position that `index` stands for, or -1.
INLINE Index checked(Index index, Index size, Faults faults, Index table) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (atomicCAS(faults.claim, 0u, 1u) == 0u) {
    faults.report[0] = table;
    faults.report[1] = index;
    faults.report[2] = size;
  }
  return -1;
}

template <class V> INLINE V look_up(const V* table, Index position) {
  return position < 0 ? V(0) : load(table + position);
}

// The first word of Philox2x64-10.
INLINE Bits philox(Bits key, Bits counter, Bits stream) {
  for (int step = 0; step < 10; ++step, key += 0x9E3779B97F4A7C15ULL) {
    const Bits low = 0xD2B74407B1CE6E93ULL * counter;
    counter = __umul64hi(0xD2B74407B1CE6E93ULL, counter) ^ key ^ stream;
    stream = low;
  }
  return counter;
}
)";

// The functions that formulas share with the CPU. CUDA has those of <cmath> in no namespace.
constexpr std::string_view kPortable = R"(
#define STITCH_IN_CUDA
#define STITCH_PORTABLE INLINE
#define STITCH_PORTABLE_NOT_INLINED __device__ __noinline__
#define std
namespace stitch::detail {}
using namespace stitch::detail;
)"
#include <elementwise/portable.inc>
    ;

constexpr std::string_view kSpecialFunctions =
#include <special/portable_special.inc>
    ;

constexpr std::string_view kReductions = R"(
template <class V> INLINE V from_lane_above(V value, int distance) {
  return __shfl_down_sync(0xffffffffu, value, distance);
}
INLINE bool from_lane_above(bool value, int distance) {
  return from_lane_above((int)value, distance) != 0;
}

// Each kind of total can take a term, merge with another, and give its value.
template <class V> struct alignas(16) FloatingSum {
  typedef V Value;
  double high, low;
  INLINE void add(double term) {
    const double total = high + term, taken = total - high;
    low += (high - (total - taken)) + (term - taken);
    high = total;
  }
  INLINE void merge(const FloatingSum& other) {
    add(other.high);
    low += other.low;
  }
  INLINE FloatingSum above(int distance) const {
    return {from_lane_above(high, distance), from_lane_above(low, distance)};
  }
  // Once a term is infinite the error is NaN, and the plain sum is right.
  INLINE V value() const { return V(isfinite(low) ? high + low : high); }
};

struct Add {
  template <class V> static INLINE V of(V a, V b) { return V((Bits)a + (Bits)b); }
};
struct Larger {
  template <class V> static INLINE V of(V a, V b) { return b > a || b != b ? b : a; }
};
struct Smaller {
  template <class V> static INLINE V of(V a, V b) { return b < a || b != b ? b : a; }
};

template <class V, class Rule> struct alignas(16) Exact {
  typedef V Value;
  V total;
  INLINE void add(V term) { total = Rule::of(total, term); }
  INLINE void merge(const Exact& other) { add(other.total); }
  INLINE Exact above(int distance) const { return {from_lane_above(total, distance)}; }
  INLINE V value() const { return total; }
};

// The terms of an element are dealt to `splits` teams of `lanes` threads. A team is a whole block,
// or a power of two up to a warp.
struct Team {
  Index element, split, splits;
  int lane, lanes;
  bool has_element;
  INLINE Index first_term() const { return split * lanes + lane; }
  INLINE Index term_step() const { return splits * lanes; }
};

INLINE Team find_team(Index elements, Index team_lanes, Index team_splits) {
  const unsigned lanes = (unsigned)team_lanes, splits = (unsigned)team_splits;
  const Index element = (Index)(blockIdx.x / splits) * (kBlockThreads / lanes) + threadIdx.x / lanes;
  return {element, blockIdx.x % splits, splits, (int)(threadIdx.x % lanes), (int)lanes,
          element < elements};
}

// Lane 0 of each team gets the total of the team's lanes in this warp.
template <class Total> INLINE void merge_in_warp(Total& total, int lanes) {
#pragma unroll 1
  for (int distance = (lanes < kWarpThreads ? lanes : kWarpThreads) / 2; distance > 0; distance /= 2) {
    total.merge(total.above(distance));
  }
}

// `target` holds the values if there is one split, and else a total for each element and split.
template <class Total> INLINE void write_total(const Total& total, const Team& team, void* target) {
  if (!team.has_element) return;
  if (team.splits == 1) {
    ((typename Total::Value*)target)[team.element] = total.value();
  } else {
    ((Total*)target)[team.element * team.splits + team.split] = total;
  }
}

template <class Total> struct WarpTotals {
  Total of_warp[kBlockThreads / kWarpThreads];
  void* target;
};

// Every thread of the block calls this for each of its totals, and then `finish_in_block`. Inlined
// for each of a Hessian's sums, it takes four times as long to compile, and makes registers spill.
template <class Total> __device__ __noinline__
void finish_in_warp(Total total, Team team, WarpTotals<Total>& shared, void* target) {
  merge_in_warp(total, team.lanes);
  if (team.lanes <= kWarpThreads) {
    if (team.lane == 0) write_total(total, team, target);
  } else if (team.lane % kWarpThreads == 0) {
    shared.of_warp[team.lane / kWarpThreads] = total;
    if (team.lane == 0) shared.target = target;
  }
}

template <class Total>
INLINE void finish_in_block(const Team& team, const WarpTotals<Total>* shared, int count) {
  if (team.lanes <= kWarpThreads) return;
  __syncthreads();
  if (team.lane >= count) return;
  const WarpTotals<Total>& mine = shared[team.lane];
  Total total = mine.of_warp[0];
  for (int warp = 1; warp < kBlockThreads / kWarpThreads; ++warp) total.merge(mine.of_warp[warp]);
  write_total(total, team, mine.target);
}
)";

}  // namespace

std::string_view type_name(DType dtype) {
  if (dtype == DType::kFloat64) return "double";
  if (dtype == DType::kFloat32) return "float";
  return dtype == DType::kInt64 ? "Index" : "bool";
}

std::string kernel_source(std::string_view members, std::string_view body, DType dtype,
                          PreludeParts parts) {
  return fmt::format(
      R"(constexpr int kBlockThreads = {0}, kWarpThreads = {1};{2}{3}{4}{5}
typedef {6} T;
struct Arguments {{ {7} }};

extern "C" __global__ void __launch_bounds__({0}) stitch_kernel(const Arguments a) {{{8}}}
)",
      kBlockThreads, kWarpThreads, kBasics, kPortable, parts.reductions ? kReductions : "",
      parts.special_functions ? kSpecialFunctions : "", type_name(dtype), members, body);
}

}  // namespace stitch::detail::cuda
