#pragma once

#include <stitch/graph/array.h>
#include <stitch/graph/value.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

// Parameters, observables and functions of them. All are handles: copies refer to the same object,
// and models see a change made through any copy. Change none while another thread uses it.

namespace stitch::fit {

namespace detail {
struct Access;
struct QuantityNode;
}  // namespace detail

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Parameter;
class Observable;

/// An argument of a model: a number, a Parameter, an Observable, or a function of those.
///
/// It may be an array of those; see arrays.h. Operations on arrays follow the ops of graphs, and
/// throw ShapeError as they do. An observable is a scalar here, as it is in one event.
class STITCH_API Quantity {
 public:
  Quantity(double number);
  /// A copy of an array of any element type.
  Quantity(const Array& numbers);

  /// Empty for numbers and unnamed functions.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const Shape& shape() const;
  /// At the parameters' current values. Throws ModelError if it depends on an observable, or is an
  /// array.
  [[nodiscard]] double value() const;
  /// The same for all its elements, row by row.
  [[nodiscard]] std::vector<double> values() const;
  /// What it depends on, each once, in the order of first use.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  [[nodiscard]] std::vector<Observable> observables() const;
  /// Whether both are handles to one object.
  [[nodiscard]] bool is(const Quantity& other) const { return node_ == other.node_; }

  friend Quantity operator+(const Quantity& a, const Quantity& b) { return combine('+', a, b); }
  friend Quantity operator-(const Quantity& a, const Quantity& b) { return combine('-', a, b); }
  friend Quantity operator*(const Quantity& a, const Quantity& b) { return combine('*', a, b); }
  friend Quantity operator/(const Quantity& a, const Quantity& b) { return combine('/', a, b); }
  friend Quantity operator-(const Quantity& a) { return combine('*', -1.0, a); }

  /// One entry along the first axis. A negative index counts from the end. Throws ModelError if
  /// there is no such entry.
  Quantity operator[](std::int64_t index) const;
  /// The entries at an Array of indices, or for each event the one that an observable or a function
  /// of observables selects. Losses throw DataError unless those are whole numbers from 0 to the
  /// size less 1.
  Quantity operator[](const Quantity& indices) const;
  /// The entries from `start` up to `stop` along the first axis, as in Python.
  [[nodiscard]] Quantity slice(std::int64_t start, std::int64_t stop, std::int64_t step = 1) const;

  /// These mean what the ops of those names do. `derived` and `formula` give all others.
  friend Quantity exp(const Quantity& a) { return apply("exp", {a}); }
  friend Quantity log(const Quantity& a) { return apply("log", {a}); }
  friend Quantity sqrt(const Quantity& a) { return apply("sqrt", {a}); }
  friend Quantity pow(const Quantity& a, const Quantity& b) { return apply("pow", {a, b}); }
  friend Quantity sum(const Quantity& a) { return apply("sum", {a}); }
  friend Quantity matmul(const Quantity& a, const Quantity& b) { return apply("matmul", {a, b}); }

 protected:
  explicit Quantity(std::shared_ptr<detail::QuantityNode> node) : node_(std::move(node)) {}

 private:
  friend struct detail::Access;
  static Quantity combine(char operation, const Quantity& a, const Quantity& b);
  static Quantity apply(std::string_view op, std::vector<Quantity> operands);
  std::shared_ptr<detail::QuantityNode> node_;
};

/// A number that a fit varies between its limits, unless it is fixed.
class STITCH_API Parameter : public Quantity {
 public:
  /// This and the setters throw ModelError unless the value is finite and within the limits.
  Parameter(std::string name, double value, double lower = -kInfinity, double upper = kInfinity);

  [[nodiscard]] double lower() const;
  [[nodiscard]] double upper() const;
  [[nodiscard]] bool is_fixed() const;

  void set_value(double value) const;
  void set_limits(double lower, double upper) const;
  void fix() const;
  void fix(double value) const;
  void release() const;

 private:
  friend struct detail::Access;
  explicit Parameter(std::shared_ptr<detail::QuantityNode> node) : Quantity(std::move(node)) {}
};

/// An interval with both its ends, which may be infinite.
struct Range {
  double lower = -kInfinity;
  double upper = kInfinity;
  bool operator==(const Range&) const = default;
};

/// One of the values of a Category.
struct State {
  double value = 0;
  /// The one that was given, or else the value as text.
  std::string label;
};

/// A measured quantity. It takes its values from the data's column of the same name.
///
/// Densities are normalised on its ranges, and losses leave out the events beyond them.
class STITCH_API Observable : public Quantity {
 public:
  /// These and the setters throw ModelError for a range that is empty or overlaps another.
  explicit Observable(std::string name, double lower = -kInfinity, double upper = kInfinity);
  /// A union of ranges, such as two side bands.
  Observable(std::string name, std::vector<Range> ranges);

  /// In rising order.
  [[nodiscard]] const std::vector<Range>& ranges() const;
  /// The outermost ends.
  [[nodiscard]] double lower() const { return ranges().front().lower; }
  [[nodiscard]] double upper() const { return ranges().back().upper; }
  [[nodiscard]] bool contains(double x) const;

  /// These throw ModelError for a Category.
  void set_range(double lower, double upper) const;
  void set_ranges(std::vector<Range> ranges) const;

  /// Those of a Category, in the order given. Its `ranges` are these single points.
  [[nodiscard]] const std::vector<State>& states() const;
  [[nodiscard]] bool is_category() const { return !states().empty(); }

  /// What plots call it, by default its name, and the unit that they show. Both are plain text.
  [[nodiscard]] const std::string& label() const;
  [[nodiscard]] const std::string& unit() const;
  void set_label(std::string label, std::string unit = {}) const;

 private:
  friend struct detail::Access;
  explicit Observable(std::shared_ptr<detail::QuantityNode> node) : Quantity(std::move(node)) {}
};

/// A user's function that makes graph nodes: a callable that returns a Value, and takes either up
/// to 16 Values or one `const std::vector<Value>&`. Never name this type; it only appears as a
/// parameter.
class NodeFunction {
 public:
  template <class F>
    requires(!std::is_same_v<F, NodeFunction>)
  NodeFunction(F function) {
    adopt(std::move(function), std::index_sequence<0>());
  }

  Value operator()(const std::vector<Value>& arguments) const { return call_(arguments); }
  /// Empty if it takes a vector.
  [[nodiscard]] std::optional<std::size_t> arity() const { return arity_; }

 private:
  template <std::size_t>
  using Argument = const Value&;

  template <class F, std::size_t... I>
  void adopt(F function, std::index_sequence<I...> /*unused*/) {
    if constexpr (std::is_invocable_v<const F&, Argument<I>...>) {
      arity_ = sizeof...(I);
      call_ = [f = std::move(function)](const std::vector<Value>& values) -> Value {
        return f(values[I]...);
      };
    } else if constexpr (sizeof...(I) < 16) {
      adopt(std::move(function), std::make_index_sequence<sizeof...(I) + 1>());
    } else {
      call_ = std::move(function);
    }
  }

  std::function<Value(const std::vector<Value>&)> call_;
  std::optional<std::size_t> arity_;
};

/// A function of other quantities:
///
///     Quantity width = derived({lifetime}, [](Value t) { return 6.582e-22 / t; });
///
/// `function` runs whenever a graph is stitched, not once per event. Parameters reach it as scalars
/// and observables as arrays of any shape, on which it must work element by element.
/// Throws ModelError if it takes another number of arguments, or later if it sums over events.
///
/// If an argument is an array, this is `derived_array`, whose function is written for one event.
[[nodiscard]] STITCH_API Quantity derived(std::vector<Quantity> arguments, NodeFunction function,
                                          std::string name = {});

/// A function given as text, such as "a * exp(-x / tau)", whose names are those of `arguments`.
/// Throws if the text is malformed or uses another name.
[[nodiscard]] STITCH_API Quantity formula(std::string text, std::vector<Quantity> arguments,
                                          std::string name = {});

}  // namespace stitch::fit
