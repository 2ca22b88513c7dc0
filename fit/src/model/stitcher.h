#pragma once

#include <stitch/fit/quantity.h>
#include <stitch/graph/graph.h>

#include <any>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace stitch::fit {

struct Quadrature;
class Survey;

/// The nodes that hold the observables' values, by name. They broadcast against each other.
using Point = std::unordered_map<std::string, Value>;

/// Values that stand in for those of some Parameter objects.
using ParameterValues = std::unordered_map<const detail::QuantityNode*, double>;

/// Turns quantities into nodes of one new graph, in which a parameter is a variable, and so is an
/// array of them. An element that is also used as a scalar has a variable of its own besides.
class Stitcher {
 public:
  /// A variable, and the parameters whose values it holds: one if it is a scalar.
  struct Block {
    Variable variable;
    std::vector<Parameter> parameters;
  };

  using Quadratures = std::vector<std::shared_ptr<const Quadrature>>;

  /// What the nodes that are being made are for.
  struct Context {
    /// If set, they are only read, and never run.
    Survey* survey = nullptr;
    /// If set, they are an integrand, and this takes the integrals within it that have rows.
    Quadratures* inner = nullptr;
  };
  /// Sets the context while it lives.
  class Scope {
   public:
    Scope(Stitcher& stitcher, Context context)
        : stitcher_(stitcher), before_(std::exchange(stitcher.context_, context)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { stitcher_.context_ = before_; }

   private:
    Stitcher& stitcher_;
    Context before_;
  };

  explicit Stitcher(ParameterValues overrides = {}) : overrides_(std::move(overrides)) {}

  [[nodiscard]] Graph graph() const { return graph_; }
  [[nodiscard]] Value constant(double number) const { return graph().constant(number); }
  /// A placeholder with a name of its own.
  Value placeholder(const std::string& name, const Shape& shape, DType dtype = DType::kFloat64);
  /// A placeholder per observable, all of one dynamic length. They are also entered in `point`.
  std::vector<Value> columns(const std::vector<Observable>& observables, Point& point);
  /// Some rows of a column, which count as one too.
  Value part_of_column(const Value& column, const Value& rows);
  [[nodiscard]] bool is_column(const Value& value) const;

  /// Whether it depends on columns and constants alone.
  [[nodiscard]] bool is_data(const Value& value) const;
  /// The variables made so far that hold a parameter which is not fixed.
  [[nodiscard]] std::vector<Value> free_variables() const;

  /// The node of `quantity`. Throws ModelError if it needs an observable that `point` lacks.
  Value operator()(const Quantity& quantity, const Point& point = {});
  /// A node that has been made for `quantity`, at any point, or else the variable of the array that
  /// it is an element of. Empty if there is none.
  [[nodiscard]] Value any_node_of(const Quantity& quantity) const;
  /// The variable of a parameter or an array of them. That of an array is a vector.
  Variable variable_of(const Quantity& parameters);
  /// A new vector variable.
  Block vector(std::vector<Parameter> parameters);

  /// The variables made so far. Each starts at its parameters' current values.
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

  [[nodiscard]] const Context& context() const { return context_; }
  /// What `make` gave when it was first called with this key. It must use no array from outside.
  using Key = std::variant<std::pair<const void*, int>, std::string>;
  template <class Make>
  auto once(const std::pair<const void*, int>& key, Make make) {
    return once_for(key, make);
  }
  template <class Make>
  auto once_for(const Key& key, Make make) {
    if (!made_.contains(key)) {
      const Scope outermost(*this, {});
      auto result = make();
      made_[key] = std::move(result);
    }
    return std::any_cast<decltype(make())>(made_.at(key));
  }

  /// Numeric integrals, whose rules each session must bind. Each follows those that it uses.
  void add(std::shared_ptr<const Quadrature> quadrature, bool has_rows);
  [[nodiscard]] const Quadratures& quadratures() const { return quadratures_; }

  /// The names of observables whose densities are being stitched for points beyond their ranges.
  std::vector<std::string> beyond_range;

 private:
  struct Known {
    Quantity quantity;  // Keeps the key's address from being reused.
    Value value;
  };
  using Memo = std::unordered_map<const detail::QuantityNode*, Known>;

  Value make_node(const Quantity& quantity, const std::vector<Value>& arguments,
                  const Point& point);
  Value call_on_events(const detail::QuantityNode& node, const std::vector<Value>& arguments);
  [[nodiscard]] double start_of(const Quantity& parameter) const;

  ParameterValues overrides_;
  Graph graph_;
  Memo for_all_events_;
  Memo first_per_event_;
  std::vector<Block> blocks_;
  std::unordered_map<const detail::QuantityNode*, Variable> vector_of_element_;
  std::vector<Value> columns_;
  Context context_;
  Quadratures quadratures_;
  std::map<Key, std::any> made_;
  std::unordered_map<const detail::QuantityNode*, bool> is_elementwise_;
  int placeholder_count_ = 0;
};

/// Calls the function of `node`, and gives its result as float64. Throws ModelError if that is no
/// value of the arguments' graph.
Value call_once(const detail::QuantityNode& node, const std::vector<Value>& arguments);

/// The coordinates of `observables` alone. Throws ModelError if one is missing.
Point restricted(const Point& point, const std::vector<Observable>& observables);

/// Runs nodes that depend on no observable, without compiling them.
std::vector<Array> run_once(const Stitcher& stitcher, const std::vector<Value>& nodes);

/// The values of quantities that depend on no observable. An array gives its elements.
std::vector<double> values_of(const std::vector<Quantity>& quantities,
                              const ParameterValues& overrides = {});

}  // namespace stitch::fit
