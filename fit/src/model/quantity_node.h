#pragma once

#include <stitch/fit/quantity.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/src/model/access.h"
#include "fit/src/model/lists.h"

namespace stitch::fit {

class Stitcher;

enum class QuantityKind : std::uint8_t {
  kNumber,
  kParameter,
  kObservable,
  kSum,  // This and the next three have two arguments.
  kDifference,
  kProduct,
  kQuotient,
  kFunction,
  kNumbers,     // A constant array.
  kParameters,  // An array, whose arguments are its elements.
};

struct detail::QuantityNode {
  ~QuantityNode();

  QuantityKind kind = QuantityKind::kNumber;
  std::string name;
  Shape shape;
  std::vector<double> numbers;   ///< Of a constant array.
  bool has_observables = false;  ///< Whether it is one, or depends on one.
  double value = 0;              ///< Of a number or a parameter.
  Range limits;                  ///< Of a parameter.
  /// How far `limits` give way. Only a default that nobody wrote does.
  Range hard_limits;
  bool is_fixed = false;      ///< Of a parameter.
  std::vector<Range> ranges;  ///< Of an observable.
  std::vector<State> states;  ///< Of a category.
  std::string label;          ///< Of an observable, as is the next.
  std::string unit;
  std::uint64_t version = 0;  ///< Rises when the ranges change.
  std::vector<Quantity> arguments;
  std::optional<NodeFunction> function;
  /// Whether `function` is written for one event, and must be repeated for others.
  bool takes_one_event = false;
  /// Whether it is its first argument, indexed by the second, which depends on observables.
  bool is_lookup = false;
  /// In place of `function`, for one that is an integral. It depends on the arguments alone.
  std::function<Value(Stitcher&)> stitch;
  /// With `stitch`: makes it again, with each quantity that it is made of passed through a
  /// function.
  std::function<Quantity(const std::function<Quantity(const Quantity&)>&)> remake;
  std::string formula;  ///< The text of a function in the names of its arguments, if it has one.
  /// The value that the user or a model file last gave a parameter. Fits leave it alone.
  double stated_value = 0;
  /// The names of the copies that `simultaneous` has made of a parameter.
  std::set<std::string> split_into;
};

inline const detail::QuantityNode& node_of(const Quantity& quantity) {
  return detail::Access::node(quantity);
}

inline bool is_observable(const Quantity& quantity) {
  return node_of(quantity).kind == QuantityKind::kObservable;
}
/// Whether it is a plain number, and `value` if that is given.
inline bool is_number(const Quantity& quantity, std::optional<double> value = {}) {
  return node_of(quantity).kind == QuantityKind::kNumber && (!value || quantity.value() == *value);
}

/// A scalar function, without the look at arrays that `derived` takes.
Quantity function_of(std::vector<Quantity> arguments, NodeFunction function, std::string name);

/// Throws ModelError unless the value is finite and within the limits.
void check_parameter(const std::string& name, double value, Range limits);

/// Marks the limits of a parameter as defaults that nobody wrote. They then give way to any fit or
/// value that reaches them, except for a lower one that keeps it from being negative.
void make_limits_soft(const Parameter& parameter);
/// Its limits, with one that `value` is beyond lifted if it is soft.
Range limits_at(const Parameter& parameter, double value);

/// `Parameter::set_value` for the result of a fit, which does not replace the stated value.
void set_fitted_value(const Parameter& parameter, double value);

/// All that `roots` are made of, each once and after its arguments. If `is_open` is given, it says
/// of each quantity whether to look at its arguments.
std::vector<Quantity> in_dependency_order(
    const std::vector<Quantity>& roots,
    const std::function<bool(const detail::QuantityNode&)>& is_open = nullptr);
std::vector<Parameter> parameters_of(const std::vector<Quantity>& roots);
/// Its scalar parameters, and its arrays of parameters in place of their elements.
std::vector<Quantity> variables_of(const std::vector<Quantity>& roots);
/// One per name. Throws ModelError if two of one name differ in their ranges.
std::vector<Observable> observables_of(const std::vector<Quantity>& roots);

bool has_name(const std::vector<Observable>& observables, std::string_view name);
/// Those of `observables` whose name `others` lack.
std::vector<Observable> without(std::vector<Observable> observables,
                                const std::vector<Observable>& others);

}  // namespace stitch::fit
