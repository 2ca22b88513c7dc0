#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "fit/src/model/formula/lexer.h"
#include "fit/src/model/formula/program.h"
#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace detail {
namespace {

using support::excerpt;

// An operator that waits for its last argument, or an open "(", call or "?".
struct Pending {
  Token token;
  const Operation* operation = nullptr;
  std::size_t operands_before = 0;

  [[nodiscard]] bool is_call() const { return token.kind == Token::Kind::kName; }
};

std::string advice_for(const Token& token) {
  if (token.is("=")) return "; write == to compare";
  if (token.is("&") || token.text == "and") return "; write && for 'and'";
  if (token.is("|") || token.text == "or") return "; write || for 'or'";
  if (token.text == "D" || token.text == "d") return "; write e for an exponent, or * to multiply";
  return token.kind != Token::Kind::kSymbol || token.is("(") ? "; write * to multiply" : "";
}

// Dijkstra's shunting yard, which needs no recursion however deep the brackets go.
class Parser {
 public:
  Parser(std::string_view text, const FormulaOptions& options) : lexer_(text), options_(options) {
    program_.text = text;
  }

  FormulaProgram parse() {
    for (Token token = lexer_.next();; token = lexer_.next()) {
      if (expects_operand_) {
        read_operand(token);
      } else if (token.kind == Token::Kind::kEnd) {
        break;
      } else {
        read_operator(token);
      }
    }
    if (const Pending* open = close_operators()) {
      lexer_.fail(open->token.offset, "this bracket is never closed");
    }
    return std::move(program_);
  }

 private:
  void read_operand(const Token& token) {
    if (token.kind == Token::Kind::kNumber) {
      push(
          {.number = token.number, .is_whole = std::ranges::all_of(token.text, support::is_digit)});
    } else if (token.kind == Token::Kind::kName) {
      lexer_.accept("(") ? open_call(token) : push_name(token);
    } else if (token.is("(") || token.is("-") || token.is("!")) {
      pending_.push_back({token, find_operator(token.text, 1)});
    } else if (token.kind == Token::Kind::kEnd) {
      lexer_.fail(token.offset, "a number or a name is missing");
    } else if (!token.is("+")) {
      lexer_.fail(token.offset, "a number or a name must come before " + excerpt(token.text));
    }
  }

  void open_call(const Token& name) {
    const std::optional<double> constant = constant_function(name.text);
    if (constant && lexer_.accept(")")) return push({.number = *constant});
    const Operation* function = find_function(name.text);
    if (function == nullptr) {
      lexer_.fail(name.offset, constant ? excerpt(name.text) + " takes no arguments"
                                        : "there is no function " + excerpt(name.text));
    }
    if (options_.integer_division && !function->is_portable) {
      lexer_.fail(name.offset, excerpt(name.text) +
                                   " is a function of stitch, but may mean another to RooFit; "
                                   "write it with the functions of TMath");
    }
    pending_.push_back({name, nullptr, operands_.size()});
  }

  void push_name(const Token& token) {
    const bool is_defined = options_.is_defined && options_.is_defined(token.text);
    const std::optional<double> constant = named_constant(token.text);
    if (constant && !is_defined) return push({.number = *constant});
    if (options_.is_defined && !is_defined) {
      lexer_.fail(token.offset, excerpt(token.text) + " is not defined");
    }
    const auto [entry, is_new] = name_indices_.try_emplace(token.text, program_.names.size());
    if (is_new) program_.names.emplace_back(token.text);
    push({.name = entry->second});
  }

  void read_operator(const Token& token) {
    if (token.is(")")) return close_bracket(token);
    expects_operand_ = true;
    if (token.is(",")) {
      const Pending* open = close_operators();
      if (open != nullptr && open->is_call()) return;
      lexer_.fail(token.offset, "a comma stands outside a call; decimals follow a point");
    }
    if (token.is(":")) return start_alternative(token);
    if (token.is("?")) {
      apply_down_to(Binding::kOr);
      pending_.push_back({token});
      return;
    }
    const Operation* operation = find_operator(token.text, 2);
    if (token.kind != Token::Kind::kSymbol || operation == nullptr) {
      lexer_.fail(token.offset, excerpt(token.text) + " is no operator" + advice_for(token));
    }
    if (operation->binding == Binding::kOrder) refuse_chain(token);
    if (operation->binding != Binding::kPower) apply_down_to(operation->binding);
    pending_.push_back({token, operation});
  }

  // C++ would compare the truth of the first comparison, which nobody means.
  void refuse_chain(const Token& token) {
    apply_down_to(Binding::kSum);
    const Operation* last = pending_.empty() ? nullptr : pending_.back().operation;
    if (last == nullptr || last->binding != Binding::kOrder) return;
    lexer_.fail(token.offset, "comparisons do not chain; write a < b && b < c");
  }

  void start_alternative(const Token& colon) {
    apply_down_to(Binding::kChoice);
    if (pending_.empty() || !pending_.back().token.is("?")) {
      lexer_.fail(colon.offset, "this ':' has no '?'");
    }
    pending_.back().operation = find_operator("?", 3);
  }

  void close_bracket(const Token& token) {
    if (close_operators() == nullptr) lexer_.fail(token.offset, "this bracket was never opened");
    const Pending open = pending_.back();
    pending_.pop_back();
    if (!open.is_call()) return;
    const std::size_t count = operands_.size() - open.operands_before;
    const Operation* function = find_function(open.token.text, count);
    if (function == nullptr) {
      lexer_.fail(open.token.offset,
                  fmt::format("{} cannot take {} argument{}", excerpt(open.token.text), count,
                              count == 1 ? "" : "s"));
    }
    apply(*function);
  }

  // Applies all operators since the innermost open bracket, and returns that, if there is one.
  const Pending* close_operators() {
    apply_down_to(Binding::kChoice);
    if (pending_.empty()) return nullptr;
    const Pending& open = pending_.back();
    if (open.token.is("?")) lexer_.fail(open.token.offset, "this '?' has no ':'");
    return &open;
  }

  void apply_down_to(Binding loosest) {
    while (!pending_.empty() && pending_.back().operation != nullptr &&
           pending_.back().operation->binding >= loosest) {
      const Pending top = pending_.back();
      pending_.pop_back();
      const bool was_expected = expects_operand_;
      top.token.is("/") ? divide(top) : apply(*top.operation);
      expects_operand_ = was_expected;
    }
  }

  void divide(const Pending& slash) {
    const Term dividend = program_.terms[operands_[operands_.size() - 2]];
    const Term divisor = program_.terms[operands_.back()];
    if (!options_.integer_division || !dividend.is_whole || !divisor.is_whole) {
      return apply(*slash.operation);
    }
    if (dividend.is_number() && divisor.is_number()) {
      if (divisor.number == 0) lexer_.fail(slash.token.offset, "a whole number is divided by 0");
      operands_.resize(operands_.size() - 2);
      return push({.number = std::trunc(dividend.number / divisor.number), .is_whole = true});
    }
    apply(*slash.operation);
    apply(*find_function("trunc", 1));
    program_.terms.back().is_whole = true;
  }

  void apply(const Operation& operation) {
    const auto first = operands_.end() - static_cast<std::ptrdiff_t>(operation.arity);
    Term term{.operation = &operation, .arguments = {first, operands_.end()}};
    operands_.erase(first, operands_.end());
    term.is_whole = is_whole(operation, term.arguments);
    push(std::move(term));
  }

  [[nodiscard]] bool is_whole(const Operation& operation,
                              std::span<const std::size_t> arguments) const {
    const Binding binding = operation.binding;
    if (operation.name == "!" || (binding >= Binding::kOr && binding <= Binding::kOrder))
      return true;
    if (operation.name == "/" || binding >= Binding::kPower) return false;
    return std::ranges::all_of(arguments.subspan(binding == Binding::kChoice ? 1 : 0),
                               [&](std::size_t index) { return program_.terms[index].is_whole; });
  }

  void push(Term term) {
    operands_.push_back(program_.terms.size());
    program_.terms.push_back(std::move(term));
    expects_operand_ = false;
  }

  Lexer lexer_;
  const FormulaOptions& options_;
  FormulaProgram program_;
  std::unordered_map<std::string_view, std::size_t> name_indices_;
  std::vector<std::size_t> operands_;
  std::vector<Pending> pending_;
  bool expects_operand_ = true;
};

}  // namespace
}  // namespace detail

Formula::Formula(std::string_view text, const FormulaOptions& options) {
  const support::StandardFloatMode float_mode;
  constexpr std::size_t kMaxBytes = std::size_t{1} << 20U;
  if (text.size() > kMaxBytes) {
    throw FormulaError(
        fmt::format("the formula that starts with {} is longer than {} MiB; split it",
                    support::excerpt(text), kMaxBytes >> 20U));
  }
  program_ = std::make_shared<detail::FormulaProgram>(detail::Parser(text, options).parse());
}

}  // namespace stitch::fit
