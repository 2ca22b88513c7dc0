#include "executor/src/cpu/llvm/lane_calls.h"

#include <llvm/IR/MDBuilder.h>

#include "executor/src/cpu/llvm/target.h"

namespace stitch::detail {

// Only those lanes are replaced, so that no result depends on its neighbours.
template <std::size_t kCount, class Make>
std::array<Vector, kCount> LaneCalls::replaced(const Vector& condition, bool is_rare,
                                               const std::array<Vector, kCount>& values,
                                               const Make& make) {
  Vector any = condition.part(0);
  for (int i = 1; i < b_.part_count; ++i) any = any || condition.part(i);
  llvm::BasicBlock* before = b_.GetInsertBlock();
  auto* taken = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
  auto* after = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
  b_.CreateCondBr(
      b_.CreateOrReduce(any.parts[0]), taken, after,
      is_rare ? llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights() : nullptr);
  b_.SetInsertPoint(taken);
  std::array<Vector, kCount> results = make();
  for (std::size_t k = 0; k < kCount; ++k) results[k] = select(condition, results[k], values[k]);
  b_.CreateBr(after);
  b_.SetInsertPoint(after);
  for (std::size_t k = 0; k < kCount; ++k) {
    results[k] = b_.collect([&](int i) {
      llvm::PHINode* phi = b_.CreatePHI(results[k].parts[i]->getType(), 2);
      phi->addIncoming(values[k].parts[i], before);
      phi->addIncoming(results[k].parts[i], taken);
      return phi;
    });
  }
  return results;
}

Vector LaneCalls::mended(const Inlined& inlined, const Call& call,
                         std::span<const Vector> operands) {
  if (inlined.value.empty()) return call_kernel(call, operands);
  if (inlined.is_unusual.empty()) return inlined.value;
  return replaced(inlined.is_unusual, true, std::array{inlined.value},
                  [&] { return std::array{call_kernel(call, operands)}; })[0];
}

Vector LaneCalls::function(Native op, const Call& call, std::span<const Vector> operands) {
  return mended(inline_function(op, operands), call, operands);
}

// The Faddeeva function has two formulas, each behind a branch. LLVM would not see that its parts
// and derivatives share them.
Vector LaneCalls::next_function(Native op, const Call& call, std::span<const Vector> operands) {
  const bool is_faddeeva = op == Native::kFaddeevaReal || op == Native::kFaddeevaImag;
  if (!is_faddeeva || !host_target().has_fma || !operands[0].is_double())
    return function(op, call, operands);
  const Vector& x = operands[0];
  const Vector& y = operands[1];
  const auto [known, is_new] = faddeeva_at_.try_emplace({x.parts[0], y.parts[0]});
  FaddeevaParts& parts = known->second;
  if (is_new) {
    const Vector suits = suits_rational_faddeeva(x, y);
    parts.fill(filled_like(x, 0));
    parts = replaced(!suits, false, parts, [&] { return trapezoidal_faddeeva(x, y); });
    parts = replaced(suits, false, parts, [&] { return rational_faddeeva(x, y); });
  }
  return mended(faddeeva(parts, x, y, operands[2], op == Native::kFaddeevaReal), call, operands);
}

Vector LaneCalls::call_kernel(const Call& call, std::span<const Vector> operands) {
  if (pointers_ == nullptr) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(entry_);
    pointers_ = b_.CreateAlloca(b_.getPtrTy(), b_.getInt32(buffers_.size()));
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      buffers_[i] = b_.buffer(lanes_);
      b_.CreateStore(buffers_[i], b_.CreateConstGEP1_64(b_.getPtrTy(), pointers_, i));
    }
  }
  for (std::size_t i = 0; i < operands.size(); ++i)
    b_.store_whole(operands[i], buffers_[i], call.operands[i]);
  auto* type = llvm::FunctionType::get(b_.getVoidTy(),
                                       {b_.getInt64Ty(), b_.getPtrTy(), b_.getPtrTy()}, false);
  V kernel =
      b_.CreateLoad(b_.getPtrTy(), b_.CreateConstGEP1_64(b_.getPtrTy(), table_, call.function));
  b_.CreateCall(type, kernel, {call.count, pointers_, buffers_.back()});
  return b_.load_whole(buffers_.back(), call.result);
}

}  // namespace stitch::detail
