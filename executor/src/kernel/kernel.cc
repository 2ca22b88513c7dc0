#include "executor/src/kernel/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace stitch::detail {
namespace {

constexpr std::int64_t kCostlyOpCost = 16;
constexpr std::int64_t kLookUpCost = 15;
constexpr std::ptrdiff_t kMaxCompensatedSums = 2;

}  // namespace

LaneKernel Kernel::function(const Instruction& instruction) const {
  const Instruction& last = instructions[instruction.operands[instruction.operand_count - 1]];
  return instruction.op->elementwise.kernel(last.dtype, instruction.dtype);
}

std::int64_t Kernel::cost() const {
  std::int64_t total = 0;
  for (const Instruction& instruction : instructions) {
    total +=
        instruction.code == Code::kLookUp || instruction.code == Code::kPiecewise ? kLookUpCost : 0;
    total += instruction.op != nullptr && is_costly(*instruction.op) ? kCostlyOpCost : 1;
  }
  return total;
}

bool Kernel::compensates_lanes() const {
  const auto is_float_sum = [](const Instruction& i) { return has_errors(i.code, i.dtype); };
  return std::ranges::count_if(instructions, is_float_sum) <= kMaxCompensatedSums;
}

std::vector<int> Kernel::use_counts() const {
  std::vector<int> uses(instructions.size());
  for (const Instruction& instruction : instructions) {
    for (int k = 0; k < instruction.operand_count; ++k) ++uses[instruction.operands[k]];
  }
  return uses;
}

LogarithmicTerm Kernel::split_logarithms(std::uint32_t term, std::span<const int> uses,
                                         int depth) const {
  constexpr int kMaxDepth = 4;
  const Instruction& made = instructions[term];
  const auto is = [&](Native op) {
    return uses[term] == 1 && made.code == Code::kApply && made.op->elementwise.native == op;
  };
  if (is(Native::kLog)) return {.factors = {made.operands[0]}};
  if (depth < kMaxDepth && (is(Native::kAdd) || is(Native::kSubtract))) {
    LogarithmicTerm split = split_logarithms(made.operands[0], uses, depth + 1);
    const LogarithmicTerm second = is(Native::kAdd)
                                       ? split_logarithms(made.operands[1], uses, depth + 1)
                                       : LogarithmicTerm{.others = {{made.operands[1], true}}};
    std::ranges::copy(second.factors, std::back_inserter(split.factors));
    std::ranges::copy(second.others, std::back_inserter(split.others));
    if (!split.factors.empty()) return split;
  }
  return {.others = {{term, false}}};
}

std::string to_text(const Kernel& kernel, std::span<const Access> accesses) {
  constexpr std::array kCodes = {"constant", "load",  "index", "gather", "piecewise",
                                 "",         "store", "sum",   "max",    "min"};
  constexpr std::array kAccesses = {"fixed",    "contiguous", "stride 2",
                                    "stride 3", "stride 4",   "strided"};
  std::string text = kernel.short_row > 0 ? fmt::format("rows of {}\n", kernel.short_row) : "";
  if (kernel.is_stage) text += "stage\n";
  const auto out = std::back_inserter(text);
  for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
    const Instruction& instruction = kernel.instructions[i];
    const std::string_view name = instruction.code == Code::kApply
                                      ? instruction.op->name
                                      : kCodes[static_cast<std::size_t>(instruction.code)];
    fmt::format_to(out, "%{} = {} {}", i, name, to_string(instruction.dtype));
    for (int k = 0; k < instruction.operand_count; ++k) {
      fmt::format_to(out, " %{}", instruction.operands[k]);
    }
    if (instruction.code == Code::kImmediate) {
      fmt::format_to(out, " {:#x}", instruction.bits);
    } else if (instruction.code != Code::kApply) {
      fmt::format_to(out, " @{} {}", instruction.argument,
                     kAccesses[static_cast<std::size_t>(accesses[instruction.argument])]);
      if (kernel.short_row > 0 && kernel.moves_with_rows[instruction.argument]) text += " by row";
    }
    text += '\n';
  }
  return text;
}

}  // namespace stitch::detail
