#define STITCH_FOURIER_TARGET _Pragma("GCC target(\"avx512f\")")

#include "ops/src/fourier/transformer.h"

namespace stitch::detail {

FourierKernels avx512_fourier_kernels() { return fourier_kernels_on<FourierLanes<8>>(); }

}  // namespace stitch::detail
