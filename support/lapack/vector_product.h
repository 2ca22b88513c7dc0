#pragma once

#include "support/lapack/blas.h"

namespace stitch::blas {

/// The product of a matrix whose stored rows are short with a contiguous vector, by AVX-512. BLAS
/// is slow on those, which are the design matrices of regressions. Returns false, having done
/// nothing, for other sizes and on other CPUs.
template <class T>
bool multiply_vector_wide(const Factor<T>& a, const T* vector, std::int64_t rows,
                          std::int64_t depth, Update how, T* result);

}  // namespace stitch::blas
