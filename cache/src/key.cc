#include <stitch/cache/key.h>

#include <bit>

// Each part is a tag and a word, which for parts of any length is the count of bytes that follow.
// So no two lists of parts have the same content.

namespace stitch {
namespace {

enum class Tag : char { kReal, kNatural, kNegative, kText, kNoText, kArray, kGroup };

void append(std::string& content, Tag tag, std::uint64_t word) {
  const auto bytes = std::bit_cast<std::array<char, sizeof word>>(word);
  content.push_back(static_cast<char>(tag));
  content.append(bytes.data(), bytes.size());
}

void append(std::string& content, Tag tag, std::string_view bytes) {
  append(content, tag, bytes.size());
  content += bytes;
}

}  // namespace

std::size_t Key::hash() const { return std::hash<std::string>()(content_); }

void Key::add_real(double number) {
  append(content_, Tag::kReal, std::bit_cast<std::uint64_t>(number));
}

void Key::add_integer(std::uint64_t bits, bool is_signed) {
  const bool is_negative = is_signed && static_cast<std::int64_t>(bits) < 0;
  append(content_, is_negative ? Tag::kNegative : Tag::kNatural, bits);
}

void Key::add_text(std::string_view text) { append(content_, Tag::kText, text); }

void Key::add_text(const char* text) {
  append(content_, text == nullptr ? Tag::kNoText : Tag::kText, text == nullptr ? "" : text);
}

void Key::add_whole(const Array& array) {
  append(content_, Tag::kArray, {static_cast<const char*>(array.data()), array.byte_count()});
  add(array.dtype()).add(array.shape().rank());
  for (int axis = 0; axis < array.shape().rank(); ++axis) add(array.shape()[axis]);
}

// The copy lets a key be added to itself.
void Key::add_whole(const Key& key) { append(content_, Tag::kGroup, std::string(key.content_)); }

}  // namespace stitch
