#include <stitch/graph/error.h>
#include <stitch/nn/decoder.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

using Tokens = std::vector<std::int64_t>;

// From tokens [beams, length] to the log probabilities [beams, vocabulary] at the last position.
Callable compile_prediction(Network& network, Session& session) {
  Graph graph = session.graph();
  const Value tokens = graph.placeholder("decoder/tokens", {kDynamic, kDynamic}, DType::kInt64);
  const Values outputs = network.apply({tokens}).outputs;
  if (outputs.empty() || outputs[0].shape().rank() != 3) {
    throw ShapeError("Decoder: the model must give logits [batch, length, vocabulary]");
  }
  const Value logits = cast(at(outputs[0], -1, 1), DType::kFloat64);
  return session.compile({logits - logsumexp(logits, -1, KeepDims::kYes)}, {tokens});
}

Array inputs_for(const Tokens& prefix, const std::vector<const Decoded*>& beams) {
  Tokens all;
  for (const Decoded* beam : beams) {
    all.insert(all.end(), prefix.begin(), prefix.end());
    all.insert(all.end(), beam->tokens.begin(), beam->tokens.end());
    all.push_back(0);  // The position to predict, whose token the model does not see.
  }
  return Array::copy(all, {beams.size(), all.size() / beams.size()});
}

struct Candidate {
  double log_probability;
  const Decoded* beam;
  std::optional<std::int64_t> token;  ///< None for a beam that has ended.
};

void add_continuations(std::vector<Candidate>& candidates, const std::vector<const Decoded*>& beams,
                       const Array& predicted) {
  const double* next = predicted.values<double>().data();
  for (const Decoded* beam : beams) {
    for (std::int64_t token = 0; token < predicted.shape()[1]; ++token, ++next) {
      if (std::isnan(*next)) throw RunError("Decoder: the model gives NaN; check its weights");
      candidates.push_back({beam->log_probability + *next, beam, token});
    }
  }
}

std::vector<Decoded> likeliest(std::vector<Candidate> candidates, std::int64_t width) {
  const auto kept = candidates.begin() + std::min(width, std::ssize(candidates));
  std::partial_sort(candidates.begin(), kept, candidates.end(), [](const auto& a, const auto& b) {
    return std::tuple(-a.log_probability, a.beam, a.token) <
           std::tuple(-b.log_probability, b.beam, b.token);
  });
  std::vector<Decoded> beams;
  for (const Candidate& candidate : std::span(candidates.begin(), kept)) {
    beams.push_back({candidate.beam->tokens, candidate.log_probability});
    if (candidate.token) beams.back().tokens.push_back(*candidate.token);
  }
  return beams;
}

}  // namespace

Decoder::Decoder(Network& network, Session& session)
    : predict_(compile_prediction(network, session)) {}

Decoded Decoder::greedy(const Tokens& prefix, const DecodeOptions& options) {
  return beam(prefix, 1, options).at(0);
}

std::vector<Decoded> Decoder::beam(const Tokens& prefix, std::int64_t width,
                                   const DecodeOptions& options) {
  const support::StandardFloatMode float_mode;
  detail::require_at_least("Decoder", "width", width, 1);
  detail::require_at_least("Decoder", "max_tokens", options.max_tokens, 0);
  std::vector<Decoded> beams(1);
  for (std::int64_t step = 0; step < options.max_tokens; ++step) {
    std::vector<Candidate> candidates;
    std::vector<const Decoded*> open;
    for (const Decoded& one : beams) {
      if (!one.tokens.empty() && one.tokens.back() == options.end_token) {
        candidates.push_back({one.log_probability, &one, {}});
      } else {
        open.push_back(&one);
      }
    }
    if (open.empty()) break;
    add_continuations(candidates, open, predict_({inputs_for(prefix, open)})[0]);
    beams = likeliest(std::move(candidates), width);
  }
  return beams;
}

}  // namespace stitch::nn
