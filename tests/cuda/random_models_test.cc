#include "tests/cuda/on_gpu.h"
#include "tests/sparse/checks.h"

namespace stitch::test {
namespace {

using RandomModelsOnGpu = OnGpu;

// Each matrix costs dozens of compilations, so each model has one.
TEST_F(RandomModelsOnGpu, HaveTheMatricesOfTheDenseReference) {
  check_random_models(4, [](unsigned seed) {
    using enum Derivative;
    constexpr std::array kMatrices = {kSparseHessian, kSparseJacobian, kGaussNewton,
                                      kHessian,       kDiagonal,       kTriangles};
    return Check{{kMatrices[seed % kMatrices.size()]}, kOnGpu};
  });
}

}  // namespace
}  // namespace stitch::test
