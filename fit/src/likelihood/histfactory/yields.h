#pragma once

#include <stitch/graph/graph.h>

#include <span>
#include <unordered_map>
#include <vector>

#include "fit/src/likelihood/histfactory/entry_sums.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::hist {

/// The nodes that turn a vector of inputs into expected counts. Their number does not grow with the
/// numbers of channels, samples, bins or variations.
struct Yields {
  Yields(const Layout& layout, const Value& inputs);

  /// The gradient in the inputs of a function with these derivatives in the bins, plus
  /// `other_gradient`.
  [[nodiscard]] Value pull_back(const Value& bin_gradient, Value other_gradient) const;

  /// For each kind of curve in use, the inputs and the values of its entries.
  std::vector<Value> entry_inputs;
  std::vector<Value> entry_values;
  std::vector<EntrySums> groups;
  /// The factors before and after their links.
  Value sums;
  Value factors;
  Value cells;
  Value bins;
};

/// Lists of products, each of a few elements of one vector.
class Products {
 public:
  /// Returns the product's place in the result.
  Index add(std::span<const Index> elements);
  /// `table[Layout::kOne]` is 1.
  [[nodiscard]] Value of(const Value& table) const;
  [[nodiscard]] Index size() const { return size_; }

 private:
  std::vector<std::vector<Index>> layers_{1};
  Index size_ = 0;
};

/// Numbers keys in the order of their first use.
class Numbering {
 public:
  Index operator()(Index key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, size());
    if (is_new) keys_.push_back(key);
    return entry->second;
  }
  [[nodiscard]] const std::vector<Index>& keys() const { return keys_; }
  [[nodiscard]] Index size() const { return std::ssize(keys_); }

 private:
  std::unordered_map<Index, Index> numbers_;
  std::vector<Index> keys_;
};

/// `gather` and `scatter_add` into zeros, with constant indices.
Value take(const Value& table, const std::vector<Index>& indices);
Value add_up(const Value& terms, const std::vector<Index>& indices, Index size);

/// The derivative of each element of `y` in the same element of `x`, on which alone it depends.
Value elementwise_derivative(const Value& y, const Value& x);

template <class T>
Value constant_beside(const Value& node, const std::vector<T>& numbers) {
  return node.graph().constant(Array::view(numbers));
}

}  // namespace stitch::fit::hist
