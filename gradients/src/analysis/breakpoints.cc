#include <stitch/gradients/breakpoints.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>
#include <ranges>
#include <set>
#include <tuple>

#include "gradients/src/analysis/univariate.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

// However narrow a peak is, the operands of the ops that make it are not: exp(-z^2) has it where z
// is zero, and z may be a straight line. So each op says at which values of its operands something
// happens, and those equations are solved for x.

namespace stitch::detail {
namespace {

// Each branch and each square doubles the solutions.
constexpr std::size_t kMostSteps = 4096;
// A numeric search costs some twenty copies of its function in the graph.
constexpr std::size_t kMostSearchesForPeaks = 8;

const Node& squared_length(const Node& hypot) {
  return node_of(square(value_of(hypot.input(0))) + square(value_of(hypot.input(1))));
}

bool takes_an_operand(const Node& node) {
  return node.is(kSelect) || node.is(kMaximum) || node.is(kMinimum);
}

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
  void solve(const Node& node, const Value& target, Goal goal) {
    std::vector<Task> tasks = {{&node, target}};
    for (std::size_t steps = 0; !tasks.empty(); ++steps) {
      auto [part, value] = std::move(tasks.back());
      tasks.pop_back();
      const Univariate::Facts& facts = graph_[*part];
      if (!value.empty() && number_of(node_of(value)) == 0.0) value = {};
      const Node* key = value.empty() ? nullptr : &node_of(value);
      if (!facts.varies || !solved_.emplace(part, key, goal.feature, goal.may_search).second)
        continue;
      if (steps == kMostSteps) {
        found_.is_complete = false;
        return;
      }
      if (graph_.is_x(*part)) {
        add_place(value.empty() ? literal(value_of(*part), 0) : value, goal);
      } else if (facts.is_stopped || undo(*part, value, goal.axes, tasks)) {
        continue;
      } else if (facts.base != part) {
        solve_polynomial(*part, value, goal.axes, tasks);
      } else if (goal.may_search) {
        add_equation(*part, value, goal, false);
      }
    }
  }

  /// Adds the places where `node` has a maximum or a minimum, as peaks.
  void find_extrema(const Node& node, int axes) {
    const Goal goal{.feature = Feature::kPeak, .axes = axes};
    for (std::vector<const Node*> left = {&node}; !left.empty();) {
      const Node& part = *left.back();
      left.pop_back();
      const Univariate::Facts& facts = graph_[part];
      if (!facts.varies || graph_.is_x(part) || !searched_.insert(&part).second) continue;
      if (const std::vector<const Node*> operands = monotone_operands(part); !operands.empty()) {
        left.insert(left.end(), operands.begin(), operands.end());
      } else if (facts.base != &part) {
        const auto [c, b, a] = graph_.coefficients(part, axes);
        if (!a.empty()) {
          const Value vertex = b.empty() ? b : -0.5 * b / a;
          solve(*facts.base, vertex, goal);
          if (vertex.empty() || !graph_[node_of(vertex)].has_other) quadratics_.insert(&part);
        }
        left.push_back(facts.base);
      } else if (!facts.is_stopped) {
        found_.is_complete = false;
        // Next to a shifted square, as in a resonance, the rest only moves its peak a little.
        if (!holds_shifted_square(part)) add_equation(part, {}, goal, true);
      }
    }
  }

  /// Whether `node` is a quadratic whose vertex has been added.
  [[nodiscard]] bool has_vertex(const Node& node) const { return quadratics_.contains(&node); }

 private:
  struct Task {
    const Node* node;
    Value target;
  };

  /// False if the op cannot be undone.
  bool undo(const Node& node, const Value& target, int axes, std::vector<Task>& tasks) {
    const Node* first = node.inputs[0];
    const Node* root = root_of_square(node);
    const ElementwiseRules& rules = node.op->elementwise;
    if (Univariate::passes_on(node)) {
      tasks.push_back({first, target});
    } else if (root != nullptr || node.is(kAbs)) {
      const Value size = target.empty() || root == nullptr ? target : sqrt(target);
      tasks.push_back({first, size});
      if (!size.empty()) tasks.push_back({first, -size});
    } else if (rules.inverse != nullptr) {
      if (!target.empty()) {
        tasks.push_back({first, rules.inverse(target)});
      } else if (rules.root) {
        tasks.push_back({first, *rules.root == 0 ? target : literal(value_of(node), *rules.root)});
      }
    } else if (node.is(kHypot)) {
      tasks.push_back({&squared_length(node), target.empty() ? target : square(target)});
    } else if (takes_an_operand(node)) {
      for (const Node* side : node.inputs.last(2)) tasks.push_back({side, target});
    } else if (target.empty() && (node.is(kMultiply) || node.is(kDivide) || node.is(kPow))) {
      tasks.push_back({first, {}});
      if (node.is(kMultiply)) tasks.push_back({node.inputs[1], {}});
    } else {
      return undo_with_constant(node, target, axes, tasks);
    }
    return true;
  }

  bool undo_with_constant(const Node& node, const Value& target, int axes,
                          std::vector<Task>& tasks) {
    if (node.inputs.size() != 2 || node.op->role != Role::kElementwise) return false;
    const bool is_first = graph_[node.input(0)].varies;
    if (is_first && graph_[node.input(1)].varies) return false;
    const Value c = graph_.aligned(node, node.input(is_first ? 1 : 0), axes);
    const auto add = [&](const Value& value) {
      tasks.push_back({node.inputs[is_first ? 0 : 1], value});
      return true;
    };
    if (node.is(kAdd)) return add(target.empty() ? -c : target - c);
    if (node.is(kSubtract)) return add(target.empty() ? c : is_first ? target + c : c - target);
    if (node.is(kMultiply)) return add(target / c);
    if (node.is(kDivide)) return add(is_first ? target * c : c / target);
    if (!node.is(kPow)) return false;
    if (!is_first) return add(log(target) / log(c));
    const Value size = pow(abs(target), reciprocal(c));
    return add(size) && add(-size);
  }

  void solve_polynomial(const Node& node, const Value& target, int axes, std::vector<Task>& tasks) {
    const Node* base = graph_[node].base;
    auto [c, b, a] = graph_.coefficients(node, axes);
    if (!target.empty()) c = c.empty() ? -target : c - target;
    if (c.empty()) {
      tasks.push_back({base, {}});
      if (!a.empty() && !b.empty()) tasks.push_back({base, -b / a});
    } else if (a.empty()) {
      tasks.push_back({base, -c / b});
    } else if (b.empty()) {
      const Value size = sqrt(-c / a);
      tasks.insert(tasks.end(), {{base, size}, {base, -size}});
    } else {
      // This form does not cancel, and has one finite solution where a is zero.
      const Value root = sqrt(square(b) - 4.0 * a * c);
      const Value q = -0.5 * select(b < 0.0, b - root, b + root);
      tasks.insert(tasks.end(), {{base, q / a}, {base, c / q}});
    }
  }

  /// The operands whose extrema are those of `node`. Empty if it has some of its own.
  std::vector<const Node*> monotone_operands(const Node& node) {
    // The zero of a square or a modulus is found as such, and the rest is monotone.
    const ElementwiseRules& rules = node.op->elementwise;
    if (Univariate::passes_on(node) || rules.inverse != nullptr || rules.is_monotone ||
        node.is(kAbs) || root_of_square(node) != nullptr) {
      return {node.inputs[0]};
    }
    if (node.is(kHypot)) return {&squared_length(node)};
    if (takes_an_operand(node)) return {node.inputs.end() - 2, node.inputs.end()};
    const bool is_arithmetic = node.is(kAdd) || node.is(kSubtract) || node.is(kMultiply) ||
                               node.is(kDivide) || node.is(kPow);
    if (!is_arithmetic) return {};
    for (const std::size_t i : {0U, 1U}) {
      const Univariate::Facts& other = graph_[node.input(1 - i)];
      const bool is_shift = other.is_stopped && i == 0 && node.is(kSubtract);
      if (!other.varies || is_shift) return {node.inputs[i]};
    }
    return {};
  }

  bool holds_shifted_square(const Node& node) {
    const auto varies = [&](const Node& user, std::size_t i) {
      return graph_[user.input(i)].varies;
    };
    return std::ranges::any_of(ancestors(std::array{&node}, varies), [&](const Node* part) {
      const Node* root = root_of_square(*part);
      return root != nullptr && !graph_.is_x(*root);
    });
  }

  void add_place(Value place, Goal goal) {
    const Univariate::Facts& facts = graph_[node_of(place)];
    const int rank = place.shape().rank();
    if (facts.has_other) {
      found_.is_coupled = true;
      if (goal.feature == Feature::kEdge) found_.coupled_edges.push_back(std::move(place));
    } else if (facts.is_conditional && (rank > row_axes_ + goal.axes || rank < goal.axes)) {
      found_.is_complete = false;
    } else {
      found_.solved.push_back({.place = std::move(place),
                               .list_axes = facts.is_conditional ? goal.axes : rank,
                               .feature = goal.feature,
                               .is_conditional = facts.is_conditional,
                               .is_constant = facts.is_constant});
    }
  }

  void add_equation(const Node& node, const Value& target, Goal goal, bool is_extremum) {
    const Univariate::Facts& facts = graph_[node];
    const Univariate::Facts of_target =
        target.empty() ? Univariate::Facts() : graph_[node_of(target)];
    if (facts.has_other || of_target.has_other) {
      found_.is_coupled = true;
      ++found_.coupled_searches;
      if (goal.feature != Feature::kEdge) return;
      found_.coupled_edges.push_back(value_of(node));
      if (!target.empty()) found_.coupled_edges.push_back(target);
      return;
    }
    const bool is_one_too_many =
        goal.feature == Feature::kPeak && ++searches_for_peaks_ > kMostSearchesForPeaks;
    if (!facts.is_elementwise || is_one_too_many) {
      found_.is_complete = false;
      return;
    }
    Equation equation{.is_extremum = is_extremum,
                      .list_axes = goal.axes,
                      .feature = goal.feature,
                      .is_conditional = facts.is_conditional || of_target.is_conditional};
    equation.residual = [function = graph_.function_of(node, goal.axes), target](const Value& x,
                                                                                 int added_axes) {
      const Value value = function(x, added_axes);
      return cast(target.empty() ? value : value - with_axes(target, added_axes), DType::kFloat64);
    };
    if (!equation.is_conditional) {
      const Value origin = literal(value_of(node), 0, DType::kFloat64);
      equation.list_axes = equation.residual(origin, 0).shape().rank();
    }
    found_.unsolved.push_back(std::move(equation));
  }

  Univariate& graph_;
  int row_axes_;
  Breakpoints& found_;
  /// Nodes and targets that have been solved for, and nodes whose extrema have been looked for.
  std::set<std::tuple<const Node*, const Node*, Feature, bool>> solved_;
  std::set<const Node*> searched_;
  std::set<const Node*> quadratics_;
  std::size_t searches_for_peaks_ = 0;
};

/// Whether the op can make a narrow peak out of a broad operand.
bool sharpens(const Node& node, std::size_t operand) {
  const Site site = site_of(node);
  if (site == Site::kPole) return operand + 1 == node.inputs.size();
  return site == Site::kExponential || site == Site::kPower || site == Site::kTurn;
}

bool is_opaque(const Node& node) {
  const Role role = node.op->role;
  return role == Role::kGeneral && !node.is(kSum) && site_of(node) != Site::kTable;
}

int row_axes_of(const Form& form) {
  int axes = 0;
  for (const Value& condition : form.conditions) axes = std::max(axes, condition.shape().rank());
  return axes;
}

class Finder {
 public:
  Finder(const Form& form, const Value& x)
      : graph_(form, x), solver_(graph_, row_axes_of(form), found_) {
    std::vector<const Node*> roots = nodes_of(form.factors);
    for (const Node* exponent : nodes_of(form.exponents)) {
      roots.push_back(exponent);
      is_sharpened_[*exponent] = true;
      guarded([&] { solver_.find_extrema(*exponent, 0); });
    }
    for (const auto& [of, feature] : form.zeros) {
      if (feature == Feature::kEdge) roots.push_back(&node_of(of));
      guarded([&] { solve(node_of(of), {}, feature, feature == Feature::kEdge); });
    }
    const auto follow = [&](const Node& user, std::size_t i) {
      return !user.is(kStopGradient) && graph_[user].varies && graph_[user.input(i)].varies;
    };
    const std::vector<const Node*> nodes = ancestors(roots, follow);
    for (const Node* node : std::views::reverse(nodes)) {
      if (!graph_[*node].varies || graph_.is_x(*node)) continue;
      const bool passes_peaks = node->dtype() != DType::kBool && !solver_.has_vertex(*node);
      for (std::size_t i = 0; i < node->inputs.size() && passes_peaks; ++i) {
        is_sharpened_[node->input(i)] |= is_sharpened_.get(*node) || sharpens(*node, i);
      }
      if (is_opaque(*node)) found_.is_complete = false;
      guarded([&] { examine(*node); });
    }
  }

  Breakpoints take() { return std::move(found_); }

 private:
  // A function may arrange x and its conditions in ways that the solver cannot follow.
  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (const ShapeError&) {
      found_.is_complete = false;
    }
  }

  void solve(const Node& node, const Value& target, Feature feature, bool may_search = true) {
    if (!is_floating(node.dtype())) return;
    solver_.solve(node, target, {feature, may_search, list_axes(node)});
  }
  void find_extrema(const Node& node) { solver_.find_extrema(node, list_axes(node)); }
  int list_axes(const Node& node) { return std::max(graph_[node].list_axes, 0); }

  void solve_tie(const Node& a, const Node& b) {
    if (!graph_[a].varies) return solve_tie(b, a);
    if (graph_[b].varies) return solve(node_of(value_of(a) - value_of(b)), {}, Feature::kEdge);
    if (std::isfinite(number_of(b).value_or(0))) solve(a, value_of(b), Feature::kEdge);
  }

  void solve_whole(const Value& value) {
    if (!is_floating(value.dtype())) return;
    solve(node_of(sin(std::numbers::pi * value)), {}, Feature::kEdge);
  }

  void examine(const Node& node) {
    const Node& first = node.input(0);
    const Node& last = *node.inputs.back();
    if (root_of_square(node) != nullptr && is_sharpened_.get(node)) {
      solve(first, {}, Feature::kPeak);
    }
    switch (site_of(node)) {
      case Site::kNowhere:
        return;
      case Site::kTie:
        return solve_tie(first, last);
      case Site::kBreak:
      case Site::kZero:
        solve(last, {}, Feature::kEdge);
        return solve(first, {}, Feature::kEdge);
      case Site::kRoot:
        return solve(node.is(kPow) ? first : last, {}, Feature::kEdge, false);
      case Site::kUnit:
        solve(first, literal(value_of(first), 1), Feature::kEdge, false);
        return solve(first, literal(value_of(first), -1), Feature::kEdge, false);
      case Site::kWhole:
        return solve_whole(value_of(first));
      case Site::kHalf:
        return solve_whole(value_of(first) + 0.5);
      case Site::kWholeRatio:
        if (is_floating(node.dtype())) solve_whole(value_of(first) / value_of(last));
        return;
      case Site::kTable:
        if (graph_[first].varies || !is_floating(last.dtype())) return;
        return solver_.solve(last, value_of(first), {.axes = list_axes(last) + 1});
      case Site::kExponential:
        // Only within a further function, as in 1 / (1 + exp(z)), does z = 0 stand out.
        if (is_sharpened_.get(node)) solve(first, {}, Feature::kPeak, false);
        return find_extrema(first);
      case Site::kPole:
        solve(last, {}, Feature::kPeak, false);
        return find_extrema(last);
      case Site::kPower:
        solve(first, {}, Feature::kEdge, false);
        find_extrema(first);
        return find_extrema(last);
      case Site::kLength:
        for (const Node* operand : node.inputs) {
          solve(*operand, {}, Feature::kPeak, is_sharpened_.get(node));
        }
        return;
      case Site::kTurn:
        for (const Node* operand : node.inputs) {
          solve(*operand, {}, Feature::kPeak);
          find_extrema(*operand);
        }
        return;
    }
  }

  Univariate graph_;
  Breakpoints found_;
  EquationSolver solver_;
  NodeMap<bool> is_sharpened_;
};

}  // namespace

Breakpoints breakpoints(const Form& form, const Value& x) { return Finder(form, x).take(); }

}  // namespace stitch::detail
