#pragma once

#include <stitch/graph/error.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "support/files/truncation_guard.h"

namespace stitch::fit::detail {

/// The content of a file, mapped into memory if it is large. Throws FileError.
///
/// The bytes follow a change of the file, so a reader copies what it keeps, and ends with
/// `check_unchanged`.
class FileBytes {
 public:
  /// A pipe is held whole, so this is where an endless one is given up.
  static constexpr std::size_t kMaxPipeBytes = std::size_t{1} << 30U;

  explicit FileBytes(const std::filesystem::path& path,
                     std::size_t max_bytes = std::numeric_limits<std::size_t>::max());

  [[nodiscard]] std::string_view bytes() const { return mapped_.empty() ? buffer_ : mapped_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Opens the same bytes again while this object lives, even if they came from a pipe.
  [[nodiscard]] std::filesystem::path second_path() const;

  /// Lets the system take back the memory of `part`, so that reading a large file does not keep all
  /// of it resident. The bytes stay readable. Ignores a part that lies outside them.
  void release(std::string_view part) const;

  /// Throws FileError if the file has been written to since it was opened.
  void check_unchanged() const;
  /// Throws FileError with the file's name in front of `message`, unless a change of the file may
  /// be the cause.
  [[noreturn]] void fail(std::string_view message) const;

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

  void copy_pipe();
  bool map(std::size_t size);
  void read_all();

  std::string name_;
  Descriptor descriptor_;
  std::optional<Stamp> stamp_;
  std::shared_ptr<const void> mapping_;
  std::optional<TruncationGuard> guard_;
  std::string_view mapped_;
  std::string buffer_;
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

}  // namespace stitch::fit::detail
