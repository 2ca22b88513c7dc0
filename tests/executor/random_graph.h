#pragma once

#include <stitch/stitch.h>

#include <random>

namespace stitch::test {

/// A seeded graph of mixed shapes and types whose values stay of order one, so that engines can be
/// compared with one tolerance.
class RandomGraph {
 public:
  /// Only `smooth` ops are safe for finite differences.
  RandomGraph(unsigned seed, int op_count, bool smooth, bool pins = false);

  /// New values for all placeholders, with `events` as the dynamic size.
  std::vector<Feed> random_feeds(std::int64_t events);
  Array random_array(const Shape& shape, std::int64_t events);
  int pick(int count) { return static_cast<int>(random_() % count); }
  Value any_value() {
    return values[values.size() - 1 - pick(std::min<int>(values.size(), pick(2) ? 6 : 1000))];
  }

  Graph graph;
  std::vector<Variable> variables;
  std::vector<Value> placeholders;
  std::vector<Value> values;  ///< All float64.
  Value cost;
  /// The key of the values that the graph pins with `cached`, if it was asked to.
  std::shared_ptr<int> key = std::make_shared<int>(0);

 protected:
  Value partner(const Value& a);
  Value smooth_op(const Value& a);
  Value rough_op(const Value& a);
  Value layout_op(const Value& a);
  Value reduction_op(const Value& a);
  // See random_graph_wide.cc.
  Value special_op(const Value& a);
  Value array_op(const Value& a);
  Value control_op(const Value& a);
  // See random_graph_scientific.cc.
  Value scientific_op(const Value& a);

  std::mt19937 random_;
  bool is_smooth_;
};

}  // namespace stitch::test
