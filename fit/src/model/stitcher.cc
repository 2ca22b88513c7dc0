#include "fit/src/model/stitcher.h"

#include <fmt/format.h>
#include <stitch/executor/session.h>
#include <stitch/fit/error.h>
#include <stitch/gradients/dependence.h>
#include <stitch/gradients/separation.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <numeric>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

const Value& coordinate(const Point& point, const std::string& name) {
  const auto found = point.find(name);
  if (found == point.end()) {
    throw ModelError(
        fmt::format("the observable '{}' is used where only parameters and numbers can be", name));
  }
  return found->second;
}

ModelError fault_of(const detail::QuantityNode& node, std::string_view problem) {
  const std::string subject = node.name.empty() ? "a function" : "'" + node.name + "'";
  return ModelError{fmt::format("{} in the model {}", subject, problem)};
}

Value call(const detail::QuantityNode& node, const std::vector<Value>& arguments) {
  if (node.takes_one_event) {
    return for_each_event(
        [&](const std::vector<Value>& values) { return call_once(node, values); }, arguments,
        transformed(node.arguments, [](const Quantity& one) { return one.shape().rank(); }));
  }
  Value result = call_once(node, arguments);
  int rank = 0;
  for (const Value& argument : arguments) rank = std::max(rank, argument.shape().rank());
  if (result.shape().rank() <= rank) return result;
  throw fault_of(node, fmt::format("returned shape {}, but must give one number per event; reduce "
                                   "it first, or make it with derived_array",
                                   to_string(result.shape())));
}

}  // namespace

Value call_once(const detail::QuantityNode& node, const std::vector<Value>& arguments) {
  const auto fail = std::bind_front(fault_of, std::cref(node));
  if (arguments.empty()) throw fail("has no arguments; use a number instead");
  Value result = (*node.function)(arguments);
  if (result.empty()) throw fail("returned an empty Value");
  if (!(result.graph() == arguments.front().graph())) {
    throw fail("returned a value of another graph; make constants with its argument's graph()");
  }
  return result.dtype() == DType::kFloat64 ? result : cast(result, DType::kFloat64);
}

Value Stitcher::placeholder(const std::string& name, const Shape& shape, DType dtype) {
  return graph_.placeholder(fmt::format("{}#{}", name, placeholder_count_++), shape, dtype);
}

std::vector<Value> Stitcher::columns(const std::vector<Observable>& observables, Point& point) {
  std::vector<Value> result;
  for (const Observable& x : observables) {
    result.push_back(placeholder(x.name(), result.empty() ? Shape{kDynamic} : result[0].shape()));
    point[x.name()] = columns_.emplace_back(result.back());
  }
  return result;
}

Value Stitcher::part_of_column(const Value& column, const Value& rows) {
  return columns_.emplace_back(gather(column, rows));
}

bool Stitcher::is_column(const Value& value) const {
  return std::ranges::any_of(columns_, [&](const Value& column) { return column.is(value); });
}

bool Stitcher::is_data(const Value& value) const {
  return std::ranges::all_of(stitch::detail::leaves_of(value),
                             [&](const Value& leaf) { return is_column(leaf); });
}

std::vector<Value> Stitcher::free_variables() const {
  std::vector<Value> variables;
  for (const auto& [variable, parameters] : blocks_) {
    if (!std::ranges::all_of(parameters, &Parameter::is_fixed)) variables.push_back(variable);
  }
  return variables;
}

void Stitcher::add(std::shared_ptr<const Quadrature> quadrature, bool has_rows) {
  (has_rows && context_.inner != nullptr ? *context_.inner : quadratures_)
      .push_back(std::move(quadrature));
}

Value Stitcher::operator()(const Quantity& quantity, const Point& point) {
  Memo per_event;
  const auto known = [&](const Quantity& q) -> const Value& {
    const auto found = for_all_events_.find(&node_of(q));
    return (found != for_all_events_.end() ? found->second : per_event.at(&node_of(q))).value;
  };
  if (for_all_events_.contains(&node_of(quantity))) return known(quantity);
  const auto needs_arguments = [&](const detail::QuantityNode& node) {
    return node.kind != QuantityKind::kParameters && !for_all_events_.contains(&node);
  };
  for (const Quantity& part : in_dependency_order({quantity}, needs_arguments)) {
    const detail::QuantityNode& node = node_of(part);
    if (for_all_events_.contains(&node)) continue;
    const auto arguments =
        needs_arguments(node) ? transformed(node.arguments, known) : std::vector<Value>();
    (node.has_observables ? per_event : for_all_events_)
        .emplace(&node, Known{part, make_node(part, arguments, point)});
  }
  Value result = known(quantity);
  first_per_event_.merge(per_event);
  return result;
}

Value Stitcher::any_node_of(const Quantity& quantity) const {
  for (const Memo* memo : {&for_all_events_, &first_per_event_}) {
    if (const auto found = memo->find(&node_of(quantity)); found != memo->end()) {
      return found->second.value;
    }
  }
  const auto found = vector_of_element_.find(&node_of(quantity));
  return found != vector_of_element_.end() ? Value(found->second) : Value();
}

Variable Stitcher::variable_of(const Quantity& parameters) {
  const Value node = (*this)(parameters);
  if (!is_array(parameters)) return Variable(node);
  return vector_of_element_.at(&node_of(node_of(parameters).arguments[0]));
}

Value Stitcher::make_node(const Quantity& quantity, const std::vector<Value>& arguments,
                          const Point& point) {
  const detail::QuantityNode& node = node_of(quantity);
  switch (node.kind) {
    case QuantityKind::kNumber:
      return constant(node.value);
    case QuantityKind::kParameter:
      blocks_.push_back(
          {graph_.variable(node.name, start_of(quantity)), {detail::Access::parameter(quantity)}});
      return blocks_.back().variable;
    case QuantityKind::kNumbers:
      return graph_.constant(Array::view(node.numbers, node.shape));
    case QuantityKind::kParameters: {
      const Variable all = vector(transformed(node.arguments, detail::Access::parameter)).variable;
      for (const Quantity& element : node.arguments) vector_of_element_[&node_of(element)] = all;
      if (node.shape.rank() == 1) return Value(all);
      Extents sizes;
      for (int axis = 0; axis < node.shape.rank(); ++axis) sizes.emplace_back(node.shape[axis]);
      return reshape(all, sizes);
    }
    case QuantityKind::kObservable:
      return coordinate(point, node.name);
    case QuantityKind::kSum:
      return arguments[0] + arguments[1];
    case QuantityKind::kDifference:
      return arguments[0] - arguments[1];
    case QuantityKind::kProduct:
      return arguments[0] * arguments[1];
    case QuantityKind::kQuotient:
      return arguments[0] / arguments[1];
    case QuantityKind::kFunction:
      break;
  }
  if (!node.stitch) {
    Value result = call_on_events(node, arguments);
    if (context_.survey != nullptr || result.shape().is_scalar()) return result;
    return stitch::detail::with_quiet_overflow(result, arguments);
  }
  const Scope outermost(*this, {});
  return node.stitch(*this);
}

// Within integrals, observables have several axes, which broadcast. A user's function may rely on
// them being vectors of one length, as events are, unless it works element by element.
Value Stitcher::call_on_events(const detail::QuantityNode& node,
                               const std::vector<Value>& arguments) {
  using stitch::detail::Treatment;
  const auto is_scalar = [](const Value& value) { return value.shape().is_scalar(); };
  std::vector<Value> arrays = arguments;
  std::erase_if(arrays, is_scalar);
  const bool has_own_axes =
      !node.shape.is_scalar() || std::ranges::any_of(node.arguments, is_array);
  if (arrays.empty() || has_own_axes || !node.formula.empty()) return call(node, arguments);
  const auto replace_arrays = [&](const auto& replacement) {
    std::vector<Value> replaced = arguments;
    for (Value& argument : replaced) {
      if (!is_scalar(argument)) argument = replacement(argument);
    }
    return replaced;
  };
  if (!is_elementwise_.contains(&node)) {
    Value events = placeholder("events", {kDynamic});
    const Value trial = call(node, replace_arrays([&](const Value& /*unused*/) { return events; }));
    const Treatment treatment = stitch::detail::treatment(trial, {events});
    if (treatment == Treatment::kReduced) {
      throw fault_of(node,
                     "mixes events, as a sum or a mean over an observable does; it must "
                     "treat each event alone");
    }
    is_elementwise_[&node] = treatment == Treatment::kElementwise;
  }
  if (is_elementwise_[&node]) return call(node, arguments);

  const Extents shape = extents(std::accumulate(arrays.begin() + 1, arrays.end(), arrays[0]));
  const Value result = call(node, replace_arrays([&](const Value& array) {
                              const Value full = broadcast_to(array, shape);
                              return shape.size() == 1 ? full : flatten(full);
                            }));
  return result.shape().is_scalar() || shape.size() == 1 ? result : reshape(result, shape);
}

Stitcher::Block Stitcher::vector(std::vector<Parameter> parameters) {
  const auto start = transformed(parameters, [&](const Parameter& one) { return start_of(one); });
  const std::string name = fmt::format("parameters#{}", blocks_.size());
  blocks_.push_back({graph_.variable(name, Array::copy(start)), std::move(parameters)});
  return blocks_.back();
}

double Stitcher::start_of(const Quantity& parameter) const {
  const auto found = overrides_.find(&node_of(parameter));
  return found != overrides_.end() ? found->second : node_of(parameter).value;
}

Point restricted(const Point& point, const std::vector<Observable>& observables) {
  Point result;
  for (const Observable& o : observables) result[o.name()] = coordinate(point, o.name());
  return result;
}

std::vector<Array> run_once(const Stitcher& stitcher, const std::vector<Value>& nodes) {
  Session session(stitcher.graph(), {.threads = 1, .engine = Engine::kReference});
  Meshes meshes;
  meshes.start(session, stitcher.quadratures());
  meshes.require_accuracy();
  return session.run(nodes);
}

std::vector<double> values_of(const std::vector<Quantity>& quantities,
                              const ParameterValues& overrides) {
  const support::StandardFloatMode float_mode;
  if (quantities.empty()) return {};
  Stitcher stitcher(overrides);
  const auto nodes = transformed(quantities, [&](const Quantity& one) { return stitcher(one); });
  std::vector<double> values;
  for (const Array& result : run_once(stitcher, nodes)) {
    std::ranges::copy(result.values<double>(), std::back_inserter(values));
  }
  return values;
}

}  // namespace stitch::fit
