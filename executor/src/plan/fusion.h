#pragma once

#include "executor/src/plan/plan.h"
#include "graph/src/node_map.h"

namespace stitch::detail {

/// How a node is computed.
enum class Kind : std::uint8_t {
  kUnused,  ///< Absorbed by a pack.
  kGiven,   ///< An input or a constant.
  kScalar,
  kRead,
  kPack,
  kCall,
  kResult,  ///< An element of a call's tuple.
  // The rest are computed in loops.
  kView,
  kFused,
  kReduction,
  kProducts,  ///< A Gram. Each operand is computed in a loop over its own shape.
};

/// Decides what is computed in registers and what must reach memory.
///
/// Loop nodes of one shape that are connected form a group. Separate groups, such as the channels
/// of a fit, get separate loops, so that each can be skipped on its own.
class Fusion {
 public:
  struct Edge {
    const Node* node;
    /// The user computes the operand in its own loop, rather than reading it from memory.
    bool is_inline;
  };

  /// See `make_plan`.
  Fusion(const Lowered& lowered, const TermLimits& limits);

  [[nodiscard]] Kind kind(const Node& node) const { return facts_.get(node).kind; }
  /// Whether some loop must write the node to memory.
  [[nodiscard]] bool is_root(const Node& node) const { return facts_.get(node).is_root; }
  /// Whether a view is stored for its users, which would otherwise read it often with strides.
  [[nodiscard]] bool is_packed(const Node& node) const { return facts_.get(node).is_packed; }
  [[nodiscard]] std::span<const Edge> operands(const Node& node) const;
  [[nodiscard]] std::span<const Edge> users(const Node& node) const;
  /// Roots with the same number can share a loop.
  [[nodiscard]] std::size_t group(const Node& root);
  /// The same for all nodes of one shape that are connected.
  const Node& representative(const Node& node);
  /// The representative of the nodes that a root is computed among. Of a Gram's operands, it is
  /// that of those with the most columns to compute.
  const Node& home(const Node& root);
  [[nodiscard]] const std::map<std::vector<Dim>, std::size_t>& data_terms() const {
    return data_terms_;
  }

 private:
  struct Facts {
    Kind kind = Kind::kUnused;
    bool is_needed = false;
    bool is_root = false;
    bool is_packed = false;
    /// Whether a user, or a user of its views, needs it in memory.
    bool is_read_whole = false;
    /// The most pieces that a loop would read where it reads this node as one.
    std::uint8_t pieces = 0;
    /// Depends on constants and bound data alone, and so seldom changes.
    bool is_data = false;
    bool is_stored_term = false;
    /// Of computing it from what is in memory, in quick functions. It stops at kSlowEffort.
    std::uint8_t effort = 0;
    std::uint32_t first_operand = 0;
    std::uint32_t operand_count = 0;
    std::uint32_t first_user = 0;
    std::uint32_t user_count = 0;
    const Node* parent = nullptr;  ///< For union-find.
  };

  void add_operands(const Node& node);
  [[nodiscard]] bool is_read_in_parts(const Node& node) const;
  void mark_data(const Node& node, const TermLimits& limits);
  void pack_strided_operands(const Node& node);
  void link(const Node& node);
  void list_users(const Lowered& lowered);

  bool is_for_device_;
  NodeMap<Facts> facts_;
  std::vector<Edge> operands_;
  std::vector<Edge> users_;
  std::map<std::vector<Dim>, std::size_t> data_terms_;
};

/// The elements that a loop for `root` runs over.
const Shape& domain_of(const Node& root);
/// The axis of a Gram's operand along which its rows lie.
int row_axis_of(const Node& gram, std::size_t operand);
/// Whether an array of this shape is presumed too large to hold without need.
bool is_large(const Shape& shape);
/// Whether a loop reads its operand 0, if that is a vector, at places that operand 1 gives.
bool reads_table(const Node& node);

}  // namespace stitch::detail
