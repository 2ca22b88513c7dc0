#pragma once

#include <stitch/graph/graph.h>

#include <vector>

#include "fit/src/likelihood/histfactory/layout.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::hist {

/// The nodes that turn a vector of inputs into expected counts. Their number does not grow with the
/// numbers of channels, samples, bins or variations.
class Yields {
 public:
  Yields(const Layout& layout, const Value& inputs);

  /// For each input, the derivative of `cost` as the even part of all its variations grows.
  [[nodiscard]] Value even_gradient(const Value& cost) const;

  /// All that the cells are products of.
  Value factors;
  Value cells;
  Value bins;

 private:
  /// The even parts of some inputs move elements of a node, at these rates.
  struct EvenParts {
    Value node;
    std::vector<Index> elements;
    std::vector<Input> inputs;
    std::vector<double> rates;
  };

  Value add_shifts(Curve curve, const std::vector<Entry>& entries, Index count);
  Value add_curves(Curve curve, const std::vector<Entry>& entries, Index count);

  Value inputs_;
  std::vector<EvenParts> even_parts_;
};

/// `gather` with constant indices.
Value take(const Value& table, const std::vector<Index>& indices);

template <class T>
Value constant_beside(const Value& node, const std::vector<T>& numbers) {
  return node.graph().constant(Array::view(numbers));
}

}  // namespace stitch::fit::hist
