#pragma once

#include <stitch/cache/key.h>
#include <stitch/control/value_type.h>
#include <stitch/executor/session_options.h>
#include <stitch/graph/graph.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stitch {

namespace detail {
class FunctionState;
}

struct FunctionOptions {
  /// The scope of the function's nodes, and its name in messages.
  std::string name;
  /// Called on every call. It returns all that the factory reads beside its arguments, such as the
  /// content of mutable objects and global state.
  std::function<Key()> key;
  /// If given, all calls must fit these types and share their trace. kDynamic fits any size.
  std::optional<std::vector<ValueType>> signature;
  /// The most traces that are kept. The one that was used longest ago goes first.
  std::size_t capacity = 32;
  /// Where `concrete` and calls on Arrays build. Give it if the factory uses Values of that graph.
  std::optional<Graph> graph;
  /// For calls on Arrays.
  SessionOptions session;
};

/// A function of fixed types as plain nodes, to run in a session, save or draw.
struct ConcreteFunction {
  Graph graph;
  std::vector<Value> inputs;  ///< Placeholders.
  std::vector<Value> outputs;
};

struct FunctionStatistics {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;  ///< Each ran the factory.
  std::size_t traces = 0;    ///< Those that are kept now.
};

/// Runs a factory, which builds nodes from arguments, once per argument types and key.
///
/// Copies share their traces, and any thread may use them; the factory and the key run on one
/// thread at a time. It warns once if many calls in a row had to trace.
class STITCH_API Function {
 public:
  using Factory = std::function<std::vector<Value>(const std::vector<Value>& arguments)>;

  /// Throws GraphError if `factory` is empty.
  explicit Function(Factory factory, FunctionOptions options = {});
  // Moving copies, so that a handle is never left without a function.
  Function(const Function&) = default;
  Function& operator=(const Function&) = default;

  /// Adds a copy of the trace to the graph of `arguments`, as nodes like any other. Variables,
  /// placeholders and older Values that the factory used are shared, not copied.
  [[nodiscard]] std::vector<Value> operator()(const ValueList& arguments) const;
  /// Computes the results, in a session that belongs to the trace. Calls that share one take turns.
  std::vector<Array> operator()(const std::vector<Array>& arguments) const;

  /// The function for these types and the present key.
  [[nodiscard]] ConcreteFunction concrete(const std::vector<ValueType>& types) const;
  /// Forgets all traces. The nodes of earlier calls stay as they are.
  void retrace();

  [[nodiscard]] FunctionStatistics statistics() const;

 private:
  std::shared_ptr<detail::FunctionState> state_;
};

}  // namespace stitch
