#include "executor/src/cpu/llvm/emitter.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "executor/src/cpu/llvm/vector_builder.h"
#include "executor/src/kernel/accumulator.h"
#include "graph/src/array_access.h"

// A call is either whole vectors or one partial vector, so the lane mask is fixed outside the loop
// and only memory accesses use it. The caller ignores the idle lanes of sums.

namespace stitch::detail {
namespace {

using V = llvm::Value*;

// A long loop body keeps the CPU from running far enough ahead to hide the latency of memory. With
// many streams, as in a tile of products, the data are in a cache already.
constexpr std::size_t kPrefetchBytes = 2048;
constexpr std::size_t kCacheLineBytes = 64;
constexpr std::ptrdiff_t kMaxPrefetchedStreams = 7;

class Emitter {
 public:
  Emitter(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module)
      : kernel_(kernel), accesses_(accesses), b_(module.getContext(), lanes_for(kernel)) {
    auto* type = llvm::FunctionType::get(b_.getInt8Ty(),
                                         {b_.getPtrTy(), b_.getInt64Ty(), b_.getPtrTy()}, false);
    function_ =
        llvm::Function::Create(type, llvm::Function::ExternalLinkage, kKernelSymbol, module);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    function_->addFnAttr("prefer-vector-width", std::to_string(host_target().register_bytes * 8));
    // Otherwise spilled vectors straddle cache lines, which can double a kernel's time.
    function_->addFnAttr("frame-pointer", "all");
    function_->addFnAttr(
        llvm::Attribute::getWithStackAlignment(module.getContext(), llvm::Align(64)));
  }

  void emit() {
    entry_ = block();
    loop_ = block();
    exit_ = block();
    V count = function_->getArg(1);
    b_.SetInsertPoint(entry_);
    lane_numbers_ = b_.CreateStepVector(b_.vector_type(DType::kInt64));
    mask_ = b_.CreateICmpSLT(lane_numbers_, splat(count));

    b_.SetInsertPoint(loop_);
    index_ = carried(b_.getInt64(0));
    llvm::PHINode* were_good = carried(b_.getTrue());
    are_indices_good_ = were_good;
    for (const Instruction& instruction : kernel_.instructions)
      values_.push_back(emit(instruction));
    V next = b_.CreateAdd(index_, b_.getInt64(b_.lanes));
    index_->addIncoming(next, loop_);
    were_good->addIncoming(are_indices_good_, loop_);
    b_.CreateCondBr(b_.CreateICmpSLT(next, count), loop_, exit_);

    in(entry_, [&] { return b_.CreateBr(loop_); });
    in(exit_, [&] { return b_.CreateRet(b_.CreateZExt(are_indices_good_, b_.getInt8Ty())); });
  }

 private:
  llvm::BasicBlock* block() { return llvm::BasicBlock::Create(b_.getContext(), "", function_); }

  template <class Make>
  V in(llvm::BasicBlock* place, Make make) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(place);
    return make();
  }

  llvm::PHINode* carried(V initial) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(loop_, loop_->begin());
    llvm::PHINode* phi = b_.CreatePHI(initial->getType(), 2);
    phi->addIncoming(initial, entry_);
    return phi;
  }

  V splat(V scalar) { return b_.CreateVectorSplat(b_.lanes, scalar); }

  V field(std::uint32_t argument, std::size_t offset, llvm::Type* type) {
    const std::size_t bytes = argument * sizeof(KernelArgument) + offset;
    return b_.CreateLoad(type, b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(0), bytes));
  }
  V address(std::uint32_t argument) {
    return field(argument, offsetof(KernelArgument, address), b_.getPtrTy());
  }
  V stride(std::uint32_t argument) {
    return field(argument, offsetof(KernelArgument, stride), b_.getInt64Ty());
  }

  // A pointer to this iteration's elements if they are contiguous, else a vector of pointers.
  V elements(std::uint32_t argument, DType dtype) {
    llvm::Type* type = b_.scalar_type(dtype, true);
    V base = in(entry_, [&] { return address(argument); });
    if (accesses_[argument] == Access::kContiguous) return b_.CreateGEP(type, base, index_);
    V step = in(entry_, [&] { return stride(argument); });
    V offsets = in(entry_, [&] { return b_.CreateMul(lane_numbers_, splat(step)); });
    return b_.CreateGEP(type, b_.CreateGEP(type, base, b_.CreateMul(index_, step)), offsets);
  }

  V load(V pointers, DType dtype, V mask) {
    llvm::Type* type = b_.vector_type(dtype, true);
    V zeros = llvm::Constant::getNullValue(type);
    const llvm::Align align(size_of(dtype));
    return b_.from_memory(pointers->getType()->isVectorTy()
                              ? b_.CreateMaskedGather(type, pointers, align, mask, zeros)
                              : b_.CreateMaskedLoad(type, pointers, align, mask, zeros),
                          dtype);
  }

  V stream(std::uint32_t argument, DType dtype) {
    V pointers = elements(argument, dtype);
    const bool prefetches =
        accesses_[argument] == Access::kContiguous &&
        std::ranges::count(accesses_, Access::kContiguous) <= kMaxPrefetchedStreams;
    for (std::size_t line = 0; prefetches && line < b_.lanes * size_of(dtype);
         line += kCacheLineBytes) {
      // For reading, into all levels, as data.
      b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                         {b_.CreateConstGEP1_64(b_.getInt8Ty(), pointers, kPrefetchBytes + line),
                          b_.getInt32(0), b_.getInt32(3), b_.getInt32(1)});
    }
    return load(pointers, dtype, mask_);
  }

  V store(V value, V pointers, DType dtype) {
    const llvm::Align align(size_of(dtype));
    return pointers->getType()->isVectorTy()
               ? b_.CreateMaskedScatter(b_.to_memory(value), pointers, align, mask_)
               : b_.CreateMaskedStore(b_.to_memory(value), pointers, align, mask_);
  }

  V constant(DType dtype, const void* bytes) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes, size_of(dtype));
    llvm::Type* type = b_.scalar_type(dtype);
    return splat(b_.CreateBitCast(b_.getIntN(type->getScalarSizeInBits(), bits), type));
  }

  V emit(const Instruction& instruction) {
    const std::uint32_t argument = instruction.argument;
    const DType dtype = instruction.dtype;
    V operand = instruction.operand_count > 0 ? values_[instruction.operands[0]] : nullptr;
    switch (instruction.code) {
      case Code::kImmediate:
        return constant(dtype, &instruction.bits);
      case Code::kLoad:
        if (accesses_[argument] != Access::kFixed) return stream(argument, dtype);
        return in(entry_, [&] {
          return b_.from_memory(
              splat(b_.CreateLoad(b_.scalar_type(dtype, true), address(argument))), dtype);
        });
      case Code::kIndex:
        return b_.CreateAdd(splat(b_.CreatePtrToInt(address(argument), b_.getInt64Ty())),
                            positions(argument));
      case Code::kLookUp:
        return gather(argument, dtype, operand);
      case Code::kApply:
        return apply(instruction);
      case Code::kStore:
        return store(operand, elements(argument, dtype), dtype);
      default:
        accesses_[argument] == Access::kFixed ? reduce_in_lanes(instruction, operand)
                                              : reduce_in_memory(instruction, operand);
        return nullptr;
    }
  }

  V positions(std::uint32_t argument) {
    V position = b_.CreateAdd(splat(index_), lane_numbers_);
    return accesses_[argument] == Access::kContiguous
               ? position
               : b_.CreateMul(position, splat(stride(argument)));
  }

  V gather(std::uint32_t argument, DType dtype, V indices) {
    V table = in(entry_, [&] { return address(argument); });
    V size = in(entry_, [&] { return splat(stride(argument)); });
    V wrapped = b_.CreateSelect(b_.CreateIsNeg(indices), b_.CreateAdd(indices, size), indices);
    V is_read = b_.CreateAnd(mask_, b_.CreateICmpULT(wrapped, size));
    are_indices_good_ =
        b_.CreateAnd(are_indices_good_, b_.CreateAndReduce(b_.CreateICmpEQ(is_read, mask_)));
    return load(b_.CreateGEP(b_.scalar_type(dtype, true), table, wrapped), dtype, is_read);
  }

  V apply(const Instruction& instruction) {
    llvm::SmallVector<V, 3> operands;
    for (int i = 0; i < instruction.operand_count; ++i)
      operands.push_back(values_[instruction.operands[i]]);
    V inlined = b_.inline_op(instruction.op->name, operands, instruction.dtype);
    return inlined != nullptr ? inlined : call(operands, instruction.dtype);
  }

  // Hands the lanes to the primitive's own kernel, through the stack.
  V call(std::span<const V> operands, DType result) {
    if (call_pointers_ == nullptr) {
      call_pointers_ = in(entry_, [&] {
        return b_.CreateAlloca(b_.getPtrTy(), b_.getInt32(call_buffers_.size()));
      });
      for (std::size_t i = 0; i < call_buffers_.size(); ++i) {
        call_buffers_[i] =
            in(entry_, [&] { return b_.CreateAlloca(b_.vector_type(DType::kFloat64)); });
        in(entry_, [&] {
          return b_.CreateStore(call_buffers_[i],
                                b_.CreateConstGEP1_64(b_.getPtrTy(), call_pointers_, i));
        });
      }
      call_count_ = in(entry_, [&] {
        return b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, function_->getArg(1),
                                        b_.getInt64(b_.lanes));
      });
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      b_.CreateStore(b_.to_memory(operands[i]), call_buffers_[i]);
    auto* type = llvm::FunctionType::get(b_.getVoidTy(),
                                         {b_.getInt64Ty(), b_.getPtrTy(), b_.getPtrTy()}, false);
    V function = b_.CreateLoad(
        b_.getPtrTy(), b_.CreateConstGEP1_64(b_.getPtrTy(), function_->getArg(2), values_.size()));
    b_.CreateCall(type, function, {call_count_, call_pointers_, call_buffers_.back()});
    return b_.from_memory(b_.CreateLoad(b_.vector_type(result, true), call_buffers_.back()),
                          result);
  }

  V combine(const Instruction& instruction, V total, V term) {
    std::string_view name = instruction.code == Code::kReduceMax ? "maximum" : "minimum";
    if (instruction.dtype == DType::kBool)
      name = instruction.code == Code::kReduceMax ? "or" : "and";
    return b_.inline_op(instruction.code == Code::kReduceSum ? "add" : name,
                        std::array{total, term}, instruction.dtype);
  }

  void reduce_in_lanes(const Instruction& instruction, V term) {
    V identity = dispatch(instruction.dtype, [&]<class T>(T) {
      const T value = reduction_identity<T>(instruction.code);
      return constant(instruction.dtype, &value);
    });
    const bool with_errors = compensates_ && has_errors(instruction.code, instruction.dtype);
    llvm::PHINode* last_total = carried(identity);
    V total = last_total;
    V error = identity;
    if (with_errors) {
      llvm::PHINode* last_error = carried(identity);
      error = last_error;
      b_.add_compensated(total, error, term);
      last_error->addIncoming(error, loop_);
    } else {
      total = combine(instruction, total, term);
    }
    last_total->addIncoming(total, loop_);

    const auto write = [&](V value, std::uint32_t argument) {
      in(exit_, [&] {
        return b_.CreateAlignedStore(b_.to_memory(value), address(argument), llvm::Align(8));
      });
    };
    write(total, instruction.argument);
    if (with_errors) write(error, instruction.argument + 1);
  }

  void reduce_in_memory(const Instruction& instruction, V term) {
    const DType dtype = instruction.dtype;
    V totals = elements(instruction.argument, dtype);
    V total = load(totals, dtype, mask_);
    if (has_errors(instruction.code, dtype)) {
      V errors = elements(instruction.argument + 1, dtype);
      V error = load(errors, dtype, mask_);
      b_.add_compensated(total, error, term);
      store(error, errors, dtype);
    } else {
      total = combine(instruction, total, term);
    }
    store(total, totals, dtype);
  }

  const Kernel& kernel_;
  std::span<const Access> accesses_;
  VectorBuilder b_;
  llvm::Function* function_;
  bool compensates_ = kernel_.compensates_lanes();
  llvm::BasicBlock* entry_ = nullptr;
  llvm::BasicBlock* loop_ = nullptr;
  llvm::BasicBlock* exit_ = nullptr;
  llvm::PHINode* index_ = nullptr;
  V lane_numbers_ = nullptr;
  V mask_ = nullptr;
  V are_indices_good_ = nullptr;
  std::vector<V> values_;
  // Three operands and the result.
  std::array<V, 4> call_buffers_{};
  V call_pointers_ = nullptr;
  V call_count_ = nullptr;
};

}  // namespace

void emit_kernel(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module) {
  Emitter(kernel, accesses, module).emit();
}

}  // namespace stitch::detail
