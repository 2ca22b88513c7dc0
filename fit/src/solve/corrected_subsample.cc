#include "fit/src/solve/corrected_subsample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/solve/search/components.h"

namespace stitch::fit::numeric {
namespace {

// From here on a gradient costs so much less than a Hessian that the first pass does without.
constexpr std::size_t kFewestForGradient = 10;
constexpr int kMostCorrections = 6;
constexpr int kEvaluationsPerCorrection = 8;
constexpr int kEvaluationsOfFirstCorrection = 40;
// In units. Newton's last step, which is not evaluated, gains as many digits again.
constexpr double kFirstTolerance = 0.5;
constexpr double kLaterTolerance = 0.01;

std::vector<double> dense(const SymmetricMatrix& matrix) {
  std::vector<double> elements(matrix.size() * matrix.size());
  matrix.write_dense(elements);
  return elements;
}

std::vector<double> difference(std::vector<double> a, const std::vector<double>& b) {
  std::ranges::transform(a, b, a.begin(), std::minus());
  return a;
}

/// Has the value and the derivatives of all events at an anchor, and the subsample's changes.
class CorrectedSubsample final : public Objective {
 public:
  /// The anchor need not have a Hessian.
  CorrectedSubsample(Objective& subsample, const Iterate& anchor)
      : subsample_(subsample), anchor_(anchor.x), own_{.x = anchor.x} {
    subsample_.evaluate(own_);
    value_ = anchor.value - own_.value;
    gradient_ = difference(anchor.gradient, own_.gradient);
    hessian_ = anchor.has_hessian() ? difference(dense(anchor.hessian), dense(own_.hessian))
                                    : std::vector<double>(anchor.size() * anchor.size());
  }

 private:
  double compute_value(std::span<const double> x) override {
    Iterate point{.x = {x.begin(), x.end()}};
    compute_gradient(point);
    return point.value;
  }
  void compute_gradient(Iterate& point) override { compute_hessian(point, HessianKind::kExact); }

  void compute_hessian(Iterate& point, HessianKind /*kind*/) override {
    if (point.x != own_.x) {
      own_.x = point.x;
      subsample_.evaluate(own_);
    }
    const std::size_t n = point.size();
    const std::vector<double> step = difference(point.x, anchor_);
    point.value = own_.value + value_;
    point.gradient = own_.gradient;
    for (std::size_t i = 0; i < n; ++i) {
      const double change = std::inner_product(step.begin(), step.end(), &hessian_[i * n], 0.0);
      point.value += step[i] * (gradient_[i] + 0.5 * change);
      point.gradient[i] += gradient_[i] + change;
    }
    std::vector<double> elements = dense(own_.hessian);
    std::ranges::transform(elements, hessian_, elements.begin(), std::plus());
    point.hessian.assign_dense(elements, n);
  }

  Objective& subsample_;
  std::vector<double> anchor_;
  Iterate own_;
  // Of all events less those of the subsample, at the anchor.
  double value_ = 0;
  std::vector<double> gradient_;
  std::vector<double> hessian_;
};

/// In standard errors.
double length_of_step(const Iterate& from, const Iterate& to, double unit) {
  const std::vector<double> step = difference(to.x, from.x);
  std::vector<double> product(step.size());
  to.hessian.multiply(step, product);
  return std::sqrt(std::inner_product(step.begin(), step.end(), product.begin(), 0.0) / unit);
}

}  // namespace

Approach approach_by_subsample(const Problem& problem, const Problem& subsample, const Box& box,
                               const std::vector<double>& x, std::span<const double> start) {
  Objective& all = problem.objective;
  const StopRule& rule = problem.rule;
  Approach reached{.point = {.x = x}};
  Iterate& anchor = reached.point;
  x.size() < kFewestForGradient ? all.evaluate(anchor) : all.evaluate_gradient(anchor);
  reached.initial_value = anchor.value;
  const auto distance_from = [&](const Iterate& point) {
    LocalModel local;
    local.build(point, box);
    return local.distance() / rule.unit;
  };
  if (anchor.has_hessian() && is_usable(anchor, box) && distance_from(anchor) <= rule.tolerance)
    return reached;
  // After a step of d standard errors, the model's gradient is off by about this times d squared.
  double defect = HUGE_VAL;
  for (int round = 0; round < kMostCorrections && std::isfinite(anchor.value); ++round) {
    CorrectedSubsample model(subsample.objective, anchor);
    Problem corrected{model, problem.traits,
                      rule.loosened(round == 0 ? kFirstTolerance : kLaterTolerance),
                      subsample.newton};
    corrected.rule.foresees = false;
    corrected.rule.max_evaluations =
        round == 0 ? kEvaluationsOfFirstCorrection : kEvaluationsPerCorrection;
    Solution found;
    found.point.x = anchor.x;
    descend(corrected, box, found);
    if (!found.converged() || found.point.x == anchor.x || all.evaluations_left() < 2) break;
    if (round == 0 && !suspect_components(corrected, box, found.point,
                                          &curvature_of(corrected, box, found), start)
                           .empty()) {
      break;
    }
    const double length = length_of_step(anchor, found.point, rule.unit);
    if (rule.can_foresee(length, defect)) {
      model.evaluate(found.point);
      anchor = std::move(found.point);
      break;
    }
    Iterate next{.x = found.point.x};
    all.evaluate(next);
    const double predicted = anchor.value - found.point.value;
    const double slack = 10 * rule.rounding_at(anchor.value);
    if (!is_usable(next, box) || !(anchor.value - next.value > 0.5 * predicted - slack)) break;
    const double left = distance_from(next);
    if (anchor.has_hessian()) defect = std::sqrt(2 * left) / (length * length);
    anchor = std::move(next);
    if (left <= rule.tolerance) break;
  }
  return reached;
}

}  // namespace stitch::fit::numeric
