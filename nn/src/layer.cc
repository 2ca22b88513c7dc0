#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/nn/layer.h>

#include "nn/src/network.h"

namespace stitch::nn {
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

}  // namespace stitch::nn
