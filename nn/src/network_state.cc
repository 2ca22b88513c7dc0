#include "nn/src/network_state.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/assign_once.h>
#include <stitch/ops/effects.h>

#include <algorithm>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"
#include "support/host/local_state.h"
#include "support/text/suggestion.h"

namespace stitch::nn::detail {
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

}  // namespace

std::uint64_t hash_of(std::string_view path, std::uint64_t seed) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char letter : fmt::format("{}:{}", seed, path)) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
  }
  return hash;
}

std::vector<Variable> NetworkState::variables(Kind kind) const {
  std::vector<Variable> found;
  for (const Stored& one : stored_) {
    if (one.kind == kind) found.push_back(one.variable);
  }
  return found;
}

Applied NetworkState::apply_model(const Values& inputs, const ApplyOptions& options) {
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

Values NetworkState::apply_sublayer(Call& parent, const Layer& layer, const Values& stack) {
  const int number = parent.sublayer_counts[layer.name()]++;
  const std::string step = "/" + layer.name() + (number > 0 ? fmt::format("_{}", number) : "");
  const std::string& home = homes_.try_emplace(layer.node_, parent.home + step).first->second;
  Call call{parent.pass, layer, parent.place + step, home};
  return build(call, stack);
}

Values NetworkState::build(Call& call, const Values& stack) const {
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

void NetworkState::require_own(const Values& values, std::string_view what) const {
  for (const Value& value : values) {
    if (!value.empty() && value.graph() == graph_) continue;
    throw GraphError(fmt::format("{} is empty, or not of the network's graph", what));
  }
}

Value NetworkState::read(Call& call, Kind kind, const std::string& name, const Shape& shape,
                         DType dtype, const Initializer& initializer) {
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

  if (!positions_.contains(path)) {
    if (!initializer) throw GraphError(fmt::format("'{}' needs an initializer", name));
    constexpr std::int64_t kMaxElements = std::int64_t{1} << 32U;
    if (shape.element_count() > kMaxElements - element_count_) {
      throw ShapeError(fmt::format("with '{}' of shape {}, the model has over {} weights", name,
                                   to_string(shape), kMaxElements));
    }
    const Array initial = initializer(shape, dtype, hash_of(path, seed_));
    require_type(initial, "its initializer gave", name, shape, dtype);
    stored_.push_back({path, kind, graph_.variable(path, initial)});
    positions_[path] = stored_.size() - 1;
    element_count_ += shape.element_count();
  }
  Stored& found = stored_[positions_.at(path)];
  if (found.owner.expired()) found.owner = call.layer.node_;
  if (found.owner.lock() != call.layer.node_ || found.kind != kind) {
    throw GraphError(fmt::format("the path '{}' has another use; give the layer a name", path));
  }
  require_type(found.variable, "its first use made", name, shape, dtype);
  return found.variable;
}

Value NetworkState::read_local(Call& call, const std::string& name, const Shape& shape, DType dtype,
                               const Initializer& initializer) {
  const std::string path = call.home + "/" + name;
  std::vector<std::string>& places = places_[path];
  const auto index =
      static_cast<std::size_t>(std::ranges::find(places, call.place) - places.begin());
  if (index == places.size()) places.push_back(call.place);

  const std::map<std::string, Value>& supplied = call.pass.options.weights;
  const bool falls_back =
      supplied.contains(path) && !supplied.contains(support::path_at_place(path, index + 1));
  const std::string& own = call.local_names[name] =
      support::path_at_place(name, falls_back ? 1 : index + 1);
  return read(call, Kind::kState, own, shape, dtype, initializer);
}

void NetworkState::update(Call& call, const std::string& name, const Value& value) {
  const auto local = call.local_names.find(name);
  const std::string path =
      call.home + "/" + (local == call.local_names.end() ? name : local->second);
  if (call.pass.options.weights.contains(path)) return;
  const auto position = positions_.find(path);
  if (position == positions_.end() || stored_[position->second].kind != Kind::kState) {
    throw GraphError(fmt::format("it has no state '{}' to update; ask for it first", name));
  }
  const Variable& variable = stored_[position->second].variable;
  require_own({value}, "an update");
  require_type(value, "the update is", name, variable.shape(), variable.dtype());
  if (local != call.local_names.end()) call.pass.local_updates[path] = call.pass.updated.size();
  call.pass.updated.push_back(variable);
  call.pass.updates.push_back(value);
}

}  // namespace stitch::nn::detail
