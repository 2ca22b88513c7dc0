#pragma once

#include <optional>
#include <unordered_map>

#include "graph/src/node.h"

namespace stitch::detail {

class PinnedValues;

struct FedNode {
  const Node* node;
  bool is_reuse = false;
  bool operator==(const FedNode&) const = default;
};

/// What a run asks for. Each has one plan.
struct Signature {
  std::vector<const Node*> fetches;
  std::vector<FedNode> feeds;
  /// Variables that are expected to keep their values from run to run.
  std::vector<const Node*> steady;
  bool operator==(const Signature&) const = default;
};

/// The part of a graph that a signature needs, copied into a graph of its own: fed nodes have
/// become inputs, markers are gone, and, unless it is for the reference evaluator, it has been
/// simplified.
struct Lowered {
  static constexpr int kNotFed = -1;

  struct Input {
    const Node* node;    ///< In `graph`.
    const Node* source;  ///< A fed node, a variable or a placeholder of the user's graph.
    int feed = kNotFed;  ///< Its place in the signature.
    /// Whether it is a bound placeholder or a steady variable, and so seldom changes.
    bool is_data = false;
  };
  /// Two outputs start at `output`: the value, and whether to store it or else at which rows.
  struct Assignment {
    const Node* variable;
    std::size_t output;
    bool is_of_rows;
  };

  Graph graph;
  /// Those of earlier stages, to which the settings of some nodes refer.
  std::vector<Graph> earlier_graphs;
  /// Those that are needed, each after its operands.
  std::vector<const Node*> nodes;
  std::vector<Input> inputs;
  /// The fetches, and then what must run for its effect.
  std::vector<const Node*> outputs;
  std::vector<Assignment> assignments;
  /// Leads from a symbol to an older one that must have the same size.
  std::unordered_map<Dim, Dim> equal_symbols;
  /// Whether it computes a batch whole that could be taken in chunks.
  bool has_whole_batches = false;
  bool is_for_device = false;

  [[nodiscard]] Dim canonical(Dim symbol) const {
    while (equal_symbols.contains(symbol)) symbol = equal_symbols.at(symbol);
    return symbol;
  }
};

enum class Batches : std::uint8_t { kWhole, kChunked };

/// What a graph is simplified for.
enum class Destination : std::uint8_t {
  kReference,  ///< Only what defines the meaning of a run is applied.
  kCpu,
  kDevice,
  kRoutine,
  kBody,  ///< Any of those, later.
  kCopy,  ///< It has been simplified already.
};

/// What is known of a feed, beyond the type of its node.
struct KnownFeed {
  Shape shape;
  std::optional<std::int64_t> value;
};

/// `pinned` outlives the result. `known` is empty, or has an entry for each feed. It throws
/// ShapeError if those make a dynamic size 1, which would then broadcast.
Lowered lower(const Signature& signature, Destination destination, PinnedValues& pinned,
              Batches batches = Batches::kWhole, std::span<const KnownFeed> known = {});

/// That of a call with all parameters.
Signature signature_of(const Subgraph& body);

/// For messages and printed plans.
void keep_name(const Node& source, const Node& copy);

/// Whether it is a marker that replaces derivatives. A run needs its first operand alone.
bool only_marks_derivatives(const Node& node);

/// Whether a node of a lowered graph asks the session for pinned values.
bool is_cache_lookup(const Node& node);

}  // namespace stitch::detail
