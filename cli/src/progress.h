#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

namespace stitch::cli {

/// Shows on standard error, if that is a terminal, how work that takes a while is going: the time
/// so far, and a bar once `update` has been called. It leaves nothing behind.
class Progress {
 public:
  explicit Progress(std::string label);

  /// Any thread may call it.
  void update(std::uint64_t done, std::uint64_t total);

 private:
  void show_until_stopped(const std::stop_token& stop);
  [[nodiscard]] std::string line() const;

  std::string label_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<std::uint64_t> total_ = 0;
  std::atomic<std::uint64_t> done_before_ = 0;  // By the run that this one resumes.
  std::jthread thread_;
};

/// Returns `work()`, showing the time that it takes.
template <class Work>
auto with_progress(std::string label, Work work) {
  const Progress progress(std::move(label));
  return work();
}

}  // namespace stitch::cli
