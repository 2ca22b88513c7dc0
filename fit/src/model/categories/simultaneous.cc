#include <fmt/format.h>
#include <stitch/fit/categories.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <numeric>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/categories/categories.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// A graph has the nodes of each.
constexpr std::size_t kMostStatesWithModels = 1000;

/// Takes a column and the values of the states. Gives the rows of each state, and then for each row
/// its place in those lists, one after another. Rows of no state go with the last.
std::vector<Array> rows_by_state(const std::vector<Array>& inputs) {
  const std::span<const double> column = inputs[0].values<double>();
  const std::span<const double> states = inputs[1].values<double>();
  std::vector<std::vector<std::int64_t>> rows(states.size());
  for (std::int64_t row = 0; row < std::ssize(column); ++row) {
    rows[std::find(states.begin(), states.end() - 1, column[row]) - states.begin()].push_back(row);
  }
  std::vector<std::int64_t> places(column.size());
  std::vector<Array> results;
  for (std::int64_t next = 0; const std::vector<std::int64_t>& own : rows) {
    for (const std::int64_t row : own) places[row] = next++;
    results.push_back(Array::copy(own));
  }
  results.push_back(Array::copy(places));
  return results;
}

std::vector<ValueType> types_by_state(const std::vector<ValueType>& inputs) {
  std::vector types(inputs[1].shape[0], ValueType{{kDynamic}, DType::kInt64});
  types.push_back({inputs[0].shape, DType::kInt64});
  return types;
}

class Simultaneous final : public detail::DensityNode {
 public:
  using DensityNode::DensityNode;

  void check() const override {
    if (!is_observable(description.arguments[0]) || !category().is_category()) {
      throw error(fmt::format("'{}' must be a Category", description.arguments[0].name()));
    }
    if (parts().size() != category().states().size() || parts().size() > kMostStatesWithModels) {
      throw error(fmt::format(
          "'{}' has {} states, and there are {} densities; give one each, up to {}",
          category().name(), category().states().size(), parts().size(), kMostStatesWithModels));
    }
    for (const Density& part : parts()) check_part(part);
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    std::vector<Observable> all = DensityNode::observables();
    if (has_yields()) all.push_back(category());
    return all;
  }

  [[nodiscard]] std::optional<Observable> selector() const override { return category(); }

  [[nodiscard]] std::optional<Quantity> expected_count() const override {
    if (!has_yields()) return std::nullopt;
    const auto yields = transformed(
        parts(), [](const Density& part) { return node_of(part).expected_count().value(); });
    return std::accumulate(yields.begin() + 1, yields.end(), yields[0]);
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return per_event(stitcher, intensity(stitcher, point));
  }

  [[nodiscard]] Height intensity(Stitcher& stitcher, const Point& point) const override {
    if (std::optional<Partition> split = partition(stitcher, point)) return split->whole;
    return chosen(point, [&](const DensityNode& part) { return part.intensity(stitcher, point); });
  }

  // Each event meets only the density of its own state.
  [[nodiscard]] std::optional<Partition> partition(Stitcher& stitcher,
                                                   const Point& point) const override {
    const auto is_column = [&](const Observable& x) {
      return stitcher.is_column(point.at(x.name()));
    };
    if (!std::ranges::all_of(coordinates(), is_column)) return std::nullopt;
    static const UserOp kRows(
        {.name = "rows_by_state", .compute = rows_by_state, .result_types = types_by_state});
    const auto values =
        transformed(category().states(), [](const State& one) { return one.value; });
    const std::vector<Value> rows =
        kRows({point.at(category().name()), stitcher.graph().constant(Array::view(values))});
    Partition result;
    std::vector<Value> logs;
    std::vector<Value> factors;
    for (std::size_t k = 0; k < parts().size(); ++k) {
      Point own;
      for (const Observable& x : node_of(parts()[k]).coordinates()) {
        own[x.name()] = stitcher.part_of_column(point.at(x.name()), rows[k]);
      }
      const Height height = node_of(parts()[k]).intensity(stitcher, own);
      const auto filled = [&](const Value& value, double otherwise) {
        return broadcast_to(value.empty() ? stitcher.constant(otherwise) : value, extents(rows[k]));
      };
      result.parts.push_back({rows[k], filled(log_of(height), 0)});
      logs.push_back(filled(height.log, 0));
      factors.push_back(filled(height.factor, 1));
    }
    result.whole = {gather(concatenate(logs), rows.back()),
                    gather(concatenate(factors), rows.back())};
    return result;
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    if (has_yields()) return per_event(stitcher, count_in(stitcher, box, given));
    return chosen(given,
                  [&](const DensityNode& part) { return part.probability(stitcher, box, given); });
  }

  // Not by way of the total, whose rounding would give the yields of other states a derivative.
  [[nodiscard]] Height count_in(Stitcher& stitcher, const Box& box) const override {
    return has_yields() ? count_in(stitcher, box, {}) : DensityNode::count_in(stitcher, box);
  }

  [[nodiscard]] Height marginal(Stitcher& stitcher, const std::string& kept,
                                const Point& point) const override {
    if (kept == category().name()) {
      return per_event(stitcher, chosen(point, [&](const DensityNode& part) {
                         return Height{{}, stitcher(part.expected_count().value())};
                       }));
    }
    const auto own = [&](const DensityNode& part, const Point& at) {
      return part.marginal(stitcher, kept, at);
    };
    if (has_yields()) return per_event(stitcher, summed(stitcher, point, own));
    return chosen(point, [&](const DensityNode& part) { return own(part, point); });
  }

 private:
  [[nodiscard]] const std::vector<Density>& parts() const { return description.parts; }
  [[nodiscard]] bool has_yields() const { return parts()[0].is_extended(); }
  [[nodiscard]] Observable category() const {
    return detail::Access::observable(description.arguments[0]);
  }

  void check_part(const Density& part) const {
    require_single(node_of(part));
    if (part.is_extended() != has_yields()) {
      throw error("only some of the densities are extended; extend all of them, or none");
    }
    if (has_name(part.observables(), category().name())) {
      throw error(fmt::format("'{}' is a density of '{}' already; make that a condition of it",
                              part.name(), category().name()));
    }
    for (const Observable& x : DensityNode::observables()) {
      const auto common = simulation(x.name());
      const auto own = node_of(part).simulation(x.name());
      if (own != nullptr) own->refuse_condition(category());
      const bool is_alike = common == nullptr || (own != nullptr && own->is_like(*common));
      if (has_name(part.observables(), x.name()) && is_alike) continue;
      throw error(
          fmt::format("the densities differ in '{}', or in its simulated events; add up a loss for "
                      "each instead",
                      x.name()));
    }
  }

  [[nodiscard]] Height count_in(Stitcher& stitcher, const Box& box, const Point& given) const {
    const Bounds& ends = box.at(category().name());
    return summed(stitcher, given, [&](const DensityNode& part, const Point& at) {
      const Value& state = at.at(category().name());
      Height height = part.probability(stitcher, box, at);
      if (!ends.lower.empty()) height = only_where(ends.lower <= state, height);
      return ends.upper.empty() ? height : only_where(ends.upper >= state, height);
    });
  }

  [[nodiscard]] Height per_event(Stitcher& stitcher, const Height& height) const {
    const std::optional<Quantity> count = expected_count();
    return count ? scaled(height, reciprocal(stitcher(*count))) : height;
  }

  /// What `function` gives for the part of the point's state.
  template <class Function>
  [[nodiscard]] Height chosen(const Point& point, const Function& function) const {
    Height result = function(node_of(parts().back()));
    for (std::size_t k = 0; k + 1 < parts().size(); ++k) {
      const Value is_own = point.at(category().name()) == category().states()[k].value;
      result = choose(is_own, function(node_of(parts()[k])), result);
    }
    return result;
  }

  /// Its sum over the states, weighted by their yields.
  template <class Function>
  [[nodiscard]] Height summed(Stitcher& stitcher, Point point, const Function& function) const {
    std::vector<Height> heights;
    std::vector<Value> yields;
    for (std::size_t k = 0; k < parts().size(); ++k) {
      point[category().name()] = stitcher.constant(category().states()[k].value);
      heights.push_back(function(node_of(parts()[k]), point));
      yields.push_back(stitcher(node_of(parts()[k]).expected_count().value()));
    }
    return weighted_sum(heights, yields);
  }
};

}  // namespace

Density simultaneous(std::vector<Density> models, const Observable& category) {
  return make_density<Simultaneous>({.kind = "simultaneous",
                                     .arguments = {category},
                                     .argument_names = {"category"},
                                     .parts = std::move(models)});
}

Density simultaneous(const Density& model, const Observable& category,
                     const std::vector<Quantity>& split) {
  const std::span<const State> states = category.states();
  if (states.size() > kMostStatesWithModels) return simultaneous({model}, category);
  return simultaneous(
      transformed(states,
                  [&](const State& one) { return with_own_parameters(model, split, one.label); }),
      category);
}

Density model_of_state(const Density& model, std::string_view label) {
  const std::optional<Observable> category = node_of(model).selector();
  if (!category) throw node_of(model).error("it was not made by `simultaneous`, and has no states");
  return describe(model).parts[place_of_state(*category, label)];
}

}  // namespace stitch::fit
