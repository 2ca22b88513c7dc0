#pragma once

#include "fit/src/model/integration/quadrature.h"

namespace stitch::fit {

/// The work of making one mesh accurate at the session's parameter values.
class Refinement {
 public:
  Refinement(const Quadrature& integral, Session& session, Mesh& its_mesh);

  /// Binds the new rules, and returns whether there are any.
  bool run();

  /// Binds a rule that suits each of `Quadrature::terms`, if there is such a rule.
  void refine_for_terms();

  /// First makes the inner integrals accurate at those nodes.
  Samples sample(const RuleArrays& rule);
  /// Returns whether the axis needs new panels.
  bool update_cuts(std::size_t axis, std::size_t spare);
  void set_rule(RuleArrays rule);

  /// These add some feeds to the nodes of the outer integrals.
  std::vector<Array> evaluate(const std::vector<Value>& nodes, const std::vector<Feed>& more = {});
  void refine_inner(const std::vector<Feed>& more);

  const Quadrature& quadrature;
  Mesh& mesh;

 private:
  void refine_rule();
  /// For one axis: adaptive panels.
  void refine_line();

  Session& session_;
  // Whether it is part of three levels of rows and nodes, or more, whose costs multiply.
  bool is_deep_;
  std::vector<Feed> feeds_;  // The nodes of outer integrals.
  double max_nodes_;
  double nodes_ = 0;  // Of the last sample, in the innermost integral.
  bool has_changed_ = false;
};

/// For several axes: a product of adaptive rules, or else quasi-random points.
void refine_cubature(Refinement& refinement);

}  // namespace stitch::fit
