#include <stitch/gradients/breakpoints.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>
#include <ranges>

#include "gradients/src/analysis/equations.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

// However narrow a peak is, the operands of the ops that make it are not: exp(-z^2) has it where z
// is zero, and z may be a straight line. So each op says at which values of its operands something
// happens, and those equations are solved for x.

namespace stitch::detail {
namespace {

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
