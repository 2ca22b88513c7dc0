#include "fit/src/inference/toys/study_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "fit/src/formats/results/stored_format.h"
#include "fit/src/inference/toys/fingerprint.h"
#include "support/files/output_file.h"
#include "support/json/json.h"

namespace stitch::fit {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kAsUmaskAllows = 0666;
constexpr std::string_view kWayOut = "remove it, or save under another name";

std::string last_error() { return std::generic_category().message(errno); }

ToyStudy load_earlier(const fs::path& path) {
  try {
    return ToyStudy::load(path);
  } catch (const FileError& error) {
    throw FileError(fmt::format("'{}' is not a toy study that can be resumed; {} ({})",
                                path.string(), kWayOut, error.what()));
  }
}

// Why `earlier` is not a part of the `count` toys of `study` from `first` on.
std::optional<std::string> obstacle_to_resuming(const ToyStudy& earlier, const ToyStudy& study,
                                                std::uint64_t first, std::uint64_t count) {
  if (auto difference = difference_between(earlier, study)) return difference;
  if (earlier.fingerprint.empty()) return "it does not record its model";
  const std::uint64_t lowest = earlier.toys.front().number;
  const std::uint64_t highest = earlier.toys.back().number;
  if (lowest >= first && highest - first < count) return std::nullopt;
  return fmt::format("it has toys from number {} to {}, but {} from number {} on are asked for",
                     lowest, highest, count, first);
}

}  // namespace

StudyFile::~StudyFile() {
  if (descriptor_ < 0) return;
  std::error_code ignored;
  if (is_empty_) fs::remove(fs::canonical(path_, ignored), ignored);
  ::close(descriptor_);
}

void StudyFile::resume(ToyStudy& study, std::uint64_t first, std::uint64_t count) {
  if (const support::Failure failure = support::obstacle_to_writing(path_))
    throw FileError(*failure);
  if (support::is_written_in_place(path_)) return;
  open_and_lock();
  ToyStudy earlier = ::lseek(descriptor_, 0, SEEK_END) == 0 ? ToyStudy() : load_earlier(path_);
  if (!earlier.toys.empty()) {
    if (const auto obstacle = obstacle_to_resuming(earlier, study, first, count)) {
      throw FileError(fmt::format("'{}' holds another toy study than this one: {}; {}",
                                  path_.string(), *obstacle, kWayOut));
    }
    study = std::move(earlier);
  }
  toys_ = study.toys.size();
  is_empty_ = toys_ == 0;
  std::string text = stored::unfinished_head(study);
  stored::append_toy_lines(text, study.toys, 0);
  last_line_ = text.size();
  support::write_file<FileError>(path_, {text, stored::unfinished_tail(toys_)});
  // The name now stands for a new file, which another study may have been quicker to lock.
  is_empty_ = false;
  open_and_lock();
  is_empty_ = toys_ == 0;
}

void StudyFile::update(const ToyStudy& study) {
  if (descriptor_ < 0 || study.toys.size() == toys_) return;
  std::string lines;
  stored::append_toy_lines(lines, std::span(study.toys).subspan(toys_), toys_);
  const std::string tail = stored::unfinished_tail(study.toys.size());
  const std::size_t size = last_line_ + lines.size() + tail.size();
  if (size > support::Json::kMaxBytes) {
    fail(fmt::format("it would be larger than {} MiB; split the study into jobs",
                     support::Json::kMaxBytes >> 20U));
  }
  if (support::is_fatal_size(size)) fail("it is larger than `ulimit -f` allows");
  // With the last line gone first, a write that is cut short leaves no old bytes after new ones.
  if (::ftruncate(descriptor_, static_cast<off_t>(last_line_)) != 0) fail(last_error());
  is_empty_ = false;
  write_at(last_line_, lines + tail);
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL) fail(last_error());
  last_line_ += lines.size();
  toys_ = study.toys.size();
}

void StudyFile::finish(const ToyStudy& study) {
  study.save(path_);
  is_empty_ = false;
}

void StudyFile::open_and_lock() {
  const int opened = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kAsUmaskAllows);
  if (opened < 0) fail(last_error());
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = opened;
  // Some cluster file systems have no locks, which is no reason to refuse them.
  const bool is_taken = ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat held{};
  struct stat named{};
  if (is_taken || ::fstat(descriptor_, &held) != 0 || ::stat(path_.c_str(), &named) != 0 ||
      held.st_ino != named.st_ino) {
    fail("another toy study is writing it; give each job a file of its own");
  }
}

void StudyFile::write_at(std::size_t place, std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_, text.data(), text.size(), static_cast<off_t>(place));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail(last_error());
    text.remove_prefix(written);
    place += written;
  }
}

void StudyFile::fail(std::string_view cause) const {
  throw FileError(fmt::format("cannot write '{}': {}", path_.string(), cause));
}

}  // namespace stitch::fit
