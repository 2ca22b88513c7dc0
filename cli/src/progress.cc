#include "cli/src/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <system_error>

namespace stitch::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kEraseLine = "\r\x1B[K";

std::string minutes_and_seconds(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

Progress::Progress(std::string label) : label_(std::move(label)) {
  if (isatty(STDERR_FILENO) == 0) return;
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { show_until_stopped(stop); });
  } catch (const std::system_error&) {
    return;  // With no thread to spare, the work goes on without a progress bar.
  }
}

void Progress::update(std::uint64_t done, std::uint64_t total) {
  if (done_ == 0) done_before_ = done - std::min<std::uint64_t>(done, 1);
  total_ = total;
  done_ = done;
}

void Progress::show_until_stopped(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  const auto is_stopped_within = [&](std::chrono::milliseconds time) {
    return alarm.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };
  if (is_stopped_within(400ms)) return;
  do {
    std::fputs((kEraseLine + line()).c_str(), stderr);
  } while (!is_stopped_within(200ms));
  std::fputs(kEraseLine, stderr);
}

std::string Progress::line() const {
  const double elapsed =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const std::uint64_t done = done_;
  const std::uint64_t total = total_;
  if (done == 0 || done > total) return fmt::format("{} {}", label_, minutes_and_seconds(elapsed));

  constexpr std::size_t kBarWidth = 24;
  const double fraction = static_cast<double>(done) / static_cast<double>(total);
  const std::string bar(static_cast<std::size_t>(fraction * kBarWidth), '#');
  const double pace =
      elapsed / static_cast<double>(std::max<std::uint64_t>(done - done_before_, 1));
  return fmt::format("{} [{:<{}}] {}/{}, {} left", label_, bar, kBarWidth, done, total,
                     minutes_and_seconds(pace * static_cast<double>(total - done)));
}

}  // namespace stitch::cli
