#include "fit/src/plot/spectra/marginal.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"

#include "fit/src/plot/spectra/selection.h"

namespace stitch::fit {
namespace {

using detail::DensityNode;

std::optional<Bounds> interval_of(const Observable& x, const Point& point) {
  if (!point.contains(from_column(x.name()))) return std::nullopt;
  return Bounds{point.at(from_column(x.name())), point.at(to_column(x.name()))};
}

/// The entries that bear on those observables.
Point entries_of(const Point& point, const std::vector<Observable>& observables) {
  Point own;
  for (const Observable& x : observables) {
    for (const std::string& name : {x.name(), from_column(x.name()), to_column(x.name())}) {
      if (point.contains(name)) own[name] = point.at(name);
    }
  }
  return own;
}

/// Each way to choose one item from each list.
template <class Item>
std::vector<std::vector<Item>> choices_of(const std::vector<std::vector<Item>>& lists) {
  std::vector<std::vector<Item>> all(1);
  for (const std::vector<Item>& list : lists) {
    for (const std::vector<Item>& start : std::exchange(all, {})) {
      for (const Item& item : list) all.emplace_back(start).push_back(item);
    }
  }
  return all;
}

std::vector<Range> with_length(std::vector<Range> ranges) {
  std::erase_if(ranges, [](Range one) { return one.lower == one.upper; });
  return ranges;
}

}  // namespace

Marginal::Marginal(const Summand& summand, FitRange cut, const Columns& columns,
                   std::vector<Observable> conditions)
    : density_(summand.density),
      cut_(std::move(cut)),
      conditions_(std::move(conditions)),
      session_(stitcher_.graph(), {.threads = 1}) {
  Point point;
  std::vector<Observable> kept = density_.observables();
  std::erase_if(kept, [&](const Observable& x) { return !columns.contains(x.name()); });
  Shape shape{kDynamic};
  if (!kept.empty()) shape = stitcher_.columns(kept, point)[0].shape();
  for (const auto& [name, column] : columns) {
    if (!point.contains(name)) point[name] = stitcher_.placeholder(name, shape);
    shape = place_inputs_.emplace_back(name, point.at(name)).second.shape();
  }
  Extents sizes;
  if (!columns.empty()) sizes = extents(place_inputs_[0].second);
  if (!conditions_.empty()) {
    point = with_node_axis(point);
    row_inputs_ = stitcher_.columns(conditions_, point);
    sizes.push_back(extents(row_inputs_[0])[0]);
  }
  const Height whole = scaled(height(density_, point), stitcher_(summand.coefficient, point));
  result_ = broadcast_to(value_of(whole), sizes);
}

Array Marginal::operator()(const Columns& places, const Columns& rows) {
  for (const auto& [name, input] : place_inputs_)
    session_.bind(input, Array::copy(places.at(name)));
  for (std::size_t i = 0; i < conditions_.size(); ++i) {
    session_.bind(row_inputs_[i], Array::copy(rows.at(conditions_[i].name())));
  }
  if (std::exchange(has_run_, true)) {
    meshes_.refine(session_, Communicator());
  } else {
    meshes_.start(session_, stitcher_.quadratures());
  }
  meshes_.require_accuracy();
  Array result = session_.evaluate(result_);

  const std::span<const double> values = result.values<double>();
  const auto bad = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (bad == values.end()) return result;
  const std::size_t row_count = conditions_.empty() ? 1 : rows.at(conditions_[0].name()).size();
  const std::size_t index = bad - values.begin();
  std::vector<Observable> where;
  std::vector<std::span<const double>> numbers;
  for (const Observable& x : node_of(density_).coordinates()) {
    const auto place = places.find(places.contains(x.name()) ? x.name() : from_column(x.name()));
    if (place == places.end() && !rows.contains(x.name())) continue;
    where.push_back(x);
    numbers.emplace_back(place == places.end() ? &rows.at(x.name())[index % row_count]
                                               : &place->second[index / row_count],
                         1);
  }
  if (!where.empty()) throw undefined_at(node_of(density_), where, numbers, 0);
  throw node_of(density_).error("it is undefined; check its parameters' values, such as widths");
}

bool Marginal::has_nested_integrals() const {
  return std::ranges::any_of(stitcher_.quadratures(), [](const auto& quadrature) {
    return quadrature->has_rows() && !quadrature->inner.empty();
  });
}

bool Marginal::is_cut(const Observable& x, const Point& point) const {
  return !point.contains(x.name()) && (interval_of(x, point) || cut_.ranges_of(x) != x.ranges());
}

Height Marginal::height(const Density& density, const Point& point) {
  const DensityNode& node = node_of(made_.emplace_back(density));
  const std::vector<Observable> all = node.observables();
  std::vector<Observable> free = all;
  std::erase_if(free, [&](const Observable& x) { return point.contains(x.name()); });
  const bool has_cut = std::ranges::any_of(free, [&](const auto& x) { return is_cut(x, point); });
  const auto is_plain = [&](const Observable& x) {
    return !x.is_category() && !node.is_discrete(x.name()) && node.simulation(x.name()) == nullptr;
  };
  const bool is_box = free.size() == all.size() && std::ranges::all_of(all, is_plain);

  if (free.empty()) return node.density(stitcher_, point);
  if (free.size() == all.size() && !has_cut) return {{}, stitcher_.constant(1)};
  if (is_simultaneous(density)) return sum_of_states(density, point);
  // These two keep an array of components whole.
  if (is_box && all.size() == 1) return closed_probability(node, point);
  if (!has_cut && free.size() + 1 == all.size() && is_plain(without(all, free)[0])) {
    return node.marginal(stitcher_, without(all, free)[0].name(), point);
  }
  if (!node.coefficients().empty()) return sum_of_summands(density, point);
  if (!node.factors().empty()) return product_of_factors(density, point);
  if (is_box) return closed_probability(node, point);
  if (all.size() == 1 && node.is_discrete(all[0].name())) return probability_of_counts(node, point);

  // The normalisation stays outside, so that the integrand's terms can be separated.
  const std::optional<Height> total =
      node.normalisation(stitcher_, restricted(point, node.conditions()));
  const Height part =
      integral(density, free, point, restricted(point, without(node.coordinates(), free)),
               [&](const Point& at) {
                 return total ? node.shape(stitcher_, at) : node.density(stitcher_, at);
               });
  return total ? divided(part, *total) : part;
}

Height Marginal::sum_of_states(const Density& density, const Point& point) {
  const DensityDescription& description = describe(density);
  const Observable category = description.arguments[0].observables()[0];
  const bool is_given = point.contains(category.name());
  const std::optional<Quantity> total = node_of(density).expected_count();
  std::vector<Height> heights;
  std::vector<Value> shares;
  for (std::size_t i = 0; i < description.parts.size(); ++i) {
    const double value = category.states()[i].value;
    if (!is_given && !cut_.contains(category.name(), value)) continue;
    const Density& part = description.parts[i];
    Point in_state = point;
    in_state[category.name()] = stitcher_.constant(value);
    const Height own = height(part, in_state);
    heights.push_back(is_given ? only_where(point.at(category.name()) == value, own) : own);
    shares.push_back(total ? stitcher_(node_of(part).expected_count().value() / *total)
                           : stitcher_.constant(1));
  }
  return weighted_sum(heights, shares);
}

Height Marginal::sum_of_summands(const Density& density, const Point& point) {
  const DensityNode& node = node_of(density);
  const auto heights =
      transformed(node.summands(), [&](const Density& part) { return height(part, point); });
  if (heights.size() == 1) return heights[0];
  const Quantity total = node.expected_count().value_or(1.0);
  return weighted_sum(heights, transformed(elements_of(node.coefficients()), [&](const auto& one) {
                        return stitcher_(one / total, point);
                      }));
}

Height Marginal::product_of_factors(const Density& density, const Point& point) {
  // A factor integrates to 1 unless it is kept, cut, or gives a condition of one that counts.
  std::vector<Density> backwards = node_of(density).factors();
  std::ranges::reverse(backwards);
  std::vector<Density> counted;
  std::vector<Observable> wanted;
  std::vector<Observable> links;
  for (const Density& factor : backwards) {
    bool counts = false;
    for (const Observable& x : factor.observables()) {
      const bool is_link = has_name(wanted, x.name()) && !point.contains(x.name());
      if (is_link) links.push_back(x);
      counts = counts || is_link || point.contains(x.name()) || is_cut(x, point);
    }
    if (!counts) continue;
    counted.push_back(factor);
    std::ranges::move(factor.conditions(), std::back_inserter(wanted));
  }
  // Simulated observables are summed over together.
  for (const Observable& x : std::vector(links)) {
    if (const auto simulation = node_of(density).simulation(x.name())) {
      std::ranges::move(without(simulation->observables, links), std::back_inserter(links));
    }
  }

  Height outside{{}, stitcher_.constant(1)};
  std::vector<Density> linked;
  std::vector<Observable> used;
  for (const Density& factor : counted) {
    const std::vector<Observable> own = node_of(factor).coordinates();
    if (without(own, links).size() == own.size()) {
      outside = outside * height(factor, point);
    } else {
      linked.push_back(factor);
      std::ranges::move(without(own, links), std::back_inserter(used));
    }
  }
  if (linked.empty()) return outside;
  return outside * integral(density, links, point, entries_of(point, used), [&](const Point& at) {
           Height inside;
           for (const Density& factor : linked) inside = inside * height(factor, at);
           return inside;
         });
}

Height Marginal::closed_probability(const DensityNode& density, const Point& point) {
  const std::vector<Observable> all = density.observables();
  const auto intervals = transformed(all, [&](const Observable& x) {
    if (const std::optional<Bounds> given = interval_of(x, point)) return std::vector{*given};
    return transformed(with_length(cut_.ranges_of(x)),
                       [&](Range one) { return bounds_of(stitcher_, one); });
  });
  return sum_of(transformed(choices_of(intervals), [&](const std::vector<Bounds>& ends) {
    Box box;
    for (std::size_t a = 0; a < all.size(); ++a) box[all[a].name()] = ends[a];
    return density.probability(stitcher_, box, restricted(point, density.conditions()));
  }));
}

// Where the cut reaches the upper end, which may be infinite, it sums over what the cut leaves out.
Height Marginal::probability_of_counts(const DensityNode& density, const Point& point) {
  const Observable x = density.observables()[0];
  const Range last = cut_.ranges_of(x).back();
  const bool is_open = last.upper == x.upper();
  const double end = std::max(is_open ? last.lower : last.upper, 0.0);
  if (!takes_single_values(density_, x, {0, end})) {
    throw density.error(
        fmt::format("the cut on '{}' has too many whole numbers to sum over", x.name()));
  }
  Span counts = span_of(stitcher_, x.name(), x.ranges());
  counts.states = values_in_bin(x, {0, end}, 0);
  std::erase_if(counts.states, [&](double k) { return cut_.contains(x.name(), k) == is_open; });
  Value total = stitcher_.constant(0);
  if (!counts.states.empty()) {
    total = value_of(integrate(
        stitcher_, {.subject = fmt::format("the projection of '{}'", density.name()),
                    .spans = {counts},
                    .conditions = restricted(point, density.conditions()),
                    .integrand = [&](const Point& at) { return density.density(stitcher_, at); }}));
  }
  return {{}, is_open ? 1 - total : total};
}

Height Marginal::integral(const Density& density, const std::vector<Observable>& over,
                          const Point& point, const Point& conditions,
                          const std::function<Height(const Point&)>& integrand) {
  const auto parts =
      transformed(over, [&](const Observable& x) { return spans_of_part(density, x, point); });
  return sum_of(transformed(choices_of(parts), [&](const std::vector<Span>& spans) {
    return integrate(stitcher_, {.subject = fmt::format("the projection of '{}'", density.name()),
                                 .spans = spans,
                                 .conditions = conditions,
                                 .integrand = integrand,
                                 .rows = Rows::kTogether});
  }));
}

std::vector<Span> Marginal::spans_of_part(const Density& density, const Observable& x,
                                          const Point& point) {
  const DensityNode& node = node_of(density);
  const std::vector<Range> left = cut_.ranges_of(x);
  Span whole = node.span(stitcher_, x);
  if (const std::optional<Bounds> given = interval_of(x, point)) return {whole.within(*given)};
  if (left == x.ranges()) return {whole};
  if (whole.simulation != nullptr) {
    return transformed(left, [&](Range one) { return whole.within(bounds_of(stitcher_, one)); });
  }
  if (x.is_category()) {
    std::erase_if(whole.states, [&](double value) { return !cut_.contains(x.name(), value); });
    return {whole};
  }
  Span part = span_of(stitcher_, x.name(), with_length(left));
  part.cuts = whole.cuts;
  return {part};
}

}  // namespace stitch::fit
