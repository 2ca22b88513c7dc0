#include "cli/src/words.h"

#include <fmt/core.h>
#include <stitch/graph/error.h>

#include <charconv>
#include <cmath>
#include <optional>

namespace stitch::cli {
namespace {

template <class T>
std::optional<T> parsed(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  T value{};
  const auto [stop, error] = std::from_chars(word.begin(), word.end(), value);
  return error == std::errc() && stop == word.end() ? std::optional(value) : std::nullopt;
}

std::string without_blanks(std::string_view word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  return std::string(word);
}

}  // namespace

bool is_number(std::string_view word) { return parsed<double>(word).has_value(); }

double finite_number(std::string_view option, std::string_view word) {
  const std::optional<double> value = parsed<double>(word);
  if (value && std::isfinite(*value)) return *value;
  throw Error(fmt::format("{} needs a number, not '{}'", option, word));
}

std::uint64_t whole_number(std::string_view option, std::string_view word, std::uint64_t least,
                           std::uint64_t most) {
  std::optional<std::uint64_t> value = parsed<std::uint64_t>(word);
  const double real = parsed<double>(word).value_or(-1);
  if (!value && real >= 0 && real < 0x1p53 && real == std::floor(real)) {
    value = static_cast<std::uint64_t>(real);
  }
  if (value && *value >= least && *value <= most) return *value;
  throw Error(
      fmt::format("{} needs a whole number from {} to {}, not '{}'", option, least, most, word));
}

std::pair<std::string, std::string> split_assignment(std::string_view option, std::string_view word,
                                                     std::string_view form) {
  const std::size_t sign = word.find('=');
  if (sign == 0 || sign == std::string_view::npos || sign + 1 == word.size()) {
    throw Error(fmt::format("{} needs {}, not '{}'", option, form, word));
  }
  return {without_blanks(word.substr(0, sign)), without_blanks(word.substr(sign + 1))};
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; end != std::string_view::npos; list.remove_prefix(end + 1)) {
    end = list.find(separator);
    parts.push_back(without_blanks(list.substr(0, end)));
  }
  return parts;
}

char separator_of(std::string_view word) {
  if (word == "tab" || word == "\\t") return '\t';
  if (word == "blanks" || word == "space") return ' ';
  if (word.size() == 1) return word[0];
  throw Error(fmt::format("--separator needs one character, tab or blanks, not '{}'", word));
}

}  // namespace stitch::cli
