#pragma once

#include <string>
#include <vector>

#include "graph/src/primitive.h"

// The IR of a loop that is compiled whole. Unlike a kernel it has control flow, and knows the sizes
// of its arrays. A value is one register, with one lane or several. Addresses are int64 values.

namespace stitch::detail {

struct Statement {
  enum class Code : std::uint8_t {
    kLiteral,  ///< numbers: the bits of each lane.
    kScratch,  ///< The address that is numbers[0] bytes into the routine's own memory.
    kApply,    ///< An element-wise primitive.
    kPack,     ///< Lane i is lane numbers[i] of operand i.
    /// From the address in operand 0, plus operand 1 and numbers[0] elements.
    kLoad,
    kStore,  ///< Operand 2, to such a place.
    kGet,    ///< The variable numbers[0].
    kSet,
    kPinned,     ///< Operand 0, if any. What uses it cannot move before it.
    kStartLoop,  ///< Starts the statements that the next kRepeatIf of this depth repeats.
    kRepeatIf,
    kIf,  ///< numbers: any, if the condition is seldom true.
    kElse,
    kEndIf,
    kCallHost,  ///< For the request numbers[0]. The routine ends if that fails.
  };

  Code code;
  DType dtype = DType::kInt64;
  int lanes = 1;
  std::vector<std::uint32_t> operands;  ///< Earlier statements.
  std::vector<std::int64_t> numbers;
  const Primitive* op = nullptr;

  bool operator==(const Statement&) const = default;
};

struct Routine {
  std::vector<Statement> statements;
  std::size_t scratch_bytes = 0;

  /// The function behind a kApply.
  [[nodiscard]] LaneKernel function(const Statement& statement) const {
    return statement.op->elementwise.kernel(statements[statement.operands.back()].dtype,
                                            statement.dtype);
  }
};

/// All that decides its machine code, as text for people and for cache keys.
std::string to_text(const Routine& routine);

/// Returns false if the request failed.
using HostCall = bool (*)(void* host, std::int64_t request);

/// The machine code of a routine, ready to run on any thread.
class CompiledRoutine {
 public:
  virtual ~CompiledRoutine() = default;
  /// Returns false as soon as a call of the host does.
  virtual bool run(void* scratch, HostCall call, void* host) const = 0;
};

}  // namespace stitch::detail
