#include "nn/src/network.h"

#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/assign_once.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/random.h>

#include <algorithm>
#include <set>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"
#include "support/host/local_state.h"
#include "support/text/suggestion.h"

namespace stitch::nn {
namespace detail {

// One call of Network::apply.
struct Pass {
  NetworkState& network;
  const ApplyOptions& options;
  std::set<std::string> paths_read;
  // The states to update, and their new values.
  std::vector<Variable> updated;
  Values updates;
  // By the path of a local state, the position of its last update.
  std::map<std::string, std::size_t> local_updates;
};

// One application of a layer.
struct Call {
  Pass& pass;
  const Layer& layer;
  // Its path, for messages and random keys.
  std::string place;
  // The path of its weights, which is another if it is shared.
  std::string home;
  std::map<std::string, int> sublayer_counts;
  std::int64_t key_count = 0;
  // The local state that it has asked for: from the layer's name for it to that of this place.
  std::map<std::string, std::string> local_names;
};

enum class Kind : std::uint8_t { kWeight, kState };

namespace {

// Puts the path of the innermost layer before the message. It drops a source line that points into
// this library, which would tell the user nothing.
template <class E>
[[noreturn]] void rethrow_at(const std::string& place, const E& error) {
  std::string_view message = error.what();
  if (message.starts_with(place + "/")) throw;
  const std::size_t line = message.rfind(" (at ");
  if (message.find("nn/src/", line) != std::string_view::npos) message = message.substr(0, line);
  throw E(fmt::format("{}: {}", place, message));
}

Value as_supplied(const Value& value, const std::string& name, const Shape& shape, DType dtype) {
  if (value.shape() != shape) {
    throw ShapeError(fmt::format("it needs '{}' of shape {}, but was given {}", name,
                                 to_string(shape), type_of(value)));
  }
  return value.dtype() == dtype ? value : cast(value, dtype);
}

template <class Typed>
void require_type(const Typed& found, std::string_view source, const std::string& name,
                  const Shape& shape, DType dtype) {
  if (found.shape() == shape && found.dtype() == dtype) return;
  const std::string message =
      fmt::format("it needs '{}' of {} {}, but {} {}", name, to_string(dtype), to_string(shape),
                  source, type_of(found));
  if (found.shape() == shape) throw TypeError(message);
  throw ShapeError(message);
}

// A network that is applied twice has only one set of local state, such as running means. Updates
// from both applications would mix the statistics of different inputs, so a run that has both is
// refused.
Value assign_local(const Variable& state, const Value& value) {
  return stitch::detail::assign_once(
      state, value,
      fmt::format("one run updates '{}' from two applications of its network, so one of them would "
                  "not evaluate as it trained; apply Parallel({{model, model}}) once, which keeps "
                  "state for each place, or apply the model once to the joined batch",
                  state.name()));
}

void require_all_read(const Pass& pass) {
  for (const auto& [path, value] : pass.options.weights) {
    if (pass.paths_read.contains(path)) continue;
    const std::vector<std::string_view> known(pass.paths_read.begin(), pass.paths_read.end());
    throw GraphError(fmt::format("the model has no weight or state '{}'; {}", path,
                                 known.empty() ? "it has none" : support::suggestion(path, known)));
  }
}

// FNV-1a. Initial weights and dropout rest on it, so it never changes.
std::uint64_t hash_of(std::string_view path, std::uint64_t seed) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char letter : fmt::format("{}:{}", seed, path)) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
  }
  return hash;
}

}  // namespace

class NetworkState {
 public:
  struct Stored {
    std::string path;
    Kind kind;
    Variable variable;
    std::weak_ptr<const LayerNode> owner;
  };

  NetworkState(const Graph& own_graph, Layer model, std::uint64_t seed)
      : graph(own_graph), model_(std::move(model)), seed_(seed) {}

  static Pass& pass_of(const Context& context) { return context.call_.pass; }

  [[nodiscard]] std::vector<Variable> variables(Kind kind) const {
    std::vector<Variable> found;
    for (const Stored& one : stored) {
      if (one.kind == kind) found.push_back(one.variable);
    }
    return found;
  }

  Applied apply_model(const Values& inputs, const ApplyOptions& options) {
    const support::StandardFloatMode float_mode;
    for (const auto& [path, value] : options.weights) require_own({value}, "'" + path + "'");
    Pass pass{*this, options};
    Call call{pass, model_, model_.name(), model_.name()};
    Applied applied{.outputs = build(call, inputs)};
    require_all_read(pass);
    std::vector<bool> is_local(pass.updates.size());
    for (const auto& [path, position] : pass.local_updates) is_local[position] = true;
    for (std::size_t i = 0; i < pass.updates.size(); ++i) {
      applied.state_updates.push_back(is_local[i] ? assign_local(pass.updated[i], pass.updates[i])
                                                  : assign(pass.updated[i], pass.updates[i]));
    }
    return applied;
  }

  Values apply_sublayer(Call& parent, const Layer& layer, const Values& stack) {
    const int number = parent.sublayer_counts[layer.name()]++;
    const std::string step = "/" + layer.name() + (number > 0 ? fmt::format("_{}", number) : "");
    const std::string& home = homes_.try_emplace(layer.node_, parent.home + step).first->second;
    Call call{parent.pass, layer, parent.place + step, home};
    return build(call, stack);
  }

  Values build(Call& call, const Values& stack) const {
    const LayerNode& node = *call.layer.node_;
    try {
      if (stack.size() < node.input_count) {
        throw ShapeError(fmt::format("it takes {} values, but the stack holds {}", node.input_count,
                                     stack.size()));
      }
      const auto rest = stack.begin() + static_cast<std::ptrdiff_t>(node.input_count);
      const Values inputs(stack.begin(), rest);
      require_own(inputs, "an input");
      Context context(call);
      Values outputs = node.build(context, inputs);
      if (outputs.size() != node.output_count) {
        throw ShapeError(
            fmt::format("it declares {} outputs, but gave {}", node.output_count, outputs.size()));
      }
      require_own(outputs, "an output");
      outputs.insert(outputs.end(), rest, stack.end());
      return outputs;
    } catch (const ShapeError& error) {
      rethrow_at(call.place, error);
    } catch (const TypeError& error) {
      rethrow_at(call.place, error);
    } catch (const GraphError& error) {
      rethrow_at(call.place, error);
    }
  }

  void require_own(const Values& values, std::string_view what) const {
    for (const Value& value : values) {
      if (!value.empty() && value.graph() == graph) continue;
      throw GraphError(fmt::format("{} is empty, or not of the network's graph", what));
    }
  }

  Value read(Call& call, Kind kind, const std::string& name, const Shape& shape, DType dtype,
             const Initializer& initializer) {
    if (!shape.is_static()) {
      throw ShapeError(fmt::format("'{}' needs a static shape, not {}", name, to_string(shape)));
    }
    if (!is_floating(dtype)) {
      throw TypeError(fmt::format("'{}' must be floating-point, not {}", name, to_string(dtype)));
    }
    const std::string path = call.home + "/" + name;
    call.pass.paths_read.insert(path);
    const std::map<std::string, Value>& supplied = call.pass.options.weights;
    if (supplied.contains(path)) return as_supplied(supplied.at(path), name, shape, dtype);

    if (!positions.contains(path)) {
      if (!initializer) throw GraphError(fmt::format("'{}' needs an initializer", name));
      constexpr std::int64_t kMaxElements = std::int64_t{1} << 32U;
      if (shape.element_count() > kMaxElements - element_count_) {
        throw ShapeError(fmt::format("with '{}' of shape {}, the model has over {} weights", name,
                                     to_string(shape), kMaxElements));
      }
      const Array initial = initializer(shape, dtype, hash_of(path, seed_));
      require_type(initial, "its initializer gave", name, shape, dtype);
      stored.push_back({path, kind, graph.variable(path, initial)});
      positions[path] = stored.size() - 1;
      element_count_ += shape.element_count();
    }
    Stored& found = stored[positions.at(path)];
    if (found.owner.expired()) found.owner = call.layer.node_;
    if (found.owner.lock() != call.layer.node_ || found.kind != kind) {
      throw GraphError(fmt::format("the path '{}' has another use; give the layer a name", path));
    }
    require_type(found.variable, "its first use made", name, shape, dtype);
    return found.variable;
  }

  Graph graph;
  std::vector<Stored> stored;                    // In the order of their making.
  std::map<std::string, std::size_t> positions;  // In `stored`, by path.
  // By the path of a local state, the places that have asked for it.
  std::map<std::string, std::vector<std::string>> places;

 private:
  Layer model_;
  std::uint64_t seed_;
  std::int64_t element_count_ = 0;
  // Weak, so that a sublayer which is made anew in each Build leaves its path to its successor.
  std::map<std::weak_ptr<const LayerNode>, std::string, std::owner_less<>> homes_;
};

Values& updates_so_far(const Context& context) { return NetworkState::pass_of(context).updates; }

}  // namespace detail

using namespace detail;

Graph Context::graph() const { return call_.pass.network.graph; }
Mode Context::mode() const { return call_.pass.options.mode; }

Value Context::weight(const std::string& name, const Shape& shape, DType dtype,
                      const Initializer& initializer) {
  return call_.pass.network.read(call_, Kind::kWeight, name, shape, dtype, initializer);
}

Value Context::state(const std::string& name, const Shape& shape, DType dtype,
                     const Initializer& initializer) {
  return call_.pass.network.read(call_, Kind::kState, name, shape, dtype, initializer);
}

Value Context::local_state(const std::string& name, const Shape& shape, DType dtype,
                           const Initializer& initializer) {
  const std::string path = call_.home + "/" + name;
  std::vector<std::string>& places = call_.pass.network.places[path];
  const std::size_t index = std::ranges::find(places, call_.place) - places.begin();
  if (index == places.size()) places.push_back(call_.place);

  const std::map<std::string, Value>& supplied = call_.pass.options.weights;
  const bool falls_back =
      supplied.contains(path) && !supplied.contains(support::path_at_place(path, index + 1));
  const std::string& own = call_.local_names[name] =
      support::path_at_place(name, falls_back ? 1 : index + 1);
  return state(own, shape, dtype, initializer);
}

void Context::update(const std::string& name, const Value& value) {
  Pass& pass = call_.pass;
  const NetworkState& network = pass.network;
  const bool is_local = call_.local_names.contains(name);
  const std::string path = call_.home + "/" + (is_local ? call_.local_names[name] : name);
  if (pass.options.weights.contains(path)) return;
  const auto found = network.positions.find(path);
  if (found == network.positions.end() || network.stored[found->second].kind != Kind::kState) {
    throw GraphError(fmt::format("it has no state '{}' to update; ask for it first", name));
  }
  const Variable& variable = network.stored[found->second].variable;
  network.require_own({value}, "an update");
  require_type(value, "the update is", name, variable.shape(), variable.dtype());
  if (is_local) pass.local_updates[path] = pass.updated.size();
  pass.updated.push_back(variable);
  pass.updates.push_back(value);
}

Value Context::random_key() {
  const Value& key = call_.pass.options.random_key;
  if (key.empty()) throw GraphError("it draws random numbers; apply it with a random_key");
  const std::uint64_t draw = hash_of(call_.place, call_.key_count++);
  return stitch::random_key(key, static_cast<std::int64_t>(draw));
}

Values Context::apply(const Layer& layer, const Values& stack) {
  return call_.pass.network.apply_sublayer(call_, layer, stack);
}

Network::Network(const Graph& graph, const Layer& model, std::uint64_t seed)
    : state_(std::make_shared<NetworkState>(graph, model, seed)) {}

Applied Network::apply(const Values& inputs, const ApplyOptions& options) {
  return state_->apply_model(inputs, options);
}

std::vector<Variable> Network::weights() const { return state_->variables(Kind::kWeight); }
std::vector<Variable> Network::state() const { return state_->variables(Kind::kState); }

std::map<std::string, Array> Network::values(const Session& session) const {
  std::map<std::string, Array> found;
  for (const auto& one : state_->stored) found[one.path] = session.get(one.variable);
  return found;
}

std::string Network::summary() const {
  std::size_t width = 0;
  for (const auto& one : state_->stored) width = std::max(width, one.path.size());
  std::string text;
  std::int64_t count = 0;
  for (const auto& [path, kind, variable, owner] : state_->stored) {
    text += fmt::format("{:{}}  {}{}\n", path, width, type_of(variable),
                        kind == Kind::kState ? " (state)" : "");
    if (kind == Kind::kWeight) count += variable.shape().element_count();
  }
  return fmt::format("{}{} weights\n", text, count);
}

Layer Frozen(const Layer& model, std::map<std::string, Array> values) {
  for (auto& [path, array] : values) array = array.owned();
  const auto build = [=](Context& context, const Values& inputs) {
    ApplyOptions options;
    for (const auto& [path, array] : values) {
      options.weights[path] = context.graph().constant(array);
    }
    NetworkState network(context.graph(), model, 0);
    Applied applied = network.apply_model(inputs, options);
    if (network.stored.empty()) return applied.outputs;
    throw GraphError(fmt::format("it has no value for '{}'", network.stored[0].path));
  };
  return {"Frozen", model.input_count(), model.output_count(), build};
}

}  // namespace stitch::nn
