#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <utility>

#include "cache/src/lru_store.h"
#include "executor/src/pinned/cache_settings.h"
#include "executor/src/pinned/pinned_values.h"
#include "executor/src/request.h"
#include "graph/src/apply.h"
#include "graph/src/lists.h"
#include "support/host/float_mode.h"

namespace stitch {
namespace detail {

/// Everything behind a Session and its Callables.
class SessionState {
 public:
  SessionState(const Graph& session_graph, const SessionOptions& options)
      : graph(session_graph), context(options), stored(*context.stored) {}

  /// Throws GraphError if the node is not in this session's graph.
  [[nodiscard]] const Node& resolve(std::string_view call, const Value& value) const {
    const Node& node = node_of(value);
    if (node.store != &ValueAccess::store(graph)) {
      throw GraphError(
          fmt::format("{}: {} belongs to another graph than this session's", call, describe(node)));
    }
    return node;
  }

  [[nodiscard]] const Node& resolve(std::string_view call, const NodeRef& ref) const {
    return ref.name_.empty() ? resolve(call, ref.value_) : node_of(graph.find(ref.name_));
  }

  /// The most recently used plans are kept.
  std::shared_ptr<Request> request_for(Signature signature) {
    const support::StandardFloatMode float_mode;
    if (const std::shared_ptr<Request>* found = requests_.find(signature)) {
      ++context.statistics.plans_reused;
      return *found;
    }
    auto request = std::make_shared<Request>(signature, context);
    return requests_.insert(std::move(signature), std::move(request));
  }

  /// Comes before planning, so that a cancellation which arrives meanwhile is kept.
  void begin_run() {
    require_idle("run");
    context.is_cancelled.store(false, std::memory_order_relaxed);
  }

  /// The results may be on a GPU.
  void run(Request& request, std::span<const Array> feeds, std::vector<Array>& results) {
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

  void bring_to_host(std::span<Array> results) const {
    for (Array& result : results) result = context.on_host(result);
  }

  void invalidate(const std::function<bool(const Node& root)>& is_chosen) const {
    require_idle("invalidate");
    context.pinned->invalidate(is_chosen);
  }

  /// Throws if called from within a run, as by a user's op.
  void require_idle(std::string_view call) const {
    if (!is_running_) return;
    throw Error(
        fmt::format("{}: the session is in the middle of a run; use another Session in callbacks "
                    "and other threads",
                    call));
  }

  const Graph graph;
  RunContext context;
  StoredValues& stored;

 private:
  static constexpr std::size_t kMaxPlans = 64;
  struct SignatureHash {
    std::size_t operator()(const Signature& signature) const {
      std::size_t hash = signature.fetches.size();
      for (const Node* fetch : signature.fetches) hash = hash_combine(hash, fetch->id);
      for (const FedNode& feed : signature.feeds) hash = hash_combine(hash, feed.node->id);
      return hash;
    }
  };

  LruStore<Signature, std::shared_ptr<Request>, SignatureHash> requests_{kMaxPlans};
  bool is_running_ = false;
};

}  // namespace detail

using namespace detail;

namespace {

std::vector<const Node*> resolve_all(std::string_view call, const SessionState& session,
                                     const std::vector<NodeRef>& refs) {
  return transformed(refs, [&](const NodeRef& ref) { return &session.resolve(call, ref); });
}

// A Variable handle can come to point elsewhere, as by `variable += 1`.
const Node& resolve_variable(std::string_view call, const SessionState& session,
                             const Value& value) {
  const Node& node = session.resolve(call, value);
  if (!node.is(kVariable)) {
    throw GraphError(fmt::format("{}: {} is not a variable; was its handle given another value?",
                                 call, describe(node)));
  }
  return node;
}

const Node& resolve_placeholder(std::string_view call, const SessionState& session,
                                const NodeRef& ref) {
  session.require_idle(call);
  const Node& node = session.resolve(call, ref);
  if (!node.is(kPlaceholder)) {
    throw GraphError(fmt::format("{}: {} is not a placeholder; use set() for a variable, or a feed",
                                 call, describe(node)));
  }
  return node;
}

void require_destinations(std::span<const Array> results,
                          std::span<const std::span<std::byte>> destinations) {
  if (destinations.size() != results.size()) {
    throw FeedError(fmt::format("run_into: got {} buffers for {} results; give one for each",
                                destinations.size(), results.size()));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (destinations[i].size() == results[i].byte_count()) continue;
    throw ShapeError(
        fmt::format("run_into: result {} is {} {} and needs {} bytes, but its buffer has {}", i,
                    to_string(results[i].dtype()), to_string(results[i].shape()),
                    results[i].byte_count(), destinations[i].size()));
  }
}

// Gives the fetches, wherever they are.
std::span<Array> run_call(SessionState* session, Request* request, std::span<const Array> inputs,
                          std::vector<Array>& results) {
  if (session == nullptr) throw Error("this Callable was moved from");
  session->begin_run();
  // The inputs may be the last results, which the run is about to replace.
  const bool feeds_back = !inputs.empty() && std::less_equal()(results.data(), inputs.data()) &&
                          std::less()(inputs.data(), results.data() + results.size());
  const std::vector<Array> kept = feeds_back ? std::exchange(results, {}) : std::vector<Array>();
  session->run(*request, inputs, results);
  return std::span(results).first(request->signature().fetches.size());
}

// A request refers to its session to the last, in whatever order a Callable lets go of the two.
std::shared_ptr<Request> outlived_by(const std::shared_ptr<SessionState>& session,
                                     std::shared_ptr<Request> request) {
  struct Both {
    std::shared_ptr<SessionState> session;
    std::shared_ptr<Request> request;
  };
  const auto both = std::make_shared<Both>(Both{session, std::move(request)});
  return {both, both->request.get()};
}

}  // namespace

Callable::Callable(std::shared_ptr<SessionState> session, std::shared_ptr<Request> request)
    : session_(std::move(session)), request_(outlived_by(session_, std::move(request))) {}

std::span<const Array> Callable::operator()(std::span<const Array> inputs) {
  const std::span<Array> fetches = run_call(session_.get(), request_.get(), inputs, results_);
  if (session_->context.accelerator != nullptr) session_->bring_to_host(fetches);
  return fetches;
}

void Callable::run_into(std::span<const Array> inputs,
                        std::span<const std::span<std::byte>> results) {
  const std::span<const Array> computed =
      run_call(session_.get(), request_.get(), inputs, results_);
  require_destinations(computed, results);
  Accelerator* accelerator = session_->context.accelerator.get();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::span<std::byte> to = results[i];
    if (to.empty()) continue;
    if (accelerator == nullptr) {
      std::memcpy(to.data(), computed[i].data(), to.size());
    } else {
      accelerator->copy(computed[i], to.data(),
                        accelerator->side_of("run_into", to.data(), to.size()));
      accelerator->finish();
    }
  }
}

std::string Callable::plan() const {
  if (session_ == nullptr) throw Error("this Callable was moved from");
  return request_->describe();
}

Session::Session(const Graph& graph, const SessionOptions& options) {
  const support::StandardFloatMode float_mode;
  state_ = std::make_shared<SessionState>(graph, options);
}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

SessionState& Session::state() const {
  if (state_ == nullptr) throw Error("this Session was moved from");
  return *state_;
}

const Graph& Session::graph() const { return state().graph; }

void Session::set(const Variable& variable, const Array& value) {
  state().require_idle("set");
  const Node& node = resolve_variable("set", *state_, variable);
  Array converted;
  const Array* fitting = fitted("set", node, value, converted);
  const RunContext& context = state_->context;
  if (!value.is_on_device())
    return state_->stored.store(state_->stored.entry(node), fitting->owned());
  context.require_reachable("set", value);
  const Array copy = node.shape().is_scalar() ? context.on_host(value) : context.owned(value);
  context.finish_queued_work();
  state_->stored.store(state_->stored.entry(node), copy);
}

Array Session::get(const Variable& variable) const {
  const Node& node = resolve_variable("get", state(), variable);
  return state_->context.on_host(state_->stored.entry(node).value);
}

void Session::set(std::string_view name, const Array& value) {
  set(Variable(graph().find(name)), value);
}

Array Session::get(std::string_view name) const { return get(Variable(graph().find(name))); }

void Session::bind(const NodeRef& placeholder, const Array& value) {
  const Node& node = resolve_placeholder("bind", state(), placeholder);
  state_->context.require_reachable("bind", value);
  Array converted;
  state_->stored.store(state_->stored.entry(node), *fitted("bind", node, value, converted));
}

void Session::touch(const NodeRef& placeholder) {
  const Node& node = resolve_placeholder("touch", state(), placeholder);
  StoredValues::Entry& entry = state_->stored.entry(node);
  if (!entry.has_value) {
    throw FeedError(fmt::format("touch: {} is not bound; bind() it first", describe(node)));
  }
  if (!entry.value.is_view() && entry.value.size() > 0) {
    throw FeedError(
        fmt::format("touch: {} is bound to a copy, which cannot have changed; bind an Array::view, "
                    "or bind() the new values",
                    describe(node)));
  }
  entry.version = state_->context.new_version();
}

std::vector<Array> Session::run(const NodeRefs& fetches, const std::vector<Feed>& feeds) {
  state().begin_run();
  Signature signature{.fetches = resolve_all("run", *state_, fetches.list_)};
  for (const Feed& feed : feeds) {
    signature.feeds.push_back({&state_->resolve("run", feed.node), feed.is_reuse});
  }
  std::vector<Array> results;
  state_->run(*state_->request_for(std::move(signature)), transformed(feeds, &Feed::value),
              results);
  results.resize(fetches.list_.size());
  state_->bring_to_host(results);
  return results;
}

Array Session::evaluate(const NodeRef& fetch, const std::vector<Feed>& feeds) {
  return run({fetch}, feeds)[0];
}

Callable Session::compile(const NodeRefs& fetches, const NodeRefs& inputs) {
  state().require_idle("compile");
  Signature signature{.fetches = resolve_all("compile", *state_, fetches.list_)};
  for (const Node* input : resolve_all("compile", *state_, inputs.list_))
    signature.feeds.push_back({input});
  return {state_, state_->request_for(std::move(signature))};
}

Callable detail::compile_for_steady(Session& session, const std::vector<Value>& fetches,
                                    const std::vector<Value>& steady) {
  SessionState& state = session.state();
  state.require_idle("compile");
  const auto resolved = [&](const Value& value) { return &state.resolve("compile", value); };
  return {session.state_, state.request_for({.fetches = transformed(fetches, resolved),
                                             .steady = transformed(steady, resolved)})};
}

void Session::invalidate(const Value& pinned) {
  const Node& node = state().resolve("invalidate", pinned);
  if (!node.is(kPin)) {
    throw GraphError(
        fmt::format("invalidate: {} is not pinned; pass what cached() returned", describe(node)));
  }
  // Copies of the node, as vmap makes them, share its settings.
  state().invalidate(
      [&](const Node& root) { return root.attributes->extension == node.attributes->extension; });
}

void Session::invalidate(std::string_view tag) {
  state().invalidate([&](const Node& root) {
    return (!tag.empty() && root.attributes->text == tag) ||
           std::ranges::count(settings_of(root).tags, tag) > 0;
  });
}

void Session::invalidate() {
  state().invalidate([](const Node& /*root*/) { return true; });
}

void Session::cancel() { state().context.is_cancelled = true; }

SessionStatistics Session::statistics() const { return state().context.statistics; }

Profile Session::profile() const { return state().context.profiler.profile(); }

}  // namespace stitch
