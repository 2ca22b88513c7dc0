#include "fit/src/model/integration/rules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/math/quadrature/gauss_kronrod.hpp>
#include <boost/math/special_functions/legendre.hpp>
#include <boost/random/sobol.hpp>
#include <cmath>
#include <numeric>
#include <random>

#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kKronrodSize = 15;

/// A node on [-1, 1].
struct Node {
  double x;
  double weight;
};

Rule composite_rule(const Ranges& panels, const std::vector<Node>& nodes) {
  Rule rule{{{}}, {}};
  for (const Range& panel : panels) {
    const double half = 0.5 * (panel.upper - panel.lower);
    for (const Node& node : nodes) {
      rule.nodes[0].push_back(panel.lower + half * (1 + node.x));
      rule.weights.push_back(half * node.weight);
    }
  }
  return rule;
}

// With a power of two of them, the steps in the weights lie on the strata of Sobol's points.
Ranges padded_to_power_of_two(Ranges panels) {
  while (!std::has_single_bit(panels.size())) {
    const auto widest =
        std::ranges::max_element(panels, {}, [](Range r) { return r.upper - r.lower; });
    const Ranges halves = subdivided({*widest}, 2);
    *widest = halves[1];
    panels.insert(widest, halves[0]);
  }
  return panels;
}

/// Each element of `line` `stride` times in a row, and all that again until there are `size`.
template <class T>
Array repeated(const Array& line, std::size_t stride, std::size_t size) {
  Array result = Array::uninitialized({size}, line.dtype());
  const std::span<T> all = result.mutable_values<T>();
  for (auto next = all.begin(); next != all.end();) {
    for (const T value : line.values<T>()) next = std::fill_n(next, stride, value);
  }
  return result;
}

}  // namespace

std::vector<Array> tensor_product(const std::vector<std::vector<Array>>& lines) {
  std::size_t size = 1;
  for (const std::vector<Array>& line : lines) size *= line[0].size();
  std::vector<Array> product;
  std::vector<double> weights(size, 1.0);
  std::size_t stride = size;
  for (const std::vector<Array>& line : lines) {
    stride /= line[0].size();
    for (const Array& part : line) {
      product.push_back(part.dtype() == DType::kInt64 ? repeated<std::int64_t>(part, stride, size)
                                                      : repeated<double>(part, stride, size));
    }
    std::ranges::transform(weights, product.back().values<double>(), weights.begin(),
                           std::multiplies<>());
    product.pop_back();
  }
  product.push_back(Array::copy(weights));
  return product;
}

std::vector<double> to_vector(const Array& array) {
  const std::span<const double> values = array.values<double>();
  return {values.begin(), values.end()};
}

Ranges subdivided(const Ranges& panels, std::size_t parts) {
  Ranges result;
  for (const Range& panel : panels) {
    const auto edge = [&](std::size_t i) {
      return std::lerp(panel.lower, panel.upper,
                       static_cast<double>(i) / static_cast<double>(parts));
    };
    for (std::size_t i = 0; i < parts; ++i) result.push_back({edge(i), edge(i + 1)});
  }
  return result;
}

Rule gauss_rule(const Ranges& panels, int order) {
  std::vector<Node> nodes;
  for (const double x : boost::math::legendre_p_zeros<double>(order)) {
    const double derivative = boost::math::legendre_p_prime(order, x);
    const double weight = 2 / ((1 - x * x) * derivative * derivative);
    nodes.push_back({x, weight});
    if (x != 0) nodes.insert(nodes.begin(), {-x, weight});
  }
  return composite_rule(panels, nodes);
}

Rule kronrod_rule(const Ranges& panels) {
  using Kronrod = boost::math::quadrature::gauss_kronrod<double, kKronrodSize>;
  std::vector<Node> nodes;
  for (int i = -7; i <= 7; ++i) {
    const int k = std::abs(i);
    nodes.push_back({std::copysign(Kronrod::abscissa()[k], i), Kronrod::weights()[k]});
  }
  return composite_rule(panels, nodes);
}

const Rule& unit_rule(int node_count) {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all(1);
    while (all.size() < kKronrodSize) all.push_back(gauss_rule({{0, 1}}, std::ssize(all)));
    all.push_back(kronrod_rule({{0, 1}}));
    return all;
  }();
  return rules[node_count];
}

// The barycentric formula.
std::array<double, kKronrodSize> kronrod_interpolation(double t) {
  const std::vector<double>& nodes = unit_rule(kKronrodSize).nodes[0];
  static const std::vector<double> factors = [&] {
    std::vector<double> all(kKronrodSize, 1.0);
    for (std::size_t k = 0; k < kKronrodSize; ++k) {
      for (const double other : nodes) all[k] /= other == nodes[k] ? 1 : nodes[k] - other;
    }
    return all;
  }();
  std::array<double, kKronrodSize> weights{};
  double total = 0;
  for (std::size_t k = 0; k < kKronrodSize; ++k) {
    total += weights[k] = factors[k] / (t == nodes[k] ? 1e-100 : t - nodes[k]);
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

Rule sobol_rule(std::vector<Ranges> axes, std::size_t count, std::uint64_t seed) {
  std::ranges::transform(axes, axes.begin(), padded_to_power_of_two);
  std::vector<std::uint64_t> shifts(axes.size(), (std::uint64_t{1} << 63U) / count);
  if (seed != 0) std::ranges::generate(shifts, std::mt19937_64(seed));
  Rule rule{std::vector<std::vector<double>>(axes.size()), {}};
  boost::random::sobol sequence(axes.size());
  for (std::size_t i = 0; i < count; ++i) {
    double weight = 1 / static_cast<double>(count);
    for (std::size_t a = 0; a < axes.size(); ++a) {
      // Boost omits the origin, without which the points are not balanced.
      const std::uint64_t digits = (i == 0 ? 0 : sequence()) ^ shifts[a];
      const auto panel_count = static_cast<double>(axes[a].size());
      const double place = static_cast<double>(digits >> 11U) * 0x1p-53 * panel_count;
      const Range& panel = axes[a][static_cast<std::size_t>(place)];
      const double width = panel.upper - panel.lower;
      rule.nodes[a].push_back(panel.lower + width * (place - std::floor(place)));
      weight *= width * panel_count;
    }
    rule.weights.push_back(weight);
  }
  return rule;
}

// A fifth difference starts at each point and heads for the middle of its panels. Each has a random
// factor, so that no two cancel.
Rule null_rule(const std::vector<Ranges>& axes, std::size_t count) {
  constexpr std::array kDifference = {1.0, -5.0, 10.0, -10.0, 5.0, -1.0};
  // Long steps reach out of a wider feature. They shrink near an end, where a root may be steep.
  constexpr double kShortestStep = 1.0 / 256;
  constexpr double kLongestStep = 1.0 / 48;
  Rule rule = sobol_rule(axes, count);
  for (std::size_t a = 0; a < axes.size(); ++a) {
    std::vector<double>& nodes = rule.nodes[a];
    // Equal steps on all axes would run along a ridge such as x = y.
    const double axis_scale = 1 / std::sqrt(1 + 0.3 * static_cast<double>(a));
    nodes.resize(kDifference.size() * count);
    for (std::size_t i = 0; i < count; ++i) {
      const Range& panel = *std::ranges::lower_bound(axes[a], nodes[i], {}, &Range::upper);
      const double width = panel.upper - panel.lower;
      const double to_middle = std::midpoint(panel.lower, panel.upper) - nodes[i];
      const double to_end = width / 2 - std::abs(to_middle);
      const double size = std::clamp(to_end / 2, kShortestStep * width, kLongestStep * width);
      const double step = std::copysign(size * axis_scale, to_middle);
      for (std::size_t at = i + count; at < nodes.size(); at += count)
        nodes[at] = nodes[at - count] + step;
    }
  }
  rule.weights.resize(kDifference.size() * count);
  std::minstd_rand random;
  for (std::size_t i = 0; i < count; ++i) {
    const double draw = static_cast<double>(random()) / std::minstd_rand::max() - 0.5;
    const double weight = rule.weights[i] * (draw + std::copysign(1, draw));
    for (std::size_t k = 0; k < kDifference.size(); ++k)
      rule.weights[k * count + i] = kDifference[k] * weight;
  }
  return rule;
}

std::optional<Rule> rule_at_level(const std::vector<Ranges>& axes, int level, double max_nodes) {
  if (axes.size() > 2) {
    const std::size_t count = std::size_t{1} << (13 + level);
    if (level > 0 && static_cast<double>(count) > max_nodes) return std::nullopt;
    return sobol_rule(axes, count);
  }
  constexpr int kOrder = 8;
  double count = 1;
  for (const Ranges& panels : axes) count *= std::ldexp(kOrder, level) * panels.size();
  if (level > 0 && count > max_nodes) return std::nullopt;
  const std::vector<Array> product = tensor_product(transformed(axes, [&](const Ranges& panels) {
    const Rule line = gauss_rule(subdivided(panels, std::size_t{1} << level), kOrder);
    return std::vector{Array::copy(line.nodes[0]), Array::copy(line.weights)};
  }));
  return Rule{transformed(std::span(product).first(axes.size()), to_vector),
              to_vector(product.back())};
}

}  // namespace stitch::fit
