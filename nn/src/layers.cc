#include <fmt/format.h>
#include <stitch/control/custom_derivatives.h>
#include <stitch/control/loops.h>
#include <stitch/graph/error.h>
#include <stitch/nn/layers.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/random.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <numbers>
#include <numeric>

#include "nn/src/checks.h"

namespace stitch::nn {

using namespace detail;

namespace {

template <class Build>
Layer one_to_one(std::string name, Build build) {
  return {std::move(name), 1, 1, [build = std::move(build)](Context& context, const Values& in) {
            return Values{build(context, in[0])};
          }};
}

Value per_feature(Context& context, const std::string& name, const Value& x, double initial) {
  return context.weight(name, {feature_count(x)}, x.dtype(), constant_initializer(initial));
}

Value plus_bias(Context& context, const Value& x) { return x + per_feature(context, "bias", x, 0); }

Value times_weights(Context& context, const std::string& name, const Value& x, std::int64_t units,
                    const Initializer& initializer) {
  return matmul(x, context.weight(name, {feature_count(x), units}, x.dtype(), initializer));
}

Value standardize(Context& context, const Value& centred, const Value& variance, double epsilon) {
  const Value scale = per_feature(context, "scale", centred, 1);
  return plus_bias(context, centred * reciprocal(sqrt(variance + epsilon)) * scale);
}

// The shift cancels in the result, so it needs no derivative.
Value below_maximum(const Value& x, int axis) {
  return x - stop_gradient(max(x, axis, KeepDims::kYes));
}

}  // namespace

Layer Dense(std::int64_t units, const DenseOptions& options) {
  require_at_least("Dense", "units", units, 1);
  return one_to_one("Dense", [=](Context& context, const Value& x) {
    const Value y = times_weights(context, "weights", x, units, options.initializer);
    return options.bias ? plus_bias(context, y) : y;
  });
}

Layer Embedding(std::int64_t vocabulary, std::int64_t width, const EmbeddingOptions& options) {
  require_at_least("Embedding", "vocabulary", vocabulary, 1);
  require_at_least("Embedding", "width", width, 1);
  const DType dtype = options.dtype;
  const Initializer initializer =
      options.initializer ? options.initializer : uniform_initializer(std::numbers::sqrt3);
  return one_to_one("Embedding", [=](Context& context, const Value& tokens) {
    if (tokens.dtype() != DType::kInt64) refuse_type(tokens, "int64 tokens");
    // `gather` would count a negative token from the end.
    const Value check = assert_that(
        tokens >= 0 && tokens < vocabulary,
        fmt::format("a token of an Embedding is negative, or not below its vocabulary, {}",
                    vocabulary));
    return gather(context.weight("weights", {vocabulary, width}, dtype, initializer),
                  after(tokens, {check}));
  });
}

Layer Conv(std::int64_t filters, std::vector<std::int64_t> window,
           const ConvLayerOptions& options) {
  require_at_least("Conv", "filters", filters, 1);
  require_at_least("Conv", "the number of window sizes", std::ssize(window), 1);
  for (const std::int64_t length : window) require_at_least("Conv", "a window's size", length, 1);
  return one_to_one("Conv", [=, window = std::move(window)](Context& context, const Value& x) {
    const int axes = x.shape().rank() - 2;
    if (axes < 1 || (window.size() > 1 && axes != std::ssize(window))) {
      refuse_shape(x, "[batch, an axis per size of the window..., channels]");
    }
    std::vector<std::int64_t> sizes = window;
    sizes.resize(axes, window[0]);
    sizes.push_back(feature_count(x));
    sizes.push_back(filters);
    const Value weights = context.weight("weights", Shape(sizes), x.dtype(), options.initializer);
    const Value y = conv(x, weights, {options.strides, options.padding, options.dilations});
    return options.bias ? plus_bias(context, y) : y;
  });
}

Layer MaxPool(const PoolOptions& options) {
  return Fn("MaxPool", [=](const Value& x) { return max_pool(x, options); });
}

Layer AveragePool(const PoolOptions& options) {
  return Fn("AveragePool", [=](const Value& x) { return average_pool(x, options); });
}

Layer Flatten() {
  return Fn("Flatten", [](const Value& x) {
    const Shape& shape = x.shape();
    if (shape.is_scalar()) refuse_shape(x, "[batch, ...]");
    if (shape.rank() == 1) return expand_dims(x, 1);
    std::vector<std::int64_t> rest;
    for (int axis = 1; axis < shape.rank(); ++axis) rest.push_back(shape[axis]);
    return rest.size() == 1 ? x : reshape(x, {size(x, 0), Shape(rest).element_count()});
  });
}

Layer BatchNorm(const BatchNormOptions& options) {
  require_in("BatchNorm", "momentum", options.momentum, kFraction);
  require_in("BatchNorm", "epsilon", options.epsilon, kNotNegative);
  return one_to_one("BatchNorm", [=](Context& context, const Value& x) {
    if (x.shape().rank() < 2) refuse_shape(x, "[batch, ..., features]");
    const Shape shape = {feature_count(x)};
    const Value old_mean = context.local_state("mean", shape, x.dtype(), constant_initializer(0));
    const Value old_variance =
        context.local_state("variance", shape, x.dtype(), constant_initializer(1));
    if (context.mode() == Mode::kEval) {
      return standardize(context, x - old_mean, old_variance, options.epsilon);
    }
    std::vector<int> axes(x.shape().rank() - 1);
    std::iota(axes.begin(), axes.end(), 0);
    const Value centre = mean(x, axes);
    const Value centred = x - centre;
    const Value variance = mean(square(centred), axes);
    const double rate = 1 - options.momentum;
    context.update("mean", old_mean + rate * (centre - old_mean));
    context.update("variance", old_variance + rate * (variance - old_variance));
    return standardize(context, centred, variance, options.epsilon);
  });
}

Layer LayerNorm(const LayerNormOptions& options) {
  require_in("LayerNorm", "epsilon", options.epsilon, kNotNegative);
  return one_to_one("LayerNorm", [=](Context& context, const Value& x) {
    const double weight = 1 / static_cast<double>(feature_count(x));
    const Value centred = x - weight * sum(x, -1, KeepDims::kYes);
    const Value variance = weight * sum(square(centred), -1, KeepDims::kYes);
    return standardize(context, centred, variance, options.epsilon);
  });
}

Layer Dropout(double rate) {
  require_in("Dropout", "rate", rate, kFraction);
  return one_to_one("Dropout", [=](Context& context, const Value& x) {
    if (rate == 0 || context.mode() == Mode::kEval) return x;
    if (!is_floating(x.dtype())) refuse_type(x, "floating-point values");
    const Value is_kept = random_uniform(context.random_key(), extents(x)) >= rate;
    return x * (cast(is_kept, x.dtype()) * (1 / (1 - rate)));
  });
}

Layer Lstm(std::int64_t units) {
  require_at_least("Lstm", "units", units, 1);
  const std::int64_t all_gates = Shape{4, units}.element_count();
  return one_to_one("Lstm", [=](Context& context, const Value& x) {
    sequence_features(x);
    // The inputs of all time steps go through one large product, before the loop.
    const Value projected =
        plus_bias(context, times_weights(context, "input_weights", transpose(x, {1, 0, 2}),
                                         all_gates, glorot_initializer()));
    const Value recurrent =
        context.weight("recurrent_weights", {units, all_gates}, x.dtype(), glorot_initializer());
    const auto step = [&](const Values& state, const Values& entries) {
      const Value gates = entries[0] + matmul(state[0], recurrent);
      const auto gate = [&](int i) { return slice(gates, i * units, (i + 1) * units, 1); };
      const Value cell = sigmoid(gate(1) + 1) * state[1] + sigmoid(gate(0)) * tanh(gate(2));
      const Value output = sigmoid(gate(3)) * tanh(cell);
      return Scanned{.state = {output, cell}, .outputs = {output}};
    };
    const Value zero = context.graph().constant(Array::zeros({}, x.dtype()));
    const Value start = broadcast_to(zero, {size(x, 0), units});
    return transpose(scan({start, start}, {projected}, step).outputs[0], {1, 0, 2});
  });
}

// It has its own derivative rule. That of `maximum` would mask the inactive units' cotangents in
// every earlier layer too, at the cost of extra passes over their arrays.
Layer Relu() {
  return Fn("Relu", [](const Value& x) {
    return custom_vjp(maximum(0, x), {x}, [](const Value& result, const Value& cotangent) {
      return Values{select(result <= 0, 0, cotangent)};
    });
  });
}

Layer LeakyRelu(double slope) {
  require_in("LeakyRelu", "slope", slope, kNotNegative);
  return Fn("LeakyRelu", [=](const Value& x) { return select(x < 0, slope * x, x); });
}

Layer Elu() {
  return Fn("Elu", [](const Value& x) { return select(x < 0, expm1(x), x); });
}

Layer Gelu() {
  return Fn("Gelu", [](const Value& x) { return 0.5 * x * erfc(x * (-std::numbers::sqrt2 / 2)); });
}

Layer Silu() {
  return Fn("Silu", [](const Value& x) { return x * sigmoid(x); });
}

Layer Sigmoid() {
  return Fn("Sigmoid", [](const Value& x) { return sigmoid(x); });
}

Layer Tanh() {
  return Fn("Tanh", [](const Value& x) { return tanh(x); });
}

Layer Softplus() {
  return Fn("Softplus", [](const Value& x) { return softplus(x); });
}

Layer Softmax(int axis) {
  return Fn("Softmax", [=](const Value& x) {
    const Value weights = exp(below_maximum(x, axis));
    return weights * reciprocal(sum(weights, axis, KeepDims::kYes));
  });
}

Layer LogSoftmax(int axis) {
  return Fn("LogSoftmax", [=](const Value& x) {
    const Value shifted = below_maximum(x, axis);
    return shifted - log(sum(exp(shifted), axis, KeepDims::kYes));
  });
}

}  // namespace stitch::nn
