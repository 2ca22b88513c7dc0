#pragma once

#include <string>

#include "executor/src/plan/lowering.h"
#include "executor/src/run_context.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// The value of one input of a run.
struct Binding {
  /// Such a value counts as new on every run.
  static constexpr std::uint64_t kUnversioned = 0;

  const Array* value = nullptr;
  std::uint64_t version = kUnversioned;
  Mirror* mirror = nullptr;     ///< If the session holds the value.
  Array* given_away = nullptr;  ///< `value`, if the run may take its memory.
};

/// A lowered graph, ready to run.
class Program {
 public:
  virtual ~Program() = default;
  /// Takes one binding per input of the lowered graph, and sets one array per output, none a view.
  virtual void run(std::span<const Binding> inputs, std::span<Array> outputs) = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
};

/// One op at a time with its reference kernel: the oracle for everything else. `lowered` and
/// `context` outlive the program.
std::unique_ptr<Program> make_reference_program(const Lowered& lowered, RunContext& context);
/// Fused loops and cached steps.
std::unique_ptr<Program> make_planned_program(const Lowered& lowered, RunContext& context);

}  // namespace stitch::detail
