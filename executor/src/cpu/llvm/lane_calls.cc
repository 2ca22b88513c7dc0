#include "executor/src/cpu/llvm/lane_calls.h"

#include <llvm/IR/MDBuilder.h>

#include "executor/src/cpu/llvm/vector_math.h"

namespace stitch::detail {

Vector LaneCalls::function(Native op, const Call& call, std::span<const Vector> operands) {
  const Inlined inlined = inline_function(op, operands);
  if (inlined.value.empty()) return call_kernel(call, operands);
  if (inlined.is_unusual.empty()) return inlined.value;

  // Only the unusual lanes are replaced, so that no result depends on its neighbours.
  Vector any = inlined.is_unusual.part(0);
  for (int i = 1; i < b_.part_count; ++i) any = any || inlined.is_unusual.part(i);
  llvm::BasicBlock* usual = b_.GetInsertBlock();
  auto* rare = llvm::BasicBlock::Create(b_.getContext(), "", usual->getParent());
  auto* after = llvm::BasicBlock::Create(b_.getContext(), "", usual->getParent());
  b_.CreateCondBr(b_.CreateOrReduce(any.parts[0]), rare, after,
                  llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights());
  b_.SetInsertPoint(rare);
  const Vector mended = select(inlined.is_unusual, call_kernel(call, operands), inlined.value);
  b_.CreateBr(after);
  b_.SetInsertPoint(after);
  return b_.collect([&](int i) {
    llvm::PHINode* phi = b_.CreatePHI(mended.parts[i]->getType(), 2);
    phi->addIncoming(inlined.value.parts[i], usual);
    phi->addIncoming(mended.parts[i], rare);
    return phi;
  });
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
