#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "executor/src/pinned/cache_settings.h"
#include "executor/src/pinned/pinned_values.h"
#include "executor/src/session_state.h"

namespace stitch {

using namespace detail;

namespace {

PinnedValues& pinned_values(const SessionState& session) {
  session.require_idle("invalidate");
  return *session.context.pinned;
}

}  // namespace

void Session::invalidate(const Value& pinned) {
  const Node& node = state().resolve("invalidate", pinned);
  if (!node.is(kPin)) {
    throw GraphError(
        fmt::format("invalidate: {} is not pinned; pass what cached() returned", describe(node)));
  }
  // Copies of the node, as vmap makes them, share its settings.
  pinned_values(state()).invalidate(
      [&](const Node& root) { return root.attributes->extension == node.attributes->extension; });
}

void Session::invalidate(std::string_view tag) {
  pinned_values(state()).invalidate([&](const Node& root) {
    return (!tag.empty() && root.attributes->text == tag) ||
           std::ranges::count(settings_of(root).tags, tag) > 0;
  });
}

void Session::invalidate() {
  pinned_values(state()).invalidate([](const Node& /*root*/) { return true; });
}

}  // namespace stitch
