#pragma once

#include <stitch/executor/profile.h>

#include <chrono>
#include <list>
#include <map>
#include <utility>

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
    double outer_children_ = std::exchange(profiler_.children_, 0);
    Clock::time_point start_ = Clock::now();
  };

  [[nodiscard]] Profile profile() const;

 private:
  Clock::time_point origin_ = Clock::now();
  std::list<Profile::Event> events_;
  std::map<std::string, Profile::Total> totals_;
  /// The time so far of the events inside the one that is being timed.
  double children_ = 0;
};

}  // namespace stitch::detail
