#include "support/files/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <utility>

// Where the file system allows it, the new file has no name until it is whole, so that a killed
// writer leaves nothing. Elsewhere, and between linking and renaming, it has a temporary one.

namespace stitch::support {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".stitch-";
constexpr std::string_view kTemporarySuffix = ".unfinished";
constexpr const char* kOwnDescriptors = "/proc/self/fd";
constexpr int kMostLinks = 40;
constexpr mode_t kPrivate = 0600;
constexpr mode_t kAsUmaskAllows = 0666;

struct WriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void fail(const fs::path& path, std::string_view cause) {
  throw WriteError(fmt::format("cannot write '{}': {}", path.string(), cause));
}

std::string last_error() { return std::generic_category().message(errno); }

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Such a link, which /dev/stdout leads to, stands for an open file and not for its name.
bool is_in_proc(const fs::path& link) {
  struct statfs system{};
  return ::statfs(folder_of(link).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

bool may_write(const fs::path& path) {
  return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

struct Destination {
  fs::path target;  // Where the links end.
  std::optional<struct stat> old;

  [[nodiscard]] bool is_in_place() const { return old && !S_ISREG(old->st_mode); }
};

Destination destination_of(const fs::path& path) {
  if (path.empty() || path.native().find('\0') != std::string::npos) {
    fail(path, "that is not the name of a file");
  }
  fs::path target = path;
  for (int links = 0; links <= kMostLinks; ++links) {
    struct stat status{};
    if (::lstat(target.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR) fail(path, last_error());
      return {target};
    }
    if (S_ISDIR(status.st_mode)) fail(path, "it is a folder");
    // Renaming would get round the old file's protection.
    if (S_ISREG(status.st_mode) && !may_write(target)) fail(path, last_error());
    if (!S_ISLNK(status.st_mode) || is_in_proc(target)) return {target, status};
    std::error_code error;
    target = folder_of(target) / fs::read_symlink(target, error);
    if (error) fail(path, error.message());
  }
  fail(path, "its links form a circle");
}

// Opening it anew would overwrite, or be overwritten by, what else the process prints.
std::optional<int> own_descriptor_at(const fs::path& target) {
  std::error_code ignored;
  if (!fs::equivalent(folder_of(target), kOwnDescriptors, ignored)) return {};
  return std::stoi(target.filename());
}

// Only root can give a file away, and some file systems have neither owners nor permissions.
void copy_access(int descriptor, const struct stat& old) {
  const bool has_group = ::fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                         ::fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  const mode_t others = old.st_mode & S_IRWXO;
  const mode_t group = has_group ? old.st_mode & S_IRWXG : others << 3U;
  ::fchmod(descriptor, (old.st_mode & S_IRWXU) | group | others);
}

// The file is whole either way, so a file system that cannot do this is no reason to fail.
void sync_names_in(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

fs::path temporary_name_in(const fs::path& folder) {
  // Whoever may leave such a file clears those of others, but not once for each of many files.
  thread_local std::size_t last_cleared = 0;
  const std::size_t hash = fs::hash_value(folder);
  if (std::exchange(last_cleared, hash) != hash) remove_leftovers(folder);
  std::random_device random;
  return folder /
         fmt::format("{}{:08x}{:08x}{}", kTemporaryPrefix, random(), random(), kTemporarySuffix);
}

// Unless it is written in place, it leaves nothing behind without a `commit`.
class OutputFile {
 public:
  OutputFile(const fs::path& path, Keeping keeping)
      : path_(path),
        is_durable_(keeping == Keeping::kDurable),
        to_(is_durable_ ? destination_of(path) : Destination{path}),
        folder_(folder_of(to_.target)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    if (stream_ != nullptr) std::fclose(stream_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void open() {
    const int descriptor = to_.is_in_place() ? open_in_place() : open_beside_target();
    check(descriptor >= 0);
    if (to_.old && !to_.is_in_place()) copy_access(descriptor, *to_.old);
    stream_ = ::fdopen(descriptor, "wb");
    if (stream_ != nullptr) return;
    const std::string cause = last_error();
    ::close(descriptor);
    fail(path_, cause);
  }

  // Opening a pipe would wait for its reader, so there this only asks for permission.
  void check_can_open() {
    if (!to_.is_in_place()) return open();
    check(own_descriptor_at(to_.target) || may_write(path_));
  }

  void write(std::string_view bytes) {
    size_ += bytes.size();
    if (!to_.is_in_place() && is_fatal_size(size_)) {
      fail(path_, "it is larger than `ulimit -f` allows");
    }
    check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size());
  }

  void commit() {
    check(std::fflush(stream_) == 0);
    const bool is_synced = is_durable_ && !to_.is_in_place();
    if (is_synced) check(::fsync(::fileno(stream_)) == 0 || errno == EINVAL);
    // A link cannot replace a file.
    if (!to_.is_in_place() && temporary_.empty() && !link_as(to_.target)) {
      check(errno == EEXIST);
      temporary_ = temporary_name_in(folder_);
      check(link_as(temporary_));
    }
    check(std::fclose(std::exchange(stream_, nullptr)) == 0);
    if (!temporary_.empty()) check(std::rename(temporary_.c_str(), to_.target.c_str()) == 0);
    temporary_.clear();
    if (is_synced) sync_names_in(folder_);
  }

 private:
  [[nodiscard]] int open_in_place() const {
    const std::optional<int> own = own_descriptor_at(to_.target);
    if (!own) return ::open(to_.target.c_str(), O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
    std::fflush(own == STDOUT_FILENO ? stdout : stderr);
    return ::fcntl(*own, F_DUPFD_CLOEXEC, 0);
  }

  int open_beside_target() {
    std::error_code ignored;
    if (!fs::is_directory(folder_, ignored)) fail(path_, "there is no folder " + folder_.string());
    if (!may_write(folder_)) fail(path_, fmt::format("{}: {}", folder_.string(), last_error()));
    const mode_t mode = is_durable_ && !to_.old ? kAsUmaskAllows : kPrivate;
    // Without /proc, an unnamed file could never get its name.
    if (fs::exists(kOwnDescriptors, ignored)) {
      const int unnamed = ::open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
      if (unnamed >= 0) return unnamed;
    }
    temporary_ = temporary_name_in(folder_);
    return ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }

  [[nodiscard]] bool link_as(const fs::path& name) const {
    const std::string own = fmt::format("{}/{}", kOwnDescriptors, ::fileno(stream_));
    return ::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  void check(bool has_worked) const {
    if (!has_worked) fail(path_, last_error());
  }

  fs::path path_;
  bool is_durable_;
  Destination to_;
  fs::path folder_;
  fs::path temporary_;  // Empty while the new file has no name.
  std::size_t size_ = 0;
  std::FILE* stream_ = nullptr;
};

}  // namespace

Failure try_to_write(const fs::path& path, const std::vector<std::string_view>& pieces,
                     Keeping keeping) {
  try {
    OutputFile file(path, keeping);
    file.open();
    for (const std::string_view piece : pieces) file.write(piece);
    file.commit();
  } catch (const WriteError& error) {
    return error.what();
  }
  return {};
}

Failure obstacle_to_writing(const fs::path& path) {
  try {
    OutputFile(path, Keeping::kDurable).check_can_open();
  } catch (const WriteError& error) {
    return error.what();
  }
  return {};
}

bool exceeds_size_limit(std::size_t bytes) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

bool is_fatal_size(std::size_t bytes) {
  struct sigaction action{};
  return exceeds_size_limit(bytes) && ::sigaction(SIGXFSZ, nullptr, &action) == 0 &&
         action.sa_handler == SIG_DFL;
}

bool is_written_in_place(const fs::path& path) {
  try {
    return destination_of(path).is_in_place();
  } catch (const WriteError&) {
    return false;
  }
}

void remove_leftovers(const fs::path& folder, std::chrono::seconds age) {
  const fs::file_time_type latest = fs::file_time_type::clock::now() - age;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    std::error_code vanished;
    if (entry->last_write_time(vanished) <= latest && !vanished) ::unlink(entry->path().c_str());
  }
}

}  // namespace stitch::support
