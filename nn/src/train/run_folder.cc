#include "nn/src/train/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <stitch/nn/train.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "support/files/output_file.h"

namespace stitch::nn::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckpointPrefix = "checkpoint-";

}  // namespace

std::string checkpoint_name(std::int64_t step) {
  return fmt::format("{}{:08}.stitch", kCheckpointPrefix, step);
}

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) fail("the folder cannot be made: " + error.message());
  // A run writes a checkpoint before any other file. Without one, these files are someone else's.
  for (const std::string_view name : {kModelFile, kHistoryFile, kPlotFile}) {
    if (!fs::exists(path_ / name, error) || !checkpoints().empty()) continue;
    fail(fmt::format("it holds {} but no checkpoint; move that file, or use another folder", name));
  }
  lock_ = open((path_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0) fail("it cannot be written: " + std::generic_category().message(errno));
  // Any other failure means that the file system has no locks, which is no reason not to train.
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail("another trainer is using it; wait for that one, or use another folder");
  }
  support::remove_leftovers(path_, std::chrono::seconds(0));
}

RunFolder::~RunFolder() {
  // Closing alone would not unlock it while a forked child holds the descriptor.
  flock(lock_, LOCK_UN);
  close(lock_);
}

std::vector<std::int64_t> RunFolder::checkpoints() const {
  std::vector<std::int64_t> steps;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kCheckpointPrefix)) continue;
    std::int64_t step = -1;
    std::from_chars(name.data() + kCheckpointPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && step <= TrainOptions::kLargestCount && name == checkpoint_name(step))
      steps.push_back(step);
  }
  if (error) fail("it cannot be read: " + error.message());
  std::ranges::sort(steps);
  return steps;
}

void RunFolder::keep_checkpoints(std::int64_t count) const {
  const std::vector<std::int64_t> steps = checkpoints();
  std::error_code ignored;
  for (std::int64_t i = 0; i < std::ssize(steps) - count; ++i) {
    fs::remove(path_ / checkpoint_name(steps[i]), ignored);
  }
}

void RunFolder::fail(std::string_view reason) const {
  throw FileError(fmt::format("cannot train in '{}': {}", path_.string(), reason));
}

}  // namespace stitch::nn::detail
