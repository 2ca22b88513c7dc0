#pragma once

#include "support/lapack/blas.h"

namespace stitch::blas {

/// result = a b with AVX-512, where the long matrices are contiguous and have up to four columns,
/// as lists of points have. A vector then holds several of their rows. Returns false, having done
/// nothing, for other products and on other CPUs.
template <class T>
bool multiply_narrow(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
                     std::int64_t result_stride);

}  // namespace stitch::blas
