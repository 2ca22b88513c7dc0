#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/src/primitive.h"

// The loop IR: straight-line code for one element, run over a range of elements. It knows no sizes
// and no addresses, so one compiled kernel serves any data.

namespace stitch::detail {

/// How an argument moves from one element of the loop to the next.
/// But for kStrided, its number is the stride, for which whole loads and shuffles beat a gather.
enum class Access : std::uint8_t {
  kFixed,
  kContiguous,
  kEveryOther,
  kEveryThird,
  kEveryFourth,
  kStrided
};

enum class Code : std::uint8_t {
  kImmediate,
  kLoad,       ///< If it has a bool operand, it reads only where that is true, and else gives zero.
  kIndex,      ///< The argument's address itself, as an int64 that grows by its stride.
  kLookUp,     ///< From the argument, a table whose stride is its size, at operand 0.
  kPiecewise,  ///< The polynomials of such a table, at the positions in operand 0.
  kApply,      ///< An element-wise primitive.
  // These write operand 0 to the argument.
  kStore,
  kReduceSum,  ///< For floating-point types, the next argument takes the rounding errors.
  kReduceMax,
  kReduceMin,
};

constexpr bool is_reduction(Code code) { return code > Code::kStore; }
constexpr bool has_errors(Code code, DType dtype) {
  return code == Code::kReduceSum && is_floating(dtype);
}

struct Instruction {
  Code code = Code::kApply;
  DType dtype = DType::kFloat64;
  std::uint8_t operand_count = 0;
  /// Earlier instructions.
  std::array<std::uint32_t, 3> operands{};
  std::uint32_t argument = 0;
  const Primitive* op = nullptr;
  std::uint64_t bits = 0;  ///< Of a constant.
};

/// A term of a sum, as the logarithms of `factors` plus or minus `others`. A back end may multiply
/// up the factors and take one logarithm at the end. All are instructions.
struct LogarithmicTerm {
  struct Other {
    std::uint32_t value;
    bool is_subtracted;
  };
  std::vector<std::uint32_t> factors;
  std::vector<Other> others;
};

struct Kernel {
  std::vector<Instruction> instructions;
  /// If not zero, a call steps down several rows of at most this length, and takes up to one vector
  /// of each.
  std::int64_t short_row = 0;
  /// If so, per argument: whether it moves from row to row.
  std::vector<bool> moves_with_rows;
  /// Whether it is a part of a longer kernel, and reads what earlier parts have just written.
  bool is_stage = false;

  /// The function behind a kApply.
  [[nodiscard]] LaneKernel function(const Instruction& instruction) const;
  /// Roughly the machine instructions per vector of elements.
  [[nodiscard]] std::int64_t cost() const;
  /// Whether machine code keeps rounding errors per lane. With many sums that would double its
  /// work; callers still compensate between calls, which are short.
  [[nodiscard]] bool compensates_lanes() const;
  /// How often each instruction is an operand.
  [[nodiscard]] std::vector<int> use_counts() const;
  /// Splits off the logarithms that are added in `term` and used nowhere else.
  [[nodiscard]] LogarithmicTerm split_logarithms(std::uint32_t term, std::span<const int> uses,
                                                 int depth = 0) const;
};

/// All that decides a kernel's machine code, as text for people and for cache keys.
std::string to_text(const Kernel& kernel, std::span<const Access> accesses);

struct KernelArgument {
  std::intptr_t address = 0;
  std::int64_t stride = 0;     ///< In elements.
  std::int64_t row_bytes = 0;  ///< For a kernel with short rows.

  template <class T = void>
  [[nodiscard]] T* pointer() const {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
};

/// A kernel with its arguments' accesses, ready to run on any thread.
///
/// A reduction whose argument moves combines each element with what is there. One whose argument is
/// fixed overwrites it with one partial result per lane, for the caller to combine. With short
/// rows, an argument is fixed for this only if it does not move with the rows either.
class Executable {
 public:
  static constexpr std::int64_t kMaxLanes = 64;

  virtual ~Executable() = default;
  [[nodiscard]] std::int64_t lanes() const { return lanes_; }
  /// How many of `left` elements one call can take.
  [[nodiscard]] std::int64_t next_count(std::int64_t left) const {
    return left < lanes_ ? left : left - left % lanes_;
  }
  /// Whether a sum with a fixed argument also writes the errors of its lanes.
  [[nodiscard]] bool has_lane_errors() const { return has_lane_errors_; }
  /// `count` is positive, and either less than `lanes` or a multiple of it. Returns false if an
  /// index was outside its table.
  virtual bool run(const KernelArgument* arguments, std::int64_t count) const = 0;
  /// In place of `run`, for machine code with short rows. `count` is at most `lanes`.
  virtual bool run_rows(const KernelArgument* /*arguments*/, std::int64_t /*count*/,
                        std::int64_t /*rows*/) const {
    return false;
  }

 protected:
  Executable(std::int64_t lanes, bool has_lane_errors)
      : lanes_(lanes), has_lane_errors_(has_lane_errors) {}

 private:
  std::int64_t lanes_;
  bool has_lane_errors_;
};

}  // namespace stitch::detail
