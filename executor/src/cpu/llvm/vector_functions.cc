#include "executor/src/cpu/llvm/target.h"
#include "executor/src/cpu/llvm/vector_math.h"
#include "ops/src/special/portable_special.h"

namespace stitch::detail {

Inlined inline_function(Native op, std::span<const Vector> operands) {
  const Vector& x = operands[0];
  if (op == Native::kExp) return {exp(x)};
  if (op == Native::kLog) return {log(x)};
  if (op == Native::kLog1p) return {log1p(x)};

  if (!host_target().has_fma) return {};
  if (op == Native::kExpm1) return {expm1(x)};
  if (op == Native::kTanh) return {tanh(x)};
  if (op == Native::kPow) return {pow(x, operands[1])};
  if (op == Native::kErf) return {erf(x)};
  if (op == Native::kErfc) return {erfc(x)};
  if (op == Native::kSin || op == Native::kCos) {
    const SineAndCosine both = sine_and_cosine(x);
    return {op == Native::kSin ? both.sine : both.cosine, both.is_too_large};
  }

  if (!x.is_double()) return {};
  if (op == Native::kErfcx) return erfcx(x, operands[1]);
  if (op == Native::kLogNdtr) return {special::log_ndtr(x)};
  if (op == Native::kLogNdtrDerivative) return {special::log_ndtr_derivative(x)};
  if (op == Native::kShortfall) {
    return {x + special::log_ndtr_derivative(x), x < special::kShortfallStart};
  }
  if (op == Native::kFaddeevaReal || op == Native::kFaddeevaImag) {
    return faddeeva(x, operands[1], operands[2], op == Native::kFaddeevaReal);
  }
  return {};
}

}  // namespace stitch::detail
