#include <fmt/core.h>
#include <iconv.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>

#include "support/text/text.h"

namespace stitch::support {

// Messages depend on this, so it must work without iconv's modules.
std::size_t utf8_length(std::string_view text) {
  namespace utf = boost::locale::utf;
  // Most files are ASCII throughout, and the compiler tests a whole block of that at once.
  constexpr std::ptrdiff_t kBlock = 64;
  const char* next = text.begin();
  while (text.end() - next >= kBlock &&
         is_ascii(std::accumulate(next, next + kBlock, char{0}, std::bit_or<char>()))) {
    next += kBlock;
  }
  while (next != text.end()) {
    const std::size_t length = next - text.begin();
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return length;
  }
  return text.size();
}

std::string as_utf8(std::string_view text) {
  std::string shown;
  for (std::size_t valid = 0; (valid = utf8_length(text)) < text.size();) {
    shown += fmt::format("{}\\x{:02x}", text.substr(0, valid), text[valid] & 0xFF);
    text.remove_prefix(valid + 1);
  }
  return shown.append(text);
}

std::string decoded(std::string_view bytes, const char* encoding, std::size_t unit_size) {
  if (unit_size == 1 && std::ranges::all_of(bytes, is_ascii)) return std::string(bytes);
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw FileError(fmt::format(
        "iconv cannot read {}; install the C library's gconv modules, or save the file as UTF-8",
        encoding));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  text.reserve(bytes.size() / unit_size + kUtf8Mark.size());
  std::array<char, 1U << 15U> block;
  while (!bytes.empty()) {
    char* in = const_cast<char*>(bytes.data());
    std::size_t in_left = bytes.size();
    char* out = block.data();
    std::size_t out_left = block.size();
    const bool is_invalid =
        iconv(opened, &in, &in_left, &out, &out_left) == SIZE_MAX && errno != E2BIG;
    text.append(block.data(), out);
    bytes = {in, in_left};
    if (!is_invalid) continue;
    text += "\uFFFD";
    bytes.remove_prefix(std::min(unit_size, bytes.size()));
  }
  return text;
}

}  // namespace stitch::support
