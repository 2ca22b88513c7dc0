#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/lines.h"
#include "fit/src/model/sampling/row_axis.h"
#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

constexpr double kMaxCells = 0x1p22;
// How far the envelope stays above what has been seen of the density.
constexpr double kHeadroom = 1.3;
// The fraction of proposals that is spread evenly over the cells, to find what has not been seen.
constexpr double kSearchFraction = 0.05;
constexpr std::size_t kSurveyedRows = 24;
constexpr std::size_t kBatch = 1U << 16U;
// Beyond so many restarts, or proposals for each event, drawing along lines is quicker.
constexpr int kMostAttempts = 16;
constexpr double kMostTrials = 100;
constexpr int kMostSearchBatches = 64;
constexpr int kTrialsOfOrder = 6;
constexpr std::size_t kLinesChecked = 64;
// Proposals may never come upon what stands this far above the envelope.
constexpr double kFarAbove = 4;
constexpr std::size_t kMaxRejections = 100'000'000;

/// A tensor product of panels. The last axis runs fastest.
struct Grid {
  std::vector<Ranges> axes;
  std::size_t cell_count = 1;

  template <class Visitor>
  void for_each_axis(std::size_t cell, Visitor visit) const {
    for (std::size_t a = axes.size(); a-- > 0; cell /= axes[a].size()) {
      visit(a, axes[a][cell % axes[a].size()]);
    }
  }

  /// The cell that has `place` on one axis, and is like `cell` on the others.
  [[nodiscard]] std::size_t moved(std::size_t cell, std::size_t axis, double place) const {
    std::size_t stride = 1;
    for (std::size_t a = axis + 1; a < axes.size(); ++a) stride *= axes[a].size();
    const Ranges& panels = axes[axis];
    const auto found =
        std::ranges::lower_bound(panels.begin(), panels.end() - 1, place, {}, &Range::upper);
    return cell - cell / stride % panels.size() * stride + (found - panels.begin()) * stride;
  }

  /// Each cell's largest value among its own and its neighbours'.
  [[nodiscard]] std::vector<double> spread(std::vector<double> values) const {
    std::size_t stride = cell_count;
    for (const Ranges& axis : axes) {
      stride /= axis.size();
      const std::vector<double> before = values;
      for (std::size_t cell = 0; cell < cell_count; ++cell) {
        const std::size_t place = cell / stride % axis.size();
        if (place > 0) values[cell] = std::max(values[cell], before[cell - stride]);
        if (place + 1 < axis.size()) values[cell] = std::max(values[cell], before[cell + stride]);
      }
    }
    return values;
  }
};

/// Proposals measure the integral of the density below the envelope. That is 1, unless a peak has
/// not been found.
class Coverage {
 public:
  explicit Coverage(const std::vector<double>& masses)
      : mass_(std::reduce(masses.begin(), masses.end())) {}

  void add(const std::vector<double>& envelope, const std::vector<std::size_t>& cells,
           const std::vector<double>& heights) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const double estimate = mass_ * std::min(heights[i] / envelope[cells[i]], 1.0);
      sum_ += estimate;
      squares_ += estimate * estimate;
    }
    count_ += static_cast<double>(cells.size());
  }

  /// By more than chance would give in a billion samples.
  [[nodiscard]] bool is_short() const {
    const double scatter =
        std::sqrt(std::max(squares_ - sum_ * sum_ / count_, 0.0) + mass_ * mass_);
    return sum_ + 6 * (scatter + mass_) < count_ * (1 - Meshes::kLargestError);
  }

 private:
  double mass_;
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

/// A proposal that finds the density above the envelope raises it, and the draw starts again.
class RejectionSampler {
 public:
  RejectionSampler(Density density, const ParameterValues& values)
      : density_(std::move(density)),
        observables_(continuous_observables(node())),
        values_(values),
        probe_(node(), values) {
    for (DiscreteSet& set : discrete_sets(node())) row_axes_.emplace_back(std::move(set));
    lay_out(probe_.coarse_grid(node()));
    if (!density_.conditions().empty()) return;
    sort_simulated_events({});
    survey({}, 0, surveyed_);
    const bool has_lines = observables_.size() == 2 && row_axes_.empty();
    const double negligible = has_lines ? Meshes::kSmallError : Meshes::kLargestError;
    if (finds_all() && hidden_share() < negligible) return;
    if (has_lines) {
      use_lines();
      return;
    }
    lay_out(projected_grid(node(), values));
    survey({}, 0, surveyed_);
    if (!finds_all() || hidden_share() >= negligible) throw too_narrow();
  }

  void draw(std::size_t count, Columns& events, Random& random) {
    Columns given;
    for (const Observable& condition : density_.conditions()) {
      given[condition.name()] = events.at(condition.name());
    }
    const std::vector<Observable> drawn = density_.observables();
    for (const Observable& x : drawn) events[x.name()].resize(count);
    if (count == 0) return;
    if (given.empty() && !lines_.empty()) return draw_on_lines(count, events, random);
    if (!given.empty()) {
      choose_rules(given, count);
      sort_simulated_events(given);
    }
    std::vector<double> envelope = surveyed_;
    for (std::size_t row = 0; !given.empty() && row < count; row += 1 + count / kSurveyedRows) {
      survey(given, row, envelope);
    }
    // A narrow peak that moves from row to row needs a high envelope everywhere.
    const bool has_lines = !given.empty() && observables_.size() == 1 && row_axes_.empty();
    for (int attempt = 0;; ++attempt) {
      const std::vector<double> masses = masses_of(envelope);
      const double trials = std::reduce(masses.begin(), masses.end());
      if (has_lines && (attempt > kMostAttempts || trials > kMostTrials)) break;
      const Outcome outcome = try_to_draw(count, given, envelope, events, random);
      if (outcome == Outcome::kDrawn) return;
      if (outcome == Outcome::kMissed) break;
    }
    if (!row_axes_.empty() || observables_.size() > (given.empty() ? 2 : 1)) throw too_narrow();
    if (given.empty()) {
      // These must not take the place of proposals in later draws, which would then depend on this.
      RejectionSampler other(density_, values_);
      other.use_lines();
      return other.draw_on_lines(count, events, random);
    }
    if (lines_.empty()) use_lines();
    draw_on_lines(count, events, random);
  }

 private:
  [[nodiscard]] const detail::DensityNode& node() const { return node_of(density_); }

  enum class Outcome : std::uint8_t { kDrawn, kRaised, kMissed };

  [[nodiscard]] std::unique_ptr<Lines> lines_along(const Observable& x) const {
    const auto shape = [&](Stitcher& stitcher, const Point& at) {
      return node().shape(stitcher, at);
    };
    return std::make_unique<Lines>(node(), x, without(node().coordinates(), {x}), shape, values_);
  }

  /// Of two observables, the first is drawn from its projection.
  void use_lines() {
    if (observables_.size() == 2) {
      const auto projection = [&](Stitcher& stitcher, const Point& at) {
        return node().marginal(stitcher, observables_[0].name(), at);
      };
      lines_.push_back(std::make_unique<Lines>(node(), observables_[0], std::vector<Observable>(),
                                               projection, values_));
    }
    lines_.push_back(lines_along(observables_.back()));
  }

  void draw_on_lines(std::size_t count, Columns& events, Random& random) {
    for (const std::unique_ptr<Lines>& lines : lines_) lines->draw(count, events, random);
  }

  /// About how much of the density lies in peaks that are too narrow for proposals to find. The
  /// integrator's nodes on a few lines along each observable show them.
  double hidden_share() {
    double share = 0;
    Random random(0);
    for (std::size_t a = 0; a < observables_.size(); ++a) {
      const std::unique_ptr<Lines> lines = lines_along(observables_[a]);
      if (!lines->has_peaks()) continue;
      Columns rows;
      const std::vector<std::size_t> cells =
          propose(kLinesChecked, Chooser(masses_of(surveyed_)), rows, random);
      const auto [points, weights] = lines->nodes(rows);
      const std::vector<double> heights = probe_(points);
      const std::vector<double>& places = points.at(observables_[a].name());
      double all = 0;
      double hidden = 0;
      for (std::size_t n = 0; n < heights.size(); ++n) {
        if (!(heights[n] > 0)) continue;
        const std::size_t cell =
            grid_.moved(cells[n * cells.size() / heights.size()], a, places[n]);
        all += weights[n] * heights[n];
        if (heights[n] > kFarAbove * surveyed_[cell]) hidden += weights[n] * heights[n];
      }
      if (hidden > 0) share = std::max(share, hidden / all);
    }
    return share;
  }

  // A row's normalisation does not depend on the proposal, so one check serves all batches.
  void choose_rules(const Columns& given, std::size_t count) {
    std::vector<std::size_t> rows;
    for (std::size_t row = 0; row < count; row += 1 + count / kBatch) rows.push_back(row);
    Columns points = rows_of(given, rows);
    for (const auto& [name, column] : centres_) points[name].assign(rows.size(), column[0]);
    probe_.choose_rules_for(points);
  }

  [[nodiscard]] ModelError too_narrow() const {
    return node().error(
        "it has a feature that is too narrow to be sampled; write it as a mixture or a product of "
        "built-in shapes");
  }

  void lay_out(const std::vector<Ranges>& axes) {
    const double wanted = density_.conditions().empty() ? 0x1p15 : 0x1p10;
    const auto count = static_cast<double>(std::max<std::size_t>(observables_.size(), 1));
    const double per_axis = std::pow(wanted, 1 / count);
    grid_ = {};
    for (const Ranges& panels : axes) {
      const double parts = std::ceil(per_axis / static_cast<double>(panels.size()));
      grid_.axes.push_back(subdivided(panels, static_cast<std::size_t>(parts)));
    }
    for (const RowAxis& axis : row_axes_) grid_.axes.push_back(axis.panels());
    for (const Ranges& axis : grid_.axes) {
      grid_.cell_count *= axis.size();
      if (static_cast<double>(grid_.cell_count) > kMaxCells) {
        throw node().error("it has too many observables to sample; write it as a product");
      }
    }
    volumes_.assign(grid_.cell_count, 1.0);
    for (std::size_t cell = 0; cell < grid_.cell_count; ++cell) {
      grid_.for_each_axis(cell, [&](std::size_t /*axis*/, Range range) {
        volumes_[cell] *= range.upper - range.lower;
      });
    }
    place_centres();
    surveyed_.assign(grid_.cell_count, 0.0);
  }

  // Of sorted rows, the last of a cell is the highest.
  void place_centres() {
    std::vector<std::vector<double>> places(grid_.axes.size());
    for (std::size_t cell = 0; cell < grid_.cell_count; ++cell) {
      grid_.for_each_axis(cell, [&](std::size_t a, Range range) {
        places[a].push_back(
            std::lerp(range.lower, range.upper, a < observables_.size() ? 0.5 : 1 - 1e-12));
      });
    }
    enter(std::move(places), centres_);
  }

  /// Takes the places of some points on each axis of the grid.
  void enter(std::vector<std::vector<double>> places, Columns& points) const {
    for (std::size_t a = 0; a < places.size(); ++a) {
      if (a < observables_.size()) {
        points[observables_[a].name()] = std::move(places[a]);
      } else {
        row_axes_[a - observables_.size()].enter(places[a], points);
      }
    }
  }

  /// Orders simulated events by the greatest density at some values of all else.
  void sort_simulated_events(const Columns& given) {
    for (RowAxis& axis : row_axes_) {
      if (!axis.is_simulated()) continue;
      Random random(0);
      std::vector<double> highest(axis.size());
      for (int trial = 0; trial < kTrialsOfOrder; ++trial) {
        Columns points;
        propose(1, Chooser(volumes_), points, random);
        for (const auto& [name, column] : given) points[name] = {column[trial % column.size()]};
        for (auto& [name, column] : points) column.assign(highest.size(), column[0]);
        for (const auto& [name, column] : axis.first_rows()) points[name] = column;
        const std::vector<double> heights = probe_(points);
        const double mean = std::reduce(heights.begin(), heights.end());
        for (std::size_t i = 0; i < heights.size(); ++i)
          highest[i] = std::fmax(highest[i], heights[i] / mean);
      }
      axis.sort_by(highest);
      place_centres();
    }
  }

  [[nodiscard]] std::vector<double> masses_of(const std::vector<double>& envelope) const {
    std::vector<double> masses(envelope.size());
    std::ranges::transform(envelope, volumes_, masses.begin(), std::multiplies<>());
    return masses;
  }

  /// Raises the surveyed envelope wherever proposals find the density above it. Returns whether
  /// all of the density has come to lie below it.
  bool finds_all() {
    Random random(0);
    for (int batch = 0; batch < kMostSearchBatches; ++batch) {
      const std::vector<double> masses = masses_of(surveyed_);
      Columns points;
      const std::vector<std::size_t> cells = propose(kBatch, Chooser(masses), points, random);
      const std::vector<double> heights = non_negative_heights(node(), probe_, points);
      Coverage coverage(masses);
      coverage.add(surveyed_, cells, heights);
      if (!coverage.is_short()) return true;
      if (!raise(surveyed_, cells, heights, points)) break;
    }
    return false;
  }

  /// Raises the envelope to cover the density under one row's conditions.
  void survey(const Columns& given, std::size_t row, std::vector<double>& envelope) {
    Columns points = centres_;
    for (const auto& [name, column] : given) points[name].assign(grid_.cell_count, column[row]);
    const std::vector<double> heights = grid_.spread(non_negative_heights(node(), probe_, points));
    for (std::size_t cell = 0; cell < heights.size(); ++cell) {
      const double floor = kSearchFraction / (static_cast<double>(heights.size()) * volumes_[cell]);
      envelope[cell] = std::max({envelope[cell], kHeadroom * heights[cell], floor});
    }
  }

  Outcome try_to_draw(std::size_t count, const Columns& given, std::vector<double>& envelope,
                      Columns& events, Random& random) {
    const std::vector<double> masses = masses_of(envelope);
    if (masses != chosen_masses_) chooser_.emplace(chosen_masses_ = masses);
    const Chooser& chooser = *chooser_;
    Coverage coverage(masses);
    std::vector<std::size_t> pending(count);
    std::iota(pending.begin(), pending.end(), 0);
    std::vector<bool> is_done(count);
    for (std::size_t rejections = 0; !pending.empty();) {
      if (rejections > kMaxRejections) return Outcome::kMissed;
      // The last few rows get many proposals each.
      std::vector<std::size_t> rows(std::clamp<std::size_t>(pending.size(), 256, kBatch));
      for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = pending[i % pending.size()];
      Columns points = rows_of(given, rows);
      const std::vector<std::size_t> cells = propose(rows.size(), chooser, points, random);
      const std::vector<double> heights = non_negative_heights(node(), probe_, points);
      if (raise(envelope, cells, heights, points)) return Outcome::kRaised;
      coverage.add(envelope, cells, heights);

      const auto columns = transformed(density_.observables(), [&](const Observable& x) {
        return std::pair(&events[x.name()], &points[x.name()]);
      });
      for (std::size_t i = 0; i < rows.size(); ++i, ++rejections) {
        if (is_done[rows[i]] || random.uniform() * envelope[cells[i]] >= heights[i]) continue;
        is_done[rows[i]] = true;
        rejections = 0;
        for (const auto& [to, from] : columns) (*to)[rows[i]] = (*from)[i];
      }
      std::erase_if(pending, [&](std::size_t row) { return is_done[row]; });
    }
    return coverage.is_short() ? Outcome::kMissed : Outcome::kDrawn;
  }

  std::vector<std::size_t> propose(std::size_t count, const Chooser& chooser, Columns& points,
                                   Random& random) const {
    // Short loops let the look-ups of many proposals overlap.
    std::vector<std::vector<double>> places(grid_.axes.size(), std::vector<double>(count));
    std::vector<double> choices(count);
    for (std::size_t i = 0; i < count; ++i) {
      choices[i] = random.uniform();
      for (std::size_t a = places.size(); a-- > 0;) places[a][i] = random.uniform();
    }
    std::vector<std::size_t> cells(count);
    for (std::size_t i = 0; i < count; ++i) cells[i] = chooser(choices[i]).index;
    for (std::size_t i = 0; i < count; ++i) {
      grid_.for_each_axis(cells[i], [&](std::size_t a, Range range) {
        // std::lerp branches on the signs of the ends, which cannot be predicted here.
        places[a][i] =
            std::min(range.lower + places[a][i] * (range.upper - range.lower), range.upper);
      });
    }
    enter(std::move(places), points);
    return cells;
  }

  bool raise(std::vector<double>& envelope, const std::vector<std::size_t>& cells,
             const std::vector<double>& heights, const Columns& points) {
    bool is_raised = false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (heights[i] <= envelope[cells[i]]) continue;
      envelope[cells[i]] = 2 * heights[i];
      is_raised = true;
      Columns given;
      for (const Observable& x : density_.conditions()) given[x.name()] = {points.at(x.name())[i]};
      if (!given.empty()) survey(given, 0, envelope);
    }
    return is_raised;
  }

  Density density_;
  // The axes of the grid are the continuous observables, and then these.
  std::vector<Observable> observables_;
  std::vector<RowAxis> row_axes_;
  ParameterValues values_;
  Probe probe_;
  Grid grid_;
  Columns centres_;
  std::vector<double> volumes_;
  std::vector<double> surveyed_;
  std::vector<std::unique_ptr<Lines>> lines_;
  // That of the last attempt, which the next usually shares.
  std::vector<double> chosen_masses_;
  std::optional<Chooser> chooser_;
};

}  // namespace

Sampler make_rejection_sampler(const Density& density, const ParameterValues& values) {
  return std::bind_front(&RejectionSampler::draw,
                         std::make_shared<RejectionSampler>(density, values));
}

}  // namespace stitch::fit
