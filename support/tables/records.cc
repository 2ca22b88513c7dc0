#include "support/tables/records.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/tables/columns.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

constexpr std::size_t kMaxRecordBytes = std::size_t{8} << 20U;
// Enough for a record that is one byte too long, and for its line end.
constexpr std::size_t kLongestPiece = kMaxRecordBytes + 3;

}  // namespace

std::size_t Record::filled_width() const {
  std::size_t width = fields.size();
  while (width > 0 && trimmed(fields[width - 1]).empty()) --width;
  return width;
}

Record Record::kept() const {
  Record copy = *this;
  copy.storage = std::make_shared<const std::string>(text);
  copy.text = *copy.storage;
  for (auto& field : copy.fields)
    field = copy.text.substr(field.data() - text.data(), field.size());
  return copy;
}

void refuse_oversized(FileBytes& file, const Record& record) {
  const std::string fault = record.fields.size() > kMaxColumns
                                ? fmt::format(" has over {} columns", kMaxColumns)
                                : fmt::format(" is longer than {} MiB", kMaxRecordBytes >> 20U);
  file.fail_at(record.start, fault + "; write each event on a line of its own");
}

Splitter::Splitter(char separator) : separator_(separator) {
  for (const char c : {'\n', '\r', separator, separator == ' ' ? '\t' : separator}) {
    ends_field_[static_cast<unsigned char>(c)] = true;
  }
}

// Returns the end of the field, or null if the quote does not enclose one.
const char* Splitter::read_quoted(const char* quote, const char* end, Record& record,
                                  bool& is_open) const {
  const char* closing = std::find(quote + 1, end, '"');
  while (end - closing > 1 && closing[1] == '"') closing = std::find(closing + 2, end, '"');
  is_open |= closing == end && !record.starts_with_hash;
  if (closing == end) return nullptr;
  const char* after = separator_ == ' ' ? closing + 1 : skip_blanks(closing + 1, end);
  if (after != end && !ends_field(*after)) return nullptr;
  record.fields.emplace_back(quote + 1, closing);
  return after;
}

bool Splitter::split(std::string_view text, Record& record) const {
  record.fields.clear();
  const char* const start = text.data();
  const char* const limit = start + std::min(text.size(), kMaxRecordBytes + 1);
  const char* place = skip_blanks(start, limit);
  record.starts_with_hash = place != limit && *place == '#';
  // A quote in a comment must not take in the lines that follow.
  const char* end = record.starts_with_hash ? std::find_if(place, limit, is_line_end) : limit;
  bool has_open_quote = false;
  while (true) {
    const bool is_quoted = place != end && *place == '"';
    const char* stop = is_quoted ? read_quoted(place, end, record, has_open_quote) : nullptr;
    if (stop == nullptr) {
      for (stop = place; stop != end && !ends_field(*stop);) ++stop;
      record.fields.emplace_back(place, stop);
    }
    place = separator_ == ' ' ? skip_blanks(stop, end) : stop;
    if (place == end || is_line_end(*place) || record.fields.size() > kMaxColumns) break;
    if (separator_ != ' ') place = skip_blanks(place + 1, end);
  }

  std::size_t size = place - text.data();
  record.is_oversized = record.fields.size() > kMaxColumns || size > kMaxRecordBytes;
  if (text.substr(size).starts_with('\r')) ++size;
  if (text.substr(size).starts_with('\n')) ++size;
  record.text = text.substr(0, size);
  return size < text.size() && !has_open_quote;
}

bool RecordReader::read(Record& record) {
  // Files that were joined end to end each bring their byte-order mark.
  for (bool has_mark = true; has_mark;) {
    if (piece_.size() < kUtf8Mark.size()) lengthen_piece();
    has_mark = piece_.starts_with(kUtf8Mark);
    if (has_mark) skip(kUtf8Mark.size());
  }
  if (piece_.empty()) return false;
  record.start = offset_;
  while (!splitter_.split(piece_, record) && lengthen_piece()) continue;
  skip(record.is_oversized ? file_.size() - offset_ : record.text.size());
  return true;
}

void RecordReader::skip(std::size_t bytes) {
  offset_ += bytes;
  piece_.remove_prefix(std::min(bytes, piece_.size()));
}

bool RecordReader::lengthen_piece() {
  if (piece_.size() >= std::min(kLongestPiece, file_.size() - offset_)) return false;
  piece_ = file_.view(offset_, std::clamp(2 * piece_.size(), kPieceBytes, kLongestPiece));
  return true;
}

}  // namespace stitch::support
