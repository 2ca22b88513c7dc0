#include "executor/src/cpu/llvm/vector_loop.h"

#include <llvm/IR/Module.h>
#include <stitch/ops/piecewise.h>

#include <algorithm>

namespace stitch::detail {
namespace {

using V = llvm::Value*;

constexpr std::size_t kCacheLineBytes = 64;

// A long loop body keeps the CPU from running far enough ahead to hide the latency of memory. Many
// streams must share the first-level cache, and those of a stage are mostly in a cache already.
std::size_t prefetch_bytes_for(const Kernel& kernel, std::span<const Access> accesses) {
  constexpr std::ptrdiff_t kFewStreams = 7;
  if (std::ranges::count(accesses, Access::kContiguous) <= kFewStreams) return 2048;
  return kernel.is_stage ? 0 : 512;
}

}  // namespace

VectorLoop::VectorLoop(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module)
    : accesses_(accesses),
      has_short_rows_(kernel.short_row > 0),
      lanes_(lanes_for(kernel)),
      b_(module.getContext(), lanes_, registers_for(kernel)),
      moves_with_rows_(kernel.moves_with_rows),
      prefetch_bytes_(prefetch_bytes_for(kernel, accesses)) {
  function_ =
      new_function(module, {b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty(), b_.getPtrTy()});
  entry_ = block();
  loop_ = block();
  exit_ = block();
  partial_exit_ = block();
  V count = function_->getArg(1);
  b_.SetInsertPoint(entry_);
  V steps = b_.CreateStepVector(b_.vector_type(DType::kInt64));
  lane_numbers_ = b_.collect([&](int i) { return b_.CreateAdd(steps, splat(first_lane(i))); });
  mask_ = b_.collect([&](int i) { return b_.CreateICmpSLT(lane_numbers_.parts[i], splat(count)); });
  is_partial_ = b_.CreateICmpSLT(count, b_.getInt64(lanes_));

  b_.SetInsertPoint(loop_);
  index_ = carried(b_.getInt64(0));
  were_indices_good_ = are_indices_good_ = carried(b_.getTrue());
}

void VectorLoop::close() {
  V next = b_.CreateAdd(index_, b_.getInt64(has_short_rows_ ? 1 : lanes_));
  next_values_.insert(next_values_.end(),
                      {{index_, next}, {were_indices_good_, are_indices_good_}});
  for (const auto& [phi, value] : next_values_)
    llvm::cast<llvm::PHINode>(phi)->addIncoming(value, b_.GetInsertBlock());
  b_.CreateCondBr(b_.CreateICmpSLT(next, function_->getArg(has_short_rows_ ? 2 : 1)), loop_, exit_);

  in(entry_, [&] { return b_.CreateBr(loop_); });
  llvm::BasicBlock* end = block();
  in(exit_, [&] { return b_.CreateCondBr(is_partial_, partial_exit_, end); });
  in(partial_exit_, [&] { return b_.CreateBr(end); });
  in(end, [&] { return b_.CreateRet(b_.CreateZExt(are_indices_good_, b_.getInt8Ty())); });
}

llvm::BasicBlock* VectorLoop::block() {
  return llvm::BasicBlock::Create(b_.getContext(), "", function_);
}

V VectorLoop::carried(V initial) {
  const llvm::IRBuilderBase::InsertPointGuard guard(b_);
  b_.SetInsertPoint(loop_, loop_->begin());
  llvm::PHINode* phi = b_.CreatePHI(initial->getType(), 2);
  phi->addIncoming(initial, entry_);
  return phi;
}
Vector VectorLoop::carried(const Vector& initial) {
  return b_.collect(initial.count, [&](int i) { return carried(initial.parts[i]); });
}
void VectorLoop::carry_on(const Vector& last, const Vector& next) {
  for (int i = 0; i < last.count; ++i) next_values_.emplace_back(last.parts[i], next.parts[i]);
}

V VectorLoop::splat(V scalar) { return b_.CreateVectorSplat(b_.width, scalar); }
Vector VectorLoop::everywhere(V part) {
  return b_.collect([&](int) { return part; });
}
V VectorLoop::first_lane(int part) { return b_.getInt64(std::int64_t{part} * b_.width); }

V VectorLoop::field(std::uint32_t argument, std::size_t offset, llvm::Type* type) {
  const std::size_t bytes = argument * sizeof(KernelArgument) + offset;
  return b_.CreateLoad(type, b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(0), bytes));
}
V VectorLoop::address(std::uint32_t argument) {
  return field(argument, offsetof(KernelArgument, address), b_.getPtrTy());
}
V VectorLoop::stride(std::uint32_t argument) {
  return field(argument, offsetof(KernelArgument, stride), b_.getInt64Ty());
}

V VectorLoop::row_start(std::uint32_t argument) {
  V base = in(entry_, [&] { return address(argument); });
  if (!moves_with_rows(argument)) return base;
  V bytes = in(entry_, [&] {
    return field(argument, offsetof(KernelArgument, row_bytes), b_.getInt64Ty());
  });
  return b_.CreateGEP(b_.getInt8Ty(), base, b_.CreateMul(index_, bytes));
}

Vector VectorLoop::elements(std::uint32_t argument, DType dtype) {
  llvm::Type* type = b_.scalar_type(dtype, true);
  V first = row_start(argument);
  if (accesses_[argument] == Access::kContiguous) {
    if (!has_short_rows_) first = b_.CreateGEP(type, first, index_);
    return b_.collect([&](int i) { return b_.part_at(first, i, dtype); });
  }
  V step = in(entry_, [&] { return stride(argument); });
  if (!has_short_rows_) first = b_.CreateGEP(type, first, b_.CreateMul(index_, step));
  return b_.collect([&](int i) {
    return b_.CreateGEP(
        type, first, in(entry_, [&] { return b_.CreateMul(lane_numbers_.parts[i], splat(step)); }));
  });
}

V VectorLoop::load(V pointers, DType dtype, V mask) {
  llvm::Type* type = b_.vector_type(dtype, true);
  V zeros = llvm::Constant::getNullValue(type);
  const llvm::Align align(size_of(dtype));
  return b_.from_memory(pointers->getType()->isVectorTy()
                            ? b_.CreateMaskedGather(type, pointers, align, mask, zeros)
                            : b_.CreateMaskedLoad(type, pointers, align, mask, zeros),
                        dtype);
}
Vector VectorLoop::load(const Vector& pointers, DType dtype) {
  return b_.collect([&](int i) { return load(pointers.parts[i], dtype, mask_.parts[i]); });
}

// A load that reads nothing gets a harmless address, since a CPU may be slow to ignore another.
Vector VectorLoop::load_where(const Vector& is_read, std::uint32_t argument, DType dtype) {
  const bool is_fixed = accesses_[argument] == Access::kFixed;
  const Vector pointers = is_fixed ? everywhere(row_start(argument)) : elements(argument, dtype);
  return b_.collect([&](int i) {
    V mask = b_.CreateAnd(mask_.parts[i], is_read.parts[i]);
    V from = pointers.parts[i];
    if (!from->getType()->isVectorTy())
      from = b_.CreateSelect(b_.CreateOrReduce(mask), from, function_->getArg(0));
    if (!is_fixed) return load(from, dtype, mask);
    V value = b_.from_memory(splat(b_.CreateLoad(b_.scalar_type(dtype, true), from)), dtype);
    return b_.CreateSelect(mask, value, llvm::Constant::getNullValue(value->getType()));
  });
}

// Each register is picked from as many as the stride is, which are read up to its last element.
Vector VectorLoop::column(std::uint32_t argument, DType dtype) {
  const auto step = static_cast<int>(accesses_[argument]);
  llvm::Type* type = b_.scalar_type(dtype);
  V first = row_start(argument);
  if (!has_short_rows_) first = b_.CreateGEP(type, first, b_.CreateMul(index_, b_.getInt64(step)));
  V last = in(entry_, [&] {
    V count =
        b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, function_->getArg(1), b_.getInt64(lanes_));
    return splat(b_.CreateMul(b_.CreateSub(count, b_.getInt64(1)), b_.getInt64(step)));
  });
  return b_.collect([&](int part) {
    V picked = llvm::PoisonValue::get(b_.vector_type(dtype));
    for (int k = 0; k < step; ++k) {
      const int start = (part * step + k) * b_.width;
      V mask = in(entry_, [&] {
        return b_.CreateICmpSLE(b_.CreateAdd(lane_numbers_.parts[0], splat(b_.getInt64(start))),
                                last);
      });
      std::vector<int> picks(b_.width);
      for (int lane = 0; lane < b_.width; ++lane)
        picks[lane] = lane * step / b_.width == k ? b_.width + lane * step % b_.width : lane;
      picked = b_.CreateShuffleVector(
          picked, load(b_.CreateConstGEP1_64(type, first, start), dtype, mask), picks);
    }
    return picked;
  });
}

Vector VectorLoop::stream(std::uint32_t argument, DType dtype) {
  if (accesses_[argument] == Access::kFixed) {
    return in(moves_with_rows(argument) ? b_.GetInsertBlock() : entry_, [&] {
      return everywhere(b_.from_memory(
          splat(b_.CreateLoad(b_.scalar_type(dtype, true), row_start(argument))), dtype));
    });
  }
  if (accesses_[argument] > Access::kContiguous && accesses_[argument] < Access::kStrided &&
      host_target().has_fma && dtype != DType::kBool) {
    return column(argument, dtype);
  }
  if (has_short_rows_ && !moves_with_rows(argument))
    return in(entry_, [&] { return load(elements(argument, dtype), dtype); });
  const Vector pointers = elements(argument, dtype);
  const bool prefetches = accesses_[argument] == Access::kContiguous && prefetch_bytes_ > 0;
  for (std::size_t line = 0; prefetches && line < lanes_ * size_of(dtype);
       line += kCacheLineBytes) {
    V ahead = b_.CreateConstGEP1_64(b_.getInt8Ty(), pointers.parts[0], prefetch_bytes_ + line);
    // For reading, into all levels, as data.
    b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                       {ahead, b_.getInt32(0), b_.getInt32(3), b_.getInt32(1)});
  }
  return load(pointers, dtype);
}

void VectorLoop::store(const Vector& value, const Vector& pointers, DType dtype) {
  const llvm::Align align(size_of(dtype));
  for (int i = 0; i < value.count; ++i) {
    V stored = b_.to_memory(value.parts[i]);
    pointers.parts[i]->getType()->isVectorTy()
        ? b_.CreateMaskedScatter(stored, pointers.parts[i], align, mask_.parts[i])
        : b_.CreateMaskedStore(stored, pointers.parts[i], align, mask_.parts[i]);
  }
}

// Before AVX-512 masked stores are slow, so a partial vector makes a detour through the stack.
void VectorLoop::store_output(const Vector& value, std::uint32_t argument, DType dtype) {
  if (host_target().has_avx512 || has_short_rows_ || accesses_[argument] != Access::kContiguous)
    return store(value, elements(argument, dtype), dtype);
  V detour = in(entry_, [&] { return b_.buffer(lanes_); });
  V base = in(entry_, [&] { return b_.CreateSelect(is_partial_, detour, address(argument)); });
  b_.store_whole(value, b_.CreateGEP(b_.scalar_type(dtype, true), base, index_), dtype);
  in(partial_exit_, [&] {
    V bytes = b_.CreateMul(function_->getArg(1), b_.getInt64(size_of(dtype)));
    b_.CreateMemCpy(address(argument), {}, detour, {}, bytes);
  });
}

Vector VectorLoop::positions(std::uint32_t argument) {
  const auto at_row_start = [&] {
    return splat(b_.CreatePtrToInt(row_start(argument), b_.getInt64Ty()));
  };
  V first = moves_with_rows(argument) ? at_row_start() : in(entry_, at_row_start);
  if (accesses_[argument] == Access::kFixed) return everywhere(first);
  return b_.collect([&](int i) {
    V position = lane_numbers_.parts[i];
    if (!has_short_rows_) position = b_.CreateAdd(splat(index_), position);
    if (accesses_[argument] != Access::kContiguous)
      position = b_.CreateMul(position, splat(stride(argument)));
    return b_.CreateAdd(first, position);
  });
}

Vector VectorLoop::gather(std::uint32_t argument, DType dtype, const Vector& indices) {
  V table = in(entry_, [&] { return address(argument); });
  V size = in(entry_, [&] { return splat(stride(argument)); });
  return b_.collect([&](int i) {
    V index = indices.parts[i];
    V wrapped = b_.CreateSelect(b_.CreateIsNeg(index), b_.CreateAdd(index, size), index);
    V is_read = b_.CreateAnd(mask_.parts[i], b_.CreateICmpULT(wrapped, size));
    are_indices_good_ = b_.CreateAnd(are_indices_good_,
                                     b_.CreateAndReduce(b_.CreateICmpEQ(is_read, mask_.parts[i])));
    return load(b_.CreateGEP(b_.scalar_type(dtype, true), table, wrapped), dtype, is_read);
  });
}

// Estrin's scheme, on one register of coefficients for each lane. A round adds the upper half of
// each polynomial to its lower half, so the polynomials of two registers then fit into one.
V VectorLoop::polynomials(std::vector<V> rows, V u) {
  std::vector<V> powers = {u};
  for (int terms = 2; terms < kPiecewiseTerms; terms *= 2)
    powers.push_back(b_.CreateFMul(powers.back(), powers.back()));
  for (int half = kPiecewiseTerms / 2; half > 0; half /= 2, powers.pop_back()) {
    std::vector<V> merged((rows.size() + 1) / 2);
    const int lanes_each = b_.width / static_cast<int>(merged.size());
    for (std::size_t i = 0; i < merged.size(); ++i) {
      std::vector<int> lower;
      std::vector<int> upper;
      std::vector<int> lanes;
      for (int at = 0; at < lanes_each * half; ++at) {
        lower.push_back(at / half * 2 * half + at % half);
        upper.push_back(lower.back() + half);
        lanes.push_back(static_cast<int>(i) * lanes_each + at / half);
      }
      const auto pick = [&](const std::vector<int>& picks) {
        return b_.CreateShuffleVector(rows[2 * i], rows[std::min(2 * i + 1, rows.size() - 1)],
                                      picks);
      };
      V factor = b_.CreateShuffleVector(powers.back(), lanes);
      V high = pick(upper);
      merged[i] = b_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {factor->getType()},
                                     {high, factor, pick(lower)});
    }
    rows = std::move(merged);
  }
  return rows[0];
}

// Gathers would take several times as long as loading each lane's row. Positions are checked
// against all tables that they serve, so that those share the work of finding the rows.
Vector VectorLoop::piecewise(std::uint32_t argument, std::span<const std::uint32_t> tables,
                             const Vector& positions) {
  V cells = in(entry_, [&] {
    V least = stride(tables[0]);
    for (const std::uint32_t other : tables.subspan(1))
      least = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, least, stride(other));
    return b_.CreateUDiv(least, b_.getInt64(kPiecewiseTerms));
  });
  V table = in(entry_, [&] {
    return b_.CreateSelect(b_.CreateIsNull(cells), b_.buffer(kPiecewiseTerms), address(argument));
  });
  const Vector end =
      in(entry_, [&] { return everywhere(splat(b_.CreateSIToFP(cells, b_.getDoubleTy()))); });
  const Vector wanted = floor(select(positions > 0, positions, 0));
  const Vector is_inside = wanted < end;
  const Vector cell = select(is_inside, wanted, 0);
  const Vector u = positions - cell - 0.5;
  const Vector first_entries = cell * kPiecewiseTerms;

  llvm::Type* row_type = llvm::FixedVectorType::get(b_.getDoubleTy(), kPiecewiseTerms);
  return b_.collect([&](int part) {
    if (argument == tables[0]) {
      V is_good = b_.CreateOr(is_inside.parts[part], b_.CreateNot(mask_.parts[part]));
      are_indices_good_ = b_.CreateAnd(are_indices_good_, b_.CreateAndReduce(is_good));
    }
    V entries = b_.CreateFPToSI(first_entries.parts[part], b_.vector_type(DType::kInt64));
    std::vector<V> rows;
    for (int lane = 0; lane < b_.width; ++lane) {
      V row = b_.CreateGEP(b_.getDoubleTy(), table, b_.CreateExtractElement(entries, lane));
      rows.push_back(b_.CreateAlignedLoad(row_type, row, llvm::Align(sizeof(double))));
    }
    return polynomials(std::move(rows), u.parts[part]);
  });
}

}  // namespace stitch::detail
