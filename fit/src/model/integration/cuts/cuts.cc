#include "fit/src/model/integration/cuts/cuts.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace stitch::fit {
namespace {

using stitch::detail::Breakpoint;
using stitch::detail::Feature;

constexpr std::size_t kMostRoots = 1024;
// Rounding gives a flat function any number of extrema.
constexpr double kMostPeaksOfOneSearch = 32;
constexpr std::size_t kGridOfRange = 128;
constexpr std::size_t kGridOfBin = 8;
constexpr std::size_t kFirstCheckingGrid = 16384;
constexpr std::size_t kLaterCheckingFactor = 8;
constexpr std::size_t kMostGridPoints = std::size_t{1} << 21U;
// The inverse square of a fraction below this, met in second derivatives, would overflow.
constexpr double kSmallestFraction = 1e-120;

constexpr int kBisections = 20;
// Each step along the chord makes one more order of derivatives right, and one is to spare.
constexpr int kChordSteps = 3;
// A grid reaches sinh of this towards an infinite end, which is 1e10.
constexpr double kReach = 24;
constexpr double kDifferenceStep = 1e-6;

Value as_number(const Value& value) { return cast(value, DType::kFloat64); }

/// Nodes that solve `equation` within `bounds` in every run, with first and second derivatives.
///
/// `grid` holds equal steps from 0 to 1, between which signs are compared. `ranks` holds 0, 1, ...
/// for each root that is wanted. The first result's last list axis has the first roots in rising
/// order, and then NaN. The second is the largest number of roots in any row.
std::pair<Breakpoint, Value> find_roots(const stitch::detail::Equation& equation,
                                        const Bounds& bounds, const Value& grid,
                                        const Value& ranks) {
  const auto aligned = [&](const Value& end) {
    return end.empty() ? end
                       : stitch::detail::with_axes(stop_gradient(end), equation.list_axes + 1);
  };
  const Value lower = aligned(bounds.lower);
  const Value upper = aligned(bounds.upper);
  const bool is_finite = !lower.empty() && !upper.empty();
  const auto position = [&](const Value& unit) {
    if (is_finite) return lower + unit * (upper - lower);
    if (!lower.empty()) return lower + sinh(kReach * unit);
    return upper.empty() ? sinh(kReach * (2.0 * unit - 1.0)) : upper + sinh(kReach * (unit - 1.0));
  };
  const auto residual = [&](const Value& x) {
    if (!equation.is_extremum) return equation.residual(x, 1);
    const Value step = kDifferenceStep * (is_finite ? upper - lower : 1.0 + abs(x));
    return equation.residual(x + step, 1) - equation.residual(x - step, 1);
  };

  const Value on_grid = stop_gradient(residual(position(grid)));
  const Value left = slice(on_grid, 0, -1, -1);
  const Value right = slice(on_grid, 1, kEnd, -1);
  const Value changes = as_number((left < 0.0 && right >= 0.0) || (left >= 0.0 && right < 0.0));
  const Value cell_count = as_number(size(grid)) - 1.0;
  const Value cell =
      sum(as_number(expand_dims(cumsum(changes, -1), -2) <= expand_dims(ranks, -1)), -1);

  Value step = reciprocal(cell_count);
  Value start = cell / cell_count;
  const Value starts_negative = residual(position(start)) < 0.0;
  for (int i = 0; i < kBisections; ++i) {
    step = 0.5 * step;
    const Value middle = start + step;
    start = select((residual(position(middle)) < 0.0) == starts_negative, middle, start);
  }
  const Value before = stop_gradient(position(start));
  const Value width = stop_gradient(position(start + step)) - before;
  const Value inverse_derivative =
      stop_gradient(width / (residual(before + width) - residual(before)));
  Value root = before;
  for (int i = 0; i < kChordSteps; ++i) root = root - residual(root) * inverse_derivative;
  // The chord leads astray where the sign changes with a jump.
  root = select(abs(root - before) <= 2.0 * width, root, before);

  const auto has_rows = [](const Value& end) { return !end.empty() && !end.shape().is_scalar(); };
  return {{.place = select(cell < cell_count, root, std::nan("")),
           .list_axes = equation.list_axes + 1,
           .feature = equation.feature,
           .is_conditional = equation.is_conditional || has_rows(lower) || has_rows(upper)},
          max(sum(changes, -1))};
}

/// The first candidates for cuts have these meanings. An infinite end is given as such.
enum Candidate : std::uint8_t {
  kLowerEnd,
  kUpperEnd,
  kOrigin,  ///< Stands in where no other is finite.
  kFirstInner,
};

// One place that is found in two ways differs by a few roundings.
bool coincide(double a, double b) {
  return std::abs(a - b) <= 0x1p-45 * std::min(std::abs(a), std::abs(b));
}

/// Fills `order` with the indices of the distinct cuts of one row, in rising order.
void order_row(std::span<const double> row, std::vector<std::int64_t>& order) {
  const double lower = row[kLowerEnd];
  const double upper = row[kUpperEnd];
  order.clear();
  if (!std::isinf(lower)) order.push_back(kLowerEnd);
  if (!(lower < upper)) {
    if (order.empty()) order.push_back(kOrigin);
    return;
  }
  if (!std::isinf(upper)) order.push_back(kUpperEnd);
  for (std::int64_t i = kFirstInner; i < std::ssize(row); ++i) {
    if (lower < row[i] && row[i] < upper) order.push_back(i);
  }
  if (order.empty()) order.push_back(kOrigin);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return row[i]; });
  std::size_t last = 0;
  for (const std::int64_t i : std::span(order).subspan(1)) {
    if (coincide(row[order[last]], row[i])) {
      order[last] = std::min(order[last], i);
    } else {
      order[++last] = i;
    }
  }
  order.resize(last + 1);
}

std::vector<Array> order_rows(const std::vector<Array>& inputs) {
  const auto last_size = [](const Array& array) {
    return static_cast<std::size_t>(array.shape()[array.shape().rank() - 1]);
  };
  const std::size_t candidates = last_size(inputs[0]);
  const std::size_t slots = last_size(inputs[1]);
  Array result = Array::uninitialized(inputs[1].shape(), DType::kInt64);
  const std::span<std::int64_t> indices = result.mutable_values<std::int64_t>();
  std::vector<std::int64_t> order;
  std::vector<std::int64_t> by_priority;
  std::size_t demand = 0;
  for (std::size_t r = 0; r < indices.size() / slots; ++r) {
    order_row(inputs[0].values<double>().subspan(r * candidates, candidates), order);
    demand = std::max(demand, order.size());
    if (order.size() > slots) {
      by_priority = order;
      std::ranges::sort(by_priority);
      std::erase_if(order, [&](std::int64_t i) { return i >= by_priority[slots]; });
    }
    for (std::size_t s = 0; s < slots; ++s) {
      indices[r * slots + s] =
          static_cast<std::int64_t>(r * candidates) + order[std::min(s, order.size() - 1)];
    }
  }
  return {result, static_cast<double>(demand)};
}

/// Sorts the candidates within the ends, along the last axis, into as many slots as `slots` has
/// elements. The first and the last cut are the ends, if those are finite, and the last is repeated
/// to fill the slots. Of candidates that coincide, or are too many, the earlier ones are kept.
/// The second result is the most slots that any row could fill.
std::pair<Value, Value> sort_cuts(const Value& candidates, const Value& slots) {
  static const UserOp kOrder({.name = "order_of_cuts",
                              .compute = order_rows,
                              .result_types = [](const std::vector<ValueType>& inputs) {
                                return std::vector<ValueType>{{inputs[1].shape, DType::kInt64}, {}};
                              }});
  Extents shape = extents(candidates);
  shape.back() = extents(slots).back();
  const std::vector<Value> order = kOrder({stop_gradient(candidates), broadcast_to(slots, shape)});
  return {gather(flatten(candidates), order[0]), order[1]};
}

/// The places with one list axis after their rows.
Value listed(const Breakpoint& point) {
  // Where there is no solution, its derivative is NaN too.
  Value place = select(isfinite(point.place), point.place, std::nan(""));
  if (point.list_axes == 0) return expand_dims(place, -1);
  if (point.list_axes == 1) return place;
  if (!point.is_conditional) return flatten(place);
  Extents shape = extents(place);
  Value count = size(place, -1);
  for (int axis = 2; axis <= point.list_axes; ++axis) count = count * size(place, -axis);
  shape.erase(shape.end() - point.list_axes, shape.end());
  shape.emplace_back(count);
  return reshape(place, shape);
}

/// Joins lists along their last axis, after broadcasting their rows.
Value joined(std::vector<Value> lists) {
  Value rows = lists[0].graph().constant(0.0);
  for (const Value& list : lists) {
    if (list.shape().rank() > 1) rows = rows + sum(list, -1);
  }
  for (Value& list : lists) {
    if (rows.shape().is_scalar()) break;
    Extents shape = extents(rows);
    shape.push_back(extents(list).back());
    list = broadcast_to(list, shape);
  }
  return concatenate(lists, -1);
}

/// The cuts that never move and may lie within the span. It removes all constants from `points`.
std::vector<double> take_fixed(const Graph& graph, const Span& span,
                               std::vector<Breakpoint>& points) {
  std::vector<double> fixed = span.cuts;
  for (const Range& gap : span.gaps) fixed.insert(fixed.end(), {gap.lower, gap.upper});
  std::vector<Value> constants;
  for (const Breakpoint& point : points) {
    if (point.is_constant) constants.push_back(point.place);
  }
  std::erase_if(points, [](const Breakpoint& point) { return point.is_constant; });
  if (!constants.empty()) {
    Session session(graph, {.threads = 1, .engine = Engine::kReference});
    for (const Array& places : session.run(constants)) {
      std::ranges::copy(places.values<double>(), std::back_inserter(fixed));
    }
  }
  const Range limits = span.fixed_bounds.value_or(Range{});
  std::erase_if(fixed,
                [&](double x) { return std::isnan(x) || x <= limits.lower || x >= limits.upper; });
  std::ranges::sort(fixed);
  fixed.erase(std::ranges::unique(fixed).begin(), fixed.end());
  return fixed;
}

/// The first `count` whole numbers from 0, each over `divisor`.
Array counting(std::size_t count, std::size_t divisor = 1) {
  std::vector<double> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    numbers[i] = static_cast<double>(i) / static_cast<double>(divisor);
  }
  return Array::copy(numbers);
}

Array unit_grid(std::size_t cells) { return counting(cells + 1, cells); }

/// The point at fraction 1 of a tail that starts at `cut`.
Value beyond(const Value& cut, double direction) {
  return cut + direction * (1.0 + 1e-6 * abs(stop_gradient(cut)));
}

}  // namespace

std::optional<Witness> CutState::locate(double x) const {
  if (shared.empty()) return std::nullopt;
  const auto above = std::upper_bound(shared.begin() + 1, shared.end() - 1, x);
  const std::int64_t piece = above - shared.begin() - 1;
  double fraction = (x - above[-1]) / (*above - above[-1]);
  if (pieces.has_lower_tail && piece == 0) fraction = 1 - fraction;
  const bool is_inside = fraction > 1e-9 && (fraction < 1 - 1e-9 || pieces.is_tail(piece));
  return is_inside ? std::optional(Witness{piece, fraction}) : std::nullopt;
}

Cuts::Cuts(Stitcher& stitcher, const Span& span, const stitch::detail::Breakpoints& features)
    : has_lower_tail_(span.bounds.lower.empty()),
      has_upper_tail_(span.bounds.upper.empty()),
      first_grid_cells_(span.fixed_bounds || has_lower_tail_ || has_upper_tail_ ? kGridOfRange
                                                                                : kGridOfBin) {
  std::vector<Breakpoint> points = features.solved;
  const std::vector<double> fixed = take_fixed(stitcher.graph(), span, points);
  if (!features.unsolved.empty()) {
    grid_ = stitcher.placeholder("grid", {kDynamic});
    ranks_ = stitcher.placeholder("ranks", {kDynamic});
    root_count_ = stitcher.constant(0);
  }
  for (const stitch::detail::Equation& equation : features.unsolved) {
    const auto [found, count] = find_roots(equation, span.bounds, grid_, ranks_);
    points.push_back(found);
    const bool is_peak = found.feature == Feature::kPeak;
    root_count_ = maximum(root_count_, is_peak ? minimum(count, kMostPeaksOfOneSearch) : count);
  }
  are_fixed_ = points.empty() && span.fixed_bounds;
  has_edges_ = std::ranges::count(points, Feature::kEdge, &Breakpoint::feature) > 0;
  if (!fixed.empty()) points.push_back({stitcher.graph().constant(Array::view(fixed)), 1});
  std::ranges::stable_sort(points, {}, &Breakpoint::feature);

  const auto end = [&](const Value& bound, double otherwise) {
    return expand_dims(bound.empty() ? stitcher.constant(otherwise) : bound, -1);
  };
  std::vector<Value> lists = {end(span.bounds.lower, -kInfinity),
                              end(span.bounds.upper, kInfinity)};
  if (points.empty() && !has_lower_tail_ && !has_upper_tail_) {
    values_ = joined(lists);
    return;
  }
  lists.push_back(end({}, 0));
  std::ranges::transform(points, std::back_inserter(lists), listed);
  const Value candidates = joined(lists);
  inner_candidates_ = as_number(size(candidates, -1)) - double{kFirstInner};
  slots_ = stitcher.placeholder("slots", {kDynamic});
  Value cuts;
  std::tie(cuts, demand_) = sort_cuts(candidates, slots_);

  std::vector<Value> parts = {cuts};
  if (has_lower_tail_) parts.insert(parts.begin(), beyond(expand_dims(at(cuts, 0, -1), -1), -1));
  if (has_upper_tail_) parts.push_back(beyond(expand_dims(at(cuts, -1, -1), -1), 1));
  values_ = parts.size() == 1 ? cuts : concatenate(parts, -1);
}

CutState Cuts::first_state() const {
  const bool has_tail = has_lower_tail_ || has_upper_tail_;
  return {.slots = has_tail ? 1U : 2U,
          .grid_cells = first_grid_cells_,
          .pieces = {has_lower_tail_ && has_upper_tail_ ? 2 : 1, has_lower_tail_, has_upper_tail_}};
}

void Cuts::bind(Session& session, const CutState& state) const {
  if (!slots_.empty()) session.bind(slots_, counting(state.slots));
  if (grid_.empty()) return;
  session.bind(grid_, unit_grid(state.grid_cells));
  session.bind(ranks_, counting(state.roots));
}

bool Cuts::update(Session& session, const std::vector<Feed>& feeds, std::size_t spare,
                  CutState& state) const {
  std::vector<Value> fetches = {values_};
  if (!slots_.empty()) fetches.insert(fetches.end(), {demand_, inner_candidates_});
  if (!grid_.empty()) fetches.push_back(root_count_);
  const std::size_t slots_before = state.slots;
  while (true) {
    const std::vector<Array> results = session.run(fetches, feeds);
    read(results[0], state);
    if (slots_.empty()) return false;
    const std::size_t rows = results[0].size() / (state.pieces.count + 1);
    if (grid_.empty() || !update_search(session, feeds, results[3].item(), rows, state)) {
      const std::size_t ends = (has_lower_tail_ ? 0 : 1) + (has_upper_tail_ ? 0 : 1);
      const auto demand = static_cast<std::size_t>(results[1].item());
      state.has_inner_cuts = demand > ends;
      const std::size_t most = ends + static_cast<std::size_t>(results[2].item());
      const bool is_first = state.slots == first_state().slots;
      const std::size_t wanted = std::min(demand + spare, most);
      if (state.slots >= (is_first ? wanted : demand)) return state.slots != slots_before;
      state.slots = std::max(wanted, demand);
    }
    bind(session, state);
  }
}

// Two roots within one cell hide each other, which a much finer grid shows.
bool Cuts::update_search(Session& session, std::vector<Feed> feeds, double count, std::size_t rows,
                         CutState& state) const {
  const std::size_t finest =
      std::min({kFirstCheckingGrid, kMostGridPoints / std::max<std::size_t>(rows, 1),
                state.is_searched ? kLaterCheckingFactor * state.grid_cells : kFirstCheckingGrid});
  if (2 * state.grid_cells <= finest) {
    feeds.emplace_back(grid_, unit_grid(finest));
    if (session.evaluate(root_count_, feeds).item() > count) {
      state.grid_cells *= 2;
      return true;
    }
  }
  state.is_searched = true;
  const std::size_t wanted = std::min(static_cast<std::size_t>(std::max(count, 0.0)), kMostRoots);
  if (wanted <= state.roots) return false;
  state.roots = wanted + 2;
  return true;
}

void Cuts::read(const Array& cuts, CutState& state) const {
  const std::int64_t size = cuts.shape()[cuts.shape().rank() - 1];
  const std::span<const double> all = cuts.values<double>();
  state.pieces.count = size - 1;
  state.shared.assign(all.begin(), std::ssize(all) == size ? all.end() : all.begin());
  std::vector<std::array<double, 2>>& resolutions = state.pieces.resolutions;
  resolutions.assign(size - 1, {1, 1});
  for (auto row = all.begin(); row != all.end(); row += size) {
    for (std::int64_t piece = 0; piece + 1 < size; ++piece) {
      for (const int end : {0, 1}) {
        const double step = 1e-12 * std::abs(row[piece + end]) / (row[piece + 1] - row[piece]);
        resolutions[piece][end] = std::fmin(resolutions[piece][end], step + kSmallestFraction);
      }
    }
  }
}

}  // namespace stitch::fit
