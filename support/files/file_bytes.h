#pragma once

#include <stitch/graph/error.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <new>
#include <string>
#include <string_view>

#include "support/host/float_mode.h"

namespace stitch::support {

/// Large files are read in pieces of this size, which stay in the CPU's cache.
inline constexpr std::size_t kPieceBytes = std::size_t{1} << 18U;

/// A file or a pipe that is open for reading at any offset. Throws FileError.
class FileBytes {
 public:
  explicit FileBytes(const std::filesystem::path& path);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Opens the same bytes again while this object lives, even if they came from a pipe.
  [[nodiscard]] std::filesystem::path second_path() const;

  /// `count` bytes, or as many as there are. They last until the next call that is not const.
  std::string_view view(std::size_t offset, std::size_t count);
  /// Reads bytes of a binary file straight into `target`.
  void copy(std::size_t offset, std::size_t count, void* target) const;

  /// From now on the bytes are those of the file's text. If a byte-order mark says UTF-16 or
  /// UTF-32, all of it is converted to UTF-8 and held. Any other file is taken for UTF-8,
  /// unchecked.
  void decode();
  /// All the text, which must be valid, without its byte-order mark. It lasts as a view does.
  std::string_view whole_text(std::size_t max_bytes);
  /// The line of a byte, counted from 1. Lines end in LF, CRLF or CR.
  std::size_t line_at(std::size_t offset);

  /// Throws FileError if the file has been written to since it was opened.
  void check_unchanged() const;
  /// Throws FileError with the file's name in front of `message`, unless a change of the file may
  /// be the cause.
  [[noreturn]] void fail(std::string_view message) const;
  /// As `fail`, with "line 7" or the like directly in front of `rest`.
  [[noreturn]] void fail_at(std::size_t offset, const std::string& rest);

 private:
  struct Descriptor {
    explicit Descriptor(int opened) : number(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number;
  };
  /// The size, and the time of the last write.
  using Stamp = std::array<std::int64_t, 3>;

  [[nodiscard]] Stamp stamp() const;
  void copy_pipe();

  std::string name_;
  Descriptor descriptor_;
  Stamp first_stamp_{};
  std::size_t size_ = 0;
  std::string buffer_;
  std::size_t buffer_offset_ = 0;
};

/// Runs `read`, and blames the file if memory runs out.
template <class Read>
auto within_memory(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const std::bad_alloc&) {
    throw FileError(path.string() + ": there is not enough memory to read it");
  }
}

/// The one way to read a file. Returns what `read` makes of its FileBytes in the standard
/// floating-point mode, unless the file has changed meanwhile.
template <class Read>
auto read_file(const std::filesystem::path& path, Read read) {
  const StandardFloatMode float_mode;
  return within_memory(path, [&] {
    FileBytes file(path);
    auto result = read(file);
    file.check_unchanged();
    return result;
  });
}

}  // namespace stitch::support
