#include <stitch/stitch.h>

#include <cmath>
#include <numbers>

#include "fit/src/model/convolution/grid.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/meshes.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

double gaussian_below(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }

/// A convolution of x in a session of its own, whose rules change only when they are told to.
class BoundConvolution {
 public:
  explicit BoundConvolution(const Density& model)
      : x_(stitcher_.placeholder("x", {kDynamic})),
        density_(value_of(node_of(model).density(stitcher_, {{"x", x_}}))),
        session_(stitcher_.graph()) {
    meshes_.start(session_, stitcher_.quadratures());
    meshes_.require_accuracy();
  }

  [[nodiscard]] bool uses_grid() const {
    const std::vector<Mesh>& parts = meshes_.last().inner;
    // The filter of an idle grid has the least size.
    return parts.size() > 1 && parts.back().rule.back().size() > kSplineWidth + 1;
  }

  void set(const Parameter& parameter, double value) {
    session_.set(stitcher_.variable_of(parameter), value);
  }
  void refine() { meshes_.refine(session_, Communicator()); }

  /// Compares it with `shape` over its integral at 200 points, as accurately as a table aims to be.
  void expect_shape(const Function& shape, Range range, double tolerance = 3e-8) {
    std::vector<double> points(200);
    std::vector<double> cuts;
    double peak = 0;
    for (std::size_t i = 0; i < points.size(); ++i) {
      points[i] = std::lerp(range.lower, range.upper, static_cast<double>(i) / 199);
      if (i % 10 == 5) cuts.push_back(points[i]);
      peak = std::max(peak, shape(points[i]));
    }
    const double total = integral(shape, range, cuts);
    const Array found = session_.evaluate(density_, {{x_, Array::view(points)}});
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double right = shape(points[i]);
      EXPECT_NEAR(found.values<double>()[i] * total / right, 1,
                  tolerance * std::pow(peak / right, 0.25))
          << "at " << points[i];
    }
  }

 private:
  Stitcher stitcher_;
  Value x_;
  Value density_;
  Session session_;
  Meshes meshes_;
};

/// A template of 200 bins on [0, 10] with a peak, and its convolution with a Gaussian.
struct BlurredTemplate {
  BlurredTemplate() {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const auto bin = static_cast<double>(i);
      counts[i] = 20 + 5 * std::sin(bin * bin) + 1500 * normal_density(bin, 80, 10);
    }
  }

  [[nodiscard]] Density model(Range range) const {
    const Observable t("t", 0, 10);
    return convolution(Observable("x", range.lower, range.upper),
                       histogram_template({t}, Histogram({Axis(t, 200)}, counts)),
                       gaussian(Observable("u"), bias, width));
  }
  // Each side sums tails that do not cancel.
  [[nodiscard]] Function shape(double mean, double sigma) const {
    return [=, this](double x) {
      double total = 0;
      for (std::size_t i = 0; i < counts.size(); ++i) {
        const double distance = std::abs(x - mean - 0.05 * (static_cast<double>(i) + 0.5));
        total += counts[i] * (gaussian_below((0.025 - distance) / sigma) -
                              gaussian_below((-0.025 - distance) / sigma));
      }
      return total;
    };
  }

  std::vector<double> counts = std::vector<double>(200);
  Parameter bias{"bias", 0.1, -1, 1};
  Parameter width{"width", 0.3, 0.01, 2};
};

TEST(ConvolutionByFft, BlursATemplate) {
  const BlurredTemplate blurred;
  BoundConvolution bound(blurred.model({1, 9}));
  EXPECT_TRUE(bound.uses_grid());
  bound.expect_shape(blurred.shape(0.1, 0.3), {1, 9});
}

// The density falls by 20 decades, far below the rounding of an FFT.
TEST(ConvolutionByFft, LeavesFarTailsToTheDirectIntegral) {
  const BlurredTemplate blurred;
  BoundConvolution bound(blurred.model({-2.5, 13}));
  EXPECT_TRUE(bound.uses_grid());
  bound.expect_shape(blurred.shape(0.1, 0.3), {-2.5, 13});
}

TEST(ConvolutionByFft, StepsAsideWhenTheResolutionChangesUntilItIsRefined) {
  const BlurredTemplate blurred;
  BoundConvolution bound(blurred.model({1, 9}));
  // The resolution leaves the grid's window. The table's old panels limit the accuracy.
  bound.set(blurred.width, 1.5);
  bound.expect_shape(blurred.shape(0.1, 1.5), {1, 9}, 1e-6);
  bound.set(blurred.width, 0.04);
  bound.refine();
  EXPECT_TRUE(bound.uses_grid());
  bound.expect_shape(blurred.shape(0.1, 0.04), {1, 9});
}

TEST(ConvolutionByFft, GivesTheDerivativesOfTheClosedForm) {
  const Observable x("x", -2, 10);
  const Parameter rate("rate", 0.7), bias("bias", 0.1), width("width", 0.3);
  const Density model = convolution(x, exponential(Observable("t", 0, 60), -rate),
                                    gaussian(Observable("u"), bias, width));
  EXPECT_TRUE(BoundConvolution(model).uses_grid());
  const Density closed =
      custom(formula("exp(rate * (bias - x) + (rate * width)^2 / 2) * "
                     "erfc((rate * width - (x - bias) / width) / sqrt(2))",
                     {x, rate, bias, width}));
  const Dataset events(x, {-1.9, -0.6, -0.1, 0.2, 0.9, 3, 7.5, 10});
  const Loss loss = unbinned_nll(model, events);
  const Loss right = unbinned_nll(closed, events);
  EXPECT_NEAR(loss.value(), right.value(), 1e-7);
  for (std::size_t i = 0; i < 3; ++i) {
    ASSERT_EQ(loss.parameters()[i].name(), right.parameters()[i].name());
  }
  EXPECT_THAT(loss.gradient(), testing::Pointwise(testing::DoubleNear(1e-5), right.gradient()));
  EXPECT_THAT(loss.hessian(), testing::Pointwise(testing::DoubleNear(1e-4), right.hessian()));
}

TEST(ConvolutionByFft, FindsAWidthFarFromItsStart) {
  const BlurredTemplate blurred;
  const Density model = blurred.model({1, 9});
  const Loss loss = unbinned_nll(model, model.sample(20000, 1));
  const FitResult near = minimize(loss);
  blurred.width.set_value(1.5);
  const FitResult far = minimize(loss);
  ASSERT_TRUE(near.converged() && far.converged());
  EXPECT_NEAR(near["width"].value, 0.3, 4 * near["width"].error);
  EXPECT_NEAR(far["width"].value, near["width"].value, 0.01 * near["width"].error);
}

TEST(ConvolutionByFft, IsNotChosenForANarrowResolution) {
  const Observable x("x", 0, 100);
  BoundConvolution bound(
      convolution(x, breit_wigner(Observable("t"), 40, 5), gaussian(Observable("u"), 0, 1e-4)));
  EXPECT_FALSE(bound.uses_grid());
  bound.expect_shape([](double at) { return 1 / ((at - 40) * (at - 40) + 6.25); }, {0, 100});
}

// The spike holds half of the resolution, and lies between any samples of the rest.
TEST(ConvolutionByFft, IsNotFooledByASpikeInTheSmoothPart) {
  const Observable x("x", 1, 9), t("t", 0, 10), u("u");
  const Density resolution = mixture({gaussian(u, 0, 0.3), gaussian(u, 0.0123, 1e-7)}, {0.5});
  BoundConvolution bound(convolution(x, gaussian(t, 5, 1), resolution));
  EXPECT_FALSE(bound.uses_grid());
  bound.expect_shape(
      [](double at) {
        const auto product = [&](double truth) {
          return normal_density(truth, 5, 1) * normal_density(at - truth, 0, 0.3);
        };
        return integral(product, {0, 10}, {at}) + normal_density(at - 0.0123, 5, 1);
      },
      {1, 9});
}

// Landau's table ends at 4e13, and the piece up to there once hid half of the resolution.
TEST(Convolution, SeesAPeakAtTheEndOfAVastPiece) {
  const Observable x("x", 0, 30);
  const Density resolution = gaussian(Observable("u"), 0, 1.2);
  const Dataset points(x, {5, 15, 29.9});
  const std::vector<double> right =
      convolution(x, landau(Observable("t", -20, 60), 6.3, 1.1), resolution).pdf(points);
  for (const Observable& truth : {x, Observable("t")}) {
    EXPECT_THAT(convolution(x, landau(truth, 6.3, 1.1), resolution).pdf(points),
                testing::Pointwise(testing::DoubleNear(1e-9), right));
  }
}

}  // namespace
}  // namespace stitch::fit::checks
