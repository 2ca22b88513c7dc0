#pragma once

#include <stitch/fit/quantity.h>
#include <stitch/graph/graph.h>

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace stitch::fit {

class Quadrature;

/// The nodes that hold the observables' values, by name. They broadcast against each other.
using Point = std::unordered_map<std::string, Value>;

/// Values that stand in for those of some Parameter objects.
using ParameterValues = std::unordered_map<const detail::QuantityNode*, double>;

/// Turns quantities into nodes of one new graph, in which parameters are variables.
class Stitcher {
 public:
  /// A variable, and the parameters whose values it holds: one if it is a scalar.
  struct Block {
    Variable variable;
    std::vector<Parameter> parameters;
  };

  explicit Stitcher(ParameterValues overrides = {}) : overrides_(std::move(overrides)) {}

  [[nodiscard]] Graph graph() const { return graph_; }
  [[nodiscard]] Value constant(double number) const { return graph().constant(number); }
  /// A float64 placeholder with a name of its own.
  Value placeholder(const std::string& name, const Shape& shape);
  /// A placeholder per observable, all of one dynamic length. They are also entered in `point`.
  std::vector<Value> columns(const std::vector<Observable>& observables, Point& point);

  /// The node of `quantity`. Throws ModelError if it needs an observable that `point` lacks.
  Value operator()(const Quantity& quantity, const Point& point = {});
  /// A node that has been made for `quantity`, at any point. Empty if there is none.
  [[nodiscard]] Value any_node_of(const Quantity& quantity) const;
  /// A new vector variable, for a term with many parameters that supplies its own derivatives.
  Block vector(std::vector<Parameter> parameters);

  /// The variables made so far. Each starts at its parameters' current values.
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

  /// Numeric integrals, whose nodes and weights each session must bind.
  void add(std::shared_ptr<const Quadrature> quadrature) {
    quadratures_.push_back(std::move(quadrature));
  }
  [[nodiscard]] const std::vector<std::shared_ptr<const Quadrature>>& quadratures() const {
    return quadratures_;
  }

 private:
  struct Known {
    Quantity quantity;  // Keeps the key's address from being reused.
    Value value;
  };
  using Memo = std::unordered_map<const detail::QuantityNode*, Known>;

  Value make_node(const Quantity& quantity, const std::vector<Value>& arguments,
                  const Point& point);
  [[nodiscard]] double start_of(const Quantity& parameter) const;

  ParameterValues overrides_;
  Graph graph_;
  Memo scalars_;
  Memo first_per_event_;
  std::vector<Block> blocks_;
  std::vector<std::shared_ptr<const Quadrature>> quadratures_;
  int placeholder_count_ = 0;
};

/// The node of a quantity that has arguments, given theirs.
Value apply_operation(const detail::QuantityNode& node, const std::vector<Value>& arguments);

/// The coordinates of `observables` alone. Throws ModelError if one is missing.
Point restricted(const Point& point, const std::vector<Observable>& observables);

/// The values of quantities that depend on no observable.
std::vector<double> values_of(const std::vector<Quantity>& quantities,
                              const ParameterValues& overrides = {});

}  // namespace stitch::fit
