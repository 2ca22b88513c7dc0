#include "support/files/file_bytes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "support/files/output_file.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

// A pipe is held whole, so this is where an endless one is given up.
constexpr std::size_t kMaxPipeBytes = std::size_t{1} << 30U;

struct ByteOrderMark {
  std::string_view bytes;  // One code unit.
  const char* encoding;
};
// The first starts as the third does.
constexpr std::array<ByteOrderMark, 4> kMarks = {{{{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
                                                  {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
                                                  {"\xFF\xFE", "UTF-16LE"},
                                                  {"\xFE\xFF", "UTF-16BE"}}};

std::string cannot_read() { return "cannot be read: " + std::generic_category().message(errno); }

}  // namespace

FileBytes::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

FileBytes::FileBytes(const std::filesystem::path& path)
    : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status{};
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) {
    fail(errno == ENOENT ? "there is no such file" : cannot_read());
  }
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("this is a device, not a file");
  // Some file systems, as that of /proc, do not know the size of a file either.
  if (!S_ISREG(status.st_mode) || status.st_size == 0) copy_pipe();
  first_stamp_ = stamp();
  size_ = first_stamp_[0];
}

// A file in memory takes the pipe's place. Unlike a string, it is never there twice while it grows.
void FileBytes::copy_pipe() {
  Descriptor memory(memfd_create("stitch-pipe", MFD_CLOEXEC));
  if (memory.number < 0) fail(cannot_read());
  std::string piece(kPieceBytes, '\0');
  std::size_t size = 0;
  while (const ssize_t count =
             TEMP_FAILURE_RETRY(read(descriptor_.number, piece.data(), piece.size()))) {
    if (count < 0) fail(cannot_read());
    if (size + count > kMaxPipeBytes) {
      fail(fmt::format(
          "the pipe has brought over {} GiB; if it has an end, write it to a file first",
          kMaxPipeBytes >> 30U));
    }
    // The copy counts as a file, and writing past that limit would end the process.
    if (exceeds_size_limit(size + count)) {
      fail("the pipe has brought more than `ulimit -f` allows; raise that, or give a file");
    }
    if (pwrite(memory.number, piece.data(), count, size) != count) throw std::bad_alloc();
    size += count;
  }
  std::swap(descriptor_.number, memory.number);
}

std::filesystem::path FileBytes::second_path() const {
  return fmt::format("/dev/fd/{}", descriptor_.number);
}

void FileBytes::copy(std::size_t offset, std::size_t count, void* target) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t more = TEMP_FAILURE_RETRY(
        pread(descriptor_.number, static_cast<char*>(target) + done, count - done, offset + done));
    if (more <= 0) fail(more < 0 ? cannot_read() : "it ends early; check its disk or server");
    done += more;
  }
}

std::string_view FileBytes::view(std::size_t offset, std::size_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  if (offset < buffer_offset_ || offset + count > buffer_offset_ + buffer_.size()) {
    buffer_.resize(count);
    buffer_offset_ = offset;
    copy(offset, count, buffer_.data());
  }
  return std::string_view(buffer_).substr(offset - buffer_offset_, count);
}

void FileBytes::decode() {
  for (const auto& [mark, encoding] : kMarks) {
    if (view(0, mark.size()) != mark) continue;
    buffer_ = decoded(view(0, size_), encoding, mark.size());
    size_ = buffer_.size();
  }
  // The end-of-file mark of DOS.
  if (view(size_ - 1, 1) == "\x1A") --size_;
}

std::string_view FileBytes::whole_text(std::size_t max_bytes) {
  if (size_ > max_bytes) {
    const bool is_small = max_bytes >> 20U == 0;
    fail(fmt::format("it is larger than {} {}, the most for such a file",
                     max_bytes >> (is_small ? 10U : 20U), is_small ? "KiB" : "MiB"));
  }
  decode();
  std::string_view text = view(0, size_);
  if (text.find('\0') != std::string_view::npos) {
    fail(
        "this is not text; unpack it if it is an archive, or save it as UTF-8 if it is UTF-16 "
        "without a byte-order mark");
  }
  if (!is_utf8(text)) {
    fail_at(utf8_length(text), " is not UTF-8 (perhaps Windows-1252); save the file as UTF-8");
  }
  while (text.starts_with(kUtf8Mark)) text.remove_prefix(kUtf8Mark.size());
  return text;
}

std::size_t FileBytes::line_at(std::size_t offset) {
  std::size_t line = 1;
  char previous = 0;
  for (std::size_t start = 0; start < offset; start += kPieceBytes) {
    for (const char c : view(start, std::min(kPieceBytes, offset - start))) {
      if (c == '\r' || (c == '\n' && previous != '\r')) ++line;
      previous = c;
    }
  }
  return line;
}

FileBytes::Stamp FileBytes::stamp() const {
  struct stat status{};
  if (fstat(descriptor_.number, &status) != 0) throw FileError(name_ + ": " + cannot_read());
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void FileBytes::check_unchanged() const {
  if (first_stamp_ == Stamp{} || first_stamp_ == stamp()) return;
  throw FileError(name_ + ": the file changed while it was read; wait until it is complete");
}

void FileBytes::fail(std::string_view message) const {
  check_unchanged();
  throw FileError(name_ + ": " + as_utf8(message));
}

void FileBytes::fail_at(std::size_t offset, const std::string& rest) {
  fail(fmt::format("line {}{}", line_at(offset), rest));
}

}  // namespace stitch::support
