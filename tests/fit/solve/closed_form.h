#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "fit/src/solve/objective.h"

namespace stitch::fit::numeric::test {

/// A number with its derivatives along two directions, and the mixed second derivative.
struct Jet {
  Jet(double value = 0, double da = 0, double db = 0, double dab = 0)
      : v(value), a(da), b(db), ab(dab) {}
  double v, a, b, ab;
};

inline Jet chain(Jet x, double value, double slope, double curvature) {
  return {value, slope * x.a, slope * x.b, slope * x.ab + curvature * x.a * x.b};
}
inline Jet operator+(Jet x, Jet y) { return {x.v + y.v, x.a + y.a, x.b + y.b, x.ab + y.ab}; }
inline Jet operator-(Jet x, Jet y) { return {x.v - y.v, x.a - y.a, x.b - y.b, x.ab - y.ab}; }
inline Jet operator*(Jet x, Jet y) {
  return {x.v * y.v, x.a * y.v + x.v * y.a, x.b * y.v + x.v * y.b,
          x.ab * y.v + x.a * y.b + x.b * y.a + x.v * y.ab};
}
inline Jet operator/(Jet x, Jet y) {
  return x * chain(y, 1 / y.v, -1 / (y.v * y.v), 2 / (y.v * y.v * y.v));
}
inline Jet square(Jet x) { return x * x; }
inline Jet ln(Jet x) { return chain(x, std::log(x.v), 1 / x.v, -1 / (x.v * x.v)); }

using Jets = std::vector<Jet>;

/// An objective given as a formula, which is differentiated exactly.
class ClosedForm : public Objective {
 public:
  explicit ClosedForm(std::function<Jet(const Jets&)> formula) : formula_(std::move(formula)) {}

 private:
  double compute_value(std::span<const double> x) override { return along(x, 0, 0).v; }
  void compute_gradient(Iterate& point) override {
    for (std::size_t i = 0; i < point.size(); ++i) point.gradient[i] = along(point.x, i, i).a;
    point.value = compute_value(point.x);
  }
  void compute_hessian(Iterate& point, HessianKind /*kind*/) override {
    const std::size_t size = point.size();
    std::vector<double> hessian(size * size);
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        hessian[i * size + j] = hessian[j * size + i] = along(point.x, i, j).ab;
      }
    }
    point.hessian.assign_dense(hessian, size);
    compute_gradient(point);
  }

  [[nodiscard]] Jet along(std::span<const double> x, std::size_t i, std::size_t j) const {
    Jets jets(x.begin(), x.end());
    jets[i].a = 1;
    jets[j].b = 1;
    return formula_(jets);
  }

  std::function<Jet(const Jets&)> formula_;
};

inline Box unlimited(std::size_t size) {
  return {std::vector(size, -HUGE_VAL), std::vector(size, HUGE_VAL)};
}

inline Jet rosenbrock(const Jets& x) {
  Jet sum;
  for (std::size_t i = 0; i + 1 < x.size(); ++i) {
    sum = sum + 100 * square(x[i + 1] - square(x[i])) + square(1 - x[i]);
  }
  return sum;
}

/// The sum of s_i (x_i - c_i) M_ij (x_j - c_j) s_j / 2, with M = 1 on the diagonal and `coupling`
/// elsewhere.
class Bowl : public Objective {
 public:
  Bowl(std::vector<double> centre, std::vector<double> scales, double coupling)
      : centre_(std::move(centre)), scales_(std::move(scales)), coupling_(coupling) {}

 private:
  double compute_value(std::span<const double> x) override {
    Iterate point{.x = {x.begin(), x.end()}, .gradient = std::vector<double>(x.size())};
    compute_gradient(point);
    return point.value;
  }
  void compute_gradient(Iterate& point) override {
    const std::vector<double>& x = point.x;
    double total = 0;
    for (std::size_t i = 0; i < x.size(); ++i) total += scales_[i] * (x[i] - centre_[i]);
    point.value = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double own = scales_[i] * (x[i] - centre_[i]);
      point.gradient[i] = scales_[i] * ((1 - coupling_) * own + coupling_ * total);
      point.value += point.gradient[i] * (x[i] - centre_[i]) / 2;
    }
  }
  void compute_hessian(Iterate& point, HessianKind /*kind*/) override {
    const std::size_t size = point.size();
    std::vector<double> hessian(size * size);
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j < size; ++j) {
        hessian[i * size + j] = scales_[i] * scales_[j] * (i == j ? 1 : coupling_);
      }
    }
    point.hessian.assign_dense(hessian, size);
    compute_gradient(point);
  }

  std::vector<double> centre_;
  std::vector<double> scales_;
  double coupling_;
};

}  // namespace stitch::fit::numeric::test
