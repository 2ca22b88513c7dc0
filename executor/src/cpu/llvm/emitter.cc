#include "executor/src/cpu/llvm/emitter.h"

#include <algorithm>

#include "executor/src/cpu/llvm/lane_calls.h"
#include "executor/src/cpu/llvm/vector_loop.h"
#include "executor/src/cpu/llvm/vector_math.h"
#include "executor/src/kernel/accumulator.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail {
namespace {

// With more registers of sums than this, a value's registers share one.
constexpr std::ptrdiff_t kMaxSumRegisters = 8;

class Emitter : VectorLoop {
 public:
  Emitter(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module)
      : VectorLoop(kernel, accesses, module), kernel_(kernel), use_counts_(kernel.use_counts()) {
    const auto sums = std::ranges::count(kernel.instructions, Code::kReduceSum, &Instruction::code);
    folds_sums_ = !compensates_ && sums * b_.part_count > kMaxSumRegisters;
  }

  void emit() {
    for (const Instruction& instruction : kernel_.instructions)
      values_.push_back(emit(instruction));
    close();
  }

 private:
  Vector constant(DType dtype, const void* bytes) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes, size_of(dtype));
    llvm::Type* type = b_.scalar_type(dtype);
    return everywhere(splat(b_.CreateBitCast(b_.getIntN(type->getScalarSizeInBits(), bits), type)));
  }

  Vector emit(const Instruction& instruction) {
    const std::uint32_t argument = instruction.argument;
    const DType dtype = instruction.dtype;
    const Vector operand =
        instruction.operand_count > 0 ? values_[instruction.operands[0]] : Vector();
    switch (instruction.code) {
      case Code::kImmediate:
        return constant(dtype, &instruction.bits);
      case Code::kLoad:
        return operand.empty() ? stream(argument, dtype) : load_where(operand, argument, dtype);
      case Code::kIndex:
        return positions(argument);
      case Code::kLookUp:
        return gather(argument, dtype, operand);
      case Code::kPiecewise:
        return piecewise(argument, tables_read_at(instruction.operands[0]), operand);
      case Code::kApply:
        return apply(instruction);
      case Code::kStore:
        store_output(operand, argument, dtype);
        return {};
      default:
        reduce(instruction, operand);
        return {};
    }
  }

  [[nodiscard]] std::vector<std::uint32_t> tables_read_at(std::uint32_t positions) const {
    std::vector<std::uint32_t> tables;
    for (const Instruction& other : kernel_.instructions) {
      if (other.code == Code::kPiecewise && other.operands[0] == positions)
        tables.push_back(other.argument);
    }
    return tables;
  }

  Vector apply(const Instruction& instruction) {
    llvm::SmallVector<Vector, 3> operands;
    for (int i = 0; i < instruction.operand_count; ++i)
      operands.push_back(values_[instruction.operands[i]]);
    const Native op = instruction.op->elementwise.native;
    if (const Vector simple = b_.inline_op(op, operands, instruction.dtype); !simple.empty())
      return simple;
    llvm::SmallVector<DType, 3> dtypes;
    for (int i = 0; i < instruction.operand_count; ++i)
      dtypes.push_back(kernel_.instructions[instruction.operands[i]].dtype);
    return calls_.function(op, {values_.size(), lanes_in_use_, dtypes, instruction.dtype},
                           operands);
  }

  Vector combine(const Instruction& instruction, const Vector& total, const Vector& term) {
    const bool is_max = instruction.code == Code::kReduceMax;
    Native op = is_max ? Native::kMaximum : Native::kMinimum;
    if (instruction.dtype == DType::kBool) op = is_max ? Native::kOr : Native::kAnd;
    return b_.inline_op(instruction.code == Code::kReduceSum ? Native::kAdd : op,
                        std::array{total, term}, instruction.dtype);
  }

  // Empty if there are none.
  Vector sum_of(std::span<const LogarithmicTerm::Other> others) {
    Vector sum;
    for (const auto [value, is_subtracted] : others) {
      const Vector term = is_subtracted ? -values_[value] : values_[value];
      sum = sum.empty() ? term : b_.inline_op(Native::kAdd, std::array{sum, term}, DType::kFloat64);
    }
    return sum;
  }

  LongProduct running_product(const Vector& factor) {
    static_assert(kMaxElementsPerCall <= LongProduct::kMaxFactors);
    const LongProduct last{carried(filled_like(factor, 1)), carried(filled_like(factor, 0)),
                           carried(filled_like(factor, 0))};
    const LongProduct next = last.times(factor);
    carry_on(last.mantissa, next.mantissa);
    carry_on(last.error, next.error);
    carry_on(last.exponent, next.exponent);
    return next;
  }

  // The first register takes all terms, and the others keep `zero`.
  Vector folded_sum(const Instruction& instruction, const Vector& zero, const Vector& term) {
    const Vector last = carried(zero.part(0));
    Vector total = combine(instruction, last, term.part(0));
    for (int i = 1; i < term.count; ++i)
      total = select(mask_.part(i), combine(instruction, total, term.part(i)), total);
    carry_on(last, total);
    Vector result = zero;
    result.parts[0] = total.parts[0];
    return result;
  }

  Vector identity_of(const Instruction& instruction) {
    return dispatch(instruction.dtype, [&]<class T>(T) {
      const T value = reduction_identity<T>(instruction.code);
      return constant(instruction.dtype, &value);
    });
  }

  void reduce(const Instruction& instruction, const Vector& term) {
    const bool stays_in_place = has_short_rows_ && !moves_with_rows(instruction.argument);
    if (accesses_[instruction.argument] != Access::kFixed)
      return stays_in_place ? reduce_columns(instruction, term)
                            : reduce_in_memory(instruction, {term});
    moves_with_rows(instruction.argument) ? reduce_row(instruction, term)
                                          : reduce_in_lanes(instruction);
  }

  void reduce_in_lanes(const Instruction& instruction) {
    const Vector identity = identity_of(instruction);
    const bool is_sum = instruction.code == Code::kReduceSum;
    const bool with_errors = compensates_ && has_errors(instruction.code, instruction.dtype);
    const bool multiplies_up =
        is_sum && instruction.dtype == DType::kFloat64 && host_target().has_fma && lanes_ >= 4;
    const auto [factors, others] =
        multiplies_up ? kernel_.split_logarithms(instruction.operands[0], use_counts_)
                      : LogarithmicTerm{.others = {{instruction.operands[0], false}}};
    const Vector term = sum_of(others);
    // Apart from the logarithms, the other terms may add up to far more than the whole sum.
    const bool compensates = with_errors || !factors.empty();
    Vector total = identity;
    Vector error = identity;
    if (!term.empty() && is_sum && folds_sums_ && !compensates) {
      total = folded_sum(instruction, identity, term);
    } else if (!term.empty()) {
      const Vector last_total = total = carried(identity);
      if (compensates) {
        const Vector last_error = error = carried(identity);
        add_compensated(total, error, term);
        carry_on(last_error, error);
      } else {
        total = combine(instruction, total, term);
      }
      carry_on(last_total, total);
    }
    for (const std::uint32_t factor : factors) {
      const LongProduct product = running_product(values_[factor]);
      in(exit_, [&] {
        for (const Vector& part : product.logarithm()) add_compensated(total, error, part);
      });
    }
    in(exit_, [&] {
      // The error of an infinite total is NaN.
      if (compensates && !with_errors) total = select(equal(error, error), total + error, total);
      b_.store_whole(total, address(instruction.argument), instruction.dtype);
      if (with_errors) b_.store_whole(error, address(instruction.argument + 1), instruction.dtype);
    });
  }

  struct Total {
    Vector value;
    Vector error;  // Empty if the total is not compensated.
  };

  Total merged(const Instruction& instruction, Total total, const Total& more) {
    if (total.error.empty()) return {combine(instruction, total.value, more.value)};
    add_compensated(total.value, total.error, more.value);
    if (!more.error.empty()) total.error = total.error + more.error;
    return total;
  }

  void reduce_in_memory(const Instruction& instruction, const Total& term) {
    const DType dtype = instruction.dtype;
    const std::uint32_t argument = instruction.argument;
    Total total{load(elements(argument, dtype), dtype)};
    if (has_errors(instruction.code, dtype))
      total.error = load(elements(argument + 1, dtype), dtype);
    total = merged(instruction, total, term);
    if (!total.error.empty()) store_output(total.error, argument + 1, dtype);
    store_output(total.value, argument, dtype);
  }

  // Down short rows, the totals of the columns stay in registers.
  void reduce_columns(const Instruction& instruction, const Vector& term) {
    Total last{carried(identity_of(instruction))};
    if (has_errors(instruction.code, instruction.dtype))
      last.error = carried(identity_of(instruction));
    const Total next = merged(instruction, last, {term});
    carry_on(last.value, next.value);
    carry_on(last.error, next.error);
    in(exit_, [&] { reduce_in_memory(instruction, next); });
  }

  // Along a short row: the registers are merged, and then the halves of the first.
  void reduce_row(const Instruction& instruction, const Vector& term) {
    const Vector identity = identity_of(instruction);
    const Vector terms = select(mask_, term, identity);
    const bool compensates = compensates_ && has_errors(instruction.code, instruction.dtype);
    Total total{terms.part(0), compensates ? identity.part(0) : Vector()};
    for (int i = 1; i < terms.count; ++i) total = merged(instruction, total, {terms.part(i)});
    const auto each = [&](const Total& from, const auto& make) {
      const auto of = [&](const Vector& x) {
        return b_.collect(x.count, [&](int) { return make(x.parts[0]); });
      };
      return Total{of(from.value), of(from.error)};
    };
    for (int half = b_.width / 2; half > 0; half /= 2) {
      std::vector<int> others(b_.width);
      for (int lane = 0; lane < b_.width; ++lane) others[lane] = lane ^ half;
      total = merged(instruction, total,
                     each(total, [&](V x) { return b_.CreateShuffleVector(x, others); }));
    }

    const DType dtype = instruction.dtype;
    const int width = std::exchange(b_.width, 1);
    const auto stored = [&](std::uint32_t argument) {
      return b_.collect(1, [&](int) {
        return b_.from_memory(b_.CreateLoad(b_.scalar_type(dtype, true), row_start(argument)),
                              dtype);
      });
    };
    const std::uint32_t argument = instruction.argument;
    total = merged(
        instruction,
        {stored(argument), has_errors(instruction.code, dtype) ? stored(argument + 1) : Vector()},
        each(total, [&](V x) { return b_.CreateExtractElement(x, std::uint64_t{0}); }));
    b_.store_whole(total.value, row_start(argument), dtype);
    if (!total.error.empty()) b_.store_whole(total.error, row_start(argument + 1), dtype);
    b_.width = width;
  }

  const Kernel& kernel_;
  std::vector<int> use_counts_;
  bool compensates_ = kernel_.compensates_lanes();
  bool folds_sums_;
  std::vector<Vector> values_;
  LaneCalls calls_{b_, entry_, function_->getArg(3)};
  V lanes_in_use_ = in(entry_, [&] {
    return b_.CreateSelect(is_partial_, function_->getArg(1), b_.getInt64(lanes_));
  });
};

}  // namespace

void emit_kernel(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module) {
  Emitter(kernel, accesses, module).emit();
}

}  // namespace stitch::detail
