#include "gradients/src/sparse/hessian.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <bitset>

#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "gradients/src/sparse/probing.h"
#include "gradients/src/vectorize.h"
#include "graph/src/traversal.h"
#include "ops/src/nonlinear_cotangent.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"

// For few parameters, the Hessian is built entry by entry as
//
//   H[i][j] = sum over ops of  cotangent(op) * op''(tangent i of operands, tangent j of operands).
//
// Only curved ops add a term, only for the parameters that they depend on, and only the upper
// triangle is built. Nothing of second order is carried through the graph, so per event an entry
// costs about one multiply-add for each curved op. For many parameters the graph would grow with
// their square, so forward mode over the gradient is batched instead.

namespace stitch::detail {
namespace {

constexpr std::int64_t kAlwaysByEntries = 8;
constexpr std::int64_t kMaxArrayElements = 16;
constexpr std::int64_t kMaxScalars = 64;
// Over events, batching costs arrays of parameters by events, so entries serve for longer.
constexpr std::int64_t kMaxScalarsOverEvents = 256;
constexpr std::int64_t kMaxTerms = 200'000;

// The derivative of a pin is total, and has no term for one op, if one parameter depends on
// another.
bool has_pin_and_chained_parameters(const Activity& activity, std::span<const Value> parameters) {
  const auto is_chained = [&](const Value& x) { return activity.has_active_operand(node_of(x)); };
  return std::ranges::any_of(parameters, is_chained) &&
         std::ranges::any_of(activity.nodes(), [](const Node* node) { return is_pin(*node); });
}

bool is_linear(const Activity& activity, const Node& node) {
  if (node.is(kMultiply)) return !activity.is_active(node, 0) || !activity.is_active(node, 1);
  return node.is(kAdd) || node.is(kSubtract) || node.is(kNegate) ||
         node.op->role == Role::kMovement;
}

bool suits_entries(const Activity& activity, std::span<const Value> parameters) {
  if (has_pin_and_chained_parameters(activity, parameters)) return false;
  const Extent total = total_size(parameters);
  if (!total.computed.empty() || total.fixed == 0 || total.fixed > kMaxScalarsOverEvents)
    return false;
  if (total.fixed <= kAlwaysByEntries) return true;
  const auto is_static = [](const Node* node) { return node->shape().is_static(); };
  if (total.fixed > kMaxScalars && std::ranges::all_of(activity.nodes(), is_static)) return false;

  // One bit per element that a node depends on.
  NodeMap<std::bitset<kMaxScalarsOverEvents>> dependence;
  std::int64_t next_bit = 0;
  std::int64_t array_elements = 0;
  for (const Value& parameter : parameters) {
    const std::int64_t count = parameter.shape().element_count();
    if (count > 1) array_elements += count;
    for (std::int64_t i = 0; i < count; ++i) dependence[node_of(parameter)].set(next_bit++);
  }
  std::int64_t terms = 0;
  for (const Node* node : activity.nodes()) {
    for (const Node* input : node->inputs) dependence[*node] |= dependence.get(*input);
    const auto count = static_cast<std::int64_t>(dependence[*node].count());
    terms += is_linear(activity, *node) ? count : count * count;
  }
  return array_elements <= kMaxArrayElements && terms <= kMaxTerms;
}

class EntryBuilder : public CurvatureObserver {
 public:
  EntryBuilder(const Activity& activity, Masks& masks, std::span<const Value> parameters,
               HessianPart part)
      : sibling_(parameters[0]), is_diagonal_(part == HessianPart::kDiagonal) {
    for (const Value& parameter : parameters) {
      for (std::int64_t i = 0; i < parameter.shape().element_count(); ++i) {
        Forward& direction = directions_.emplace_back(activity, masks);
        direction.seed(node_of(parameter), masks.imported(unit_tangent(parameter, i)));
        direction.sweep();
      }
    }
    terms_.resize(directions_.size() * directions_.size());
    first_new_id_ = sibling_.graph().node_count();
  }

  // The formula holds the cotangent fixed.
  void on_cotangent(const Node& cotangent) override { is_done_[cotangent] = true; }

  void on_contribution(const Node& operand, const Derivative& contribution) override {
    const Node& root = node_of(contribution.value);
    push_new_nodes(root);
    const std::size_t count = directions_.size();
    // Masking each factor takes fewer ops than masking each product, and masking a sum fewer still.
    const Mask* of_sum = root.shape().is_scalar() ? contribution.mask : nullptr;
    const Mask* of_factors = root.shape().is_scalar() ? nullptr : contribution.mask;
    std::vector<Value> rows(count);
    for (std::size_t j = 0; j < count; ++j) {
      if (directions_[j].tangent(root).value.empty()) continue;
      const Value column = unmasked({unmasked(directions_[j].tangent(root)), of_factors});
      for (std::size_t i = is_diagonal_ ? j : 0; i <= j; ++i) {
        const Derivative& row = directions_[i].tangent(operand);
        if (row.value.empty()) continue;
        if (rows[i].empty()) rows[i] = unmasked({unmasked(row), of_factors});
        add_term(terms_[i * count + j], {rows[i] * unmasked({column, row.mask}), of_sum});
      }
    }
  }

  /// False if a rule has clipped a cotangent or the like, which the formula does not allow for.
  [[nodiscard]] bool is_valid() const { return is_valid_; }

  [[nodiscard]] Value result() const {
    const std::size_t count = directions_.size();
    std::vector<Value> entries(is_diagonal_ ? count : count * count);
    for (std::size_t j = 0; j < count; ++j) {
      if (is_diagonal_) {
        entries[j] = entry(j, j);
        continue;
      }
      for (std::size_t i = 0; i <= j; ++i) {
        entries[i * count + j] = entries[j * count + i] = entry(i, j);
      }
    }
    return is_diagonal_ ? stack(entries) : reshape(stack(entries), {count, count});
  }

 private:
  [[nodiscard]] Value entry(std::size_t i, std::size_t j) const {
    Value total = zero_like(literal(sibling_, 0));
    for (const Derivative& term : terms_[i * directions_.size() + j]) {
      total += cast(sum(unmasked(term)), total.dtype());
    }
    return total;
  }

  void push_new_nodes(const Node& root) {
    const auto is_new = [&](const Node& node) {
      return node.id >= first_new_id_ && !is_done_.get(node);
    };
    if (!is_new(root)) return;
    const auto follow = [&](const Node& node, std::size_t operand) {
      return is_new(node.input(operand)) && is_differentiable_edge(node, operand);
    };
    for (const Node* node : ancestors(std::array{&root}, follow)) {
      is_done_[*node] = true;
      is_valid_ = is_valid_ && !holds_op(*node, kNonlinearCotangent);
      for (Forward& direction : directions_) direction.push(*node);
    }
  }

  // Terms of one shape are added element by element, so that a loop needs one sum per entry.
  static void add_term(std::vector<Derivative>& totals, const Derivative& term) {
    const auto same = std::ranges::find_if(totals, [&](const Derivative& total) {
      return total.mask == term.mask &&
             identical(*node_of(total.value).type, *node_of(term.value).type);
    });
    if (same == totals.end()) {
      totals.push_back(term);
    } else {
      same->value += term.value;
    }
  }

  Value sibling_;
  bool is_diagonal_;
  std::deque<Forward> directions_;
  std::vector<std::vector<Derivative>> terms_;
  std::size_t first_new_id_;
  NodeMap<bool> is_done_;
  bool is_valid_ = true;
};

// Empty if the formula does not hold.
Value hessian_by_entries(const Value& cost, const Activity& activity,
                         std::span<const Value> parameters, HessianPart part) {
  Masks masks;
  EntryBuilder builder(activity, masks, parameters, part);
  Reverse reverse(activity, masks, &builder);
  reverse.add(node_of(cost), {literal(cost, 1)});
  reverse.sweep();
  return builder.is_valid() ? builder.result() : Value();
}

Value hessian_batched(const Value& cost, std::span<const Value> parameters, HessianPart part) {
  const std::array slopes = {flatten_all(
      or_zeros(pull_back(std::array{cost}, parameters, std::array{literal(cost, 1)}), parameters))};
  const auto product = [&](std::span<const Masked> direction) {
    return or_zero(push_forward_masked(slopes, parameters, direction)[0].value, slopes[0]);
  };
  return part == HessianPart::kMatrix ? probe_columns(product, parameters)
                                      : probe_diagonal(product, parameters);
}

}  // namespace

Value hessian_part(const Value& cost, std::span<const Value> parameters, HessianPart part) {
  const InternalNodes internal;
  const Activity activity(std::array{&node_of(cost)}, nodes_of(parameters));
  if (suits_entries(activity, parameters)) {
    Value entries = hessian_by_entries(cost, activity, parameters, part);
    if (!entries.empty()) return entries;
  }
  return hessian_batched(cost, parameters, part);
}

}  // namespace stitch::detail
