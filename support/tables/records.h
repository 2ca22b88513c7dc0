#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::support {

/// One line of delimited text, or several if a quoted field holds a line end.
struct Record {
  std::size_t start = 0;  ///< In the file.
  std::string_view text;  ///< With its line end.
  /// Without their quotes. A quote inside stays doubled.
  std::vector<std::string_view> fields;
  bool starts_with_hash = false;
  /// Whether it is past the limit on bytes or on columns. It is cut short, and no record follows.
  bool is_oversized = false;
  std::shared_ptr<const std::string> storage;

  /// The number of fields up to the last that holds anything.
  [[nodiscard]] std::size_t filled_width() const;
  /// A copy that owns its text, and so outlasts the piece of the file that it came from.
  [[nodiscard]] Record kept() const;
};

[[noreturn]] void refuse_oversized(FileBytes& file, const Record& record);

/// Splits text into fields. A quote that does not enclose a whole field is an ordinary character.
class Splitter {
 public:
  /// A separator of ' ' means any run of blanks.
  explicit Splitter(char separator);

  /// Reads the record at the start of `text`. Returns false if further text could change it.
  bool split(std::string_view text, Record& record) const;

 protected:
  [[nodiscard]] bool ends_field(char c) const { return ends_field_[static_cast<unsigned char>(c)]; }
  [[nodiscard]] const char* skip_blanks(const char* place, const char* end) const {
    while (place != end && (*place == ' ' || (*place == '\t' && separator_ != '\t'))) ++place;
    return place;
  }

  char separator_;

 private:
  const char* read_quoted(const char* quote, const char* end, Record& record, bool& is_open) const;

  std::array<bool, 256> ends_field_{};
};

/// Reads a file's records from an offset on. Nothing else may read the file meanwhile.
class RecordReader {
 public:
  RecordReader(FileBytes& file, char separator, std::size_t start = 0)
      : file_(file), splitter_(separator), offset_(start) {}

  /// Returns false at the end of the file. The record's text lasts until the next call.
  bool read(Record& record);
  /// Where the next record starts.
  [[nodiscard]] std::size_t offset() const { return offset_; }
  /// What is in memory from there on.
  [[nodiscard]] std::string_view piece() const { return piece_; }
  /// Passes over the start of the piece.
  void skip(std::size_t bytes);

 private:
  bool lengthen_piece();

  FileBytes& file_;
  Splitter splitter_;
  std::size_t offset_;
  std::string_view piece_;
};

}  // namespace stitch::support
