#pragma once

#include <stitch/fit/formula.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::fit::detail {

/// How tightly an operation binds, from the loosest.
enum class Binding : std::uint8_t {
  kChoice,
  kOr,
  kAnd,
  kEquality,
  kOrder,
  kSum,
  kProduct,
  kPrefix,
  kPower,
  kCall,
};

/// An operator or function of formulas. Its arguments and its result are float64.
struct Operation {
  std::string_view name;
  std::size_t arity;
  /// The function of the registry that it stands for, if any.
  std::string_view function;
  /// Its portable text, with $0, $1 and so on for the arguments. Empty for a call of `name`.
  std::string_view pattern = {};
  Binding binding = Binding::kCall;
  /// Null where a call of `function` is all that it takes.
  Value (*compose)(std::span<const Value> arguments) = nullptr;
  /// Whether it has a portable text: one that RooFit reads with the same meaning.
  bool is_portable = true;

  [[nodiscard]] Value build(std::span<const Value> arguments) const;
};

/// These return null if there is none.
const Operation* find_operator(std::string_view symbol, std::size_t arity);
const Operation* find_function(std::string_view name, std::optional<std::size_t> arity = {});

/// The value of a name such as PI, or of a call such as TMath::Pi().
std::optional<double> named_constant(std::string_view name);
std::optional<double> constant_function(std::string_view name);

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

  /// Throws FormulaError unless that is the number of names.
  void check_count(std::size_t count) const;
};

}  // namespace stitch::fit::detail
