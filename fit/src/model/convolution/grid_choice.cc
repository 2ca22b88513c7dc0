#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>

#include "fit/src/model/convolution/grid.h"
#include "fit/src/model/integration/refinement.h"

namespace stitch::fit {
namespace {

// Of the table's measure of error. A grid is kept for longer than it would be chosen.
constexpr double kGridTolerance = 3e-8;
constexpr double kNewGridTolerance = 1e-8;

// The first grid has this many steps in a width of the smooth part, and each later one more.
constexpr double kStepsPerWidth = 6;
constexpr double kFinerGrid = 1.6;
constexpr int kGridTrials = 4;
// The smooth part is a polynomial over so many steps, as far as a Kronrod rule can tell.
constexpr double kStepsPerPanel = 16;

// With second derivatives, in nodes of the direct integral.
constexpr double kCostOfGrid = 3000;
double cost_of_grid(double points, double rough_nodes) {
  return kCostOfGrid + 2 * points + 3 * rough_nodes;
}
// Factors of the direct integral's cost.
constexpr double kWorthAGrid = 0.8;
constexpr double kWorthAnotherTry = 1.2;

/// What `Mesh::state` holds.
struct GridState {
  /// Where the grid is used, if it is.
  std::optional<Range> accurate;
  /// Another try is worth it once the direct integral has more nodes than this.
  double next_try = 2 * kCostOfGrid;
};

Range overlap(Range a, Range b) { return {std::max(a.lower, b.lower), std::min(a.upper, b.upper)}; }
double length_of(Range range) { return range.upper - range.lower; }

/// The values of one part that meet those of the other within the seen range.
Range partner_window(const GridChecks& checks, Range own, Range other) {
  return overlap(own, {checks.seen.lower - other.upper, checks.seen.upper - other.lower});
}

/// Gregory's corrections to the trapezoidal rule, for a part that is cut off at its ends.
Array sample_weights(std::size_t count) {
  constexpr std::array kEnd = {95.0 / 288, 317.0 / 240, 23.0 / 30, 793.0 / 720, 157.0 / 160};
  std::vector<double> weights(count, 1.0);
  if (count >= 2 * kEnd.size()) {
    std::ranges::copy(kEnd, weights.begin());
    std::ranges::copy(kEnd, weights.rbegin());
  }
  return Array::copy(weights);
}

/// It divides by the spectrum of a B-spline twice. It fades out at the frequencies that the rough
/// part's nodes cannot follow, and at which that division would amplify rounding.
Array grid_filter(std::size_t grid_size) {
  constexpr double kEndOfFilter = 0.76;
  std::vector<double> filter(grid_size / 2 + 1, 1.0);
  for (std::size_t k = 1; k < filter.size(); ++k) {
    const double of_highest = 2 * static_cast<double>(k) / static_cast<double>(grid_size);
    const double angle = 0.5 * std::numbers::pi * of_highest;
    filter[k] = std::pow(angle / std::sin(angle), 2 * kSplineWidth) *
                std::exp(-36 * std::pow(of_highest / kEndOfFilter, 20));
  }
  return Array::copy(filter);
}

struct GridRule {
  GridSettings settings;
  std::size_t samples = 3;
  std::size_t size = std::size_t{2} * kSplineWidth;
  RuleArrays rough = arrays_of({{Place{.fraction = 0.5}}}, {});

  GridRule(const GridChecks& checks, Range smooth_window)
      : settings{partner_window(checks, checks.rough_range, smooth_window), smooth_window} {}

  [[nodiscard]] double step() const {
    return length_of(settings.smooth_window) / static_cast<double>(samples - 1);
  }
  [[nodiscard]] RuleArrays arrays() const {
    const auto& [rough_window, smooth_window, most_curvature, most_at_ends, accurate] = settings;
    RuleArrays all = rough;
    all.push_back(Array::copy({rough_window.lower, rough_window.upper, smooth_window.lower,
                               smooth_window.upper, most_curvature, most_at_ends, accurate.lower,
                               accurate.upper}));
    all.insert(all.end(), {sample_weights(samples), grid_filter(size)});
    return all;
  }
};

Range widest_window(const GridChecks& checks) {
  const Range window = partner_window(checks, checks.smooth_range, checks.rough_range);
  return window.lower < window.upper ? window : checks.smooth_range;
}

/// The least power of two, or three times one, that is at least `count`.
std::size_t transform_length(double count) {
  const std::size_t power = std::bit_ceil(static_cast<std::size_t>(count) + 1);
  return 0.75 * static_cast<double>(power) >= count ? power / 4 * 3 : power;
}

/// Equal panels in each piece, of which none is longer than `longest`.
std::vector<Panel> short_panels(const CutState& cuts, double longest) {
  std::vector<Panel> panels;
  for (std::int64_t piece = 0; piece < cuts.pieces.count; ++piece) {
    const double count = (cuts.shared[piece + 1] - cuts.shared[piece]) / longest;
    const int parts = count > 1 ? 2 * static_cast<int>(std::ceil(count / 2)) : 1;
    for (Panel panel : Tiling{.is_even = true}.first_panels({}, parts)) {
      panel.piece = piece;
      panels.push_back(panel);
    }
  }
  return panels;
}

class GridChoice {
 public:
  GridChoice(const GridChecks& checks, Refinement& refinement)
      : checks_(checks), refinement_(refinement) {}

  /// The largest error of the bound grid within `range`.
  double error_in(Range range) {
    double worst = 0;
    for (const auto& [x, error] : errors()) {
      if (range.lower <= x && x <= range.upper) worst = std::fmax(worst, error);
    }
    return worst;
  }

  /// Binds a grid that saves some of that many direct nodes, if there is one.
  GridState choose(double direct_work) {
    GridState state{.next_try = kInfinity};
    const auto [window, width] = smooth_extent();
    GridRule rule(checks_, window);
    const double rough_length = length_of(rule.settings.rough_window);
    if (!(width > 0) || !(rough_length > 0)) return state;
    const double period = period_for(rule.settings);

    std::optional<GridRule> best;
    double least_cost = kWorthAGrid * direct_work;
    double step = std::min(width / kStepsPerWidth, length_of(window) / kStepsPerPanel);
    for (int trial = 0; trial < kGridTrials; ++trial, step = rule.step() / kFinerGrid) {
      if (const double cost = cost_of_grid(period / step, rough_length / step); cost > least_cost) {
        state.next_try = std::max(cost / kWorthAGrid, kWorthAnotherTry * direct_work);
        break;
      }
      rule.samples = static_cast<std::size_t>(std::ceil(length_of(window) / step)) + 1;
      rule.size = transform_length(period / rule.step() + 4 * kSplineWidth);
      adapt_rough_part(rule);
      const double share = find_accurate_range(rule.settings.accurate);
      const double own_cost =
          cost_of_grid(static_cast<double>(rule.size), static_cast<double>(rule.rough[0].size()));
      const double cost = own_cost + (1 - share) * direct_work;
      if (cost < least_cost) {
        least_cost = cost;
        best = rule;
      }
      // A finer grid would cost more than it could save.
      if ((1 - share) * direct_work < (kFinerGrid - 1) * (own_cost - kCostOfGrid)) {
        state.next_try = std::max(cost / kWorthAGrid, kWorthAnotherTry * direct_work);
        break;
      }
    }
    if (!best) return state;
    trust(*best);
    state.accurate = best->settings.accurate;
    return state;
  }

 private:
  /// The points in rising order, with the error of the bound grid at each. It is measured as in a
  /// table, with a digit less for every four decades below the peak. NaN where the grid is not
  /// used.
  std::vector<std::pair<double, double>> errors() {
    const std::vector<Array> found =
        refinement_.evaluate({checks_.points, checks_.direct_logs, checks_.grid_logs});
    const std::span<const double> points = found[0].values<double>();
    const std::span<const double> direct = found[1].values<double>();
    const std::span<const double> grid = found[2].values<double>();
    double top = -kInfinity;
    for (const double log : direct) top = std::fmax(top, log);
    std::vector<std::pair<double, double>> all;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double miss =
          direct.size() == points.size() ? std::abs(grid[i] - direct[i]) : kInfinity;
      const double weight = std::exp(0.25 * (grid[i] - top));
      if (std::isnan(points[i])) continue;
      all.emplace_back(points[i],
                       std::isnan(grid[i]) ? grid[i] : std::fmin(miss * weight, kInfinity));
    }
    std::ranges::sort(all, {}, &std::pair<double, double>::first);
    return all;
  }

  /// Finds the stretch without a bad point that has the most good ones, and gives their share. So a
  /// kink of the result, where edges of the two parts meet, does not rule out the grid.
  double find_accurate_range(Range& range) {
    // Errors oscillate, so the points next to a bad one may be good by chance.
    constexpr std::size_t kMargin = 2;
    const std::vector<std::pair<double, double>> all = errors();
    const auto is_bad = [](const auto& point) { return point.second > kNewGridTolerance; };
    const auto is_used = [](const auto& point) { return !std::isnan(point.second); };
    std::ptrdiff_t most = 0;
    for (std::span rest(all); !rest.empty();) {
      std::span run(rest.begin(), std::ranges::find_if(rest, is_bad));
      const std::size_t before = rest.size() == all.size() ? 0 : kMargin;
      const std::size_t after = run.size() == rest.size() ? 0 : kMargin;
      rest = rest.subspan(std::min(run.size() + 1, rest.size()));
      if (run.size() <= before + after) continue;
      run = run.subspan(before, run.size() - before - after);
      const std::ptrdiff_t used = std::ranges::count_if(run, is_used);
      if (used <= most) continue;
      most = used;
      range = {before == 0 ? -kInfinity : run.front().first,
               after == 0 ? kInfinity : run.back().first};
    }
    return most == 0 ? 0 : static_cast<double>(most) / static_cast<double>(all.size());
  }

  /// A window outside which the smooth part is negligible even if it grows, and its width there.
  std::pair<Range, double> smooth_extent() {
    constexpr std::size_t kSamples = 1025;
    constexpr double kNegligible = 1e-18;
    constexpr double kMargin = 0.2;
    constexpr int kMostLooks = 6;
    // Relative to its peak. A part that ends in a higher step is not smooth.
    constexpr double kHighestCutOff = 0.01;
    Range window = widest_window(checks_);
    for (int look = 0; look < kMostLooks; ++look) {
      GridRule rule(checks_, window);
      rule.samples = kSamples;
      rule.size = 2 * (kSamples - 1);
      refinement_.set_rule(rule.arrays());
      const std::vector<Array> found =
          refinement_.evaluate({checks_.smooth_values, checks_.curvature, checks_.at_ends});
      const std::span<const double> values = found[0].values<double>();
      const auto matters = [](double value) { return std::abs(value) > kNegligible; };
      const auto before = std::ranges::find_if(values, matters) - values.begin();
      const auto after = std::find_if(values.rbegin(), values.rend(), matters) - values.rbegin();
      if (before == std::ssize(values) || found[2].item() > kHighestCutOff) break;
      const Range inside{window.lower + static_cast<double>(before - 1) * rule.step(),
                         window.upper - static_cast<double>(after - 1) * rule.step()};
      const double margin = kMargin * length_of(inside);
      const Range narrower = overlap(window, {inside.lower - margin, inside.upper + margin});
      if (length_of(narrower) > length_of(window) / 8)
        return {narrower, rule.step() / std::sqrt(found[1].item())};
      window = narrower;
    }
    return {window, 0};
  }

  /// The shortest for which both parts fit, and nothing wraps around into the seen range.
  [[nodiscard]] double period_for(const GridSettings& settings) const {
    const Range rough = settings.rough_window;
    const Range smooth = settings.smooth_window;
    return std::max({length_of(rough), length_of(smooth),
                     checks_.seen.upper - (rough.lower + smooth.lower),
                     rough.upper + smooth.upper - checks_.seen.lower});
  }

  /// Binds the rule, with the nodes that the rough part and the grid's step call for.
  void adapt_rough_part(GridRule& rule) {
    constexpr double kTolerance = 1e-10;
    constexpr std::size_t kMostSplits = 512;
    refinement_.set_rule(rule.arrays());
    refinement_.update_cuts(0, 0);
    const CutState& cuts = refinement_.mesh.axes[0].cuts;
    std::vector<Panel> panels = short_panels(cuts, kStepsPerPanel * rule.step());
    const SampleFunction sample = [&](const std::vector<Place>& places) {
      return refinement_.sample(arrays_of({places}, {}));
    };
    adapt(panels, cuts.pieces, sample,
          {.tolerance = kTolerance,
           .max_panels = panels.size() + kMostSplits,
           .lower_orders_from = std::numeric_limits<std::size_t>::max()});
    rule.rough = arrays_of(panels);
    refinement_.set_rule(rule.arrays());
  }

  /// Lets runs use the grid while the smooth part stays much as it is.
  void trust(GridRule& rule) {
    refinement_.set_rule(rule.arrays());
    const std::vector<Array> now = refinement_.evaluate({checks_.curvature, checks_.at_ends});
    rule.settings.most_curvature = 3 * now[0].item() + 1e-12;
    rule.settings.most_at_ends = std::max(100 * now[1].item(), 1e-14);
    refinement_.set_rule(rule.arrays());
  }

  const GridChecks& checks_;
  Refinement& refinement_;
};

}  // namespace

RuleArrays idle_grid(const GridChecks& checks) {
  return GridRule(checks, widest_window(checks)).arrays();
}

void refine_grid(const GridChecks& checks, Refinement& refinement) {
  Mesh& mesh = refinement.mesh;
  if (!mesh.state.has_value()) mesh.state = GridState{};
  auto& state = std::any_cast<GridState&>(mesh.state);
  GridChoice choice(checks, refinement);
  if (state.accurate && refinement.evaluate({checks.is_trusted})[0].values<bool>()[0]) {
    mesh.accuracy = {choice.error_in(*state.accurate)};
    if (mesh.accuracy.error <= kGridTolerance) return;
  }
  const std::vector<Array> found = refinement.evaluate({checks.direct_nodes, checks.points});
  const double work = found[0].item() * static_cast<double>(found[1].size());
  if (!state.accurate && work < state.next_try) return;
  state = choice.choose(work);
  mesh.accuracy = {state.accurate ? choice.error_in(*state.accurate) : 0};
  if (!state.accurate) refinement.set_rule(idle_grid(checks));
}

}  // namespace stitch::fit
