#pragma once

#include <vector>

#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric::test {

/// The pairs of neighbours on a grid, whose points are counted row by row.
inline std::vector<Entry> grid(Index width, Index height) {
  std::vector<Entry> pairs;
  for (Index i = 0; i < width * height; ++i) {
    if (i % width > 0) pairs.push_back({i, i - 1});
    if (i >= width) pairs.push_back({i, i - width});
  }
  return pairs;
}

/// The sum of (x_i - x_j - 1)^2 / 2 over pairs, and of anchor_i x_i^2 / 2 over all parameters.
class Springs : public Objective {
 public:
  Springs(std::vector<Entry> pairs, std::vector<double> anchors)
      : pairs_(std::move(pairs)),
        anchors_(std::move(anchors)),
        pattern_(Pattern::of(anchors_.size(), pairs_)) {}

 private:
  double compute_value(std::span<const double> x) override {
    Iterate point{.x = {x.begin(), x.end()}, .gradient = std::vector<double>(x.size())};
    compute_gradient(point);
    return point.value;
  }
  void compute_gradient(Iterate& point) override {
    point.value = 0;
    for (std::size_t i = 0; i < point.size(); ++i) {
      point.gradient[i] = anchors_[i] * point.x[i];
      point.value += point.gradient[i] * point.x[i] / 2;
    }
    for (const auto [i, j] : pairs_) {
      const double stretch = point.x[i] - point.x[j] - 1;
      point.value += stretch * stretch / 2;
      point.gradient[i] += stretch;
      point.gradient[j] -= stretch;
    }
  }
  void compute_hessian(Iterate& point, HessianKind /*kind*/) override {
    point.hessian.assign(pattern_);
    const std::span<double> values = point.hessian.values();
    for (std::size_t i = 0; i < point.size(); ++i) values[pattern_->diagonal(i)] = anchors_[i];
    for (const Entry pair : pairs_) {
      values[pattern_->find(pair, 0)] -= 1;
      values[pattern_->diagonal(pair.row)] += 1;
      values[pattern_->diagonal(pair.column)] += 1;
    }
    compute_gradient(point);
  }

  std::vector<Entry> pairs_;
  std::vector<double> anchors_;
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace stitch::fit::numeric::test
