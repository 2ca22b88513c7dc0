#pragma once

#include "support/lapack/blas.h"

// Products and triangular solves with AVX-512. Most are small, and BLAS spends much of each on
// taking a buffer, copying both factors and clearing the result. These copy only the right one, to
// the stack. Each returns false, having done nothing, on other CPUs; blas.h says what they do.

namespace stitch::blas {

template <class T>
bool multiply_wide(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, Update how,
                   T* result, std::int64_t result_stride);

template <class T>
bool solve_wide(const Triangular<T>& triangle, const RightSide<T>& b);

template <class T>
bool transpose_wide(const T* from, std::int64_t from_stride, std::int64_t rows,
                    std::int64_t columns, T* to, std::int64_t to_stride);

}  // namespace stitch::blas
