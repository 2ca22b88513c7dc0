#include "support/progress/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <system_error>

namespace stitch::support {
namespace {

std::string minutes_and_seconds(std::chrono::duration<double> time) {
  const double whole = std::floor(time.count());
  return fmt::format("{:.0f}:{:02.0f}", std::floor(whole / 60), std::fmod(whole, 60));
}

}  // namespace

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {
  if (isatty(STDERR_FILENO) == 0) return;
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { show_until_stopped(stop); });
  } catch (const std::system_error&) {
    return;  // With no thread to spare, the work goes on without a progress bar.
  }
}

void ProgressBar::update(std::uint64_t done, std::uint64_t total, std::string detail) {
  const std::lock_guard lock(mutex_);
  // The pace is measured from the first report. The work before it includes compiling, and may have
  // been done by an earlier run that this one resumes.
  if (total_ == 0 || done < last_.done) first_ = {done};
  last_ = {done};
  total_ = total;
  detail_ = std::move(detail);
}

void ProgressBar::print(std::string line) {
  // A user's name in the line must not steer the terminal.
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  const std::lock_guard lock(mutex_);
  show("");
  std::fputs((line + '\n').c_str(), stderr);
}

void ProgressBar::show_until_stopped(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  std::condition_variable_any alarm;
  // The first wait is longer, so that quick work shows nothing.
  for (std::chrono::milliseconds wait(400);
       !alarm.wait_for(lock, stop, wait, [&] { return stop.stop_requested(); });
       wait = std::chrono::milliseconds(200)) {
    show(text());
  }
  show("");
}

void ProgressBar::show(const std::string& text) {
  if (text != shown_) std::fputs(("\r\x1B[K" + text).c_str(), stderr);
  shown_ = text;
}

std::string ProgressBar::text() const {
  if (last_.done <= first_.done || last_.done > total_) {
    return fmt::format("{} {}", label_, minutes_and_seconds(Clock::now() - first_.time));
  }
  constexpr std::size_t kWidth = 24;
  const double fraction = static_cast<double>(last_.done) / static_cast<double>(total_);
  const std::string bar(static_cast<std::size_t>(fraction * kWidth), '#');
  const auto pace = (last_.time - first_.time) / static_cast<double>(last_.done - first_.done);
  return fmt::format("{} [{:<{}}] {}/{}, {}{}{} left", label_, bar, kWidth, last_.done, total_,
                     detail_, detail_.empty() ? "" : ", ",
                     minutes_and_seconds(pace * static_cast<double>(total_ - last_.done)));
}

}  // namespace stitch::support
