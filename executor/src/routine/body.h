#pragma once

#include <set>

#include "executor/src/routine/outline.h"
#include "executor/src/routine/placement.h"

namespace stitch::detail::routine {

/// What all bodies of one routine share.
struct Compilation {
  Compilation(int width, Host& host, PinnedValues& session_values)
      : b(width), tensors(b, host), pinned(session_values) {}

  Builder b;
  Tensors tensors;
  PinnedValues& pinned;
  /// Counts down to the next look for a cancellation.
  Register fuel = b.variable(b.integer(0));
  /// The host's requests refer to their nodes.
  std::deque<Lowered> bodies;
  Outline outline;
};

/// How the small arrays of a body are packed into registers.
///
/// Code that stacks scalars into a vector takes them out again, and moving between lanes would take
/// longer than its arithmetic. So the columns of arrays with such a shape stay apart.
class Packing {
 public:
  Packing(const Lowered& body, const Tensors& tensors);
  [[nodiscard]] Tensors::Layout layout_of(const Shape& shape) const;

 private:
  const Tensors& tensors_;
  std::set<Dims> stacked_;
};

/// Writes the code of one body.
class BodyWriter {
 public:
  /// `arguments` has one tensor per feed of the body.
  BodyWriter(Compilation& compilation, const Lowered& body, std::span<const Tensor> arguments);

  /// Asks for an output to be computed in that place, which saves a copy where it can be done.
  void suggest_place(std::size_t output, const Memory& place);
  /// Whether that output is the only reader of that argument, each element of its own.
  [[nodiscard]] bool may_overwrite(std::size_t output, int argument) const;
  /// Gives the outputs.
  std::vector<Tensor> write();

 private:
  // In body.cc.
  static NodeMap<std::optional<Tensor>> given(const Lowered& body,
                                              std::span<const Tensor> arguments);
  [[nodiscard]] std::string way_of(const Node& node) const;
  void write_step(const Node& node);
  void write_pass(std::span<const Node* const> nodes);
  void write_bodies(const Node& node);
  std::vector<Tensor> call_kernel(const Node& node);
  void keep_results(const Node& node, std::vector<Tensor> results);
  /// The node as a tensor. One that was to be computed where it is read is now stored.
  Tensor& tensor_of(const Node& node);
  /// For a node that may keep the tensor. It is owned only if the node takes it over.
  Tensor operand_of(const Node& node, std::size_t index);
  Tensor computed(const Node& node, const std::optional<Memory>& place);

  // In elements.cc.
  Lanes fetch(const Node& node, const Position& position);
  Lanes compute(const Node& node, const Position& position);
  Lanes pick_from_parts(const Node& node, const Position& position);
  Lanes look_up(const Node& gather, const Position& position);

  // In reductions.cc.
  Tensor reduction(const Node& node);
  Tensor product(const Node& node);

  // In updates.cc.
  Tensor update(const Node& node);
  std::optional<Tensor> update_in_registers(const Node& node);

  Compilation& compilation_;
  Builder& b_;
  Tensors& tensors_;
  const Lowered& body_;
  NodeMap<std::optional<Tensor>> made_;
  Placement placement_;
  Packing packing_;
  NodeMap<std::optional<Memory>> places_;
  std::map<std::pair<const Node*, Dims>, Lanes> fetched_;
  std::ptrdiff_t sum_count_;
};

/// An operand of an op with bodies.
using Operands = std::vector<Tensor>;

/// These write the op and give its results, of the types in `results`. They give nothing, and write
/// nothing, if a shape in a body is dynamic where it may not be. `sizes` has the values of those
/// operands that are to be taken for constants.
std::optional<std::vector<Tensor>> write_loop(
    Compilation& compilation, const Node& loop, Operands operands, std::span<const Type> results,
    const std::map<std::size_t, std::int64_t>& sizes = {});
std::optional<std::vector<Tensor>> write_branch(Compilation& compilation, const Node& branch,
                                                Operands operands);

/// Lowers a body for arguments of these shapes. Null if its sizes do not fit together, which a run
/// step by step will report.
const Lowered* lower_body(Compilation& compilation, const Subgraph& body,
                          std::span<const KnownFeed> arguments);

}  // namespace stitch::detail::routine
