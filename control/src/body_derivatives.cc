#include "control/src/body_derivatives.h"

#include "control/src/inlining.h"
#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

Value own_node(const Value& value) { return apply_op(kIdentity, {value}); }

// A dynamic size outside a body may be static inside it.
std::vector<Masked> conformed(std::span<const Masked> cotangents, std::span<const Value> results) {
  std::vector<Masked> seeds(cotangents.begin(), cotangents.end());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    auto& [value, is_live] = seeds[i];
    if (value.empty() || value.shape() == results[i].shape()) continue;
    value = conform(value, results[i]);
    if (!is_live.empty()) is_live = conform(is_live, results[i]);
  }
  return seeds;
}

}  // namespace

Pushed push_through(const Subgraph& body, const Graph& graph, Values arguments,
                    std::span<const Value> tangents) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!tangents[i].empty()) arguments[i] = own_node(arguments[i]);
  }
  const Values results = inline_body(body, graph, arguments);
  return {results, push_forward(results, arguments, tangents)};
}

std::vector<Want> wants_of(const VjpContext& op, std::size_t first) {
  std::vector<Want> wants;
  for (std::size_t i = first; i < op.is_wanted.size(); ++i) {
    const Want want = op.wants_mask[i] ? Want::kMaskedCotangent : Want::kCotangent;
    wants.push_back(op.is_wanted[i] ? want : Want::kNothing);
  }
  return wants;
}

std::vector<Masked> pull_through(const Subgraph& body, const Graph& graph, Values arguments,
                                 std::span<const Want> wants, std::span<const Masked> cotangents) {
  Values inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (wants[i] == Want::kNothing) continue;
    inputs.push_back(own_node(arguments[i]));
    // A sweep drops the mask in the last step before an input, so one more step keeps it.
    arguments[i] = wants[i] == Want::kMaskedCotangent ? own_node(inputs.back()) : inputs.back();
  }
  const Values results = inline_body(body, graph, arguments);
  const std::vector<Masked> found =
      pull_back_masked(results, inputs, conformed(cotangents, results));

  std::vector<Masked> terms(arguments.size());
  auto next = found.begin();
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (wants[i] != Want::kNothing) terms[i] = *next++;
  }
  return terms;
}

std::vector<Masked> apply_transpose(const std::function<Values(const Values&)>& linear,
                                    std::span<const Value> likes, std::span<const Masked> seeds) {
  // The function is linear, so any new nodes of the right type can stand for its arguments.
  Values inputs;
  Values arguments;
  for (const Value& like : likes) {
    inputs.push_back(apply_op(kStopGradient, {like}));
    arguments.push_back(own_node(inputs.back()));
  }
  Values outputs;
  std::vector<Masked> used_seeds;
  const Values results = linear(arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    outputs.push_back(results[i]);
    used_seeds.push_back(seeds[i]);
  }
  return pull_back_masked(outputs, inputs, conformed(used_seeds, outputs));
}

Value mask_of(const Masked& cotangent, const Value& sibling) {
  if (!cotangent.is_live.empty()) return cotangent.is_live;
  return literal(sibling, Array::scalar(!cotangent.value.empty()));
}

}  // namespace stitch::detail
