#pragma once

#include <unordered_map>

#include "executor/src/plan/lowering.h"
#include "executor/src/plan/rewrite.h"
#include "graph/src/node_map.h"
#include "graph/src/node_store.h"

namespace stitch::detail {

/// While it lives, each node made in `graph` is merged with its twin, folded if it is constant, and
/// passed through the rewrite rules.
class Rewriter final : public Interceptor {
 public:
  Rewriter(const Graph& graph, Destination destination);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  ~Rewriter() override;

  const Node& make(const Primitive& op, std::span<const Node* const> inputs,
                   const AttributesPtr& attributes) override;

 private:
  struct Entry {
    std::size_t hash = 0;
    const Node* node = nullptr;
  };
  struct SizeSource {
    const Node* node;
    int axis;
  };

  Entry& find(std::size_t hash, const Primitive& op, std::span<const Node* const> inputs,
              const AttributesPtr& attributes);
  static bool matches(const Entry& entry, std::size_t hash, const Primitive& op,
                      std::span<const Node* const> inputs, const AttributesPtr& attributes);
  void grow_table();
  const Node* rewritten(const Node& node);
  const Node* resolve_size(const Node& size);
  void note_symbols(const Node& node);

  Graph graph_;
  NodeStore& store_;
  bool simplify_;
  std::vector<std::span<const Rewrite>> groups_;
  std::unordered_map<const Primitive*, std::vector<const Rewrite*>> rules_;
  /// Most nodes are the first user of their newest operand, and are found there without a cache
  /// miss.
  NodeMap<Entry> first_users_;
  /// The others, with open addressing.
  std::vector<Entry> table_;
  std::size_t entry_count_ = 0;
  NodeMap<const Node*> replacements_;
  /// The first node with each symbol, or with axis -1 the scalar that computes it.
  std::unordered_map<Dim, SizeSource> size_sources_;
};

}  // namespace stitch::detail
