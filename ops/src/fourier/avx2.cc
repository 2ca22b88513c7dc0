#define STITCH_FOURIER_TARGET _Pragma("GCC target(\"avx2\")")

#include "ops/src/fourier/transformer.h"

namespace stitch::detail {

std::unique_ptr<Transformer> make_avx2_transformer(const FourierPlan::Key& key) {
  return std::make_unique<TransformerOn<FourierLanes<4>>>(key);
}

}  // namespace stitch::detail
