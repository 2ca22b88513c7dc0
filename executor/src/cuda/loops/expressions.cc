#include "executor/src/cuda/loops/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace stitch::detail::cuda {
namespace {

// {0}, {1} and {2} stand for the operands. The result is converted to the instruction's type.
struct Form {
  std::string_view any;
  /// If int64 needs its own, to wrap around.
  std::string_view integer;
  bool is_special = false;
};

const std::unordered_map<std::string_view, Form>& forms() {
  static const std::unordered_map<std::string_view, Form> table = {
      {"add", {"{0} + {1}", "(Bits){0} + (Bits){1}"}},
      {"subtract", {"{0} - {1}", "(Bits){0} - (Bits){1}"}},
      {"multiply", {"{0} * {1}", "(Bits){0} * (Bits){1}"}},
      {"divide", {"{0} / {1}"}},
      {"negate", {"-{0}", "0 - (Bits){0}"}},
      {"reciprocal", {"1 / {0}"}},
      {"abs", {"fabs({0})", "{0} < 0 ? 0 - (Bits){0} : (Bits){0}"}},
      {"sign", {"{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"}},
      {"maximum", {"{0} >= {1} || {0} != {0} ? {0} : {1}"}},
      {"minimum", {"{0} <= {1} || {0} != {0} ? {0} : {1}"}},
      {"cast", {"{0}"}},
      {"less", {"{0} < {1}"}},
      {"less_equal", {"{0} <= {1}"}},
      {"equal", {"{0} == {1}"}},
      {"not_equal", {"{0} != {1}"}},
      {"and", {"{0} && {1}"}},
      {"or", {"{0} || {1}"}},
      {"not", {"!{0}"}},
      {"select", {"{0} ? {1} : {2}"}},
      {"floor_divide", {"divide_downwards({0}, {1}).quotient"}},
      {"remainder", {"divide_downwards({0}, {1}).rest"}},
      {"xlogy", {"{0} == 0 && {1} == {1} ? 0 : {0} * log({1})"}},
      {"xdivy", {"{0} == 0 && {1} == {1} ? 0 : {0} / {1}"}},
      {"direction", {"{0} / hypot({0}, {1})"}},
      {"random_key", {"philox({0}, {1}, 1)"}},
      {"random_bits", {"philox({0}, {1}, 0) >> 12"}},
      // The CPU computes the rest in double whatever the type.
      {"erfinv", {"erfinv((double){0})"}},
      {"ndtri", {"normcdfinv((double){0})"}},
      {"lgamma", {"lgamma((double){0})"}},
      {"tgamma", {"tgamma((double){0})"}},
      {"log_ndtr", {.any = "log_ndtr({0})", .is_special = true}},
      {"log_ndtr_slope", {.any = "log_ndtr_slope({0})", .is_special = true}},
      {"normal_shortfall", {.any = "normal_shortfall({0})", .is_special = true}},
      {"erfcx", {.any = "erfcx_derivative({0}, {1})", .is_special = true}},
      {"faddeeva_real", {.any = "faddeeva({0}, {1}, {2}).re", .is_special = true}},
      {"faddeeva_imag", {.any = "faddeeva({0}, {1}, {2}).im", .is_special = true}},
  };
  return table;
}

// CUDA has these for float and double, under the same name and with C's special values.
constexpr auto kStandardFunctions = std::to_array<std::string_view>(
    {"floor", "ceil",  "trunc", "round", "rint",  "fmod", "copysign", "exp",  "expm1",
     "exp2",  "log",   "log1p", "log2",  "log10", "sqrt", "cbrt",     "pow",  "hypot",
     "atan2", "sin",   "cos",   "tan",   "asin",  "acos", "atan",     "sinh", "cosh",
     "tanh",  "asinh", "acosh", "atanh", "erf",   "erfc"});

}  // namespace

bool has_expression(const Primitive& op) {
  return forms().contains(op.name) ||
         std::ranges::find(kStandardFunctions, op.name) != kStandardFunctions.end();
}

bool needs_special_functions(const Primitive& op) {
  return forms().contains(op.name) && forms().at(op.name).is_special;
}

std::string expression(const Instruction& instruction, DType operand_dtype,
                       std::span<const std::string> operands) {
  const std::string_view name = instruction.op->name;
  if (name == "cast" && instruction.dtype == DType::kInt64 && is_floating(operand_dtype)) {
    return fmt::format("saturate({})", operands[0]);
  }
  const auto found = forms().find(name);
  if (found == forms().end()) return fmt::format("{}({})", name, fmt::join(operands, ", "));
  const Form& form = found->second;
  const bool is_integer = operand_dtype == DType::kInt64 && !form.integer.empty();
  const auto operand = [&](std::size_t i) { return i < operands.size() ? operands[i] : ""; };
  return fmt::format(fmt::runtime(is_integer ? form.integer : form.any), operand(0), operand(1),
                     operand(2));
}

std::string from_bits(DType dtype, std::string_view word) {
  if (dtype == DType::kFloat64) return fmt::format("__longlong_as_double({})", word);
  if (dtype == DType::kFloat32) return fmt::format("__int_as_float((int){})", word);
  return dtype == DType::kInt64 ? std::string(word) : fmt::format("(({} & 1) != 0)", word);
}

std::string constant(DType dtype, std::uint64_t bits) {
  return from_bits(dtype, fmt::format("(Index){:#x}ULL", bits));
}

}  // namespace stitch::detail::cuda
