#pragma once

#include <stitch/nn/layer.h>
#include <stitch/ops/convolution.h>

#include <cstdint>
#include <vector>

// Each takes one value and gives one. The first axis is the batch and the last holds the features,
// whose number must be static. Weights have the floating type of the input. A setting that is out
// of range throws Error at once.

namespace stitch::nn {

struct DenseOptions {
  bool bias = true;
  Initializer initializer = glorot_initializer();
};

/// [..., features] -> [..., units], with "weights" [features, units] and "bias".
[[nodiscard]] STITCH_API Layer Dense(std::int64_t units, const DenseOptions& options = {});

struct EmbeddingOptions {
  DType dtype = DType::kFloat32;
  /// By default uniform, with a variance of 1.
  Initializer initializer;
};

/// int64 [...] -> [..., width]: rows of "weights" [vocabulary, width], whose gradient is sparse. A
/// token outside [0, vocabulary) makes the run throw RunError.
[[nodiscard]] STITCH_API Layer Embedding(std::int64_t vocabulary, std::int64_t width,
                                         const EmbeddingOptions& options = {});

struct ConvLayerOptions {
  /// As in ConvOptions.
  std::vector<std::int64_t> strides;
  Padding padding = Padding::kValid;
  std::vector<std::int64_t> dilations;
  bool bias = true;
  Initializer initializer = he_initializer();
};

/// `conv` with "weights" [window..., channels, filters], plus "bias". `window` has one entry per
/// axis of positions, or one for all.
[[nodiscard]] STITCH_API Layer Conv(std::int64_t filters, std::vector<std::int64_t> window,
                                    const ConvLayerOptions& options = {});
[[nodiscard]] STITCH_API Layer MaxPool(const PoolOptions& options = {});
[[nodiscard]] STITCH_API Layer AveragePool(const PoolOptions& options = {});
/// [batch, ...] -> [batch, all the rest].
[[nodiscard]] STITCH_API Layer Flatten();

struct BatchNormOptions {
  /// The share of the running mean and variance that a training step keeps.
  double momentum = 0.9;
  /// Added to the variance.
  double epsilon = 1e-5;
};

/// Standardises each feature over all other axes, then applies "scale" and "bias". Training uses
/// the batch's moments, and updates the local state "mean" and "variance", which evaluation uses.
[[nodiscard]] STITCH_API Layer BatchNorm(const BatchNormOptions& options = {});

struct LayerNormOptions {
  double epsilon = 1e-6;
};

/// Standardises along the last axis, then applies "scale" and "bias".
[[nodiscard]] STITCH_API Layer LayerNorm(const LayerNormOptions& options = {});

/// In training, zeroes each element with probability `rate`, and divides the rest by 1 - rate.
[[nodiscard]] STITCH_API Layer Dropout(double rate);

/// [batch, length, features] -> [batch, length, units]: the output at each position, from a state
/// of zeros. "input_weights", "recurrent_weights" and "bias" hold the input, forget, cell and
/// output gates side by side. The forget gate has 1 added to it.
[[nodiscard]] STITCH_API Layer Lstm(std::int64_t units);

[[nodiscard]] STITCH_API Layer Relu();
[[nodiscard]] STITCH_API Layer LeakyRelu(double slope = 0.01);
[[nodiscard]] STITCH_API Layer Elu();
/// x times the normal distribution function of x.
[[nodiscard]] STITCH_API Layer Gelu();
/// x times the sigmoid of x.
[[nodiscard]] STITCH_API Layer Silu();
[[nodiscard]] STITCH_API Layer Sigmoid();
[[nodiscard]] STITCH_API Layer Tanh();
[[nodiscard]] STITCH_API Layer Softplus();
[[nodiscard]] STITCH_API Layer Softmax(int axis = -1);
[[nodiscard]] STITCH_API Layer LogSoftmax(int axis = -1);

}  // namespace stitch::nn
