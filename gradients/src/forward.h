#pragma once

#include <unordered_map>
#include <utility>

#include "gradients/src/activity.h"
#include "gradients/src/masks.h"

namespace stitch::detail {

/// Forward mode along one direction.
class Forward {
 public:
  /// `is_in_rule` if the nodes are a user's rule, and the seeds its own. Then only their masks
  /// count: a select adds nothing to them, which spares a network the masks of its Relus.
  Forward(const Activity& activity, Masks& masks, bool is_in_rule = false)
      : activity_(activity), masks_(masks), is_in_rule_(is_in_rule) {}

  /// Before `sweep`.
  void seed(const Node& input, const Derivative& tangent);
  /// Pushes every active node.
  void sweep();
  /// Builds the tangent of one node from those of its operands.
  void push(const Node& node);

  [[nodiscard]] const Derivative& tangent(const Node& node) const { return tangents_.get(node); }

  /// For a caller that takes one node along many directions. These replace what `push` reads: the
  /// tangents of operands, and for a pin the seeds of the inputs.
  void set(const Node& node, const Derivative& tangent) { tangents_[node] = tangent; }
  void set_seed(const Node& input, const Value& seed) { seeds_[input] = seed; }
  /// What `push` has made for an op with several results. It is empty for zero.
  std::vector<Masked> take_results(const Node& node) {
    return std::exchange(tuple_tangents_[&node], {});
  }

 private:
  [[nodiscard]] Derivative through_elementwise(const Node& node) const;
  [[nodiscard]] Derivative through_smooth_form(const Node& node) const;
  [[nodiscard]] Derivative through_element(const Node& node) const;
  [[nodiscard]] Derivative through_pin(const Node& node) const;
  [[nodiscard]] Derivative through_product(const Node& node,
                                           std::span<const Masked> tangents) const;
  [[nodiscard]] Derivative through_rule(const Node& node);

  const Activity& activity_;
  Masks& masks_;
  bool is_in_rule_;
  NodeMap<Value> seeds_;
  NodeMap<Derivative> tangents_;
  std::unordered_map<const Node*, std::vector<Masked>> tuple_tangents_;
};

/// `flow` with the shape and type of `node`, and zero in a run that overrides that.
Derivative as_tangent_of(const Node& node, Derivative flow);

/// While it lives, the tangents are a caller's own, which a forward rule takes as they are. Those
/// of a Jacobian or a Hessian are only directions, whose size must not matter.
class CallersTangents {
 public:
  CallersTangents();
  CallersTangents(const CallersTangents&) = delete;
  CallersTangents& operator=(const CallersTangents&) = delete;
  ~CallersTangents();

  static bool is_active();
};

/// `jvp` for rules and other transforms: tangents given and returned may be empty, for zero.
std::vector<Value> push_forward(std::span<const Value> outputs, std::span<const Value> inputs,
                                std::span<const Value> tangents);
/// As above, with the elements that do not move.
std::vector<Masked> push_forward_masked(std::span<const Value> outputs,
                                        std::span<const Value> inputs,
                                        std::span<const Masked> tangents, bool is_in_rule = false);

}  // namespace stitch::detail
