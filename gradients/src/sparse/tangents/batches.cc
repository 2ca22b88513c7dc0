#include <stitch/ops/slicing.h>

#include <algorithm>

#include "gradients/src/sparse/tangents/tangents.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

// A loop carries all its tangents at once, along a new leading axis.
void Tangents::push_in_one_batch(const Node& node, std::span<const Place* const> places) {
  Values examples;
  Values batches;
  // It stands for any of them, and is never computed.
  const auto example_of = [&](const Values& each) {
    return examples.emplace_back(gather(batches.emplace_back(stack(each)), 0));
  };
  std::vector<Masked> tangents(node.inputs.size());
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const TangentList& list = lists_.get(node.input(i));
    if (list.empty() || !is_differentiable_edge(node, i)) continue;
    const Value operand = value_of(node.input(i));
    Values values;
    Values masks;
    bool is_whole = true;
    bool are_flags = true;
    for (const Place* place : places) {
      const auto found = std::ranges::find(list, place, &Tangent::place);
      const auto [value, is_live] = found == list.end() ? Masked() : exported(found->derivative);
      values.push_back(or_zero(value, operand));
      masks.push_back(is_live.empty() ? literal(operand, Array::scalar(!value.empty())) : is_live);
      is_whole = is_whole && !value.empty() && is_live.empty();
      are_flags = are_flags && masks.back().shape().is_scalar();
    }
    for (Value& mask : masks) mask = are_flags ? mask : conform(mask, operand);
    tangents[i] = {example_of(values), is_whole ? Value() : example_of(masks)};
  }

  Values pairs;
  for (const auto& [value, is_live] :
       node.op->tuple.masked_jvp({{value_of(node)}, values_of(tangents), tangents})) {
    append(pairs, std::array{value, is_live});
  }
  const Values batched = with_holes(
      pairs, vectorize_partly(without_holes(pairs), examples, batches, std::ssize(places)));
  for (std::size_t direction = 0; direction < places.size(); ++direction) {
    const auto own = [&](std::size_t i) {
      const bool is_batched =
          !pairs[i].empty() && batched[i].shape().rank() > pairs[i].shape().rank();
      return is_batched ? at(batched[i], static_cast<std::int64_t>(direction)) : batched[i];
    };
    std::vector<Masked>& results = tuples_[&node].emplace_back(places[direction], 0).second;
    for (std::size_t i = 0; i < pairs.size(); i += 2) results.push_back({own(i), own(i + 1)});
  }
}

}  // namespace stitch::detail
