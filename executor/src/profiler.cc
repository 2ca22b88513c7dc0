#include "executor/src/profiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/host/float_mode.h"

namespace stitch {
namespace {

constexpr std::size_t kMaxEvents = 100'000;

// Steps hold users' names.
std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_special = c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ';
    quoted += is_special ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace

detail::Profiler::Timer::~Timer() {
  using Seconds = std::chrono::duration<double>;
  const double seconds = Seconds(Clock::now() - start_).count();
  Profile::Total& total = profiler_.totals_[step_];
  total.seconds += seconds - std::exchange(profiler_.children_, outer_children_ + seconds);
  ++total.runs;
  profiler_.events_.push_back(
      {std::move(step_), Seconds(start_ - profiler_.origin_).count(), seconds});
  if (profiler_.events_.size() > kMaxEvents) profiler_.events_.pop_front();
}

Profile detail::Profiler::profile() const {
  Profile profile{{events_.begin(), events_.end()}};
  for (const auto& [step, total] : totals_)
    profile.totals.push_back({step, total.seconds, total.runs});
  std::ranges::stable_sort(profile.totals, std::greater(), &Profile::Total::seconds);
  return profile;
}

std::string Profile::table() const {
  const support::StandardFloatMode float_mode;
  std::string text = fmt::format("{:>12}  {:>8}  step\n", "total ms", "runs");
  double sum = 0;
  for (const auto& [step, seconds, runs] : totals) {
    text += fmt::format("{:>12.3f}  {:>8}  {}\n", seconds * 1e3, runs, step);
    sum += seconds;
  }
  return text + fmt::format("{:>12.3f}  {:>8}  in all\n", sum * 1e3, "");
}

std::string Profile::chrome_trace() const {
  const support::StandardFloatMode float_mode;
  std::string json = R"({"traceEvents": [)";
  for (const Event& event : events) {
    json += fmt::format(
        R"({}{{"name": {}, "ph": "X", "pid": 1, "tid": 1, "ts": {:.3f}, "dur": {:.3f}}})",
        &event == events.data() ? "\n" : ",\n", json_string(event.step), event.start_seconds * 1e6,
        event.seconds * 1e6);
  }
  return json + "\n]}\n";
}

}  // namespace stitch
