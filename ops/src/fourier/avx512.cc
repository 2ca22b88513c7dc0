#define STITCH_FOURIER_TARGET _Pragma("GCC target(\"avx512f\")")

#include "ops/src/fourier/transformer.h"

namespace stitch::detail {

std::unique_ptr<Transformer> make_avx512_transformer(const FourierPlan::Key& key) {
  return std::make_unique<TransformerOn<FourierLanes<8>>>(key);
}

}  // namespace stitch::detail
