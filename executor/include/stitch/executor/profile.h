#pragma once

#include <stitch/graph/export.h>

#include <string>
#include <vector>

namespace stitch {

/// The steps that a session ran while SessionOptions::profile was on.
struct STITCH_API Profile {
  struct Event {
    std::string step;  ///< As in Callable::plan.
    double start_seconds = 0;
    double seconds = 0;
  };
  /// The latest 100,000, by their ends. That of an op with bodies spans those of their steps.
  std::vector<Event> events;

  struct Total {
    std::string step;
    double seconds = 0;  ///< Without the steps of its bodies, so that the totals add up.
    std::size_t runs = 0;
  };
  /// Of all runs, the slowest step first.
  std::vector<Total> totals;

  /// For people: the totals, and their sum.
  [[nodiscard]] std::string table() const;
  /// JSON for chrome://tracing and Perfetto.
  [[nodiscard]] std::string chrome_trace() const;
};

}  // namespace stitch
