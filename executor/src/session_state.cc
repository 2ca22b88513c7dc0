#include "executor/src/session_state.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

namespace stitch::detail {
namespace {

constexpr std::size_t kMaxPlans = 64;

}  // namespace

const Node& SessionState::resolve(std::string_view call, const Value& value) const {
  const Node& node = node_of(value);
  if (node.store != &ValueAccess::store(graph)) {
    throw GraphError(
        fmt::format("{}: {} belongs to another graph than this session's", call, describe(node)));
  }
  return node;
}

const Node& SessionState::resolve(std::string_view call, const NodeRef& ref) const {
  return ref.name.empty() ? resolve(call, ref.value) : node_of(graph.find(ref.name));
}

std::shared_ptr<Request> SessionState::request_for(Signature signature) {
  const auto found = std::ranges::find(requests_, signature, &Request::signature);
  if (found != requests_.end()) {
    ++context.statistics.plans_reused;
    requests_.splice(requests_.begin(), requests_, found);
  } else {
    requests_.push_front(std::make_shared<Request>(std::move(signature), context, stored));
    if (requests_.size() > kMaxPlans) requests_.pop_back();
  }
  return requests_.front();
}

void SessionState::run(Request& request, std::span<const Array> feeds,
                       std::vector<Array>& results) {
  is_running_ = true;
  try {
    request.run(feeds, results);
  } catch (...) {
    is_running_ = false;
    throw;
  }
  is_running_ = false;
}

void SessionState::throw_busy(std::string_view call) {
  throw Error(
      fmt::format("{}: the session is in the middle of a run; use another Session in callbacks and "
                  "other threads",
                  call));
}

}  // namespace stitch::detail
