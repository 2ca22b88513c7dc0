#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

// Whole files, in and out. All members throw FileError with the path and the system's reason.

namespace stitch::detail {

struct StreamCloser {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, StreamCloser>;

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void read(void* bytes, std::size_t count);

 private:
  [[noreturn]] void fail(std::string_view reason) const;

  std::filesystem::path path_;
  Stream stream_;
  std::uint64_t size_ = 0;
};

/// Takes the place of the file at `path` in one step, once it is whole and on the disk. Without
/// `commit`, nothing changes.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* bytes, std::size_t count);
  void commit();

 private:
  [[noreturn]] void fail(std::string_view reason) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Stream stream_;
};

}  // namespace stitch::detail
