#pragma once

#include <stitch/graph/value.h>

#include <vector>

// Writes a function as a sum of products of a coefficient and a simpler function, so that a sum or
// an integral can be taken of each of those once.

namespace stitch::detail {

struct SeparatedTerm {
  /// Depends on no inner node.
  Value coefficient;
  /// Depends on as few outer nodes as the graph's form allows. It may lack axes of the whole.
  Value function;
  /// If it is not empty, the term is zero where this is false, whatever its factors are.
  Value is_present;
  /// Whether `function` is zero outside a region, where `coefficient` need not be finite.
  bool is_piecewise = false;
  /// How many of the outer nodes `function` depends on.
  std::size_t outer_count = 0;
};

struct Separation {
  /// The variables of the sum or the integral.
  std::vector<Value> inner;
  /// What is to go into the coefficients. All else goes into the functions.
  std::vector<Value> outer;
  /// Whether to multiply out products of sums, such as a square. Each sum is first written as its
  /// value where the graph's variables start, plus changes. So (x - m)^4 loses no digits for a
  /// large m, as long as m stays near its start.
  bool expands_products = false;
};

/// Terms that add up to `value`, as new nodes of its graph. Constants are taken at their values,
/// and terms that cancel are left out. What does not separate is one term.
[[nodiscard]] STITCH_API std::vector<SeparatedTerm> separated(const Value& value,
                                                              const Separation& separation);

/// `value`, made again with `to` in place of `from`.
[[nodiscard]] STITCH_API Value substituted(const Value& value, const std::vector<Value>& from,
                                           const std::vector<Value>& to);
/// The placeholders and variables that `value` depends on.
[[nodiscard]] STITCH_API std::vector<Value> leaves_of(const Value& value);
/// Whether `value` depends on `inputs` through a user's op, a branch or a loop.
[[nodiscard]] STITCH_API bool is_opaque(const Value& value, const std::vector<Value>& inputs);

}  // namespace stitch::detail
