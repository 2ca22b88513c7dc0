#pragma once

#include "support/lapack/blas.h"

// float32 products with AVX-512. Those of a neural network are many and small, and BLAS spends much
// of each on copying both factors and clearing the result. This copies only the right one.

namespace stitch::blas {

/// result = a b, plus the old result if `adds`. Returns false, having done nothing, on other CPUs.
bool multiply_wide(const Factor<float>& a, const Factor<float>& b, const ProductSize& size,
                   bool adds, float* result, std::int64_t result_stride);

}  // namespace stitch::blas
