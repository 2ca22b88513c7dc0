#include "executor/src/kernel/routine.h"

#include <fmt/format.h>

namespace stitch::detail {

std::string to_text(const Routine& routine) {
  constexpr std::array kCodes = {"constant",  "scratch", "",     "pack", "load",
                                 "store",     "get",     "set",  "pin",  "loop",
                                 "repeat if", "if",      "else", "end",  "call host"};
  std::string text = "routine\n";
  const auto out = std::back_inserter(text);
  for (std::size_t i = 0; i < routine.statements.size(); ++i) {
    const auto& [code, dtype, lanes, operands, numbers, op] = routine.statements[i];
    fmt::format_to(out, "%{} = {} {}x{}", i,
                   op != nullptr ? op->name : kCodes[static_cast<std::size_t>(code)], lanes,
                   to_string(dtype));
    for (const std::uint32_t operand : operands) fmt::format_to(out, " %{}", operand);
    for (const std::int64_t number : numbers) fmt::format_to(out, " {}", number);
    text += '\n';
  }
  return text;
}

}  // namespace stitch::detail
