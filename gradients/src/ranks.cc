#include "gradients/src/ranks.h"

#include <stitch/ops/arithmetic.h>

#include "gradients/src/reverse.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"

namespace stitch::detail {
namespace {

bool is_own(const Value& value) {
  const auto stays_on_rank = [](const Node& node, std::size_t) { return !node.is(kAllReduce); };
  const auto is_data = [](const Node* node) {
    return (node->is(kPlaceholder) || node->is(kParameter)) && !node->shape().is_static();
  };
  return std::ranges::any_of(ancestors(std::array{&node_of(value)}, stays_on_rank), is_data);
}

}  // namespace

Communicator ranks_between(std::string_view call, std::span<const Value> outputs,
                           std::span<const Value> inputs) {
  Communicator found;
  if (!is_all_reduce_in_use()) return found;
  const Activity activity(nodes_of(outputs), nodes_of(inputs));
  for (const Node* node : activity.nodes()) {
    for (const Communicator& ranks : communicators_of(*node)) {
      if (found.size() == 1) found = ranks;
      if (ranks.size() == 1 || ranks.is(found)) continue;
      reject<GraphError>(
          "{}: the derivative passes all_reduces on two communicators; make one, and copy it",
          call);
    }
  }
  return found;
}

void require_shared(std::string_view call, std::span<const Value> parameters,
                    const Communicator& ranks) {
  for (const Value& parameter : parameters) {
    if (ranks.size() == 1 || !is_own(parameter)) continue;
    reject<GraphError>(
        "{}: {} is each rank's own, so the matrix would span the ranks; use jvp, vjp or "
        "hessian_vector_product",
        call, describe(node_of(parameter)));
  }
}

std::vector<Value> pull_back_over_ranks(std::string_view call, std::span<const Value> outputs,
                                        std::span<const Value> inputs,
                                        std::span<const Value> cotangents) {
  const Communicator ranks = ranks_between(call, outputs, inputs);
  if (ranks.size() == 1) return pull_back(outputs, inputs, cotangents);

  const InternalNodes internal;
  std::vector<Value> seeds(cotangents.begin(), cotangents.end());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const bool is_per_event = !outputs[i].shape().is_static() && is_own(outputs[i]);
    if (!is_per_event) seeds[i] = seeds[i] / ranks.size();
  }
  std::vector<Value> slopes = pull_back(outputs, inputs, seeds);
  std::vector<Value> totals(slopes.size());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    if (!is_own(inputs[i])) totals[i] = slopes[i];
  }
  totals = all_reduce_present(totals, ranks);
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    if (!totals[i].empty()) slopes[i] = totals[i];
  }
  return slopes;
}

}  // namespace stitch::detail
