#include "fit/src/data/plain_rows.h"

#include <fast_float/fast_float.h>

#include <cmath>
#include <cstdint>

#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

constexpr std::array<double, 16> kPowersOfTen = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

// For up to 15 digits without an exponent, at twice fast_float's speed; null for anything else. The
// digits and the power of ten are then exact as doubles, so their quotient is rounded correctly.
const char* read_short_decimal(const char* place, const char* end, char decimal_mark,
                               double& value) {
  if (end - place < 32) return nullptr;
  const bool is_negative = *place == '-';
  const char* const start = place += is_negative ? 1 : 0;
  std::uint64_t digits = 0;
  const auto read_digits = [&] {
    const char* const first = place;
    for (; place != start + 17 && is_digit(*place); ++place) digits = 10 * digits + (*place - '0');
    return static_cast<std::size_t>(place - first);
  };
  const std::size_t whole = read_digits();
  std::size_t decimals = 0;
  if (whole < kPowersOfTen.size() && *place == decimal_mark) {
    ++place;
    decimals = read_digits();
  }
  if (whole == 0 || whole + decimals >= kPowersOfTen.size() || *place == 'e' || *place == 'E') {
    return nullptr;
  }
  const double size =
      static_cast<double>(static_cast<std::int64_t>(digits)) / kPowersOfTen[decimals];
  value = std::copysign(size, 0.5 - static_cast<double>(is_negative));
  return place;
}

}  // namespace

PlainRowReader::PlainRowReader(char separator, char decimal_mark, std::size_t width,
                               std::span<const std::size_t> columns)
    : separator_(separator),
      decimal_mark_(decimal_mark),
      columns_(columns.begin(), columns.end()),
      fields_(width) {
  for (const std::size_t column : columns) fields_[column].is_wanted = true;
  for (const char c : {'\n', '\r', separator, separator == ' ' ? '\t' : separator}) {
    ends_field_[static_cast<unsigned char>(c)] = true;
  }
}

const char* PlainRowReader::skip_blanks(const char* place, const char* end) const {
  while (place != end && is_blank(*place) && (*place != '\t' || separator_ != '\t')) ++place;
  return place;
}

const char* PlainRowReader::read_number(const char* place, const char* end, Field& field) const {
  const bool is_quoted = *place == '"';
  if (is_quoted) ++place;
  const char* stop = nullptr;
  if (field.pause == 0) stop = read_short_decimal(place, end, decimal_mark_, field.value);
  if (stop == nullptr) {
    field.pause = field.pause == 0 ? 64 : field.pause - 1;
    const fast_float::parse_options options(fast_float::general, decimal_mark_);
    const auto result = fast_float::from_chars_advanced(place, end, field.value, options);
    if (result.ec != std::errc() || !std::isfinite(field.value)) return nullptr;
    stop = result.ptr;
  }
  if (!is_quoted) return stop;
  return stop != end && *stop == '"' ? stop + 1 : nullptr;
}

const char* PlainRowReader::skip_field(const char* place, const char* end) const {
  if (*place != '"') {
    while (place != end && !ends_field_[static_cast<unsigned char>(*place)]) ++place;
    return place;
  }
  for (++place; place != end && !is_line_end(*place); ++place) {
    if (*place == '"') return place + 1;
  }
  return nullptr;
}

const char* PlainRowReader::read_row(const char* place, const char* end) {
  place = skip_blanks(place, end);
  if (place == end || *place == '#') return nullptr;
  for (Field& field : fields_) {
    const char* const stop =
        field.is_wanted ? read_number(place, end, field) : skip_field(place, end);
    if (stop == nullptr) return nullptr;
    place = skip_blanks(stop, end);
    if (place == end || is_line_end(*place) != (&field == &fields_.back())) return nullptr;
    if (is_line_end(*place)) break;
    if (separator_ == ' ' ? place == stop : *place != separator_) return nullptr;
    if (separator_ != ' ') place = skip_blanks(place + 1, end);
    if (place == end) return nullptr;
  }
  if (*place == '\n') return place + 1;
  // At the end, the other half of a CRLF may follow.
  if (++place == end) return nullptr;
  return *place == '\n' ? place + 1 : place;
}

[[gnu::flatten]] PlainRowReader::Progress PlainRowReader::read(
    std::string_view text, std::size_t start, std::span<std::vector<double>> table) {
  Progress progress{.end = start};
  // With no number to fail on, an empty line would pass; and a number must not take in a separator.
  if (columns_.empty() || decimal_mark_ == separator_) return progress;
  while (const char* next = read_row(text.data() + progress.end, text.data() + text.size())) {
    for (std::size_t i = 0; i < table.size(); ++i) table[i].push_back(fields_[columns_[i]].value);
    progress = {progress.rows + 1, progress.end, static_cast<std::size_t>(next - text.data())};
  }
  return progress;
}

}  // namespace stitch::fit::detail
