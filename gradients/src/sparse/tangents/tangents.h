#pragma once

#include <unordered_map>

#include "gradients/src/forward.h"
#include "gradients/src/sparse/tangents/places.h"
#include "gradients/src/sparse/tangents/uses.h"

// Forward mode along all parameters at once. The Jacobian of a node is a short list of tangents,
// each with the shape of the node and a place that says in which variable each of its elements is a
// derivative. Ops that keep elements apart just carry the list on, so its arrays fuse into the
// node's own loop.
//
// Where the list would grow long, as in a long sum, the node becomes a block of intermediate
// variables. Its tangents so far are then entries of that block's Jacobian, and it starts afresh
// with a single one.

namespace stitch::detail {

struct Tangent {
  const Place* place;
  Derivative derivative;
};
/// By the ids of their places, which differ.
using TangentList = std::vector<Tangent>;

/// Entries of a matrix over the variables, one for each element of `value`.
struct Term {
  const Place* row;
  const Place* column;
  Derivative value;
};

/// The derivatives of a block of variables in earlier ones.
struct Intermediate {
  int block = 0;
  /// The node whose elements the variables are. They are dead where it is.
  const Node* node = nullptr;
  /// The sum, scatter or sparse product over whose first operand the terms run. Null if they run
  /// over `node`.
  const Node* reduction = nullptr;
  std::vector<Term> terms;
};

class Tangents {
 public:
  /// With `prefers_uniform`, small arrays of parameters get a tangent for each element, as if all
  /// ops were opaque.
  Tangents(const Activity& activity, Masks& masks, std::span<const Value> parameters,
           bool prefers_uniform);

  /// Builds the tangents that `goal` needs.
  void sweep(std::span<const Value> outputs, Goal goal);
  /// Those of a node that the sweep has reached, or that was made from such nodes since.
  const TangentList& of(const Node& node);

  /// Takes a new node for a constant.
  void hold(const Node& node) { is_done_[node] = true; }
  /// From now on the tangents of `node` are in the variables of its operands, not in its own.
  void look_inside(const Node& node);
  /// A matrix product as a sum of products, if its tangents are those of that form.
  std::optional<SmoothForm> expansion(const Node& node);
  /// For an opaque op whose operands' tangents it could not take: the place of variables that stand
  /// for all that it depends on. Else null.
  [[nodiscard]] const Place* stand_in(const Node& node) const { return stand_ins_.get(node); }

  /// False if there are stand-ins. The places then give a pattern, but the values mean nothing.
  [[nodiscard]] bool has_values() const { return has_values_; }
  /// False if the places mean nothing either.
  [[nodiscard]] bool has_pattern() const { return has_pattern_; }
  [[nodiscard]] Places& places() { return places_; }
  /// Each depends only on those before it.
  [[nodiscard]] const std::vector<Intermediate>& intermediates() const { return intermediates_; }

 private:
  // In tangents.cc.
  void visit(const Node& node, const Use& use);
  TangentList derive(const Node& node, bool keeps_uniform);
  Derivative pushed(const Node& node, const std::function<Derivative(const Node&)>& tangent_of);
  Derivative pushed(const Node& node, const Place& place);
  Derivative pushed_alone(const Node& node, const Derivative& tangent);
  std::vector<const Place*> places_of(std::span<const Node* const> nodes) const;
  TangentList along_each(const Node& node, std::span<const Node* const> sources);
  TangentList through_form(const Node& node, const SmoothForm& form);
  TangentList through_picks(const Node& node, bool keeps_uniform);
  TangentList through_concatenation(const Node& node, bool keeps_uniform);
  void add(TangentList& list, const Place* place, const Derivative& derivative);

  // In intermediates.cc.
  [[nodiscard]] bool is_too_wide(const Node& node, const Use& use) const;
  TangentList seeds(int block, const Node& node, const Mask* moving, bool is_split);
  TangentList promoted(const Node& node, bool is_split);
  TangentList through_reduction(const Node& node, bool keeps_uniform);
  void add_sum_by_parts(TangentList& list, const Node& node, const Tangent& tangent);
  TangentList through_sparse_matmul(const Node& node, bool keeps_uniform);
  TangentList through_opaque(const Node& node);
  TangentList through_element(const Node& node);
  TangentList with_stand_in(const Node& node, std::span<const Node* const> sources);
  TangentList on_stand_in(const Node& node, const Place* place);

  // In batches.cc.
  void push_in_one_batch(const Node& node, std::span<const Place* const> places);

  const Activity& activity_;
  Masks& masks_;
  Values parameters_;
  Places places_;
  Forward forward_;  // Its tangents are set anew for each node and place.
  bool prefers_uniform_;
  bool has_events_ = false;  // Whether an active node has a dynamic size.
  bool allows_intermediates_ = true;
  bool is_sweeping_ = false;
  bool has_values_ = true;
  bool has_pattern_ = true;
  std::size_t first_new_id_;
  const Node* expanded_ = nullptr;  // The node whose form is being followed.

  NodeMap<TangentList> lists_;
  NodeMap<TangentList> seeds_;
  NodeMap<bool> is_done_;
  NodeMap<const Place*> stand_ins_;
  std::unordered_map<const Node*, TangentList> before_promotion_;
  std::unordered_map<const Node*, std::vector<std::pair<const Place*, std::vector<Masked>>>>
      tuples_;
  std::vector<Intermediate> intermediates_;
};

/// A node's list is kept to this length, by making the node an intermediate.
inline constexpr std::size_t kMostTangents = 64;
/// Up to this length, the products of a list's tangents are cheapest taken pair by pair.
inline constexpr std::size_t kMostPairedTangents = 16;

bool are_uniform(const TangentList& list);

}  // namespace stitch::detail
