#include <nanobind/stl/map.h>
#include <stitch/nn.h>

#include <utility>

#include "bindings/python/src/arguments.h"

namespace stitch::python {
namespace {

using Arrays = std::map<std::string, Array>;

nn::Initializer initializer_from(nb::handle function) {
  return [call = Callback<Array>(function)](const Shape& shape, DType dtype, std::uint64_t seed) {
    return call(sizes_of(shape), dtype, seed);
  };
}

nn::Layer::Build build_from(nb::handle function) {
  return [call = Callback<Values>(function)](nn::Context& context, const Values& inputs) {
    return call(&context, inputs);
  };
}

// Without one, `options` keep their default.
template <class LayerOptions>
LayerOptions with_initializer(const Argument& given, LayerOptions options) {
  if (given.is_given()) options.initializer = initializer_from(given.object);
  return options;
}

PoolOptions pooling(In a) { return {a[0].sizes(), a[1].sizes(), a[2]}; }

nn::TransformerOptions transformer(In a) {
  return {a[2], a[3], a[4], a[5], a[6], a[7], a[8].layer(), a[9]};
}

const std::unordered_map<std::string_view, nn::Layer (*)()> kPlainLayers = {
    {"Add", nn::Add},           {"CausalMask", nn::CausalMask},
    {"Drop", nn::Drop},         {"Dup", nn::Dup},
    {"Elu", nn::Elu},           {"Flatten", nn::Flatten},
    {"Gelu", nn::Gelu},         {"PositionalEncoding", nn::PositionalEncoding},
    {"Relu", nn::Relu},         {"ShiftRight", nn::ShiftRight},
    {"Sigmoid", nn::Sigmoid},   {"Silu", nn::Silu},
    {"Softplus", nn::Softplus}, {"Swap", nn::Swap},
    {"Tanh", nn::Tanh}};

const Table<nn::Layer> kLayers = {
    {"Layer", [](In a) { return nn::Layer(a[0].text(), a[1], a[2], build_from(a[3].object)); }},
    {"named", [](In a) { return a[0].layer().named(a[1].text()); }},
    {"Frozen", [](In a) { return nn::Frozen(a[0].layer(), a[1].as<Arrays>()); }},

    {"Serial", [](In a) { return nn::Serial(a[0].layers()); }},
    {"Parallel", [](In a) { return nn::Parallel(a[0].layers()); }},
    {"Branch", [](In a) { return nn::Branch(a[0].layers()); }},
    {"Reversible", [](In a) { return nn::Reversible(a[0].layers()); }},
    {"Map", [](In a) { return nn::Map(a[0].layer(), a[1]); }},
    {"Residual",
     [](In a) { return nn::Residual(a[0].layers(), {a[1].as<std::optional<nn::Layer>>()}); }},
    {"Select",
     [](In a) {
       return nn::Select(a[0].as<std::vector<std::size_t>>(),
                         a[1].as<std::optional<std::size_t>>());
     }},
    {"Concatenate", [](In a) { return nn::Concatenate(a[0], a[1]); }},

    {"Dense",
     [](In a) { return nn::Dense(a[0], with_initializer(a[2], nn::DenseOptions{.bias = a[1]})); }},
    {"Embedding",
     [](In a) {
       return nn::Embedding(a[0], a[1],
                            with_initializer(a[3], nn::EmbeddingOptions{.dtype = a[2]}));
     }},
    {"Conv",
     [](In a) {
       const nn::ConvLayerOptions options{a[2].sizes(), a[3], a[4].sizes(), a[5]};
       return nn::Conv(a[0], a[1].sizes(), with_initializer(a[6], options));
     }},
    {"MaxPool", [](In a) { return nn::MaxPool(pooling(a)); }},
    {"AveragePool", [](In a) { return nn::AveragePool(pooling(a)); }},
    {"BatchNorm", [](In a) { return nn::BatchNorm({.momentum = a[0], .epsilon = a[1]}); }},
    {"LayerNorm", [](In a) { return nn::LayerNorm({.epsilon = a[0]}); }},
    {"Dropout", [](In a) { return nn::Dropout(a[0]); }},
    {"Lstm", [](In a) { return nn::Lstm(a[0]); }},
    {"LeakyRelu", [](In a) { return nn::LeakyRelu(a[0]); }},
    {"Softmax", [](In a) { return nn::Softmax(a[0]); }},
    {"LogSoftmax", [](In a) { return nn::LogSoftmax(a[0]); }},

    {"PaddingMask", [](In a) { return nn::PaddingMask(a[0]); }},
    {"Attention", [](In a) { return nn::Attention(a[0], {.dropout = a[1]}); }},
    {"SelfAttention", [](In a) { return nn::SelfAttention(a[0], {.dropout = a[1]}); }},
    {"CausalAttention", [](In a) { return nn::CausalAttention(a[0], {.dropout = a[1]}); }},
    {"ChunkedCausalAttention",
     [](In a) { return nn::ChunkedCausalAttention(a[0], a[1], {a[2], a[3]}); }},

    {"Mlp", [](In a) { return nn::Mlp(a[0].sizes(), {a[1].layer(), a[2]}); }},
    {"WideResNet", [](In a) { return nn::WideResNet(a[0], {a[1], a[2], a[3]}); }},
    {"TransformerEncoder", [](In a) { return nn::TransformerEncoder(a[0], a[1], transformer(a)); }},
    {"TransformerLM", [](In a) { return nn::TransformerLM(a[0], transformer(a)); }},
    {"PolicyAndValue",
     [](In a) { return nn::PolicyAndValue(a[0], {a[1].sizes(), a[2].layer(), a[3]}); }},
};

const Table<nn::Initializer> kInitializers = {
    {"constant", [](In a) { return nn::constant_initializer(a[0]); }},
    {"uniform", [](In a) { return nn::uniform_initializer(a[0]); }},
    {"normal", [](In a) { return nn::normal_initializer(a[0]); }},
    {"glorot", [](In) { return nn::glorot_initializer(); }},
    {"he", [](In) { return nn::he_initializer(); }},
};

nn::Layer make_layer(std::string_view kind, const nb::tuple& arguments) {
  const auto plain = kPlainLayers.find(kind);
  return plain != kPlainLayers.end() ? plain->second() : kLayers.at(kind)({arguments});
}

Array initial(std::string_view kind, const nb::tuple& settings, const Sizes& sizes, DType dtype,
              std::uint64_t seed) {
  return kInitializers.at(kind)({settings})(Shape(sizes), dtype, seed);
}

Value context_variable(nn::Context& context, std::string_view kind, const std::string& name,
                       const Sizes& sizes, DType dtype, nb::handle function) {
  const auto request = kind == "weight"  ? &nn::Context::weight
                       : kind == "state" ? &nn::Context::state
                                         : &nn::Context::local_state;
  return (context.*request)(name, Shape(sizes), dtype, initializer_from(function));
}

nn::Applied apply_network(nn::Network& network, const Values& inputs, bool is_training,
                          const std::optional<Value>& key, std::map<std::string, Value> weights) {
  const nn::Mode mode = is_training ? nn::Mode::kTrain : nn::Mode::kEval;
  return network.apply(inputs, {mode, key.value_or(Value()), std::move(weights)});
}

Values network_variables(const nn::Network& network, bool are_weights) {
  const std::vector<Variable> variables = are_weights ? network.weights() : network.state();
  return {variables.begin(), variables.end()};
}

Arrays network_values(const nn::Network& network, nb::handle session) {
  Arrays values;
  take_turn(session, [&](Session& mine) { values = network.values(mine); });
  return values;
}

void make_decoder(nn::Decoder* place, nn::Network& network, nb::handle session) {
  take_turn(session, [&](Session& mine) { new (place) nn::Decoder(network, mine); });
}

std::vector<nn::Decoded> decode(nn::Decoder& decoder, nb::handle session, const Sizes& prefix,
                                std::int64_t width, std::int64_t max_tokens,
                                std::optional<std::int64_t> end_token) {
  std::vector<nn::Decoded> beams;
  take_turn(session,
            [&](Session&) { beams = decoder.beam(prefix, width, {max_tokens, end_token}); });
  return beams;
}

}  // namespace

void bind_networks(nb::module_& module) {
  nb::class_<nn::Layer>(module, "Layer").def("signature", [](const nn::Layer& layer) {
    return nb::make_tuple(layer.name(), layer.input_count(), layer.output_count());
  });
  nb::class_<nn::Context>(module, "Context")
      .def("graph", &nn::Context::graph)
      .def("is_training", [](const nn::Context& self) { return self.mode() == nn::Mode::kTrain; })
      .def("variable", context_variable, kAtUserLine)
      .def("update", &nn::Context::update, kAtUserLine)
      .def("random_key", &nn::Context::random_key, kAtUserLine)
      .def("apply", &nn::Context::apply, kAtUserLine);
  nb::class_<nn::Network>(module, "Network")
      .def(nb::init<const Graph&, const nn::Layer&, std::uint64_t>())
      .def("apply", apply_network, kAtUserLine)
      .def("variables", network_variables)
      .def("values", network_values)
      .def("summary", &nn::Network::summary);
  nb::class_<nn::Decoder>(module, "Decoder")
      .def("__init__", make_decoder, nb::keep_alive<1, 3>(), kAtUserLine)
      .def("beam", decode);
  module.def("layer", make_layer);
  module.def("initial", initial);
}

}  // namespace stitch::python
