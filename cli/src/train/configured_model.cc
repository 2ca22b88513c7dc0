#include <fmt/core.h>
#include <stitch/nn.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "cli/src/train/configured.h"

namespace stitch::cli {
namespace {

using namespace nn;

constexpr std::int64_t kLargestSize = 100'000'000;
constexpr std::int64_t kMostBlocks = 1000;
constexpr double kMostLayers = 10'000;

std::vector<Layer> layers_of(const Setting& list, DType dtype);

// The options of one layer.
struct Options {
  [[nodiscard]] std::int64_t size(std::string_view key) const {
    return table.at(key).whole(1, kLargestSize);
  }
  [[nodiscard]] std::vector<std::int64_t> sizes(std::string_view key) const {
    std::vector<std::int64_t> all;
    for (const Setting& item : table.at(key).items()) all.push_back(item.whole(1, kLargestSize));
    return all;
  }
  void read(std::string_view key, std::vector<std::int64_t>& target) const {
    if (table.find(key) != nullptr) target = sizes(key);
  }
  void read(Padding& target) const {
    if (const Setting* given = table.find("padding")) {
      target = given->choice({"valid", "same"}) == 0 ? Padding::kValid : Padding::kSame;
    }
  }
  void read(Layer& activation) const {
    if (const Setting* given = table.find("activation"))
      activation = Serial(layers_of(*given, dtype));
  }
  [[nodiscard]] double number(std::string_view key, double usual) const {
    table.read(key, usual);
    return usual;
  }

  const Setting& table;
  DType dtype;
};

Layer dense(const Options& given) {
  DenseOptions options;
  given.table.read("bias", options.bias);
  return Dense(given.size("units"), options);
}

Layer convolution(const Options& given) {
  ConvLayerOptions options;
  given.read("strides", options.strides);
  given.read("dilations", options.dilations);
  given.read(options.padding);
  given.table.read("bias", options.bias);
  return Conv(given.size("filters"), given.sizes("window"), options);
}

PoolOptions pool_options(const Options& given) {
  PoolOptions options;
  given.read("window", options.window);
  given.read("strides", options.strides);
  given.read(options.padding);
  return options;
}

Layer batch_norm(const Options& given) {
  BatchNormOptions options;
  given.table.read("momentum", options.momentum);
  given.table.read("epsilon", options.epsilon);
  return BatchNorm(options);
}

Layer reshaped(const std::vector<std::int64_t>& sizes) {
  return Fn("Reshape", [sizes](const Value& x) {
    std::int64_t count = 1;
    for (int axis = 1; axis < x.shape().rank(); ++axis) count *= x.shape()[axis];
    if (count > 0 && count != Shape(sizes).element_count()) {
      throw ShapeError(fmt::format("an example has {} numbers, which do not fill the shape {}",
                                   count, to_string(Shape(sizes))));
    }
    Extents shape(sizes.begin(), sizes.end());
    shape.insert(shape.begin(), size(x, 0));
    return reshape(x, shape);
  });
}

Value mean_over_positions(const Value& x) {
  std::vector<int> axes;
  for (int axis = 1; axis + 1 < x.shape().rank(); ++axis) axes.push_back(axis);
  return axes.empty() ? x : mean(x, axes);
}

Layer mlp(const Options& given) {
  MlpOptions options;
  given.read(options.activation);
  given.table.read("dropout", options.dropout);
  return Mlp(given.sizes("widths"), options);
}

Layer wide_resnet(const Options& given) {
  WideResNetOptions options;
  given.table.read("blocks", options.blocks, 1, kMostBlocks);
  given.table.read("widen_factor", options.widen_factor, 1, kMostBlocks);
  given.table.read("dropout", options.dropout);
  return WideResNet(given.size("classes"), options);
}

TransformerOptions transformer_options(const Options& given) {
  TransformerOptions options{.dtype = given.dtype};
  given.table.read("width", options.width, 1, kLargestSize);
  given.table.read("feed_forward_width", options.feed_forward_width, 1, kLargestSize);
  given.table.read("layers", options.layers, 1, kMostBlocks);
  given.table.read("heads", options.heads, 1, kLargestSize);
  given.table.read("chunk_length", options.chunk_length, 0, kLargestSize);
  given.table.read("dropout", options.dropout);
  given.read(options.activation);
  return options;
}

struct LayerKind {
  std::string_view name;
  Names keys;
  Layer (*make)(const Options&);
};

template <Layer (*make)()>
Layer plain(const Options& /*given*/) {
  return make();
}

const std::vector<LayerKind>& layer_kinds() {
  using O = const Options&;
  static const std::vector<LayerKind> kinds = {
      {"mlp", {"widths", "activation", "dropout"}, mlp},
      {"wide_resnet", {"classes", "blocks", "widen_factor", "dropout"}, wide_resnet},
      {"transformer_encoder",
       {"vocabulary", "classes", "width", "feed_forward_width", "layers", "heads", "dropout",
        "activation"},
       [](O o) {
         return TransformerEncoder(o.size("vocabulary"), o.size("classes"), transformer_options(o));
       }},
      {"transformer_lm",
       {"vocabulary", "width", "feed_forward_width", "layers", "heads", "dropout", "activation",
        "chunk_length"},
       [](O o) { return TransformerLM(o.size("vocabulary"), transformer_options(o)); }},
      {"dense", {"units", "bias"}, dense},
      {"embedding",
       {"vocabulary", "width"},
       [](O o) { return Embedding(o.size("vocabulary"), o.size("width"), {.dtype = o.dtype}); }},
      {"conv", {"filters", "window", "strides", "dilations", "padding", "bias"}, convolution},
      {"max_pool", {"window", "strides", "padding"}, [](O o) { return MaxPool(pool_options(o)); }},
      {"average_pool",
       {"window", "strides", "padding"},
       [](O o) { return AveragePool(pool_options(o)); }},
      {"mean", {}, [](O) { return Fn("Mean", mean_over_positions); }},
      {"flatten", {}, plain<Flatten>},
      {"reshape", {"shape"}, [](O o) { return reshaped(o.sizes("shape")); }},
      {"batch_norm", {"momentum", "epsilon"}, batch_norm},
      {"layer_norm",
       {"epsilon"},
       [](O o) { return LayerNorm({o.number("epsilon", LayerNormOptions().epsilon)}); }},
      {"dropout", {"rate"}, [](O o) { return Dropout(o.table.at("rate").number()); }},
      {"lstm", {"units"}, [](O o) { return Lstm(o.size("units")); }},
      {"positional_encoding", {}, plain<PositionalEncoding>},
      {"shift_right", {}, plain<ShiftRight>},
      {"causal_attention",
       {"heads", "dropout"},
       [](O o) { return CausalAttention(o.size("heads"), {o.number("dropout", 0)}); }},
      {"residual",
       {"layers"},
       [](O o) { return Residual(layers_of(o.table.at("layers"), o.dtype)); }},
      {"relu", {}, plain<Relu>},
      {"leaky_relu",
       {"slope"},
       [](O o) {
         return o.table.find("slope") ? LeakyRelu(o.table.at("slope").number()) : LeakyRelu();
       }},
      {"elu", {}, plain<Elu>},
      {"gelu", {}, plain<Gelu>},
      {"silu", {}, plain<Silu>},
      {"sigmoid", {}, plain<Sigmoid>},
      {"tanh", {}, plain<Tanh>},
      {"softplus", {}, plain<Softplus>},
      {"softmax", {}, [](O) { return Softmax(); }},
      {"log_softmax", {}, [](O) { return LogSoftmax(); }}};
  return kinds;
}

// A layer is a table with its name and options, or its name alone.
const LayerKind& kind_of(const Setting& layer, Names other_keys = {}) {
  const bool is_table = layer.kind == Setting::Kind::kTable;
  Names names;
  other_keys.emplace_back("name");
  for (const LayerKind& kind : layer_kinds()) {
    names.push_back(kind.name);
    for (const std::string_view key : kind.keys) {
      if (std::ranges::count(other_keys, key) == 0) other_keys.push_back(key);
    }
  }
  // The key "name" may be the one that is mistyped.
  if (is_table && layer.find("name") == nullptr) layer.only(other_keys);
  return layer_kinds()[(is_table ? layer.at("name") : layer).choice(names)];
}

Layer layer_of(Setting layer, DType dtype, Names keys = {}) {
  const LayerKind& kind = kind_of(layer, keys);
  layer.kind = Setting::Kind::kTable;
  keys.insert(keys.begin(), kind.keys.begin(), kind.keys.end());
  keys.emplace_back("name");
  try {
    return kind.make({layer.only(keys), dtype});
  } catch (const SettingError&) {
    throw;
  } catch (const Error& error) {
    layer.fail(error.what());
  }
}

std::vector<Layer> layers_of(const Setting& list, DType dtype) {
  std::vector<Layer> layers;
  for (const Setting& item : list.items()) layers.push_back(layer_of(item, dtype));
  if (layers.empty()) list.fail("it needs at least one layer");
  return layers;
}

// Estimates the number of layers without building them. A model repeats its activation in each
// block, and the activation may itself be a model, so a short file can ask for exponentially many.
double layer_count(const Setting& layer) {
  double repeats = 1;
  double inner = 0;
  for (const Setting& child : layer.children) {
    const bool is_number =
        child.kind == Setting::Kind::kValue && !std::holds_alternative<std::string>(child.value);
    if (child.key == "widths") {
      repeats = std::max<double>(child.children.size(), 1);
    } else if (is_number && (child.key == "layers" || child.key == "blocks")) {
      repeats = child.whole(1, kMostBlocks);
    } else if (layer.kind == Setting::Kind::kList || child.key == "layers" ||
               child.key == "activation") {
      inner += layer_count(child);
    }
  }
  // A Transformer without the key "layers" has the default number of blocks.
  const Setting* name = layer.kind == Setting::Kind::kTable ? layer.find("name") : nullptr;
  if (name != nullptr && name->spelling.starts_with("transformer") &&
      layer.find("layers") == nullptr) {
    repeats = TransformerOptions().layers;
  }
  return layer.kind == Setting::Kind::kList ? inner : repeats * std::max(inner, 1.0);
}

}  // namespace

ConfiguredModel configured_model(const Setting& table) {
  if (layer_count(table) > kMostLayers)
    table.fail(fmt::format("it has over {} layers", kMostLayers));
  Names keys = {"dtype", "input_scale", "input_offset", "input_shape"};
  const Setting* type = table.find("dtype");
  const DType dtype = type != nullptr && type->choice({"float32", "float64"}) == 1
                          ? DType::kFloat64
                          : DType::kFloat32;
  const bool is_list = table.find("name") == nullptr && table.find("layers") != nullptr;
  std::vector<Layer> layers;
  if (is_list) {
    keys.insert(keys.end(), {"layers", "name"});
    layers = layers_of(table.only(keys).at("layers"), dtype);
  } else {
    layers = {layer_of(table, dtype, keys)};
  }
  const std::string_view first = kind_of(is_list ? table.at("layers").items()[0] : table).name;
  const bool is_transformer = first.starts_with("transformer");
  const bool takes_tokens = is_transformer || first == "embedding" || first == "shift_right";

  const Options given{table, dtype};
  const double scale = given.number("input_scale", 1);
  const double offset = given.number("input_offset", 0);
  if (scale != 1 || offset != 0) {
    if (takes_tokens) table.fail("tokens can have no input_scale or input_offset");
    layers.insert(layers.begin(),
                  Fn("Rescale", [=](const Value& x) { return x * scale + offset; }));
  }
  const bool is_reshaped = table.find("input_shape") != nullptr;
  if (is_reshaped) layers.insert(layers.begin(), reshaped(given.sizes("input_shape")));
  return {.layer = Serial(layers).named("model"),
          .input_type = takes_tokens ? DType::kInt64 : dtype,
          .predicts_inputs = first == "transformer_lm" || first == "shift_right",
          .takes_any_length = is_transformer && !is_list && !is_reshaped};
}

}  // namespace stitch::cli
