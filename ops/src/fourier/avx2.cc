#define STITCH_FOURIER_TARGET _Pragma("GCC target(\"avx2\")")

#include "ops/src/fourier/transformer.h"

namespace stitch::detail {

FourierKernels avx2_fourier_kernels() { return fourier_kernels_on<FourierLanes<4>>(); }

}  // namespace stitch::detail
