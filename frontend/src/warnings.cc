#include <fmt/format.h>
#include <stitch/frontend/warnings.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "frontend/src/warn.h"

namespace stitch {
namespace {

struct Warnings {
  std::mutex mutex;
  WarningHandler handler = [](std::string_view message) {
    std::fputs(fmt::format("stitch: warning: {}\n", message).c_str(), stderr);
  };
};

Warnings& warnings() {
  static Warnings instance;
  return instance;
}

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(warnings().mutex);
  return std::exchange(warnings().handler, std::move(handler));
}

void detail::warn(std::string_view message) {
  std::unique_lock lock(warnings().mutex);
  const WarningHandler handler = warnings().handler;
  lock.unlock();
  if (handler) handler(message);
}

}  // namespace stitch
