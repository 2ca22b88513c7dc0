#include "executor/src/cuda/loops/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "executor/src/cuda/loops/prelude.h"
#include "ops/src/primitives.h"

namespace stitch::detail::cuda {
namespace {

// Calls `visit` with each name or number in `text`, and with the text between them.
template <class Visit>
void for_each_token(std::string_view text, Visit visit) {
  const auto is_in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  while (!text.empty()) {
    const auto end = std::ranges::find(text, !is_in_word(text[0]), is_in_word);
    visit(std::string_view(text.begin(), end));
    text = {end, text.end()};
  }
}

}  // namespace

bool needs_special_functions(const Primitive& op) {
  return op.elementwise.cuda.find("special::") != std::string_view::npos;
}

std::string expression(const Instruction& instruction, DType operand_dtype,
                       std::span<const std::string> operands) {
  if (instruction.op == &kCast && instruction.dtype == DType::kInt64 &&
      is_floating(operand_dtype)) {
    return fmt::format("scalar::saturate({})", operands[0]);
  }
  const std::string_view type = type_name(operand_dtype);
  std::map<std::string_view, std::string_view> meanings = {
      {"T", type}, {"Wrapping", operand_dtype == DType::kInt64 ? "Bits" : ""}};
  const ElementwiseRules& rules = instruction.op->elementwise;
  auto operand = operands.begin();
  for_each_token(rules.parameters, [&](std::string_view token) {
    if (token != ", ") meanings[token] = *operand++;
  });
  std::string text;
  for_each_token(rules.cuda, [&](std::string_view token) {
    text += meanings.contains(token) ? meanings[token] : token;
  });
  return text;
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
