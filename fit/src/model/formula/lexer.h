#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stitch::fit::detail {

struct Token {
  enum class Kind : std::uint8_t { kNumber, kName, kSymbol, kEnd };
  Kind kind = Kind::kEnd;
  std::string_view text;
  std::size_t offset = 0;
  double number = 0;

  [[nodiscard]] bool is(std::string_view symbol) const {
    return kind == Kind::kSymbol && text == symbol;
  }
};

/// Cuts a formula into tokens, and words its errors.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token next();
  /// Takes the next token if it is this symbol.
  bool accept(std::string_view symbol);

  /// Throws FormulaError, showing the formula with a mark under `offset`.
  [[noreturn]] void fail(std::size_t offset, std::string_view message) const;

 private:
  Token take(Token::Kind kind, std::size_t length);
  Token number();
  Token quoted_name();

  std::string_view text_;
  std::size_t offset_ = 0;
};

}  // namespace stitch::fit::detail
