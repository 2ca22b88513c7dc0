#include <unordered_map>

#include "executor/src/cpu/llvm/target.h"
#include "executor/src/cpu/llvm/vector_math.h"
#include "ops/src/special/portable_special.h"

namespace stitch::detail {
namespace {

using Operands = std::span<const Vector>;

enum class Needs : std::uint8_t { kNothing, kFma, kFmaAndFloat64 };

struct Function {
  Needs needs;
  Inlined (*emit)(Operands operands);
};

template <Vector (*kFunction)(const Vector&)>
Inlined everywhere(Operands x) {
  return {kFunction(x[0])};
}

template <Vector SineAndCosine::* kPart>
Inlined circular(Operands x) {
  const SineAndCosine both = sine_and_cosine(x[0]);
  return {both.*kPart, both.is_too_large};
}

Inlined shortfall(Operands x) {
  return {x[0] + special::log_ndtr_derivative(x[0]), x[0] < special::kShortfallStart};
}

template <bool kIsReal>
Inlined faddeeva_part(Operands x) {
  return faddeeva(x[0], x[1], x[2], kIsReal);
}

}  // namespace

Inlined inline_function(Native op, Operands operands) {
  static const std::unordered_map<Native, Function> kFunctions = {
      {Native::kExp, {Needs::kNothing, [](Operands x) { return Inlined{exp(x[0])}; }}},
      {Native::kLog, {Needs::kNothing, everywhere<log>}},
      {Native::kLog1p, {Needs::kNothing, everywhere<log1p>}},
      {Native::kExpm1, {Needs::kFma, everywhere<expm1>}},
      {Native::kTanh, {Needs::kFma, everywhere<tanh>}},
      {Native::kPow, {Needs::kFma, [](Operands x) { return Inlined{pow(x[0], x[1])}; }}},
      {Native::kSin, {Needs::kFma, circular<&SineAndCosine::sine>}},
      {Native::kCos, {Needs::kFma, circular<&SineAndCosine::cosine>}},
      {Native::kErf, {Needs::kFma, everywhere<erf>}},
      {Native::kErfc, {Needs::kFma, everywhere<erfc>}},
      {Native::kErfcx, {Needs::kFmaAndFloat64, [](Operands x) { return erfcx(x[0], x[1]); }}},
      {Native::kLogNdtr,
       {Needs::kFmaAndFloat64, [](Operands x) { return Inlined{special::log_ndtr(x[0])}; }}},
      {Native::kLogNdtrDerivative,
       {Needs::kFmaAndFloat64,
        [](Operands x) { return Inlined{special::log_ndtr_derivative(x[0])}; }}},
      {Native::kShortfall, {Needs::kFmaAndFloat64, shortfall}},
      {Native::kFaddeevaReal, {Needs::kFmaAndFloat64, faddeeva_part<true>}},
      {Native::kFaddeevaImag, {Needs::kFmaAndFloat64, faddeeva_part<false>}},
  };
  const auto found = kFunctions.find(op);
  if (found == kFunctions.end()) return {};
  const Needs needs = found->second.needs;
  if (needs != Needs::kNothing && !host_target().has_fma) return {};
  if (needs == Needs::kFmaAndFloat64 && !operands[0].is_double()) return {};
  return found->second.emit(operands);
}

}  // namespace stitch::detail
