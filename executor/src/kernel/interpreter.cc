#include "executor/src/kernel/interpreter.h"

#include <algorithm>

#include "executor/src/kernel/accumulator.h"
#include "graph/src/arrays/array_access.h"
#include "ops/src/shapes/piecewise.h"

namespace stitch::detail {
namespace {

constexpr std::int64_t kMaxBlock = 256;
// The buffers of a block should stay in the second-level cache.
constexpr std::int64_t kScratchElements = 1 << 15;

struct Block {
  const KernelArgument* arguments;
  std::int64_t start;
  std::int64_t count;
};

template <class T>
void reduce(const Instruction& instruction, const Block& block, const T* values) {
  const KernelArgument& target = block.arguments[instruction.argument];
  T* totals = target.pointer<T>() + block.start * target.stride;
  T* errors = has_errors(instruction.code, instruction.dtype)
                  ? (&target + 1)->pointer<T>() + block.start * target.stride
                  : nullptr;
  const auto combine = [&](std::int64_t at, std::span<const T> terms, bool keeps_total) {
    Accumulator<T> total(instruction.code);
    if (keeps_total) total.add(totals[at], errors != nullptr ? errors[at] : T{});
    total.add(terms, nullptr);
    totals[at] = total.value();
    if (errors != nullptr) errors[at] = total.error();
  };
  if (target.stride == 0) return combine(0, {values, values + block.count}, block.start > 0);
  for (std::int64_t i = 0; i < block.count; ++i) combine(i * target.stride, {values + i, 1}, true);
}

template <class T>
bool gather(const KernelArgument& table, std::span<const std::int64_t> indices, T* out,
            std::int64_t& bad_index) {
  const std::int64_t size = table.stride;
  for (const std::int64_t index : indices) {
    if (index < -size || index >= size) {
      bad_index = index;
      return false;
    }
    *out++ = table.pointer<const T>()[index < 0 ? index + size : index];
  }
  return true;
}

bool read_polynomials(const KernelArgument& table, std::span<const double> positions, double* out) {
  for (const double position : positions) {
    if (!has_cell(position, table.stride)) return false;
    *out++ = piecewise_at(table.pointer<const double>(), position);
  }
  return true;
}

// Everything but kApply and what reads a table. Returns where the instruction's values are.
template <class T>
const void* move(const Instruction& instruction, const Block& block, const void* operand, T* out) {
  const KernelArgument& argument = block.arguments[instruction.argument];
  const std::int64_t stride = argument.stride;
  if (instruction.code == Code::kImmediate) {
    std::memcpy(out, &instruction.bits, sizeof(T));
    std::fill_n(out, block.count, T(*out));
  } else if (instruction.code == Code::kIndex) {
    for (std::int64_t i = 0; i < block.count; ++i)
      out[i] = T(argument.address + (block.start + i) * stride);
  } else if (instruction.code == Code::kLoad && operand != nullptr) {
    for (std::int64_t i = 0; i < block.count; ++i) {
      const bool is_read = static_cast<const bool*>(operand)[i];
      out[i] = is_read ? argument.pointer<const T>()[(block.start + i) * stride] : T{};
    }
  } else if (instruction.code == Code::kLoad) {
    const T* from = argument.pointer<const T>() + block.start * stride;
    if (stride == 1) return from;
    for (std::int64_t i = 0; i < block.count; ++i) out[i] = from[i * stride];
  } else if (instruction.code == Code::kStore) {
    T* to = argument.pointer<T>() + block.start * stride;
    for (std::int64_t i = 0; i < block.count; ++i)
      to[i * stride] = static_cast<const T*>(operand)[i];
  } else {
    reduce(instruction, block, static_cast<const T*>(operand));
  }
  return out;
}

}  // namespace

Interpreter::Interpreter(const Kernel& kernel)
    : Executable(1, true), kernel_(kernel), places_(kernel.instructions.size()) {
  // Walking backwards, a value takes a buffer at its last use and gives it up where it is made.
  std::vector<bool> has_buffer(places_.size());
  std::vector<std::uint32_t> free_buffers;
  for (std::size_t i = places_.size(); i-- > 0;) {
    const Instruction& instruction = kernel.instructions[i];
    if (instruction.code == Code::kApply) places_[i].function = kernel.function(instruction);
    for (const std::uint32_t operand :
         std::span(instruction.operands).first(instruction.operand_count)) {
      if (has_buffer[operand]) continue;
      has_buffer[operand] = true;
      if (free_buffers.empty()) free_buffers.push_back(buffer_count_++);
      places_[operand].buffer = free_buffers.back();
      free_buffers.pop_back();
    }
    if (has_buffer[i]) free_buffers.push_back(places_[i].buffer);
  }
}

bool Interpreter::run(const KernelArgument* arguments, std::int64_t count) const {
  BadIndex ignored{};
  return run(arguments, count, ignored);
}

bool Interpreter::run(const KernelArgument* arguments, std::int64_t count, BadIndex& bad) const {
  const std::int64_t width =
      std::min(count, std::clamp<std::int64_t>(kScratchElements / buffer_count_, 4, kMaxBlock));
  thread_local std::vector<std::byte> own_scratch;
  thread_local std::vector<const void*> own_values;
  const std::size_t buffer_bytes = width * sizeof(double);
  own_scratch.resize(std::max(own_scratch.size(), buffer_bytes * buffer_count_));
  own_values.resize(std::max<std::size_t>(own_values.size(), buffer_count_));
  std::byte* scratch = own_scratch.data();
  const void** values = own_values.data();

  for (std::int64_t start = 0; start < count; start += width) {
    const Block block{arguments, start, std::min(width, count - start)};
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Instruction& instruction = kernel_.instructions[i];
      std::array<const void*, 3> operands{};
      for (int k = 0; k < instruction.operand_count; ++k) {
        operands[k] = values[places_[instruction.operands[k]].buffer];
      }
      void* out = scratch + places_[i].buffer * buffer_bytes;
      const void* result = out;
      if (instruction.code == Code::kApply) {
        places_[i].function(block.count, operands.data(), out);
      } else if (instruction.code == Code::kLookUp) {
        bad.argument = instruction.argument;
        const std::span indices(static_cast<const std::int64_t*>(operands[0]), block.count);
        const bool is_good = dispatch(instruction.dtype, [&]<class T>(T) {
          return gather(arguments[instruction.argument], indices, static_cast<T*>(out), bad.index);
        });
        if (!is_good) return false;
      } else if (instruction.code == Code::kPiecewise) {
        bad.argument = instruction.argument;
        bad.index = arguments[bad.argument].stride;
        const std::span positions(static_cast<const double*>(operands[0]), block.count);
        if (!read_polynomials(arguments[bad.argument], positions, static_cast<double*>(out)))
          return false;
      } else {
        result = dispatch(instruction.dtype, [&]<class T>(T) {
          return move(instruction, block, operands[0], static_cast<T*>(out));
        });
      }
      if (instruction.code < Code::kStore) values[places_[i].buffer] = result;
    }
  }
  return true;
}

}  // namespace stitch::detail
