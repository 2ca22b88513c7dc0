#include "control/src/body_derivatives.h"

#include "control/src/inlining.h"
#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

std::vector<Masked> conformed(std::span<const Masked> derivatives, std::span<const Value> likes) {
  std::vector<Masked> seeds(derivatives.begin(), derivatives.end());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    auto& [value, is_live] = seeds[i];
    if (value.empty() || value.shape() == likes[i].shape()) continue;
    value = conform(value, likes[i]);
    if (!is_live.empty()) is_live = conform(is_live, likes[i]);
  }
  return seeds;
}

Pushed push_through(const Subgraph& body, const Graph& graph, Values arguments,
                    std::span<const Masked> tangents) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!tangents[i].value.empty()) arguments[i] = own_node(arguments[i]);
  }
  const Values results = inline_body(body, graph, arguments);
  return {results, push_forward_masked(results, arguments, tangents)};
}

std::vector<Want> wants_of(const VjpContext& op, std::size_t first) {
  std::vector<Want> wants;
  for (std::size_t i = first; i < op.is_wanted.size(); ++i) {
    const Want want = op.wants_mask[i] ? Want::kMaskedCotangent : Want::kCotangent;
    wants.push_back(op.is_wanted[i] ? want : Want::kNothing);
  }
  return wants;
}

Values wanted_only(const VjpContext& op, Values operands, std::size_t first) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!op.is_wanted[first + i]) operands[i] = {};
  }
  return operands;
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

  auto next = found.begin();
  return transformed(wants.first(arguments.size()),
                     [&](Want want) { return want == Want::kNothing ? Masked() : *next++; });
}

std::vector<Masked> as_pairs(const Values& values) {
  std::vector<Masked> pairs;
  for (std::size_t i = 0; i < values.size(); i += 2) pairs.push_back({values[i], values[i + 1]});
  return pairs;
}

Value mask_of(const Masked& derivative, const Value& sibling) {
  if (!derivative.is_live.empty()) return derivative.is_live;
  return literal(sibling, Array::scalar(!derivative.value.empty()));
}

}  // namespace stitch::detail
