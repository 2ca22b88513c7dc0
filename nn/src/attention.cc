#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/nn/attention.h>
#include <stitch/nn/layers.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/slicing.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "nn/src/checks.h"

namespace stitch::nn {

using namespace detail;

namespace {

// Added to the scores of masked keys. With -inf, a query whose keys are all masked would give NaN.
constexpr double kHiddenScore = -1e30;

Value positions_of(const Value& sequence) { return arange(sequence.graph(), size(sequence, 1)); }

Value causal_mask(const Value& sequence) {
  const Value positions = positions_of(sequence);
  return expand_dims(expand_dims(positions <= expand_dims(positions, 1), 0), 0);
}

/// Each is [batch, heads, ..., positions, features of a head].
struct Heads {
  Value queries;
  Value keys;
  Value values;
};

Heads project(Context& context, std::int64_t heads, const Value& queries, const Value& memory) {
  const std::int64_t features = sequence_features(queries);
  sequence_features(memory);
  if (features % heads != 0) {
    throw ShapeError(fmt::format("{} features do not divide among {} heads", features, heads));
  }
  const auto split = [&](const std::string& name, const Value& x) {
    const Value y = context.apply(Dense(features).named(name), {x})[0];
    return transpose(reshape(y, {size(x, 0), size(x, 1), heads, features / heads}), {0, 2, 1, 3});
  };
  return {split("query", queries), split("key", memory), split("value", memory)};
}

// The mask is added, since a select on the scores would cost a second one in the gradient.
Value attend(Context& context, const Heads& heads, const Value& mask, double dropout) {
  const int rank = heads.keys.shape().rank();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  const double scale = 1 / std::sqrt(static_cast<double>(feature_count(heads.keys)));
  const Value scores = matmul(heads.queries, transpose(heads.keys, order)) * scale +
                       cast(!mask, heads.keys.dtype()) * kHiddenScore;
  const Values weights = context.apply(Dropout(dropout), context.apply(Softmax(), {scores}));
  return matmul(weights[0], heads.values);
}

Value merge(Context& context, const Value& attended, const Value& queries) {
  const Value joined = reshape(transpose(attended, {0, 2, 1, 3}), extents(queries));
  return context.apply(Dense(feature_count(queries)).named("output"), {joined})[0];
}

/// From queries, the sequence to attend to and a mask.
auto masked_attention(std::string_view name, std::int64_t heads, const AttentionOptions& options) {
  require_at_least(name, "heads", heads, 1);
  require_in(name, "dropout", options.dropout, kFraction);
  return [=](Context& context, const Value& queries, const Value& memory, const Value& mask) {
    const Heads projected = project(context, heads, queries, memory);
    if (mask.dtype() != DType::kBool || mask.shape().rank() != 4) {
      refuse_shape(mask, "a bool mask [batch, heads, queries, keys]");
    }
    return merge(context, attend(context, projected, mask, options.dropout), queries);
  };
}

Value attend_in_chunks(Context& context, const Heads& heads, const Value& x, std::int64_t chunk,
                       const ChunkedAttentionOptions& options) {
  const Graph graph = x.graph();
  const Value length = size(x, 1);
  const Extent count = x.shape()[1] == kDynamic ? Extent(floor_divide(length + (chunk - 1), chunk))
                                                : Extent((x.shape()[1] + chunk - 1) / chunk);
  const std::int64_t reach = Shape{options.chunks_before, chunk}.element_count();
  const Value starts = expand_dims(arange(graph, count) * chunk, 1);
  const Value query_positions = starts + arange(graph, chunk);
  const Value key_positions = starts - reach + arange(graph, reach + chunk);
  const Value key_rows = expand_dims(key_positions, 1);
  const Value mask = key_rows >= 0 && key_rows <= expand_dims(query_positions, 2);

  // Positions beyond either end repeat that end. Such keys are hidden, and such queries dropped.
  const auto take = [&](const Value& from, const Value& positions) {
    return gather(from, clip(positions, 0, length - 1), 2);
  };
  const Heads chunks = {take(heads.queries, query_positions), take(heads.keys, key_positions),
                        take(heads.values, key_positions)};
  const Value attended = attend(context, chunks, mask, options.dropout);
  const Extent padded =
      count.computed.empty() ? Extent(count.fixed * chunk) : Extent(count.computed * chunk);
  const Value joined =
      reshape(attended, {size(x, 0), attended.shape()[1], padded, feature_count(attended)});
  return gather(joined, positions_of(x), 2);
}

}  // namespace

Layer PositionalEncoding() {
  return Fn("PositionalEncoding", [](const Value& x) {
    const std::int64_t features = sequence_features(x);
    std::vector<double> frequencies;
    std::vector<double> phases;
    for (std::int64_t i = 0; i < features; ++i) {
      frequencies.push_back(
          std::pow(1e4, -static_cast<double>(i - i % 2) / static_cast<double>(features)));
      phases.push_back(i % 2 == 0 ? 0 : std::numbers::pi / 2);
    }
    const Value times = expand_dims(cast(positions_of(x), DType::kFloat64), 1);
    const Value angles = times * x.graph().constant(Array::view(frequencies)) +
                         x.graph().constant(Array::view(phases));
    return x + cast(sin(angles), x.dtype());
  });
}

Layer ShiftRight() {
  return Fn("ShiftRight", [](const Value& tokens) {
    require_tokens(tokens);
    const Value positions = positions_of(tokens);
    return select(positions > 0, gather(tokens, maximum(positions - 1, 0), 1), 0);
  });
}

Layer PaddingMask(std::int64_t padding) {
  return Fn("PaddingMask", [=](const Value& tokens) {
    require_tokens(tokens);
    return expand_dims(expand_dims(tokens != padding, 1), 1);
  });
}

Layer CausalMask() {
  return Fn("CausalMask", [](const Value& x) {
    if (x.shape().rank() < 2) refuse_shape(x, "[batch, length, ...]");
    return causal_mask(x);
  });
}

Layer Attention(std::int64_t heads, const AttentionOptions& options) {
  const auto attention = masked_attention("Attention", heads, options);
  return {"Attention", 3, 1, [=](Context& context, const Values& in) {
            return Values{attention(context, in[0], in[1], in[2])};
          }};
}

Layer SelfAttention(std::int64_t heads, const AttentionOptions& options) {
  const auto attention = masked_attention("SelfAttention", heads, options);
  return {"SelfAttention", 2, 2, [=](Context& context, const Values& in) {
            return Values{attention(context, in[0], in[0], in[1]), in[1]};
          }};
}

Layer CausalAttention(std::int64_t heads, const AttentionOptions& options) {
  const auto attention = masked_attention("CausalAttention", heads, options);
  return {"CausalAttention", 1, 1, [=](Context& context, const Values& in) {
            sequence_features(in[0]);
            return Values{attention(context, in[0], in[0], causal_mask(in[0]))};
          }};
}

Layer ChunkedCausalAttention(std::int64_t heads, std::int64_t chunk_length,
                             const ChunkedAttentionOptions& options) {
  const std::string name = "ChunkedCausalAttention";
  require_at_least(name, "heads", heads, 1);
  require_at_least(name, "chunk_length", chunk_length, 1);
  require_at_least(name, "chunks_before", options.chunks_before, 0);
  require_in(name, "dropout", options.dropout, kFraction);
  return {name, 1, 1, [=](Context& context, const Values& in) {
            const Value& x = in[0];
            const Heads projected = project(context, heads, x, x);
            const Value attended = attend_in_chunks(context, projected, x, chunk_length, options);
            return Values{merge(context, attended, x)};
          }};
}

}  // namespace stitch::nn
