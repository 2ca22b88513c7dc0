#include "graph/src/stop_check.h"

#include <stitch/graph/embedding.h>
#include <stitch/graph/error.h>

#include <utility>

namespace stitch {
namespace {

thread_local const std::function<bool()>* innermost_check = nullptr;

}  // namespace

StopCheck::StopCheck(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)),
      outer_(std::exchange(innermost_check, should_stop_ ? &should_stop_ : nullptr)) {}

StopCheck::~StopCheck() { innermost_check = outer_; }

bool detail::has_stop_check() { return innermost_check != nullptr; }

void detail::throw_if_asked_to_stop() {
  if (innermost_check != nullptr && (*innermost_check)())
    throw Cancelled("the work was stopped on request");
}

}  // namespace stitch
