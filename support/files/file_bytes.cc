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

namespace stitch::fit::detail {
namespace {

using Block = std::array<char, 1U << 16U>;

constexpr off_t kSmallestMapped = off_t{1} << 20U;
// Reading one page may bring in its neighbours, up to a huge page.
constexpr std::size_t kHugePage = std::size_t{2} << 20U;

std::string cannot_read() { return "cannot be read: " + std::generic_category().message(errno); }

std::array<std::int64_t, 3> stamp_of(const struct stat& status) {
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

FileBytes::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

FileBytes::FileBytes(const std::filesystem::path& path, std::size_t max_bytes)
    : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_.number < 0) fail(errno == ENOENT ? "there is no such file" : cannot_read());
  struct stat status{};
  if (fstat(descriptor_.number, &status) != 0) fail(cannot_read());
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("this is a device, not a file");
  if (!S_ISREG(status.st_mode)) {
    copy_pipe();
    if (fstat(descriptor_.number, &status) != 0) fail(cannot_read());
  }
  stamp_ = stamp_of(status);
  if (std::cmp_greater(status.st_size, max_bytes)) {
    fail(fmt::format("it is larger than {} MiB, the most for such a file", max_bytes >> 20U));
  }
  if (status.st_size < kSmallestMapped || !map(status.st_size)) read_all();
}

// A file in memory takes the pipe's place. Unlike a string, it is never there twice while it grows.
void FileBytes::copy_pipe() {
  Descriptor copy(memfd_create("stitch-pipe", MFD_CLOEXEC));
  if (copy.number < 0) fail(cannot_read());
  Block block{};
  off_t size = 0;
  while (const ssize_t count = read(descriptor_.number, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(cannot_read());
    if (std::cmp_greater(size + count, kMaxPipeBytes)) {
      fail(fmt::format(
          "the pipe has brought over {} GiB; if it has an end, write it to a file first",
          kMaxPipeBytes >> 30U));
    }
    if (pwrite(copy.number, block.data(), count, size) != count) throw std::bad_alloc();
    size += count;
  }
  std::swap(descriptor_.number, copy.number);
}

std::filesystem::path FileBytes::second_path() const {
  return fmt::format("/dev/fd/{}", descriptor_.number);
}

bool FileBytes::map(std::size_t size) {
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_.number, 0);
  if (address == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  if (address == MAP_FAILED) return false;
  mapping_.reset(address, [size](void* pages) { munmap(pages, size); });
  const std::string_view content(static_cast<const char*>(address), size);
  if (guard_.emplace(content).is_active()) {
    mapped_ = content;
  } else {
    mapping_.reset();
  }
  return !mapped_.empty();
}

void FileBytes::read_all() {
  Block block{};
  while (const ssize_t count = read(descriptor_.number, block.data(), block.size())) {
    if (count > 0) buffer_.append(block.data(), count);
    if (count < 0 && errno != EINTR) fail(cannot_read());
  }
}

void FileBytes::release(std::string_view part) const {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(part.data()) -
                             reinterpret_cast<std::uintptr_t>(mapped_.data());
  if (offset >= mapped_.size()) return;
  const std::size_t begin = offset < kHugePage ? 0 : (offset / kHugePage - 1) * kHugePage;
  const std::size_t end = std::min(offset + part.size(), mapped_.size());
  madvise(const_cast<char*>(mapped_.data()) + begin, end - begin, MADV_DONTNEED);
}

void FileBytes::check_unchanged() const {
  struct stat status{};
  if (stamp_ && fstat(descriptor_.number, &status) == 0 && stamp_of(status) != *stamp_) {
    throw FileError(name_ + ": the file changed while it was read; wait until it is complete");
  }
  if (guard_ && guard_->has_lost_pages()) {
    throw FileError(name_ + ": a part of the file cannot be read; check its disk or server");
  }
}

void FileBytes::fail(std::string_view message) const {
  check_unchanged();
  throw FileError(name_ + ": " + std::string(message));
}

}  // namespace stitch::fit::detail
