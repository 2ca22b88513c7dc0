#pragma once

#include <stitch/graph/array.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

// A function of one or two conditions, as a polynomial on each of some boxes. The boxes cover the
// events where that is accurate and saves work. At any other event the function is computed.

namespace stitch::fit {

struct Cells {
  static constexpr std::size_t kMostAxes = 2;
  /// The nodes of a cell along each axis, which are Chebyshev's.
  static constexpr int kOrder = 8;
  /// Those of a cell are listed with the first axis running slowest.
  static const std::array<double, kOrder>& unit_nodes();

  using Spot = std::array<double, kMostAxes>;

  /// A node of a tree, which either divides its space or is a leaf.
  struct Branch {
    /// The two sides, or 0 for a leaf. The second starts at `border` on `axis`.
    double first = 0;
    double second = 0;
    double axis = 0;
    double border = 0;
    /// A leaf has a polynomial between these corners, if `number` is not negative.
    Spot lower{};
    Spot upper{};
    double number = -1;
  };

  /// What a function is at some spots, and the error that it may have there.
  struct Values {
    std::vector<double> values;
    std::vector<double> tolerances;
  };
  using Function = std::function<Values(const std::vector<Spot>&)>;

  /// Chooses cells for these events. It is checked at some of them, and at those nearest to each
  /// of the `features` along an axis.
  static Cells of(std::vector<Spot> events, std::size_t axes, const Function& function,
                  const std::vector<std::vector<double>>& features);
  /// Whether the cells still suit the function, at other parameter values.
  [[nodiscard]] bool suit(const Function& function) const;

  /// The tree, as `locate` takes it.
  [[nodiscard]] Array packed() const;

  std::size_t axes = 1;
  std::vector<Branch> tree = {{}};
  /// For each cell, some events at which it is checked again.
  std::vector<std::vector<Spot>> witnesses;
};

/// Takes a packed tree and a column for each axis. It gives
/// - the spots at which the function is needed, as one row for each axis,
/// - for each event the first of those that it uses, and whether it uses a cell's, as 1 or 0,
/// - for each axis, where each event lies in its cell, from -1 to 1.
std::vector<Array> locate(const std::vector<Array>& inputs);

/// With one row for each axis.
Array array_of_spots(std::span<const Cells::Spot> spots, std::size_t axes);

/// The weight of each node's value in the polynomial at `place`.
template <class Number>
std::array<Number, Cells::kOrder> lagrange_weights(const Number& place) {
  const std::array<double, Cells::kOrder>& nodes = Cells::unit_nodes();
  std::array<Number, Cells::kOrder> weights;
  Number before = place - nodes[0];
  for (int k = 1; k < Cells::kOrder; ++k) {
    weights[k] = before;
    before = before * (place - nodes[k]);
  }
  Number after = place - nodes.back();
  for (int k = Cells::kOrder - 2; k >= 0; --k) {
    weights[k] = k == 0 ? after : weights[k] * after;
    after = after * (place - nodes[k]);
  }
  for (int k = 0; k < Cells::kOrder; ++k) {
    double at_own_node = 1;
    for (int j = 0; j < Cells::kOrder; ++j) at_own_node *= j == k ? 1 : nodes[k] - nodes[j];
    weights[k] = weights[k] * (1 / at_own_node);
  }
  return weights;
}

}  // namespace stitch::fit
