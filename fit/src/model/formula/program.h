#pragma once

#include <stitch/fit/formula.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fit/src/model/formula/operations.h"

namespace stitch::fit::detail {

/// A number, a name or an operation.
struct Term {
  const Operation* operation = nullptr;
  std::vector<std::size_t> arguments;  ///< Earlier terms.
  std::optional<std::size_t> name;     ///< An index into the formula's names.
  double number = 0;
  /// Whether C++ would give it a type of whole numbers.
  bool is_whole = false;

  [[nodiscard]] bool is_number() const { return operation == nullptr && !name; }
};

struct FormulaProgram {
  std::string text;
  std::vector<std::string> names;
  std::vector<Term> terms;  ///< The last is the result.
};

/// Throws FormulaError.
FormulaProgram parse_formula(std::string_view text, const FormulaOptions& options);

std::string portable_text(const FormulaProgram& program, std::span<const std::string> names);

}  // namespace stitch::fit::detail
