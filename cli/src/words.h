#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Reads the values of options. These throw Error, naming `option`, for a word of the wrong form.

namespace stitch::cli {

bool is_number(std::string_view word);
double finite_number(std::string_view option, std::string_view word);
/// It may have an exponent, as in 1e6.
std::uint64_t whole_number(std::string_view option, std::string_view word, std::uint64_t least,
                           std::uint64_t most);

/// The two sides of the first '='. `form` shows the user what was expected.
std::pair<std::string, std::string> split_assignment(std::string_view option, std::string_view word,
                                                     std::string_view form);
/// The parts, without blanks around them.
std::vector<std::string> split(std::string_view list, char separator);

char separator_of(std::string_view word);

}  // namespace stitch::cli
