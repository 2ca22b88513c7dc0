#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/gradients/breakpoints.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/categories/categories.h"
#include "fit/src/model/probe.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

std::int64_t length_of(const Quantity& array) {
  if (is_array(array)) return array.shape()[0];
  throw ModelError(fmt::format("{} is a scalar, and cannot be indexed",
                               array.name().empty() ? "the quantity" : label_of(array)));
}

bool is_index(double value, std::int64_t first, std::int64_t end) {
  return value == std::floor(value) && value >= static_cast<double>(first) &&
         value < static_cast<double>(end);
}

/// The place from 0 that a constant index means.
std::int64_t place_in(const Quantity& array, double index) {
  const std::int64_t length = length_of(array);
  if (!is_index(index, -length, length)) {
    throw ModelError(
        fmt::format("{} has {} entries, so {} is no index of it", label_of(array), length, index));
  }
  return static_cast<std::int64_t>(index) + (index < 0 ? length : 0);
}

Value entries_at(const Value& array, const Value& index) {
  return gather(array, cast(index, DType::kInt64));
}

// Events have been checked, but the integrator and the grids visit other points too.
Value entries_or_nan(const Value& array, const Value& index) {
  const Value is_valid = index >= 0.0 && index < static_cast<double>(array.shape()[0]);
  return select(stitch::detail::with_axes(is_valid, array.shape().rank() - 1),
                entries_at(array, select(is_valid, index, 0.0)), std::nan(""));
}

void check_lookup(const Lookup& lookup, const Dataset& events) {
  const std::vector<Observable> used = lookup.index.observables();
  const auto columns =
      transformed(used, [&](const Observable& x) { return events.column(x.name()); });
  const std::int64_t length = length_of(lookup.array);
  for (const Quantity& index : elements_of({lookup.index})) {
    const auto build = [&](Stitcher& stitcher, const Point& at) { return stitcher(index, at); };
    const std::vector<double> computed =
        is_observable(index) ? std::vector<double>() : Probe(used, build, {})(columns);
    const std::span<const double> values = is_observable(index) ? columns[0] : computed;
    const auto bad =
        std::ranges::find_if(values, [&](double value) { return !is_index(value, 0, length); });
    if (bad == values.end()) continue;
    throw DataError(fmt::format(
        "an event with {} selects entry {} of {}; indices must be whole numbers from 0 to {}",
        describe_row(used, columns, bad - values.begin()), *bad, label_of(lookup.array),
        length - 1));
  }
}

}  // namespace

Quantity Quantity::operator[](std::int64_t index) const {
  const std::int64_t place = place_in(*this, static_cast<double>(index));
  if (shape().rank() == 1 && node_->kind == QuantityKind::kParameters) {
    return node_->arguments[place];
  }
  if (shape().rank() == 1 && node_->kind == QuantityKind::kNumbers) return node_->numbers[place];
  return derived_array({*this}, [place](const Value& array) { return at(array, place); });
}

Quantity Quantity::operator[](const Quantity& indices) const {
  const support::StandardFloatMode float_mode;
  length_of(*this);
  if (!indices.parameters().empty()) {
    throw ModelError(fmt::format("an index of {} cannot depend on the parameter '{}'",
                                 label_of(*this), indices.parameters()[0].name()));
  }
  if (indices.observables().empty()) {
    const Array places = Array::copy(
        transformed(indices.values(), [&](double index) { return place_in(*this, index); }),
        indices.shape());
    return derived_array({*this}, [places](const Value& array) {
      return gather(array, array.graph().constant(places));
    });
  }
  const Quantity result =
      derived_array({*this, indices}, is_observable(indices) ? entries_at : entries_or_nan);
  detail::Access::node(result).is_lookup = true;
  return result;
}

Quantity Quantity::slice(std::int64_t start, std::int64_t stop, std::int64_t step) const {
  length_of(*this);
  return derived_array(
      {*this}, [=](const Value& array) { return stitch::slice(array, start, stop, 0, step); });
}

std::vector<Lookup> lookups_in(const std::vector<Quantity>& roots) {
  std::vector<Lookup> lookups;
  for (const Quantity& part : in_dependency_order(roots, &detail::QuantityNode::has_observables)) {
    const detail::QuantityNode& node = node_of(part);
    if (node.is_lookup) lookups.push_back({node.arguments[0], node.arguments[1]});
  }
  return lookups;
}

void check_indices(const std::vector<Quantity>& roots, const Dataset& events,
                   const std::vector<Observable>& observables, const Communicator& ranks) {
  check_states(events, observables, ranks);
  std::vector<Lookup> lookups = lookups_in(roots);
  std::erase_if(lookups, [&](const Lookup& lookup) {
    return !without(lookup.index.observables(), observables).empty();
  });
  if (lookups.empty()) return;
  ranks.together([&] {
    const Dataset kept = events.within(observables);
    for (const Lookup& lookup : lookups) check_lookup(lookup, kept);
  });
}

}  // namespace stitch::fit
