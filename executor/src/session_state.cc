#include "executor/src/session_state.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "support/host/float_mode.h"

namespace stitch::detail {

const Node& SessionState::resolve(std::string_view call, const Value& value) const {
  const Node& node = node_of(value);
  if (node.store != &ValueAccess::store(graph)) {
    throw GraphError(
        fmt::format("{}: {} belongs to another graph than this session's", call, describe(node)));
  }
  return node;
}

const Node& SessionState::resolve(std::string_view call, const NodeRef& ref) const {
  return ref.name_.empty() ? resolve(call, ref.value_) : node_of(graph.find(ref.name_));
}

std::shared_ptr<Request> SessionState::request_for(Signature signature) {
  const support::StandardFloatMode float_mode;
  if (const std::shared_ptr<Request>* found = requests_.find(signature)) {
    ++context.statistics.plans_reused;
    return *found;
  }
  auto request = std::make_shared<Request>(signature, context, stored);
  return requests_.insert(std::move(signature), std::move(request));
}

std::size_t SessionState::SignatureHash::operator()(const Signature& signature) const {
  std::size_t hash = signature.fetches.size();
  for (const Node* fetch : signature.fetches) hash = hash_combine(hash, fetch->id);
  for (const FedNode& feed : signature.feeds) hash = hash_combine(hash, feed.node->id);
  return hash;
}

void SessionState::run(Request& request, std::span<const Array> feeds,
                       std::vector<Array>& results) {
  const support::StandardFloatMode float_mode;
  for (const Array& feed : feeds) {
    if (feed.is_on_device()) context.require_reachable("feed", feed);
  }
  is_running_ = true;
  try {
    request.run(feeds, results);
    if (context.accelerator != nullptr) context.accelerator->end_run();
  } catch (...) {
    is_running_ = false;
    // Queued work may read the caller's memory. A fault in it came before this error.
    context.finish_queued_work();
    throw;
  }
  is_running_ = false;
}

void SessionState::bring_to_host(std::span<Array> results) const {
  for (Array& result : results) result = context.on_host(result);
}

void SessionState::throw_busy(std::string_view call) {
  throw Error(
      fmt::format("{}: the session is in the middle of a run; use another Session in callbacks and "
                  "other threads",
                  call));
}

}  // namespace stitch::detail
