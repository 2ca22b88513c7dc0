#pragma once

#include <algorithm>
#include <numeric>

#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/discrete.h"

namespace stitch::fit {

/// A discrete set laid out along an axis, on which each row takes the length of its weight. A
/// sampler can then treat it as it does a continuous observable.
class RowAxis {
 public:
  explicit RowAxis(DiscreteSet set)
      : set_(std::move(set)),
        length_(std::reduce(set_.rows.weights.begin(), set_.rows.weights.end())),
        order_(size()),
        chooser_(set_.rows.weights) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  [[nodiscard]] bool is_simulated() const { return set_.is_simulated; }
  [[nodiscard]] std::size_t size() const { return set_.rows.weights.size(); }
  /// In the order that they had before any sorting.
  [[nodiscard]] const Columns& first_rows() const { return set_.rows.columns; }

  /// One for each state of a category. Those of sorted events shrink towards the highest.
  [[nodiscard]] Ranges panels() const {
    if (!is_simulated()) return subdivided({{0, length_}}, size());
    Ranges panels;
    for (int halvings = 0; halvings <= kHalvings; ++halvings) {
      const double rest = std::ldexp(length_, -halvings);
      panels.push_back({length_ - rest, halvings == kHalvings ? length_ : length_ - rest / 2});
    }
    return panels;
  }

  /// Takes a key for each of `first_rows`.
  void sort_by(const std::vector<double>& keys) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](std::size_t row) { return keys[row]; });
    chooser_ =
        Chooser(transformed(order_, [&](std::size_t row) { return set_.rows.weights[row]; }));
  }

  /// Sets the columns of the rows at these places.
  void enter(const std::vector<double>& places, Columns& points) const {
    const auto rows =
        transformed(places, [&](double place) { return order_[chooser_(place / length_).index]; });
    for (const auto& [name, column] : first_rows()) {
      points[name] = transformed(rows, [&all = column](std::size_t row) { return all[row]; });
    }
  }

 private:
  static constexpr int kHalvings = 10;

  DiscreteSet set_;
  double length_;
  std::vector<std::size_t> order_;
  Chooser chooser_;
};

}  // namespace stitch::fit
