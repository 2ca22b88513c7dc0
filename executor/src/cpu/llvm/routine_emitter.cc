#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "executor/src/cpu/llvm/emitter.h"
#include "executor/src/cpu/llvm/lane_calls.h"

// A value of one lane is a scalar. Any other is a vector whose width is the next power of two, and
// whose further lanes are never stored.

namespace stitch::detail {
namespace {

// The time to compile grows with the square of their number, so more share subroutines.
constexpr std::ptrdiff_t kMostInlinedFunctions = 40;

bool is_function(const Statement& statement) {
  return statement.op != nullptr && statement.op->elementwise.native >= Native::kExp;
}

int width_for(int lanes) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))); }

int width_of(llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

class RoutineEmitter {
 public:
  RoutineEmitter(const Routine& routine, llvm::Module& module)
      : routine_(routine),
        b_(module.getContext(), host_target().register_bytes / 8, 1),
        function_(
            new_function(module, {b_.getPtrTy(), b_.getPtrTy(), b_.getPtrTy(), b_.getPtrTy()})),
        entry_(block()),
        failure_(block()),
        calls_(b_, entry_, function_->getArg(3)) {}

  void emit() {
    llvm::BasicBlock* start = block();
    b_.SetInsertPoint(start);
    for (const Statement& statement : routine_.statements) {
      b_.width = width_for(statement.lanes);
      values_.push_back(emit(statement));
    }
    b_.CreateRet(b_.getInt8(1));
    b_.SetInsertPoint(failure_);
    b_.CreateRet(b_.getInt8(0));
    b_.SetInsertPoint(entry_);
    b_.CreateBr(start);
  }

 private:
  using V = llvm::Value*;
  using Kind = Statement::Code;

  llvm::BasicBlock* block() { return llvm::BasicBlock::Create(b_.getContext(), "", function_); }
  V operand(const Statement& statement, std::size_t i) { return values_[statement.operands[i]]; }
  llvm::MDNode* seldom() { return llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights(); }

  V emit(const Statement& statement) {
    switch (statement.code) {
      case Kind::kLiteral:
        return constant(statement);
      case Kind::kScratch:
        return b_.CreatePtrToInt(
            b_.CreateGEP(b_.getInt8Ty(), function_->getArg(0), b_.getInt64(statement.numbers[0])),
            b_.getInt64Ty());
      case Kind::kApply:
        return apply(statement);
      case Kind::kPack:
        return pack(statement);
      case Kind::kLoad:
        return load(statement);
      case Kind::kStore:
        return b_.CreateAlignedStore(resized(b_.to_memory(operand(statement, 2)), statement.lanes),
                                     place(statement), llvm::Align(size_of(statement.dtype)));
      case Kind::kGet:
        return b_.CreateLoad(b_.vector_type(statement.dtype), variable(statement));
      case Kind::kSet:
        return b_.CreateStore(operand(statement, 0), variable(statement));
      case Kind::kPinned:
        return statement.operands.empty() ? nullptr : operand(statement, 0);
      default:
        emit_control(statement);
        return nullptr;
    }
  }

  void emit_control(const Statement& statement) {
    llvm::BasicBlock* next = block();
    if (statement.code == Kind::kStartLoop) {
      b_.CreateBr(open_.emplace_back(next));
    } else if (statement.code == Kind::kRepeatIf) {
      b_.CreateCondBr(operand(statement, 0), open_.back(), next);
      open_.pop_back();
    } else if (statement.code == Kind::kIf) {
      b_.CreateCondBr(operand(statement, 0), next, open_.emplace_back(block()),
                      statement.numbers.empty() ? nullptr : seldom());
    } else if (statement.code == Kind::kElse) {
      b_.CreateBr(next);
      std::swap(next, open_.back());
    } else if (statement.code == Kind::kEndIf) {
      b_.CreateBr(open_.back());
      next->eraseFromParent();
      next = open_.back();
      open_.pop_back();
    } else {
      auto* type = llvm::FunctionType::get(b_.getInt8Ty(), {b_.getPtrTy(), b_.getInt64Ty()}, false);
      V is_done = b_.CreateCall(type, function_->getArg(1),
                                {function_->getArg(2), b_.getInt64(statement.numbers[0])});
      b_.CreateCondBr(b_.CreateIsNull(is_done), failure_, next, seldom());
    }
    b_.SetInsertPoint(next);
  }

  V constant(const Statement& statement) {
    llvm::Type* type = b_.scalar_type(statement.dtype);
    std::vector<llvm::Constant*> lanes;
    for (int i = 0; i < b_.width; ++i) {
      const std::int64_t bits = statement.numbers[std::min(i, statement.lanes - 1)];
      lanes.push_back(
          llvm::ConstantExpr::getBitCast(b_.getIntN(type->getScalarSizeInBits(), bits), type));
    }
    return b_.width == 1 ? lanes[0] : llvm::ConstantVector::get(lanes);
  }

  V resized(V value, int width) {
    if (width_of(value) == width) return value;
    if (width_of(value) == 1) return b_.CreateVectorSplat(width, value);
    if (width == 1) return b_.CreateExtractElement(value, std::uint64_t{0});
    std::vector<int> picks(width);
    for (int i = 0; i < width; ++i) picks[i] = i % width_of(value);
    return b_.CreateShuffleVector(value, picks);
  }

  V apply(const Statement& statement) {
    const Native op = statement.op->elementwise.native;
    const int width = b_.width;
    llvm::SmallVector<Vector, 3> operands;
    llvm::SmallVector<DType, 3> dtypes;
    for (const std::uint32_t id : statement.operands) {
      operands.push_back(b_.collect([&](int) { return values_[id]; }));
      dtypes.push_back(routine_.statements[id].dtype);
    }
    if (const Vector simple = b_.inline_op(op, operands, statement.dtype); !simple.empty())
      return simple.parts[0];
    // The formulas of functions are written for vectors, and are shortest for those of AVX-512.
    b_.width =
        host_target().has_avx512 && statement.dtype == DType::kFloat64 ? 8 : std::max(width, 2);
    for (Vector& one : operands) one.parts[0] = resized(one.parts[0], b_.width);
    const LaneCalls::Call call{values_.size(), b_.getInt64(statement.lanes), dtypes,
                               statement.dtype};
    if (inlines_functions_) return resized(calls_.function(op, call, operands).parts[0], width);

    std::vector<V> arguments = {function_->getArg(3)};
    for (const Vector& one : operands) arguments.push_back(one.parts[0]);
    llvm::Function*& shared = subroutines_[{statement.op, statement.dtype, statement.lanes}];
    if (shared == nullptr) shared = subroutine(op, call, arguments);
    return resized(b_.CreateCall(shared, arguments), width);
  }

  // It takes the table of kernels and the operands.
  llvm::Function* subroutine(Native op, const LaneCalls::Call& call, std::span<const V> arguments) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    std::vector<llvm::Type*> types;
    for (V argument : arguments) types.push_back(argument->getType());
    auto* made =
        llvm::Function::Create(llvm::FunctionType::get(b_.vector_type(call.result), types, false),
                               llvm::Function::InternalLinkage, "", function_->getParent());
    made->copyAttributesFrom(function_);
    auto* entry = llvm::BasicBlock::Create(b_.getContext(), "", made);
    auto* start = llvm::BasicBlock::Create(b_.getContext(), "", made);
    b_.SetInsertPoint(start);
    llvm::SmallVector<Vector, 3> operands;
    for (unsigned i = 1; i < arguments.size(); ++i)
      operands.push_back(b_.collect([&](int) { return made->getArg(i); }));
    b_.CreateRet(LaneCalls(b_, entry, made->getArg(0)).function(op, call, operands).parts[0]);
    b_.SetInsertPoint(entry);
    b_.CreateBr(start);
    return made;
  }

  V pack(const Statement& statement) {
    const auto lane = [&](int i) {
      V source = operand(statement, i);
      return width_of(source) == 1 ? source : b_.CreateExtractElement(source, statement.numbers[i]);
    };
    if (statement.lanes == 1) return lane(0);
    int width = b_.width;
    for (int i = 0; i < statement.lanes; ++i)
      width = std::max(width, width_of(operand(statement, i)));
    V packed =
        llvm::PoisonValue::get(llvm::FixedVectorType::get(b_.scalar_type(statement.dtype), width));
    std::vector<int> filled(width, -1);
    for (int first = 0; first < statement.lanes; ++first) {
      if (filled[first] >= 0) continue;
      std::vector<int> picks = filled;
      V source = operand(statement, first);
      // The idle lanes take the last one's value, and so hold nothing that is slow or unusual.
      for (int i = first; i < b_.width; ++i) {
        const int own = std::min(i, statement.lanes - 1);
        if (operand(statement, own) != source) continue;
        picks[i] = width + static_cast<int>(statement.numbers[own]);
        filled[i] = i;
      }
      const bool is_one_scalar = width_of(source) == 1 && std::ranges::count(picks, width) == 1;
      packed = is_one_scalar ? b_.CreateInsertElement(packed, source, first)
                             : b_.CreateShuffleVector(packed, resized(source, width), picks);
    }
    return resized(packed, b_.width);
  }

  V place(const Statement& statement) {
    V address = operand(statement, 0);
    auto* cast = llvm::dyn_cast<llvm::PtrToIntInst>(address);
    V base =
        cast != nullptr ? cast->getPointerOperand() : b_.CreateIntToPtr(address, b_.getPtrTy());
    llvm::Type* type = b_.scalar_type(statement.dtype, true);
    return b_.CreateGEP(type, b_.CreateGEP(type, base, operand(statement, 1)),
                        b_.getInt64(statement.numbers[0]));
  }

  V load(const Statement& statement) {
    const int width = std::exchange(b_.width, statement.lanes);
    V loaded = b_.CreateAlignedLoad(b_.vector_type(statement.dtype, true), place(statement),
                                    llvm::Align(size_of(statement.dtype)));
    if (width > statement.lanes) {
      std::vector<int> picks(width, statement.lanes);
      std::iota(picks.begin(), picks.begin() + statement.lanes, 0);
      loaded =
          b_.CreateShuffleVector(loaded, llvm::Constant::getNullValue(loaded->getType()), picks);
    }
    return b_.from_memory(loaded, statement.dtype);
  }

  // A pass of LLVM's moves these to registers.
  V variable(const Statement& statement) {
    V& memory = variables_[statement.numbers[0]];
    if (memory == nullptr) {
      const llvm::IRBuilderBase::InsertPointGuard guard(b_);
      b_.SetInsertPoint(entry_);
      memory = b_.CreateAlloca(b_.vector_type(statement.dtype));
    }
    return memory;
  }

  const Routine& routine_;
  VectorBuilder b_;
  llvm::Function* function_;
  llvm::BasicBlock* entry_;
  llvm::BasicBlock* failure_;
  LaneCalls calls_;
  bool inlines_functions_ =
      std::ranges::count_if(routine_.statements, is_function) <= kMostInlinedFunctions;
  std::map<std::tuple<const Primitive*, DType, int>, llvm::Function*> subroutines_;
  std::vector<V> values_;
  std::map<std::int64_t, V> variables_;
  /// Per open loop its start, and per open branch where the code goes on.
  std::vector<llvm::BasicBlock*> open_;
};

}  // namespace

void emit_routine(const Routine& routine, llvm::Module& module) {
  RoutineEmitter(routine, module).emit();
}

}  // namespace stitch::detail
