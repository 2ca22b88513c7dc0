#pragma once

#include <stitch/cache/key.h>

#include <map>

#include "cache/src/lru_store.h"
#include "executor/src/run_context.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// What one plan needs of one cache. All nodes belong to the graph of the root.
struct PinQuery {
  Value root;
  /// The variables, placeholders and parameters that `values` depend on.
  std::vector<const Node*> leaves;
  /// The operands of the pins.
  std::vector<const Node*> values;
  /// By the values that they compute. Made when first needed, since other plans compute some.
  mutable std::map<std::vector<const Node*>, Subgraph> bodies;
};

/// The values that one session holds for `cached`.
class PinnedValues {
 public:
  explicit PinnedValues(RunContext& context);

  /// Takes the run's array for each leaf, and gives one for each value. If it throws, the cache is
  /// as it was.
  std::vector<Array> look_up(const PinQuery& query, std::span<const Array* const> leaves,
                             Runtime& runtime);

  /// Drops the caches whose root is chosen.
  void invalidate(const std::function<bool(const Node& root)>& is_chosen);

 private:
  using Arrays = std::unordered_map<const Node*, Array>;

  /// Where one cache stands.
  struct Point {
    Value root;
    Key key;
    Arrays leaves;
    Arrays values;
    /// Where the caches inside it stood, so that late derivatives belong to its value.
    std::unordered_map<const Node*, std::shared_ptr<Point>> inner;
  };

  /// The point for which a body is running.
  struct Frame {
    Point* point = nullptr;
    /// Whether the point's leaves are those of this run, which the keys describe.
    bool is_current = true;
  };

  std::shared_ptr<Point> choose_point(const PinQuery& query, bool& is_new);
  /// Computes the values that `frame.point` lacks. Returns whether there were any.
  bool complete(Frame frame, const PinQuery& query, std::span<const Array* const> leaves,
                Runtime& runtime);
  void compute(Frame frame, const PinQuery& query, const std::vector<const Node*>& values,
               Runtime& runtime);
  void check(const Point& point, const PinQuery& query, std::span<const Array* const> leaves,
             Runtime& runtime);
  static std::size_t byte_count(const Point& point);

  RunContext& context_;
  LruStore<const Node*, std::shared_ptr<Point>> points_;
  Frame frame_;
};

}  // namespace stitch::detail
