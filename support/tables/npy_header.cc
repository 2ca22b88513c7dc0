#include "support/tables/npy_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/tables/columns.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

constexpr std::size_t kMaxHeaderBytes = std::size_t{8} << 20U;
constexpr std::size_t kMaxArrayBytes = std::size_t{1} << 56U;

static_assert(std::endian::native == std::endian::little);

double from_half(std::uint64_t bits) {
  const int exponent = static_cast<int>((bits >> 10U) & 0x1FU);
  const auto fraction = static_cast<double>(bits & 0x3FFU);
  double magnitude = std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 0x1F) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  HeaderParser(const FileBytes& file, std::string_view text) : file_(file), rest_(text) {}

  NpyHeader parse() {
    bool has_shape = false;
    expect("{");
    while (!accept("}")) {
      const std::string key = string();
      expect(":");
      if (key == "descr") {
        description();
      } else if (key == "shape") {
        header_.shape = sizes();
        has_shape = true;
      } else if (key == "fortran_order") {
        header_.is_fortran_order = accept("True");
        if (!header_.is_fortran_order) expect("False");
      } else {
        fail();
      }
      accept(",");
    }
    if (!has_shape || header_.element_size == 0) fail();
    return std::move(header_);
  }

  [[nodiscard]] std::size_t product(std::size_t count,
                                    const std::vector<std::int64_t>& factors) const {
    for (const std::int64_t factor : factors) {
      if (__builtin_mul_overflow(count, std::max<std::int64_t>(factor, 1), &count) ||
          count > kMaxArrayBytes) {
        file_.fail("the .npy header is damaged: it declares an array that no file could hold");
      }
    }
    return std::ranges::count(factors, 0) > 0 ? 0 : count;
  }

 private:
  void description() {
    header_.is_structured = accept("[");
    if (!header_.is_structured) return add_field("", string(), {});
    while (!accept("]")) {
      if (header_.fields.size() == kMaxColumns) {
        file_.fail(fmt::format("the array has over {} fields", kMaxColumns));
      }
      expect("(");
      const std::string name = string();
      expect(",");
      if (accept("[")) file_.fail(fmt::format("the field {} has fields of its own", excerpt(name)));
      const std::string type = string();
      add_field(name, type, accept(",") ? sizes() : std::vector<std::int64_t>{});
      expect(")");
      accept(",");
    }
  }

  void add_field(std::string_view name, const std::string& type,
                 const std::vector<std::int64_t>& shape) {
    const std::size_t kind = type.find_first_not_of("<>|=");
    if (kind == std::string::npos) fail();
    if (type[kind] == 'O') file_.fail("the array holds Python objects; save it with a number type");
    NpyField field{.name = std::string(trimmed(name)),
                   .type = shape.empty() ? type : "an array of " + type,
                   .kind = shape.empty() ? type[kind] : 'V',
                   .is_swapped = type[0] == '>',
                   .offset = header_.element_size};
    const auto parsed = std::from_chars(&type[kind + 1], type.data() + type.size(), field.size);
    if (parsed.ec != std::errc()) fail();
    field.size = product(product(field.size, {type[kind] == 'U' ? 4 : 1}), shape);
    if (__builtin_add_overflow(field.offset, field.size, &header_.element_size)) fail();
    const bool is_padding = header_.is_structured && name.empty();
    if (!is_padding) header_.fields.push_back(std::move(field));
  }

  std::vector<std::int64_t> sizes() {
    std::vector<std::int64_t> result;
    expect("(");
    while (!accept(")")) {
      if (result.size() == kMaxNpyAxes) {
        file_.fail(fmt::format("the array has more than {} axes", kMaxNpyAxes));
      }
      std::int64_t& size = result.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) fail();
      rest_.remove_prefix(end - rest_.data());
      accept("L");
      accept(",");
    }
    return result;
  }

  std::string string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail();
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool accept(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail();
  }

  [[noreturn]] void fail() const {
    file_.fail("the .npy header cannot be understood, before " + excerpt(trimmed(rest_)));
  }

  const FileBytes& file_;
  std::string_view rest_;
  NpyHeader header_;
};

}  // namespace

bool NpyField::is_number() const {
  if (size > 8 || !std::has_single_bit(size)) return false;
  return kind == 'i' || kind == 'u' || kind == 'b' || (kind == 'f' && size > 1);
}

std::uint64_t NpyField::bits(const char* place) const {
  std::uint64_t value = 0;
  // A copy of a fixed size is a single load.
  if (size == 8) std::memcpy(&value, place, 8);
  if (size == 4) std::memcpy(&value, place, 4);
  if (size == 2) std::memcpy(&value, place, 2);
  if (size == 1) std::memcpy(&value, place, 1);
  return is_swapped ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

std::int64_t NpyField::integer(const char* place) const {
  const std::size_t unused_bits = kind == 'i' ? 64 - 8 * size : 0;
  return static_cast<std::int64_t>(bits(place) << unused_bits) >> unused_bits;
}

double NpyField::converted(const char* place) const {
  if (kind == 'i') return static_cast<double>(integer(place));
  const std::uint64_t value = bits(place);
  if (kind != 'f') return static_cast<double>(value);
  if (size == 8) return std::bit_cast<double>(value);
  return size == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(value)) : from_half(value);
}

NpyHeader read_npy_header(FileBytes& file) {
  if (file.view(0, kNpyMagic.size()) != kNpyMagic) file.fail("this is not a .npy file");
  std::size_t offset = 0;
  const auto take = [&](std::size_t count) {
    if (count > file.size() - offset) file.fail("the file ends inside its .npy header");
    return file.view(std::exchange(offset, offset + count), count);
  };
  const int version = static_cast<unsigned char>(take(kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3) file.fail(fmt::format(".npy version {} is unknown", version));
  const NpyField length{.size = version == 1 ? 2U : 4U};

  const std::size_t header_bytes = length.bits(take(length.size).begin());
  if (header_bytes > kMaxHeaderBytes) {
    file.fail(fmt::format("the .npy header is longer than {} MiB", kMaxHeaderBytes >> 20U));
  }

  // The format itself prescribes these encodings.
  const std::string text = decoded(take(header_bytes), version < 3 ? "ISO-8859-1" : "UTF-8", 1);
  HeaderParser parser(file, text);
  NpyHeader header = parser.parse();
  const std::size_t size = parser.product(header.element_size, header.shape);
  const std::size_t rest = file.size() - offset;
  if (size != rest) {
    file.fail(fmt::format("the array takes {} bytes, but {} follow the header; {}", size, rest,
                          size > rest ? "the file is cut short" : "save one array per file"));
  }
  header.data_start = offset;
  return header;
}

}  // namespace stitch::support
