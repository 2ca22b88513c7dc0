#include "fit/src/data/records.h"

#include <algorithm>

#include "fit/src/data/columns.h"
#include "support/text/text.h"

namespace stitch::fit::detail {

std::size_t Record::filled_width() const {
  std::size_t width = fields.size();
  while (width > 0 && trimmed(fields[width - 1]).empty()) --width;
  return width;
}

RecordReader::RecordReader(std::string_view text, char separator, std::size_t start)
    : text_(text), place_(text.data() + start), separator_(separator) {
  ends_field_['\n'] = ends_field_['\r'] = true;
  ends_field_[static_cast<unsigned char>(separator)] = true;
  if (separator == ' ') ends_field_['\t'] = true;
}

const char* RecordReader::skip_blanks(const char* place, const char* end) const {
  while (place != end && (*place == ' ' || (*place == '\t' && separator_ != '\t'))) ++place;
  return place;
}

// Returns the end of the field, or null if the quote does not enclose one.
const char* RecordReader::read_quoted(const char* quote, const char* end, Record& record) const {
  const char* closing = std::find(quote + 1, end, '"');
  while (end - closing > 1 && closing[1] == '"') closing = std::find(closing + 2, end, '"');
  if (closing == end) return nullptr;
  const char* after = separator_ == ' ' ? closing + 1 : skip_blanks(closing + 1, end);
  if (after != end && !ends_field(*after)) return nullptr;
  record.fields.emplace_back(quote + 1, closing);
  return after;
}

bool RecordReader::read(Record& record) {
  const char* const text_end = text_.data() + text_.size();
  // Files that were joined end to end each bring their byte-order mark.
  if (text_.substr(offset()).starts_with("\xEF\xBB\xBF")) place_ += 3;
  if (place_ == text_end) return false;
  record.start = offset();
  record.fields.clear();

  const char* const limit = place_ + std::min<std::size_t>(text_end - place_, kMaxRecordBytes + 1);
  const char* place = skip_blanks(place_, limit);
  record.starts_with_hash = place != limit && *place == '#';
  // A quote in a comment must not take in the lines that follow.
  const char* end = record.starts_with_hash ? std::find_if(place, limit, is_line_end) : limit;
  while (true) {
    const char* stop = place != end && *place == '"' ? read_quoted(place, end, record) : nullptr;
    if (stop == nullptr) {
      for (stop = place; stop != end && !ends_field(*stop);) ++stop;
      record.fields.emplace_back(place, stop);
    }
    place = separator_ == ' ' ? skip_blanks(stop, end) : stop;
    if (place == end || is_line_end(*place) || record.fields.size() > kMaxColumns) break;
    if (separator_ != ' ') place = skip_blanks(place + 1, end);
  }

  record.is_oversized = record.fields.size() > kMaxColumns ||
                        static_cast<std::size_t>(place - place_) > kMaxRecordBytes;
  if (record.is_oversized) place = text_end;
  if (place != text_end && *place == '\r') ++place;
  if (place != text_end && *place == '\n') ++place;
  place_ = place;
  return true;
}

}  // namespace stitch::fit::detail
