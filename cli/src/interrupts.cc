#include "cli/src/interrupts.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>

namespace stitch::cli {
namespace {

// `timeout` and launchers pass one Ctrl-C on both to the process and to its group. Those two arrive
// within this time.
constexpr std::int64_t kSameRequestMs = 250;
constexpr std::int64_t kNever = -1;

std::atomic<std::int64_t> first_signal_ms = kNever;

void handle(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
  std::int64_t first = kNever;
  if (first_signal_ms.compare_exchange_strong(first, now)) return;
  if (signal != SIGINT || now - first < kSameRequestMs) return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = handle;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool is_interrupted() { return first_signal_ms != kNever; }

}  // namespace stitch::cli
