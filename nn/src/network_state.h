#pragma once

#include <stitch/nn/layer.h>

#include <set>

namespace stitch::nn::detail {

struct LayerNode {
  std::size_t input_count;
  std::size_t output_count;
  Layer::Build build;
};

/// One call of Network::apply.
struct Pass {
  NetworkState& network;
  const ApplyOptions& options;
  std::set<std::string> paths_read;
  /// The states to update, and their new values.
  std::vector<Variable> updated;
  Values updates;
  /// By the path of a local state, the position of its last update.
  std::map<std::string, std::size_t> local_updates;
};

/// One application of a layer.
struct Call {
  Pass& pass;
  const Layer& layer;
  /// Its path, for messages and random keys.
  std::string place;
  /// The path of its weights, which is another if it is shared.
  std::string home;
  std::map<std::string, int> sublayer_counts;
  std::int64_t key_count = 0;
  /// The local state that it has asked for: from the layer's name for it to that of this place.
  std::map<std::string, std::string> local_names;
};

enum class Kind : std::uint8_t { kWeight, kState };

class NetworkState {
 public:
  struct Stored {
    std::string path;
    Kind kind;
    Variable variable;
    std::weak_ptr<const LayerNode> owner;
  };

  NetworkState(const Graph& graph, Layer model, std::uint64_t seed)
      : graph_(graph), model_(std::move(model)), seed_(seed) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// In the order of their making.
  [[nodiscard]] const std::vector<Stored>& stored() const { return stored_; }
  [[nodiscard]] std::vector<Variable> variables(Kind kind) const;

  Applied apply_model(const Values& inputs, const ApplyOptions& options);
  Values apply_sublayer(Call& parent, const Layer& layer, const Values& stack);
  Value read(Call& call, Kind kind, const std::string& name, const Shape& shape, DType dtype,
             const Initializer& initializer);
  Value read_local(Call& call, const std::string& name, const Shape& shape, DType dtype,
                   const Initializer& initializer);
  void update(Call& call, const std::string& name, const Value& value);

  static Pass& pass_of(const Context& context) { return context.call_.pass; }

 private:
  Values build(Call& call, const Values& stack) const;
  void require_own(const Values& values, std::string_view what) const;

  Graph graph_;
  Layer model_;
  std::uint64_t seed_;
  std::vector<Stored> stored_;
  std::int64_t element_count_ = 0;
  std::map<std::string, std::size_t> positions_;
  /// By the path of a local state, the places that have asked for it.
  std::map<std::string, std::vector<std::string>> places_;
  // Weak, so that a sublayer which is made anew in each Build leaves its path to its successor.
  std::map<std::weak_ptr<const LayerNode>, std::string, std::owner_less<>> homes_;
};

/// FNV-1a. Initial weights and dropout rest on it, so it never changes.
std::uint64_t hash_of(std::string_view path, std::uint64_t seed = 0);

}  // namespace stitch::nn::detail
