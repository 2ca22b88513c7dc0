#include "executor/src/cpu/llvm/vector.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "executor/src/cpu/llvm/vector_builder.h"

namespace stitch::detail {
namespace {

using V = llvm::Value*;
using Opcode = llvm::Instruction::BinaryOps;
using Predicate = llvm::CmpInst::Predicate;

constexpr int kCurrentRounding = 4;
// For getmant: into [1, 2), and NaN for a negative number.
constexpr int kMantissaControl = 0b1100;

const Vector& typed_of(const Vector& x, const Vector& y) { return x.empty() ? y : x; }

V part_of(const Vector& x, int index, const Vector& typed) {
  return x.empty() ? llvm::ConstantFP::get(typed.parts[0]->getType(), x.number) : x.parts[index];
}

Vector each(const Vector& x, llvm::function_ref<V(VectorBuilder&, V)> make) {
  return x.builder->collect(x.count, [&](int i) { return make(*x.builder, x.parts[i]); });
}

Vector each(const Vector& x, const Vector& y, llvm::function_ref<V(VectorBuilder&, V, V)> make) {
  const Vector& typed = typed_of(x, y);
  return typed.builder->collect(typed.count, [&](int i) {
    return make(*typed.builder, part_of(x, i, typed), part_of(y, i, typed));
  });
}

Vector binary(Opcode code, const Vector& x, const Vector& y) {
  return each(x, y, [&](VectorBuilder& b, V u, V v) { return b.CreateBinOp(code, u, v); });
}

Vector compared(Predicate predicate, const Vector& x, const Vector& y) {
  return each(x, y, [&](VectorBuilder& b, V u, V v) { return b.CreateFCmp(predicate, u, v); });
}

Vector unary(llvm::Intrinsic::ID id, const Vector& x) {
  return each(x, [&](VectorBuilder& b, V u) { return b.CreateUnaryIntrinsic(id, u); });
}

V bits_of(VectorBuilder& b, V x) {
  return b.CreateBitCast(x,
                         llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(x->getType())));
}

Vector on_bits(Opcode code, const Vector& x, const Vector& y) {
  return each(x, y, [&](VectorBuilder& b, V u, V v) {
    return b.CreateBitCast(b.CreateBinOp(code, bits_of(b, u), bits_of(b, v)), u->getType());
  });
}

Vector shift(Opcode code, const Vector& x, int distance) {
  return each(x, [&](VectorBuilder& b, V u) {
    V bits = bits_of(b, u);
    return b.CreateBitCast(
        b.CreateBinOp(code, bits, llvm::ConstantInt::get(bits->getType(), distance)), u->getType());
  });
}

Vector convert(const Vector& x, DType dtype) {
  return each(x, [&](VectorBuilder& b, V u) { return b.CreateFPCast(u, b.vector_type(dtype)); });
}

// Lanes outside `mask`, if there is one, are zero.
V masked_intrinsic(VectorBuilder& b, llvm::Intrinsic::ID id, llvm::SmallVector<V, 5> arguments,
                   V mask = nullptr) {
  llvm::Type* mask_type = b.getIntNTy(b.width);
  arguments.append({llvm::Constant::getNullValue(arguments[0]->getType()),
                    mask != nullptr ? b.CreateBitCast(mask, mask_type)
                                    : llvm::Constant::getAllOnesValue(mask_type),
                    b.getInt32(kCurrentRounding)});
  return b.CreateIntrinsic(id, {}, arguments);
}

}  // namespace

Vector VectorBuilder::collect(int count, llvm::function_ref<V(int)> make) {
  Vector result;
  result.builder = this;
  result.count = count;
  for (int i = 0; i < count; ++i) result.parts[i] = make(i);
  return result;
}

bool Vector::is_double() const { return parts[0]->getType()->getScalarType()->isDoubleTy(); }

Vector filled_like(const Vector& x, double value) {
  return x.builder->collect(x.count, [&](int i) { return part_of(value, i, x); });
}

Vector Vector::part(int index) const {
  return builder->collect(1, [&](int) { return parts[index]; });
}

Vector operator+(const Vector& x, const Vector& y) { return binary(Opcode::FAdd, x, y); }
Vector operator-(const Vector& x, const Vector& y) { return binary(Opcode::FSub, x, y); }
Vector operator*(const Vector& x, const Vector& y) { return binary(Opcode::FMul, x, y); }
Vector operator/(const Vector& x, const Vector& y) { return binary(Opcode::FDiv, x, y); }
Vector operator-(const Vector& x) {
  return each(x, [](VectorBuilder& b, V u) { return b.CreateFNeg(u); });
}

Vector multiply_add(const Vector& x, const Vector& y, const Vector& z) {
  const Vector& typed = typed_of(x, y);
  return typed.builder->collect(typed.count, [&](int i) {
    return typed.builder->CreateIntrinsic(
        llvm::Intrinsic::fmuladd, {typed.parts[0]->getType()},
        {part_of(x, i, typed), part_of(y, i, typed), part_of(z, i, typed)});
  });
}

Vector horner(const Vector& x, std::span<const double> coefficients) {
  Vector total = coefficients[0];
  for (const double coefficient : coefficients.subspan(1))
    total = multiply_add(total, x, coefficient);
  return total;
}

Vector abs(const Vector& x) { return unary(llvm::Intrinsic::fabs, x); }
Vector floor(const Vector& x) { return unary(llvm::Intrinsic::floor, x); }
Vector at_most(const Vector& x, const Vector& limit) { return select(limit < x, limit, x); }
Vector at_least(const Vector& x, const Vector& limit) { return select(limit > x, limit, x); }
Vector to_double(const Vector& x) { return convert(x, DType::kFloat64); }
Vector to_float(const Vector& x) { return convert(x, DType::kFloat32); }

Vector operator<(const Vector& x, const Vector& y) { return compared(Predicate::FCMP_OLT, x, y); }
Vector operator>(const Vector& x, const Vector& y) { return compared(Predicate::FCMP_OGT, x, y); }
Vector equal(const Vector& x, const Vector& y) { return compared(Predicate::FCMP_OEQ, x, y); }
Vector operator&&(const Vector& a, const Vector& b) { return binary(Opcode::And, a, b); }
Vector operator||(const Vector& a, const Vector& b) { return binary(Opcode::Or, a, b); }
Vector operator!(const Vector& a) {
  return each(a, [](VectorBuilder& b, V u) {
    const auto* test = llvm::dyn_cast<llvm::FCmpInst>(u);
    if (test == nullptr) return b.CreateNot(u);
    return b.CreateFCmp(test->getInversePredicate(), test->getOperand(0), test->getOperand(1));
  });
}

Vector select(const Vector& condition, const Vector& if_true, const Vector& if_false) {
  const Vector& typed = typed_of(if_true, if_false);
  return typed.builder->collect(typed.count, [&](int i) {
    return typed.builder->CreateSelect(condition.parts[i], part_of(if_true, i, typed),
                                       part_of(if_false, i, typed));
  });
}

Vector add_bits(const Vector& x, const Vector& y) { return on_bits(Opcode::Add, x, y); }
Vector subtract_bits(const Vector& x, const Vector& y) { return on_bits(Opcode::Sub, x, y); }
Vector and_bits(const Vector& x, const Vector& y) { return on_bits(Opcode::And, x, y); }
Vector xor_bits(const Vector& x, const Vector& y) { return on_bits(Opcode::Xor, x, y); }
Vector shift_left(const Vector& x, int bits) { return shift(Opcode::Shl, x, bits); }
Vector shift_right(const Vector& x, int bits) { return shift(Opcode::LShr, x, bits); }

Vector has_bit(const Vector& x, int bit) {
  return each(x, [&](VectorBuilder& b, V u) {
    V bits = bits_of(b, u);
    return bit < 0 ? b.CreateIsNeg(bits) : b.CreateIsNotNull(b.CreateAnd(bits, 1ULL << bit));
  });
}

namespace avx512 {

using namespace llvm::Intrinsic;

bool takes(const Vector& x) {
  return host_target().has_avx512 && x.parts[0]->getType()->getPrimitiveSizeInBits() == 512;
}

Vector mantissa(const Vector& x) {
  const ID id = x.is_double() ? x86_avx512_mask_getmant_pd_512 : x86_avx512_mask_getmant_ps_512;
  return each(x, [&](VectorBuilder& b, V u) {
    return masked_intrinsic(b, id, {u, b.getInt32(kMantissaControl)});
  });
}

Vector exponent(const Vector& x) {
  const ID id = x.is_double() ? x86_avx512_mask_getexp_pd_512 : x86_avx512_mask_getexp_ps_512;
  return each(x, [&](VectorBuilder& b, V u) { return masked_intrinsic(b, id, {u}); });
}

Vector scale(const Vector& x, const Vector& power, const Vector& mask) {
  const ID id = x.is_double() ? x86_avx512_mask_scalef_pd_512 : x86_avx512_mask_scalef_ps_512;
  return x.builder->collect(x.count, [&](int i) {
    return masked_intrinsic(*x.builder, id, {x.parts[i], power.parts[i]}, mask.parts[i]);
  });
}

Vector look_up(const std::array<double, 16>& table, const Vector& index) {
  return each(index, [&](VectorBuilder& b, V u) {
    const auto half = [&](std::size_t first) -> V {
      return llvm::ConstantDataVector::get(b.getContext(), llvm::ArrayRef(&table[first], 8));
    };
    return b.CreateIntrinsic(x86_avx512_vpermi2var_pd_512, {}, {half(0), bits_of(b, u), half(8)});
  });
}

}  // namespace avx512
}  // namespace stitch::detail
