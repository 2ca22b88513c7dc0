#include <fmt/core.h>

#include <algorithm>
#include <variant>

#include "fit/src/model/formula/program.h"
#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

// Always with a point or an exponent, so that no reader takes it for a whole number.
std::string spelling_of(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

bool is_written_as_call(const Operation& operation) {
  return operation.binding == Binding::kCall || operation.pattern.ends_with(')');
}

bool is_plain(std::string_view replacement) {
  return replacement.find_first_of(" +-*/^<>=!&|?") == std::string_view::npos;
}

// Writes terms from a stack of what is left to do, in time linear in the text.
class Writer {
 public:
  Writer(const FormulaProgram& program, std::span<const std::string> names)
      : terms_(program.terms), names_(names) {}

  std::string write() {
    to_do_.emplace_back(terms_.size() - 1);
    while (!to_do_.empty()) {
      const Piece piece = to_do_.back();
      to_do_.pop_back();
      if (const auto* index = std::get_if<std::size_t>(&piece)) {
        expand(terms_[*index]);
      } else {
        text_ += std::get<std::string_view>(piece);
      }
    }
    return std::move(text_);
  }

 private:
  using Piece = std::variant<std::string_view, std::size_t>;

  void expand(const Term& term) {
    if (term.is_number()) {
      text_ += spelling_of(term.number);
      return;
    }
    if (term.name) {
      const std::string& name = names_[*term.name];
      text_ += is_plain(name) ? name : "(" + name + ")";
      return;
    }
    std::vector<Piece> pieces = term.operation->pattern.empty() ? call(term) : filled_pattern(term);
    to_do_.insert(to_do_.end(), pieces.rbegin(), pieces.rend());
  }

  static std::vector<Piece> call(const Term& term) {
    std::vector<Piece> pieces = {term.operation->name, "("};
    for (const std::size_t argument : term.arguments) pieces.insert(pieces.end(), {argument, ", "});
    pieces.back() = ")";
    return pieces;
  }

  [[nodiscard]] std::vector<Piece> filled_pattern(const Term& term) const {
    std::vector<Piece> pieces;
    const Term& first = terms_[term.arguments[0]];
    // C++ would divide two truth values as whole numbers.
    if (term.operation->name == "/" && first.is_whole && !first.is_number()) {
      pieces.emplace_back("1.0 * ");
    }
    std::string_view rest = term.operation->pattern;
    for (std::size_t at = 0; (at = rest.find('$')) != std::string_view::npos;) {
      const auto position = static_cast<std::size_t>(rest[at + 1] - '0');
      const bool is_wrapped = needs_brackets(term, position);
      pieces.insert(pieces.end(), {rest.substr(0, at), is_wrapped ? "(" : "",
                                   term.arguments[position], is_wrapped ? ")" : ""});
      rest.remove_prefix(at + 2);
    }
    pieces.emplace_back(rest);
    return pieces;
  }

  [[nodiscard]] bool needs_brackets(const Term& parent, std::size_t position) const {
    const Operation* inner = terms_[parent.arguments[position]].operation;
    if (inner == nullptr || is_written_as_call(*inner)) return false;
    const Binding outer = parent.operation->binding;
    if (outer == Binding::kPower) return false;
    if (inner->binding == Binding::kPrefix) return position > 0 || outer >= Binding::kPrefix;
    const bool groups_from_left = outer != Binding::kChoice && outer != Binding::kOrder;
    return inner->binding < outer ||
           (inner->binding == outer && (position > 0 || !groups_from_left));
  }

  const std::vector<Term>& terms_;
  std::span<const std::string> names_;
  std::vector<Piece> to_do_;
  std::string text_;
};

}  // namespace

std::string portable_text(const FormulaProgram& program, std::span<const std::string> names) {
  for (const Term& term : program.terms) {
    if (term.operation == nullptr || term.operation->is_portable) continue;
    throw FormulaError(
        fmt::format("the formula {} cannot be written for RooFit or HS3, which lack stitch's "
                    "function {}; write it with the functions of TMath",
                    excerpt(program.text), term.operation->name));
  }
  return Writer(program, names).write();
}

}  // namespace stitch::fit::detail
