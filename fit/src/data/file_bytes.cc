#include "fit/src/data/file_bytes.h"

#include <fcntl.h>
#include <stitch/graph/error.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <functional>
#include <system_error>

namespace stitch::fit::detail {
namespace {

constexpr std::size_t kReleaseStep = std::size_t{16} << 20U;

std::string cannot_read() { return "cannot be read: " + std::generic_category().message(errno); }

}  // namespace

FileBytes::FileBytes(const std::filesystem::path& path) : name_(path.string()) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail(errno == ENOENT ? "there is no such file" : cannot_read());
  try {
    load(descriptor);
  } catch (...) {
    close(descriptor);
    throw;
  }
  close(descriptor);
}

void FileBytes::load(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail(cannot_read());
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (S_ISCHR(status.st_mode)) fail("this is a device, not a file");
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<std::size_t>(status.st_size);
    void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address != MAP_FAILED) {
      mapped_ = {static_cast<const char*>(address), size};
      return;
    }
  }
  std::array<char, 1U << 16U> block{};
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count > 0) buffer_.append(block.data(), count);
    if (count < 0 && errno != EINTR) fail(cannot_read());
  }
}

FileBytes::~FileBytes() {
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

void FileBytes::release_before(const char* place) {
  const std::less<> before;
  if (before(place, mapped_.data()) || !before(place, mapped_.data() + mapped_.size())) return;
  const std::size_t end = (place - mapped_.data()) / kReleaseStep * kReleaseStep;
  if (end <= released_) return;
  madvise(const_cast<char*>(mapped_.data()) + released_, end - released_, MADV_DONTNEED);
  released_ = end;
}

void FileBytes::fail(std::string_view message) const {
  throw FileError(name_ + ": " + std::string(message));
}

}  // namespace stitch::fit::detail
