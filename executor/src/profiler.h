#pragma once

#include <stitch/executor/profile.h>

#include <chrono>
#include <list>

namespace stitch::detail {

class Profiler {
 public:
  using Clock = std::chrono::steady_clock;

  /// Records its own lifetime as one event.
  class Timer {
   public:
    Timer(Profiler& profiler, std::string step) : profiler_(profiler), step_(std::move(step)) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

   private:
    Profiler& profiler_;
    std::string step_;
    Clock::time_point start_ = Clock::now();
  };

  [[nodiscard]] Profile profile() const { return {{events_.begin(), events_.end()}}; }

 private:
  Clock::time_point origin_ = Clock::now();
  std::list<Profile::Event> events_;
};

}  // namespace stitch::detail
