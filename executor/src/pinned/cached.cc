#include "executor/src/pinned/cache_settings.h"
#include "graph/src/held_by_graph.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/rows.h"

namespace stitch {

using namespace detail;

namespace {

void require_no_assignment(const Node& value) {
  // An inner pin has been checked.
  const auto is_unchecked = [](const Node& node, std::size_t operand) {
    return !is_pin(node) && (!node.is(kGate) || operand != 1);
  };
  for (const Node* node : ancestors(std::array{&value}, is_unchecked)) {
    if (!node->is(kAssign) && !node->is(kAssignRows)) continue;
    reject<GraphError>(
        "cached: {} needs the assignment {}, which a hit would skip; assign the cached value "
        "instead",
        describe(value), describe(*node));
  }
}

// The key may have captured Values of the graph that is to hold it.
std::shared_ptr<const CacheSettings> settings_in(const NodeStore& store,
                                                 const std::function<Key()>& key,
                                                 const CacheOptions& options) {
  // NOLINTNEXTLINE(misc-const-correctness): the copies of handles change it.
  HeldByGraph held(store);
  auto settings = std::make_shared<CacheSettings>(key, options.tags);
  settings->needs_graph = held.is_used();
  return settings;
}

}  // namespace

Value cached(const Operand& value, std::function<Key()> key, const CacheOptions& options) {
  const CallSite site(value);
  const Value& source = require_value("cached", value);
  require_no_assignment(node_of(source));
  const auto settings = settings_in(*node_of(source).store, std::exchange(key, {}), options);
  return apply_op(kPin, {source}, with({.text = options.name, .extension = settings}));
}

}  // namespace stitch
