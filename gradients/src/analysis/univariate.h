#pragma once

#include <stitch/gradients/breakpoints.h>

#include <array>
#include <optional>

#include "graph/src/node_map.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// The number that a node is, if it is a scalar constant.
std::optional<double> number_of(const Node& node);
/// What `node` is the square of, or null.
const Node* root_of_square(const Node& node);
/// Where the node is not smooth, or changes fastest.
Site site_of(const Node& node);

/// The nodes of a graph, seen as functions of one variable x.
class Univariate {
 public:
  struct Facts {
    bool is_known = false;
    bool varies = false;      ///< With x.
    bool is_stopped = false;  ///< It varies through a `stop_gradient`, so its form says nothing.
    bool is_conditional = false;
    bool is_constant = false;
    bool has_other = false;  ///< It depends on one of `Form::others`.
    bool is_elementwise = true;
    /// How many axes it has after those of the rows, as `x[..., None] - means` has one. It is
    /// negative where last axes of size 1 have been dropped.
    int list_axes = 0;
    /// It is a polynomial of this degree in `base`, which is the node itself at worst.
    const Node* base = nullptr;
    int degree = 0;
  };
  /// Of the powers 0 to 2. An empty one is zero.
  using Coefficients = std::array<Value, 3>;

  Univariate(const Form& form, const Value& x);

  const Facts& operator[](const Node& node);
  [[nodiscard]] bool is_x(const Node& node) const { return &node == x_; }
  /// Whether `node` has the values of operand 0, at most in another shape.
  static bool passes_on(const Node& node);

  /// Those of `node` in its base, for an equation with that many list axes.
  Coefficients coefficients(const Node& node, int axes);
  /// An operand of `user` that does not vary, likewise.
  Value aligned(const Node& user, const Node& operand, int axes);
  /// A function that builds an element-wise `node` again on another x, which may have more axes.
  std::function<Value(const Value&, int)> function_of(const Node& node, int axes);

 private:
  void examine(const Node& node);
  [[nodiscard]] int list_axes_after_rows(const Node& node) const;
  void find_polynomial(const Node& node, Facts& facts) const;

  const Node* x_;
  NodeMap<Facts> facts_;
};

}  // namespace stitch::detail
