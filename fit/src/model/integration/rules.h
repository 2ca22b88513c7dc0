#pragma once

#include <stitch/graph/array.h>

#include <stitch/fit/quantity.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

// Nodes and weights of numeric integrals. No node lies on the end of a panel.

namespace stitch::fit {

/// Intervals in rising order that tile what is integrated along one axis.
using Ranges = std::vector<Range>;

struct Rule {
  std::vector<std::vector<double>> nodes;  ///< One vector per axis.
  std::vector<double> weights;
};

/// The product of one rule for each axis, of which the last runs fastest. A rule is some arrays
/// with an element for each node, and then the weights. The product has all those arrays, and its
/// weights.
std::vector<Array> tensor_product(const std::vector<std::vector<Array>>& lines);
std::vector<double> to_vector(const Array& array);

/// Each panel cut into equal parts.
Ranges subdivided(const Ranges& panels, std::size_t parts);

/// Gauss-Legendre in each panel: exact for polynomials of a degree below 2 * order.
Rule gauss_rule(const Ranges& panels, int order);
/// 15-point Gauss-Kronrod in each panel.
Rule kronrod_rule(const Ranges& panels);
/// On [0, 1]: the Kronrod rule for 15 nodes, and the Gauss rule for fewer.
const Rule& unit_rule(int node_count);
/// The weights of the Kronrod nodes of [0, 1] in the value at `t` of the polynomial through them.
std::array<double, 15> kronrod_interpolation(double t);

/// Quasi-random points, equally many in each panel of an axis. `count` is a power of two. Each
/// seed but 0 shifts their binary digits at random, which gives an independent estimate.
Rule sobol_rule(std::vector<Ranges> axes, std::size_t count, std::uint64_t seed = 0);
/// Sums to almost nothing for a function that is smooth on each panel. A step or a narrow peak at
/// any of `count` Sobol points adds about what it would add to their estimate of the integral.
Rule null_rule(const std::vector<Ranges>& axes, std::size_t count);

/// For up to two axes, a tensor product of Gauss rules whose panels are halved at each level. For
/// more, quasi-random points that double at each level. Empty above level 0 if it has more than
/// `max_nodes`.
std::optional<Rule> rule_at_level(const std::vector<Ranges>& axes, int level, double max_nodes);

}  // namespace stitch::fit
