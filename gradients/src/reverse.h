#pragma once

#include <optional>
#include <unordered_map>

#include "gradients/src/activity.h"
#include "gradients/src/masks.h"
#include "gradients/src/pinned_factors.h"
#include "gradients/src/sparse/cuts.h"

namespace stitch::detail {

/// Watches a reverse sweep go through the ops that are not linear.
class CurvatureObserver {
 public:
  virtual ~CurvatureObserver() = default;
  /// The sweep has come to this node, linear or not.
  virtual void on_node(const Node& node) = 0;
  /// Another form of a node, for the sweep to go through in its place.
  virtual std::optional<SmoothForm> form_of(const Node& node) = 0;
  /// A new node that holds the cotangent of such an op.
  virtual void on_cotangent(const Node& cotangent) = 0;
  /// What the op then adds to the cotangent of `operand`, before any sum over broadcast axes.
  virtual void on_contribution(const Node& operand, const Derivative& contribution) = 0;
};

/// Reverse mode. It needs no rules of its own: element-wise partials are their own transposes,
/// linear ops have a transpose rule, and for the rest it sweeps the linear nodes that their jvp
/// builds.
class Reverse {
 public:
  Reverse(const Activity& activity, Masks& masks, CurvatureObserver* observer = nullptr)
      : activity_(activity), masks_(masks), observer_(observer) {}

  /// Adds to the cotangent of a node that `sweep` has not reached.
  void add(const Node& node, const Derivative& cotangent);
  void sweep();
  /// After `sweep`.
  [[nodiscard]] const Derivative& cotangent(const Node& node) const {
    return cotangents_.get(node);
  }

 private:
  /// Whether something will multiply the cotangent of `node`.
  [[nodiscard]] bool wants_mask(const Node& node) const {
    return is_inner_ || activity_.has_active_operand(node);
  }
  void pull(const Node& node, const Derivative& cotangent);
  [[nodiscard]] Value subject_of_rule(const Node& node) const;
  void pull_elementwise(const Node& node, const Derivative& cotangent);
  void pull_movement(const Node& node, const Derivative& cotangent);
  void pull_general(const Node& node, const Derivative& cotangent);
  [[nodiscard]] std::optional<SmoothForm> form_of(const Node& node) const;
  void pull_form(const SmoothForm& form, const Derivative& cotangent);
  void pull_pin(const Node& node, const Derivative& cotangent);
  void pull_pinned_factors();
  void pull_results(const Node& node, std::vector<Derivative> elements);
  void pull_through_jvp(const Node& node, std::span<const Derivative> cotangents);
  /// For an op that may be curved; see CurvatureObserver.
  Value observed(const Value& cotangent);
  void contribute(const Node& operand, const Derivative& contribution);

  const Activity& activity_;
  Masks& masks_;
  CurvatureObserver* observer_;
  /// Whether another sweep goes on from the inputs.
  bool is_inner_ = false;
  NodeMap<Derivative> cotangents_;
  std::unordered_map<const Node*, std::vector<Derivative>> tuple_cotangents_;
  /// By the node that they cut. They are added up at once, so that many cost one array.
  std::unordered_map<const Node*, std::vector<Cut>> cuts_;
  /// From pins, for inputs that depend on other inputs. They are complete, and must flow no
  /// further.
  std::unordered_map<const Node*, Derivative> final_terms_;
  /// By the id of their root. They are pulled at once, since they share their ancestors.
  std::map<std::uint32_t, std::vector<PinCotangent>> pinned_factors_;
};

/// `vjp` for rules and other transforms: cotangents given and returned may be empty, for zero.
std::vector<Value> pull_back(std::span<const Value> outputs, std::span<const Value> inputs,
                             std::span<const Value> cotangents);
/// As above, for a part of a larger sweep, whose dead branches reach into it and out of it.
std::vector<Masked> pull_back_masked(std::span<const Value> outputs, std::span<const Value> inputs,
                                     std::span<const Masked> cotangents);

}  // namespace stitch::detail
