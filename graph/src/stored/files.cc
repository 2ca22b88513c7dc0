#include "graph/src/stored/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

namespace stitch::detail {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// Opening a pipe could wait for ever, and renaming would replace a device.
bool is_special(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) && !fs::is_regular_file(status);
}

// The file is whole either way, so a file system that cannot do this is no reason to fail.
void sync_folder_of(const fs::path& path) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  if (is_special(path_)) fail("it is not a regular file");
  stream_.reset(std::fopen(path_.c_str(), "rbe"));
  struct stat status{};
  if (stream_ == nullptr || ::fstat(::fileno(stream_.get()), &status) != 0) fail(last_error());
  size_ = status.st_size;
}

void InputFile::read(void* bytes, std::size_t count) {
  if (std::fread(bytes, 1, count, stream_.get()) == count) return;
  fail(std::ferror(stream_.get()) != 0 ? last_error() : "it is cut off");
}

void InputFile::fail(std::string_view reason) const {
  throw FileError(fmt::format("cannot read '{}': {}", path_.string(), reason));
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  if (is_special(path)) fail("it is not a regular file");
  // A link stays a link, and its target is replaced.
  std::error_code error;
  if (const fs::path target = fs::canonical(path, error); !error) path_ = target;

  std::random_device random;
  temporary_ = path_.parent_path() / fmt::format(".stitch-{:08x}{:08x}.tmp", random(), random());
  stream_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (stream_ == nullptr) fail(last_error());
  if (const fs::file_status old = fs::status(path_, error); fs::exists(old)) {
    fs::permissions(temporary_, old.permissions(), error);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(const void* bytes, std::size_t count) {
  if (std::fwrite(bytes, 1, count, stream_.get()) != count) fail(last_error());
}

void AtomicFile::commit() {
  if (std::fflush(stream_.get()) != 0 || ::fsync(::fileno(stream_.get())) != 0 ||
      std::fclose(stream_.release()) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail(last_error());
  }
  temporary_.clear();
  sync_folder_of(path_);
}

void AtomicFile::fail(std::string_view reason) const {
  throw FileError(fmt::format("cannot write '{}': {}", path_.string(), reason));
}

}  // namespace stitch::detail
