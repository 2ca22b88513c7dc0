#pragma once

#include <stitch/graph/export.h>

#include <string>
#include <vector>

namespace stitch {

/// The steps that a session ran while SessionOptions::profile was on: the latest 100,000, by their
/// ends.
struct STITCH_API Profile {
  struct Event {
    std::string step;  ///< As in Callable::plan.
    double start_seconds = 0;
    double seconds = 0;
  };
  std::vector<Event> events;

  /// For people: the time and the number of runs of each step, the slowest first.
  [[nodiscard]] std::string table() const;
  /// JSON for chrome://tracing and Perfetto.
  [[nodiscard]] std::string chrome_trace() const;
};

}  // namespace stitch
