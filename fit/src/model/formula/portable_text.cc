#include <fmt/core.h>

#include <algorithm>
#include <variant>

#include "fit/src/model/formula/program.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace {

using detail::Binding;
using detail::Term;

// Always with a point or an exponent, so that no reader takes it for a whole number.
std::string spelling_of(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

bool is_written_as_call(const detail::Operation& operation) {
  return operation.binding == Binding::kCall || operation.pattern.ends_with(')');
}

bool is_plain(std::string_view replacement) {
  return replacement.find_first_of(" +-*/^<>=!&|?") == std::string_view::npos;
}

/// Text, or the index of a term that is still to be written.
using Piece = std::variant<std::string_view, std::size_t>;

bool needs_brackets(const Term& parent, std::size_t position, const std::vector<Term>& terms) {
  const detail::Operation* inner = terms[parent.arguments[position]].operation;
  if (inner == nullptr || is_written_as_call(*inner)) return false;
  const Binding outer = parent.operation->binding;
  if (outer == Binding::kPower) return false;
  if (inner->binding == Binding::kPrefix) return position > 0 || outer >= Binding::kPrefix;
  const bool groups_from_left = outer != Binding::kChoice && outer != Binding::kOrder;
  return inner->binding < outer || (inner->binding == outer && (position > 0 || !groups_from_left));
}

std::vector<Piece> plain_call(const Term& term) {
  std::vector<Piece> pieces = {term.operation->name, "("};
  for (const std::size_t argument : term.arguments) pieces.insert(pieces.end(), {argument, ", "});
  pieces.back() = ")";
  return pieces;
}

std::vector<Piece> filled_pattern(const Term& term, const std::vector<Term>& terms) {
  std::vector<Piece> pieces;
  const Term& first = terms[term.arguments[0]];
  // C++ would divide two truth values as whole numbers.
  if (term.operation->name == "/" && first.is_whole && !first.is_number()) {
    pieces.emplace_back("1.0 * ");
  }
  std::string_view rest = term.operation->pattern;
  for (std::size_t at = 0; (at = rest.find('$')) != std::string_view::npos;) {
    const auto position = static_cast<std::size_t>(rest[at + 1] - '0');
    const bool is_wrapped = needs_brackets(term, position, terms);
    pieces.insert(pieces.end(), {rest.substr(0, at), is_wrapped ? "(" : "",
                                 term.arguments[position], is_wrapped ? ")" : ""});
    rest.remove_prefix(at + 2);
  }
  pieces.emplace_back(rest);
  return pieces;
}

}  // namespace

std::string Formula::portable_text(std::span<const std::string> replacements) const {
  if (replacements.empty()) replacements = names();
  program_->check_count(replacements.size());
  const std::vector<Term>& terms = program_->terms;
  for (const Term& term : terms) {
    if (term.operation == nullptr || term.operation->is_portable) continue;
    throw FormulaError(
        fmt::format("the formula {} cannot be written for RooFit or HS3, which lack stitch's "
                    "function {}; write it with the functions of TMath",
                    support::excerpt(text()), term.operation->name));
  }
  // A stack of what is left to do needs no recursion, and keeps the time linear in the text.
  std::string written;
  for (std::vector<Piece> to_do = {terms.size() - 1}; !to_do.empty();) {
    const Piece piece = to_do.back();
    to_do.pop_back();
    if (const auto* literal = std::get_if<std::string_view>(&piece)) {
      written += *literal;
    } else if (const Term& term = terms[std::get<std::size_t>(piece)]; term.is_number()) {
      written += spelling_of(term.number);
    } else if (term.name) {
      const std::string& name = replacements[*term.name];
      written += is_plain(name) ? name : "(" + name + ")";
    } else {
      const std::vector<Piece> pieces =
          term.operation->pattern.empty() ? plain_call(term) : filled_pattern(term, terms);
      to_do.insert(to_do.end(), pieces.rbegin(), pieces.rend());
    }
  }
  return written;
}

}  // namespace stitch::fit
