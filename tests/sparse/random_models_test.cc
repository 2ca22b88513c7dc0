#include <gtest/gtest.h>

#include "tests/sparse/checks.h"

namespace stitch::test {
namespace {

using enum Derivative;

const std::vector<Derivative> kMatrices = {kSparseHessian, kTriangles, kSparseJacobian,
                                           kGaussNewton,   kHessian,   kDiagonal};

TEST(RandomModels, HaveTheMatricesOfTheDenseReference) {
  check_random_models(48, [](unsigned seed) {
    return Check{kMatrices, {.engine = seed % 4 == 0 ? Engine::kReference : Engine::kInterpreted}};
  });
}

// Compiling takes nearly all of the time, so each model has one matrix.
TEST(RandomModels, HaveThoseMatricesAsMachineCode) {
  check_random_models(12, [](unsigned seed) {
    return Check{{kMatrices[seed / 2 % kMatrices.size()]}, {.engine = Engine::kCompiled}};
  });
}

TEST(RandomModels, HavePatternsNotMuchLargerThanTheTrueOnes) {
  check_random_models(90, [](unsigned seed) {
    const std::vector<Derivative> sparse = {kSparseHessian, kSparseJacobian, kGaussNewton};
    return Check{
        seed % 3 == 0 ? sparse : std::vector<Derivative>(), {.engine = Engine::kInterpreted}, true};
  });
}

TEST(RandomModels, HaveHessiansThatCanBeDifferentiated) {
  check_random_models(20,
                      [](unsigned) { return Check{{kThird}, {.engine = Engine::kInterpreted}}; });
}

TEST(RandomModels, HaveHessiansUnderVmap) {
  check_random_models(20,
                      [](unsigned) { return Check{{kBatched}, {.engine = Engine::kInterpreted}}; });
}

}  // namespace
}  // namespace stitch::test
