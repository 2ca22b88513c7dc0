#pragma once

#include <stitch/graph/graph.h>
#include <stitch/nn/initializers.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace stitch {
class Session;
}

namespace stitch::nn {

namespace detail {
struct Call;
struct LayerNode;
class NetworkState;
}  // namespace detail

class Context;

/// The top of a stack of values comes first.
using Values = std::vector<Value>;

/// A recipe for nodes: it takes some values off the top of a stack, and puts others there.
///
/// It belongs to no graph and never changes. Copies of a Layer are the same layer, so wherever one
/// appears twice in a model, both places share its weights.
class STITCH_API Layer {
 public:
  using Build = std::function<Values(Context& context, const Values& inputs)>;

  /// Throws GraphError if `name` is empty or has a '/'.
  Layer(std::string name, std::size_t input_count, std::size_t output_count, Build build);

  /// The same layer, with another name in paths.
  [[nodiscard]] Layer named(std::string name) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::size_t input_count() const;
  [[nodiscard]] std::size_t output_count() const;

 private:
  friend class detail::NetworkState;
  std::string name_;
  std::shared_ptr<const detail::LayerNode> node_;
};

/// A layer without weights, from a plain function.
[[nodiscard]] STITCH_API Layer Fn(std::string name, std::function<Value(const Value&)> function);
[[nodiscard]] STITCH_API Layer Fn(std::string name, std::size_t input_count,
                                  std::size_t output_count,
                                  std::function<Values(const Values&)> function);

enum class Mode : std::uint8_t { kEval, kTrain };

/// What a layer's Build may ask for. It is valid during that call alone.
class STITCH_API Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] Graph graph() const;
  [[nodiscard]] Mode mode() const;

  /// This layer's weight of that name, made at the first request. Throws ShapeError or TypeError
  /// unless its shape is static, its type is floating-point, and both are the same every time.
  [[nodiscard]] Value weight(const std::string& name, const Shape& shape, DType dtype,
                             const Initializer& initializer);
  /// As `weight`, for a value that changes by `update` and not by an optimiser.
  [[nodiscard]] Value state(const std::string& name, const Shape& shape, DType dtype,
                            const Initializer& initializer);
  /// As `state`, but each place of a shared layer has its own, as statistics of its inputs need.
  /// The second place's path ends with "@2", and so on. Where a file or a list of values lacks such
  /// a path, the first place's value serves.
  [[nodiscard]] Value local_state(const std::string& name, const Shape& shape, DType dtype,
                                  const Initializer& initializer);
  /// Adds to Applied::state_updates. Of two updates of one state, the later wins.
  void update(const std::string& name, const Value& value);

  /// A key for one draw, which differs for each request and each place in the model. Throws
  /// GraphError if there is no ApplyOptions::random_key.
  [[nodiscard]] Value random_key();

  /// Applies a sublayer to the top of `stack`, and gives the new stack. A sublayer that is made
  /// anew in each Build finds its weights again by its path.
  [[nodiscard]] Values apply(const Layer& layer, const Values& stack);

 private:
  friend class detail::NetworkState;
  explicit Context(detail::Call& call) : call_(call) {}
  detail::Call& call_;
};

struct ApplyOptions {
  Mode mode = Mode::kEval;
  /// An int64 scalar that differs from step to step, for dropout. Training needs it.
  Value random_key;
  /// Values to use in place of weights or state, by path: a fit's parameters, say. No variable is
  /// made for them, and they are cast to the type that their layer asks for. A path that the model
  /// lacks throws GraphError. To fix all weights as constants, see `Frozen`.
  std::map<std::string, Value> weights;
};

struct Applied {
  Values outputs;
  /// Assignments to the model's state, such as running means. A training step runs them.
  Values state_updates;
};

/// A model's weights and state in one graph. They are made when it is first applied, from the
/// shapes of its inputs, as variables that are named by their layer's path.
///
/// Copies are the same network, and one thread at a time may use it.
///
/// A path lists the names from the model down, such as "Mlp/Dense_1/bias". The second sublayer of
/// one name gets "_1", and so on. A shared layer keeps its weights at its first place.
class STITCH_API Network {
 public:
  /// An initial weight depends on `seed` and its path alone.
  Network(const Graph& graph, const Layer& model, std::uint64_t seed = 0);

  /// Builds the model on `inputs`. Every call uses the same weights. An error names the layer.
  Applied apply(const Values& inputs, const ApplyOptions& options = {});

  /// What an optimiser changes.
  [[nodiscard]] std::vector<Variable> weights() const;
  [[nodiscard]] std::vector<Variable> state() const;
  /// The weights and state that `session` holds, by path.
  [[nodiscard]] std::map<std::string, Array> values(const Session& session) const;
  /// A table for people: each variable's path, type and shape, and the number of weights.
  [[nodiscard]] std::string summary() const;

 private:
  std::shared_ptr<detail::NetworkState> state_;
};

/// `model` in evaluation mode, with the result of Network::values as constants. It works in any
/// graph, and in the floating type of its inputs. Applying it throws GraphError if a path is
/// missing.
[[nodiscard]] STITCH_API Layer Frozen(const Layer& model, std::map<std::string, Array> values);

}  // namespace stitch::nn
