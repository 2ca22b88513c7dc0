#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

namespace stitch::support {

/// Shows on standard error, if that is a terminal, how work that takes a while is going: the time
/// so far, and a bar once `update` has been called. It leaves nothing behind. Any thread may use
/// it.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);

  /// `detail` stands after the counts.
  void update(std::uint64_t done, std::uint64_t total, std::string detail = "");
  /// Writes a line that stays, above the bar, whether or not standard error is a terminal.
  void print(std::string line);

 private:
  using Clock = std::chrono::steady_clock;
  struct Report {
    std::uint64_t done = 0;
    Clock::time_point time = Clock::now();
  };

  void show_until_stopped(const std::stop_token& stop);
  void show(const std::string& text);
  [[nodiscard]] std::string text() const;

  std::mutex mutex_;
  std::string label_;
  std::string detail_;
  std::string shown_;
  std::uint64_t total_ = 0;
  Report first_;
  Report last_;
  std::jthread thread_;
};

}  // namespace stitch::support
