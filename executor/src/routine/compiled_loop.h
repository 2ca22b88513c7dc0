#pragma once

#include <map>
#include <optional>

#include "executor/src/run_context.h"

namespace stitch::detail {

/// Runs a `scan` or `while_loop`, with all that is inside it, as one piece of machine code. The
/// code is made for the shapes of the state, the entries and the captured values, and for any
/// length.
class CompiledLoop {
 public:
  CompiledLoop(const Node& loop, RunContext& context);
  CompiledLoop(const CompiledLoop&) = delete;
  CompiledLoop& operator=(const CompiledLoop&) = delete;
  ~CompiledLoop();

  /// Gives nothing if the loop is better run step by step. That depends on sizes alone.
  std::optional<std::vector<Array>> run(const Evaluation& op);
  /// Whether the node's types tell which code a run will need. `prepare` then makes it.
  [[nodiscard]] bool can_prepare() const;
  void prepare();
  /// What the latest code does, or nothing if there is none.
  [[nodiscard]] std::string describe() const;

 private:
  struct Version;
  /// The sizes that decide the code.
  using Key = std::vector<std::int64_t>;

  [[nodiscard]] bool repays_compiling(std::int64_t length) const;
  Version& version_for(std::span<const Type> operands,
                       const std::map<std::size_t, std::int64_t>& sizes);

  const Node& loop_;
  RunContext& context_;
  /// Per operand: whether it is an int64 scalar that a shape in a body may depend on.
  std::vector<bool> gives_size_;
  std::int64_t least_trips_ = 1;
  bool has_static_shapes_ = true;
  /// The latest is last.
  std::vector<std::pair<Key, std::unique_ptr<Version>>> versions_;
};

}  // namespace stitch::detail
