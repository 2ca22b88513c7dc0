#include <llvm/IR/Intrinsics.h>

#include <unordered_map>

#include "executor/src/cpu/llvm/vector_builder.h"

namespace stitch::detail {
namespace {

using V = llvm::Value*;
using Builder = VectorBuilder;
using Predicate = llvm::CmpInst::Predicate;
using Opcode = llvm::Instruction::BinaryOps;
using Emit = V (*)(Builder& b, V x, V y);

bool is_float(V x) { return x->getType()->isFPOrFPVectorTy(); }

V number(V like, int value) {
  return is_float(like) ? llvm::ConstantFP::get(like->getType(), value)
                        : llvm::ConstantInt::getSigned(like->getType(), value);
}

// Products and sums may fuse into multiply-adds.
template <Opcode kFloat, Opcode kInteger>
V arithmetic(Builder& b, V x, V y) {
  V result = b.CreateBinOp(is_float(x) ? kFloat : kInteger, x, y);
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(result);
  if (instruction != nullptr && is_float(x)) instruction->setHasAllowContract(true);
  return result;
}

template <Predicate kFloat, Predicate kInteger>
V compare(Builder& b, V x, V y) {
  return b.CreateCmp(is_float(x) ? kFloat : kInteger, x, y);
}

constexpr Emit kLess = compare<Predicate::FCMP_OLT, Predicate::ICMP_SLT>;
constexpr Emit kGreater = compare<Predicate::FCMP_OGT, Predicate::ICMP_SGT>;
constexpr Emit kNotEqual = compare<Predicate::FCMP_UNE, Predicate::ICMP_NE>;

// The inner select is the CPU's own maximum or minimum, which keeps a NaN in x alone.
template <Emit kBeats>
V extremum(Builder& b, V x, V y) {
  const auto* made = llvm::dyn_cast<llvm::Instruction>(x);
  // The test for NaN is free on an operand that does not change in the loop.
  if (made == nullptr || made->getParent()->isEntryBlock()) std::swap(x, y);
  V best = b.CreateSelect(kBeats(b, y, x), y, x);
  return is_float(x) ? b.CreateSelect(b.CreateFCmpUNO(y, y), y, best) : best;
}

template <llvm::Intrinsic::ID kId>
V intrinsic(Builder& b, V x, V /*y*/) {
  return b.CreateUnaryIntrinsic(kId, x);
}

V negate(Builder& b, V x, V /*y*/) { return is_float(x) ? b.CreateFNeg(x) : b.CreateNeg(x); }

V absolute(Builder& b, V x, V /*y*/) {
  return is_float(x) ? b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x)
                     : b.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, b.getFalse());
}

V sign(Builder& b, V x, V /*y*/) {
  V zero = number(x, 0);
  return b.CreateSelect(kGreater(b, x, zero), number(x, 1),
                        b.CreateSelect(kLess(b, x, zero), number(x, -1), x));
}

V cast(Builder& b, V x, DType result) {
  llvm::Type* type = b.vector_type(result);
  if (x->getType() == type) return x;
  if (result == DType::kBool) return kNotEqual(b, x, number(x, 0));
  if (x->getType()->isIntOrIntVectorTy(1)) {
    V zero = llvm::Constant::getNullValue(type);
    return b.CreateSelect(x, number(zero, 1), zero);
  }
  if (!is_float(x)) return b.CreateSIToFP(x, type);
  if (is_floating(result)) return b.CreateFPCast(x, type);
  return b.CreateIntrinsic(llvm::Intrinsic::fptosi_sat, {type, x->getType()}, {x});
}

const std::unordered_map<Native, Emit>& inlined_ops() {
  static const std::unordered_map<Native, Emit> kOps = {
      {Native::kAdd, arithmetic<Opcode::FAdd, Opcode::Add>},
      {Native::kSubtract, arithmetic<Opcode::FSub, Opcode::Sub>},
      {Native::kMultiply, arithmetic<Opcode::FMul, Opcode::Mul>},
      {Native::kDivide, [](Builder& b, V x, V y) { return b.CreateFDiv(x, y); }},
      {Native::kReciprocal, [](Builder& b, V x, V) { return b.CreateFDiv(number(x, 1), x); }},
      {Native::kNegate, negate},
      {Native::kAbs, absolute},
      {Native::kSign, sign},
      {Native::kMaximum, extremum<kGreater>},
      {Native::kMinimum, extremum<kLess>},
      {Native::kLess, kLess},
      {Native::kLessEqual, compare<Predicate::FCMP_OLE, Predicate::ICMP_SLE>},
      {Native::kEqual, compare<Predicate::FCMP_OEQ, Predicate::ICMP_EQ>},
      {Native::kNotEqual, kNotEqual},
      {Native::kAnd, [](Builder& b, V x, V y) { return b.CreateAnd(x, y); }},
      {Native::kOr, [](Builder& b, V x, V y) { return b.CreateOr(x, y); }},
      {Native::kNot, [](Builder& b, V x, V) { return b.CreateNot(x); }},
      {Native::kSqrt, intrinsic<llvm::Intrinsic::sqrt>},
      {Native::kFloor, intrinsic<llvm::Intrinsic::floor>},
      {Native::kCeil, intrinsic<llvm::Intrinsic::ceil>},
  };
  return kOps;
}

}  // namespace

Vector VectorBuilder::inline_op(Native op, std::span<const Vector> operands, DType result) {
  const Vector& x = operands[0];
  if (op == Native::kSelect) return select(x, operands[1], operands[2]);
  if (op == Native::kCast)
    return collect(x.count, [&](int i) { return cast(*this, x.parts[i], result); });
  const auto found = inlined_ops().find(op);
  if (found == inlined_ops().end()) return {};
  return collect(x.count,
                 [&](int i) { return found->second(*this, x.parts[i], operands.back().parts[i]); });
}

}  // namespace stitch::detail
