#pragma once

#include <functional>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// Bodies under vmap. An argument is batched if it has one axis more than its parameter.

namespace stitch::detail {

/// Inlines `body` for a whole batch. Results that are the same over the batch lack its axis.
Values batch_through(const Subgraph& body, const Values& arguments, const Value& batch_size);
/// As above, but all results have the axis.
Values batch_all(const Subgraph& body, const Values& arguments, const Value& batch_size);

/// Whether `body` may also run where its results are not wanted: it cannot fail, hang or be seen.
bool can_run_in_vain(const Subgraph& body);

/// Chooses whole examples: `condition` has only the batch axis, which both sides have too.
Value select_examples(const Value& condition, const Value& if_true, const Value& if_false);

/// Applies `function` to one example after another, in a loop.
Values map_examples(const std::function<Values(const Values&)>& function,
                    std::span<const Value> arguments, const std::vector<bool>& is_batched,
                    const Value& batch_size);
/// The batch rule that suits any op with a tuple result: a loop over the op itself.
Values batch_by_loop(const BatchContext& op);

}  // namespace stitch::detail
