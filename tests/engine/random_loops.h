#pragma once

#include <stitch/stitch.h>

#include <random>

namespace stitch::test {

/// A seeded program of nested loops and branches over arrays of one static shape, with stencils,
/// products, factorisations, solvers and updates in their bodies. Its values stay of order one.
class RandomLoops {
 public:
  /// The unrolled twin of a seed computes the same `fetches` with no loop, branch or solver.
  RandomLoops(unsigned seed, bool is_unrolled);

  Graph graph;
  std::vector<Value> fetches;

 private:
  using Values = std::vector<Value>;
  /// What a body may use: arrays of the shape, and a number that differs from trip to trip.
  struct Scope {
    Values arrays;
    Value counter;
    int depth = 0;
  };

  int pick(std::int64_t count) { return static_cast<int>(random_() % count); }
  Array random_array(const Shape& shape);
  Value any_array(const Scope& scope) { return scope.arrays[pick(std::ssize(scope.arrays))]; }
  Value index_in(std::int64_t size, const Scope& scope);

  /// A seed gives the same ops each time.
  Values body(unsigned seed, Scope scope, std::size_t count);
  Value any_op(const Value& a, const Scope& scope);
  Value elementwise_op(const Value& a, const Value& b);
  Value moving_op(const Value& a, const Value& b);
  Value indexed_op(const Value& a, const Value& b, const Scope& scope);
  Value reducing_op(const Value& a, const Value& b);
  Value matrix_op(const Value& a, const Value& b);
  Value solved(const Value& a, const Value& b);
  Value branch(const Value& a, const Scope& scope);
  Value repeated(const Value& a, const Scope& scope);
  Value scanned(const Value& a, const Scope& scope);

  std::mt19937 random_;
  bool is_unrolled_;
  Shape shape_;
  Values scalars_;
};

}  // namespace stitch::test
