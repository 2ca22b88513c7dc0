#pragma once

#include <stitch/graph/array.h>
#include <stitch/graph/value.h>

#include <memory>
#include <source_location>
#include <string_view>
#include <vector>

namespace stitch {

namespace detail {
class NodeStore;
}

/// A handle to an append-only dataflow graph, which is freed with its last Graph or Value.
///
/// A graph holds no state of a run, so sessions on many threads can share it, and it may grow while
/// they run.
class STITCH_API Graph {
 public:
  Graph();
  // Moving copies, so that a handle is never left without a graph.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;

  /// An input that every run which needs it must feed or bind.
  Value placeholder(std::string_view name, const Shape& shape, DType dtype = DType::kFloat64,
                    std::source_location where = std::source_location::current());
  /// State with the shape and type of `initial`, which is its value in a new session.
  Variable variable(std::string_view name, const Array& initial,
                    std::source_location where = std::source_location::current());
  /// Copies `value` if it is a view.
  Value constant(const Array& value, std::source_location where = std::source_location::current());

  /// The node of that full name. Throws GraphError if there is none, or more than one.
  [[nodiscard]] Value find(std::string_view name) const;
  /// In the order of their making.
  [[nodiscard]] std::vector<Variable> variables() const;
  [[nodiscard]] std::size_t node_count() const;

  bool operator==(const Graph& other) const { return store_.get() == other.store_.get(); }

 private:
  friend struct detail::ValueAccess;
  explicit Graph(std::shared_ptr<detail::NodeStore> store) : store_(std::move(store)) {}
  detail::Handle<detail::NodeStore> store_;
};

}  // namespace stitch
