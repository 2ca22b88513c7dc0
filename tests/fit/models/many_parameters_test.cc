#include <cmath>

#include "fit/src/likelihood/evaluator.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

// With shapes f and yields n, the Hessian is the sum over events of f_i f_j / (sum of n f)^2.
TEST(ManyParameters, HaveAHessianWithoutArraysOfEvents) {
  constexpr std::size_t kEvents = 1200;
  const Observable x("x");
  for (const std::size_t count : {70, 260}) {
    std::vector<Density> peaks;
    std::vector<Quantity> yields;
    for (std::size_t i = 0; i < count; ++i) {
      peaks.push_back(gaussian(x, static_cast<double>(i), 2));
      yields.emplace_back(Parameter("n" + std::to_string(i), static_cast<double>(3 + i % 5)));
    }
    std::vector<double> events(kEvents);
    for (std::size_t k = 0; k < kEvents; ++k) events[k] = static_cast<double>(k * count) / kEvents;
    Evaluator evaluator(unbinned_nll(extended_mixture(peaks, yields), Dataset(x, events)),
                        {.engine = Engine::kInterpreted, .cache_bytes = 0});
    const std::vector<double> values = evaluator.current_values();
    std::vector<double> gradient(count);
    std::vector<double> hessian(count * count);
    numeric::SymmetricMatrix matrix;
    evaluator.evaluate(values, gradient, matrix);
    matrix.write_dense(hessian);
    EXPECT_LT(evaluator.session().statistics().peak_bytes,
              hessian.size() * sizeof(double) * 2 + kEvents);

    std::vector<double> totals(kEvents);
    const auto shape = [&](std::size_t i, std::size_t k) {
      return normal_density(events[k], static_cast<double>(i), 2);
    };
    for (std::size_t k = 0; k < kEvents; ++k) {
      for (std::size_t i = 0; i < count; ++i) totals[k] += values[i] * shape(i, k);
    }
    for (std::size_t i = 0; i < count; ++i) {
      for (const std::size_t j : {i, (i + 3) % count, (i + count - 1) % count}) {
        double expected = 0;
        for (std::size_t k = 0; k < kEvents; ++k)
          expected += shape(i, k) * shape(j, k) / (totals[k] * totals[k]);
        ASSERT_NEAR(hessian[i * count + j], expected, 1e-13) << i << ", " << j;
      }
    }
  }
}

}  // namespace
}  // namespace stitch::fit::checks
