#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/branches/branch.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

// Each rule makes another op of the same kind, whose bodies are the transformed ones.

namespace stitch::detail {
namespace {

const std::vector<Body>& bodies_of(const Operation& op) { return op.node().attributes->bodies; }

Value condition_of(const Operation& op) { return op.node().is(kCond) ? op.input(0) : Value(); }

Values arguments_of(const Operation& op) {
  return part_of(inputs_of(op.node()), first_argument(op.node()));
}

/// Per branch, the mask of its derivative, all of one rank. Empty ones if all is live in every
/// branch.
Values common_masks(const std::vector<Masked>& terms, const Values& likes) {
  Values masks(terms.size());
  const auto is_all_live = [](const Masked& term) {
    return !term.value.empty() && term.is_live.empty();
  };
  if (std::ranges::all_of(terms, is_all_live)) return masks;
  for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = mask_of(terms[i], likes[i]);
  if (std::ranges::any_of(masks, [](const Value& mask) { return !mask.shape().is_scalar(); })) {
    for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = conform(masks[i], likes[i]);
  }
  return masks;
}

/// Adds one derivative per branch to its results, and its mask.
void add_results(std::vector<Trace>& branches, const std::vector<Masked>& terms,
                 const Values& likes, bool with_masks) {
  const bool is_zero =
      std::ranges::all_of(terms, [](const Masked& term) { return term.value.empty(); });
  const Values masks = !is_zero && with_masks ? common_masks(terms, likes) : Values(terms.size());
  for (std::size_t b = 0; b < branches.size(); ++b) {
    branches[b].results.push_back(is_zero ? Value() : or_zero(terms[b].value, likes[b]));
    branches[b].results.push_back(masks[b]);
  }
}

/// As `apply_branches`, where a result may be empty in all branches, and then stays so.
std::vector<Masked> apply_with_masks(const Value& condition, std::vector<Trace> branches) {
  const Values pattern = branches[0].results;
  for (Trace& branch : branches) branch.results = without_holes(branch.results);
  return as_pairs(with_holes(pattern, apply_branches(condition, branches)));
}

bool suits_select(const Subgraph& a, const Subgraph& b) {
  const auto has_one_shape = [](const Value& x, const Value& y) {
    return identical(x.shape(), y.shape());
  };
  return std::ranges::equal(a.results, b.results, has_one_shape) && can_run_in_vain(a) &&
         can_run_in_vain(b);
}

Values batch_by_select(const BatchContext& op) {
  const Values arguments = part_of(op.operands, 1);
  Values results = batch_all(*bodies_of(op)[0], arguments, op.batch_size);
  const Values others = batch_all(*bodies_of(op)[1], arguments, op.batch_size);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = select_examples(op.operands[0], results[i], others[i]);
  }
  return results;
}

}  // namespace

std::vector<Masked> branch_jvp(const JvpContext& op) {
  const Graph graph = op.output.graph();
  const Values arguments = arguments_of(op);
  std::vector<Trace> branches;
  std::vector<Pushed> pushed;
  for (const Body& body : bodies_of(op)) {
    branches.push_back(Trace(graph, {}));
    pushed.push_back(
        push_through(*body, graph, arguments, op.masked_tangents.last(arguments.size())));
  }
  for (std::size_t i = 0; i < pushed[0].results.size(); ++i) {
    const auto terms = transformed(pushed, [&](const Pushed& one) { return one.tangents[i]; });
    const auto likes = transformed(pushed, [&](const Pushed& one) { return one.results[i]; });
    add_results(branches, terms, likes, /*with_masks=*/true);
  }
  return apply_with_masks(condition_of(op), std::move(branches));
}

std::vector<Masked> branch_vjp(const VjpContext& op) {
  const Graph graph = op.output.graph();
  const std::size_t first = first_argument(op.node());
  const Values arguments = arguments_of(op);
  const std::vector<Want> wants = wants_of(op, first);
  std::vector<Trace> branches;
  std::vector<std::vector<Masked>> terms(arguments.size());  // Per argument and branch.
  for (const Body& body : bodies_of(op)) {
    branches.push_back(Trace(graph, {}));
    const std::vector<Masked> pulled =
        pull_through(*body, graph, arguments, wants, op.masked_cotangents);
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i].push_back(pulled[i]);
  }

  for (std::size_t i = 0; i < terms.size(); ++i) {
    add_results(branches, terms[i], Values(branches.size(), arguments[i]),
                wants[i] == Want::kMaskedCotangent);
  }
  std::vector<Masked> cotangents(first);
  append(cotangents, apply_with_masks(condition_of(op), std::move(branches)));
  return cotangents;
}

Values batch_branches(const BatchContext& op) {
  const std::size_t first = first_argument(op.node());
  const std::vector<Body>& bodies = bodies_of(op);
  if (first == 1 && op.is_batched[0]) {
    return suits_select(*bodies[0], *bodies[1]) ? batch_by_select(op) : batch_by_loop(op);
  }

  std::vector<Trace> branches;
  for (const Body& body : bodies) {
    branches.push_back(Trace(op.output.graph(), {}));
    branches.back().results = batch_through(*body, part_of(op.operands, first), op.batch_size);
  }
  for (std::size_t i = 0; i < bodies[0]->results.size(); ++i) {
    const int rank = bodies[0]->results[i].shape().rank();
    const auto is_batched = [&](const Trace& one) { return one.results[i].shape().rank() > rank; };
    if (std::ranges::none_of(branches, is_batched)) continue;
    for (Trace& branch : branches) {
      branch.results[i] = with_batch_axis(branch.results[i], rank, op.batch_size);
    }
  }
  return apply_branches(first == 1 ? op.operands[0] : Value(), branches);
}

}  // namespace stitch::detail
