#include <fmt/core.h>
#include <iconv.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

#include "support/text/text.h"

namespace stitch::support {
namespace {

// Converts up to the first invalid byte, and returns its offset. `result` may be null.
std::size_t convert(std::string_view bytes, const char* from, const char* to, std::string* result) {
  iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw Error(fmt::format("iconv cannot convert {} to {}; install the C library's gconv modules",
                            from, to));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* in = const_cast<char*>(bytes.data());
  std::size_t in_left = bytes.size();
  std::array<char, 1U << 15U> block;
  for (bool is_full = true; is_full;) {
    char* out = block.data();
    std::size_t out_left = block.size();
    is_full = iconv(opened, &in, &in_left, &out, &out_left) == SIZE_MAX && errno == E2BIG;
    if (result != nullptr) result->append(block.data(), out);
  }
  return bytes.size() - in_left;
}

}  // namespace

std::size_t utf8_length(std::string_view text) {
  if (std::ranges::all_of(text, is_ascii)) return text.size();
  // On the way to UTF-8 itself, glibc would let codes above U+10FFFF pass.
  return convert(text, "UTF-8", "UTF-16LE", nullptr);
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
  std::string text;
  text.reserve(bytes.size() / unit_size + kUtf8Mark.size());
  for (std::size_t valid = 0; (valid = convert(bytes, encoding, "UTF-8", &text)) < bytes.size();) {
    text += "\uFFFD";
    bytes.remove_prefix(std::min(valid + unit_size, bytes.size()));
  }
  return text;
}

}  // namespace stitch::support
