#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/graph/error.h>
#include <stitch/nn/layer.h>
#include <stitch/ops/random.h>

#include "nn/src/checks.h"
#include "nn/src/network_state.h"

namespace stitch::nn {

using detail::Kind;

namespace {

std::string checked_name(std::string name) {
  if (!name.empty() && name.find('/') == std::string::npos) return name;
  throw GraphError(fmt::format("a layer needs a name without '/', but got '{}'", name));
}

void require_function(const std::string& name, bool is_given) {
  if (!is_given) throw GraphError(fmt::format("{}: its function is empty; give one", name));
}

}  // namespace

Layer::Layer(std::string name, std::size_t input_count, std::size_t output_count, Build build)
    : name_(checked_name(std::move(name))),
      node_(std::make_shared<const detail::LayerNode>(
          detail::LayerNode{input_count, output_count, std::move(build)})) {
  require_function(name_, node_->build != nullptr);
}

Layer Layer::named(std::string name) const {
  Layer renamed = *this;
  renamed.name_ = checked_name(std::move(name));
  return renamed;
}

const std::string& Layer::name() const { return name_; }
std::size_t Layer::input_count() const { return node_->input_count; }
std::size_t Layer::output_count() const { return node_->output_count; }

Layer Fn(std::string name, std::function<Value(const Value&)> function) {
  require_function(name, function != nullptr);
  return {std::move(name), 1, 1, [function = std::move(function)](Context&, const Values& inputs) {
            return Values{function(inputs[0])};
          }};
}

Layer Fn(std::string name, std::size_t input_count, std::size_t output_count,
         std::function<Values(const Values&)> function) {
  require_function(name, function != nullptr);
  return {std::move(name), input_count, output_count,
          [function = std::move(function)](Context&, const Values& inputs) {
            return function(inputs);
          }};
}

Graph Context::graph() const { return call_.pass.network.graph(); }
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
  return call_.pass.network.read_local(call_, name, shape, dtype, initializer);
}

void Context::update(const std::string& name, const Value& value) {
  call_.pass.network.update(call_, name, value);
}

Value Context::random_key() {
  const Value& key = call_.pass.options.random_key;
  if (key.empty()) throw GraphError("it draws random numbers; apply it with a random_key");
  const std::uint64_t draw = detail::hash_of(call_.place, call_.key_count++);
  return stitch::random_key(key, static_cast<std::int64_t>(draw));
}

Values Context::apply(const Layer& layer, const Values& stack) {
  return call_.pass.network.apply_sublayer(call_, layer, stack);
}

Network::Network(const Graph& graph, const Layer& model, std::uint64_t seed)
    : state_(std::make_shared<detail::NetworkState>(graph, model, seed)) {}

Applied Network::apply(const Values& inputs, const ApplyOptions& options) {
  return state_->apply_model(inputs, options);
}

std::vector<Variable> Network::weights() const { return state_->variables(Kind::kWeight); }
std::vector<Variable> Network::state() const { return state_->variables(Kind::kState); }

std::map<std::string, Array> Network::values(const Session& session) const {
  std::map<std::string, Array> found;
  for (const auto& one : state_->stored()) found[one.path] = session.get(one.variable);
  return found;
}

std::string Network::summary() const {
  std::size_t width = 0;
  for (const auto& one : state_->stored()) width = std::max(width, one.path.size());
  std::string text;
  std::int64_t count = 0;
  for (const auto& [path, kind, variable, owner] : state_->stored()) {
    text += fmt::format("{:{}}  {}{}\n", path, width, detail::type_of(variable),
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
    detail::NetworkState network(context.graph(), model, 0);
    Applied applied = network.apply_model(inputs, options);
    if (network.stored().empty()) return applied.outputs;
    throw GraphError(fmt::format("it has no value for '{}'", network.stored()[0].path));
  };
  return {"Frozen", model.input_count(), model.output_count(), build};
}

}  // namespace stitch::nn
