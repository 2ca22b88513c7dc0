#pragma once

#include <stitch/graph/error.h>
#include <stitch/graph/graph.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::fit {

namespace detail {
struct FormulaProgram;
}

/// Text that is not a formula. The message quotes it and points at the place.
class STITCH_API FormulaError : public Error {
 public:
  using Error::Error;
};

struct FormulaOptions {
  /// Divides whole numbers as C++ and RooFit do, so that "1/2" is 0, and refuses the functions
  /// that RooFit lacks.
  bool integer_division = false;
  /// Says which names exist. Any other name is then an error, and a name that exists hides a
  /// constant. Without it, all names but PI, EULER, pi, true and false are the caller's.
  std::function<bool(std::string_view name)> is_defined;
};

/// An expression in the language of RooFit and HS3, such as "a * exp(-x / tau) + (x > 2 ? b : 0)".
///
/// From the tightest to the loosest it has: powers (`^` or `**`, from the right), signs and `!`,
/// `* / %`, `+ -`, `< <= > >=`, `== !=`, `&&`, `||` and `?:`. Truth is 1 or 0, and any number but 0
/// is true. Functions are the element-wise ops, and some of TMath. A name may end in an index, as
/// in "gamma[3]"; in backquotes it may hold any other character.
///
/// A formula never changes, and copies are cheap. Time and memory are linear in the text.
class STITCH_API Formula {
 public:
  /// Throws FormulaError.
  explicit Formula(std::string_view text, const FormulaOptions& options = {});

  [[nodiscard]] const std::string& text() const;
  /// The names that it refers to, each once, in the order of their first use.
  [[nodiscard]] const std::vector<std::string>& names() const;

  /// Adds its nodes to `graph`, with one value for each of `names()`. The values broadcast against
  /// each other, and the result is float64.
  [[nodiscard]] Value build(const Graph& graph, std::span<const Value> values) const;
  /// The same, calling `lookup` once for each name.
  [[nodiscard]] Value build(const Graph& graph,
                            const std::function<Value(const std::string& name)>& lookup) const;

  /// The formula spelt so that RooFit and the HS3 standard read it alike, as far as both have its
  /// functions. `replacements`, if given, holds the text that stands for each of `names()`.
  /// Throws FormulaError if it calls a function that RooFit lacks.
  [[nodiscard]] std::string portable_text(std::span<const std::string> replacements = {}) const;

 private:
  std::shared_ptr<const detail::FormulaProgram> program_;
};

}  // namespace stitch::fit
