#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace stitch::fit::detail {

/// The content of a file, mapped into memory if it can be. Throws FileError.
class FileBytes {
 public:
  explicit FileBytes(const std::filesystem::path& path);
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes();

  [[nodiscard]] std::string_view bytes() const { return mapped_.empty() ? buffer_ : mapped_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Lets the system take back the memory of what lies before `place`, so that reading a large file
  /// does not keep all of it resident. The bytes stay readable. Ignores a place outside them.
  void release_before(const char* place);

  /// Throws FileError with the file's name in front of `message`.
  [[noreturn]] void fail(std::string_view message) const;

 private:
  void load(int descriptor);

  std::string name_;
  std::string_view mapped_;
  std::string buffer_;
  std::size_t released_ = 0;
};

}  // namespace stitch::fit::detail
