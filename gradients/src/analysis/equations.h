#pragma once

#include <set>
#include <tuple>

#include "gradients/src/analysis/univariate.h"

namespace stitch::detail {

/// Solves equations in x by undoing the ops of a graph one by one, and by the formula for
/// quadratics. It may give spurious solutions, but loses none without saying so.
class EquationSolver {
 public:
  /// What the solutions are wanted for.
  struct Goal {
    Feature feature = Feature::kEdge;
    /// Whether solutions without a closed form are worth a numeric search.
    bool may_search = true;
    /// The axes that list several equations.
    int axes = 0;
  };

  EquationSolver(Univariate& graph, int row_axes, Breakpoints& found)
      : graph_(graph), row_axes_(row_axes), found_(found) {}

  /// Adds the places where `node` equals `target`, which does not vary. An empty one is zero.
  void solve(const Node& node, const Value& target, Goal goal);
  /// Adds the places where `node` has a maximum or a minimum, as peaks.
  void find_extrema(const Node& node, int axes);
  /// Whether `node` is a quadratic whose vertex has been added.
  [[nodiscard]] bool has_vertex(const Node& node) const { return quadratics_.contains(&node); }

 private:
  struct Task {
    const Node* node;
    Value target;
  };

  /// False if the op cannot be undone.
  bool undo(const Node& node, const Value& target, int axes, std::vector<Task>& tasks);
  bool undo_with_constant(const Node& node, const Value& target, int axes,
                          std::vector<Task>& tasks);
  void solve_polynomial(const Node& node, const Value& target, int axes, std::vector<Task>& tasks);
  /// The operands whose extrema are those of `node`. Empty if it has some of its own.
  std::vector<const Node*> monotone_operands(const Node& node);
  bool holds_shifted_square(const Node& node);
  void add_place(Value place, Goal goal);
  void add_equation(const Node& node, const Value& target, Goal goal, bool is_extremum);

  Univariate& graph_;
  int row_axes_;
  Breakpoints& found_;
  /// Nodes and targets that have been solved for, and nodes whose extrema have been looked for.
  std::set<std::tuple<const Node*, const Node*, Feature, bool>> solved_;
  std::set<const Node*> searched_;
  std::set<const Node*> quadratics_;
  std::size_t searches_for_peaks_ = 0;
};

}  // namespace stitch::detail
