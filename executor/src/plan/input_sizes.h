#pragma once

#include <set>
#include <utility>

#include "graph/src/node_store.h"
#include "ops/src/batch_chunks.h"

namespace stitch::detail {

/// The dynamic sizes that the inputs of a computation had in its last run.
class InputSizes {
 public:
  InputSizes() = default;
  /// `nodes` are all that it computes.
  InputSizes(std::span<const Node* const> inputs, std::span<const Node* const> nodes) {
    std::set<Dim> used;
    for (const Node* node : nodes) {
      for (const Dim dim : dims_of(node->shape())) used.insert(dim);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Node& input = *inputs[i];
      const std::span<const Dim> dims = dims_of(input.shape());
      for (int axis = 0; axis < input.shape().rank(); ++axis) {
        if (is_symbol(dims[axis])) sources_.push_back({dims[axis], i, axis});
      }
      if (!dims.empty() || input.dtype() != DType::kInt64) continue;
      const Dim symbol = input.store->symbol_for(input);
      if (used.contains(symbol)) sources_.push_back({symbol, i, kValue});
    }
  }

  /// Reads them from array_of(input). Returns whether they are new.
  template <class ArrayOf>
  bool update(const ArrayOf& array_of) {
    bool is_new = std::exchange(is_first_, false);
    for (Source& source : sources_) {
      const Array& array = array_of(source.input);
      if (source.axis == kValue && array.is_on_device()) continue;
      const std::int64_t size =
          source.axis == kValue ? array.values<std::int64_t>()[0] : array.shape()[source.axis];
      is_new = std::exchange(source.size, size) != size || is_new;
    }
    return is_new;
  }

  /// One that knows these sizes.
  [[nodiscard]] Footprint footprint() const {
    Footprint footprint;
    for (const Source& source : sources_) footprint.set_size(source.symbol, source.size);
    return footprint;
  }

 private:
  static constexpr int kValue = -1;
  struct Source {
    Dim symbol;
    std::size_t input;
    int axis;  ///< kValue if the input is the size itself.
    std::int64_t size = kDynamic;
  };

  std::vector<Source> sources_;
  bool is_first_ = true;
};

}  // namespace stitch::detail
