#include "fit/src/model/sampling/lines.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kLinesAtOnce = 2048;
constexpr std::size_t kPanelNodes = Panel::kKronrod;
// The polynomial of a panel that the rule has accepted stays far below this times its highest node.
constexpr double kPanelHeadroom = 1.5;

/// The nodes of one line, panel after panel.
struct Line {
  std::span<const double> places;
  std::span<const double> weights;
  std::span<const double> heights;

  /// Those of the panels. Empty if the function is undefined, zero, or largely negative.
  [[nodiscard]] std::vector<double> masses() const {
    std::vector<double> sums(places.size() / kPanelNodes);
    double negative = 0;
    for (std::size_t n = 0; n < places.size(); ++n) {
      const double mass = weights[n] == 0 ? 0 : weights[n] * heights[n];
      (mass < 0 ? negative : sums[n / kPanelNodes]) += std::abs(mass);
    }
    const double positive = std::reduce(sums.begin(), sums.end());
    const bool is_usable = std::isnormal(positive) && negative <= 2 * kMostNegativeShare * positive;
    return is_usable ? sums : std::vector<double>();
  }

  /// From the polynomial through the nodes of a panel.
  [[nodiscard]] double draw_in(std::size_t panel, Random& random) const {
    const std::span<const double> own = heights.subspan(panel * kPanelNodes, kPanelNodes);
    const double top = kPanelHeadroom * std::ranges::max(own);
    while (true) {
      const double t = random.uniform();
      const auto shares = kronrod_interpolation(t);
      if (random.uniform() * top >= std::inner_product(own.begin(), own.end(), shares.begin(), 0.0))
        continue;
      const double margin = unit_rule(kPanelNodes).nodes[0][0];
      return std::lerp(places[panel * kPanelNodes], places[(panel + 1) * kPanelNodes - 1],
                       (t - margin) / (1 - 2 * margin));
    }
  }
};

Line line_of(const std::vector<Array>& results, std::size_t row) {
  const auto size = static_cast<std::size_t>(results[0].shape()[results[0].shape().rank() - 1]);
  const auto own = [&](std::size_t i) {
    return results[i].values<double>().subspan(row * size, size);
  };
  return {own(0), own(1), own(2)};
}

}  // namespace

Lines::Lines(const detail::DensityNode& density, Observable x, std::vector<Observable> given,
             const Builder& build, const ParameterValues& values)
    : density_(density),
      x_(std::move(x)),
      given_(std::move(given)),
      stitcher_(values),
      session_(stitcher_.graph(), {.threads = 1}) {
  Integral integral{.subject = fmt::format("the integral of '{}'", density.name()),
                    .spans = {density.span(stitcher_, x_)},
                    .integrand = [&](const Point& at) { return build(stitcher_, at); }};
  inputs_ = stitcher_.columns(given_, integral.conditions);
  const stitch::detail::Breakpoints features = Survey(stitcher_, integral).along(0);
  has_peaks_ = has_peak(features);
  const RuleNodes nodes = stitch_rule(stitcher_, integral, {features});
  Quadrature& quadrature = *nodes.quadrature;
  quadrature.options.tiling.is_even = true;
  Extents shape = extents(quadrature.inputs.back());
  if (!inputs_.empty()) shape.insert(shape.begin(), extents(inputs_[0])[0]);
  const Value heights = select(nodes.lengths == 0.0, 0.0, quadrature.samples / nodes.lengths);
  for (const Value& array : {nodes.x, quadrature.inputs.back() * nodes.lengths, heights}) {
    fetches_.push_back(broadcast_to(array, shape));
  }
}

// Each call chooses its rules anew, so that its events do not depend on those before.
std::vector<Array> Lines::run(const Columns& rows, std::size_t first, std::size_t count) {
  for (std::size_t a = 0; a < given_.size(); ++a) {
    session_.bind(inputs_[a],
                  Array::view(std::span(rows.at(given_[a].name())).subspan(first, count)));
  }
  if (first == 0) {
    meshes_.start(session_, stitcher_.quadratures());
  } else {
    meshes_.refine(session_, Communicator());
  }
  meshes_.require_accuracy();
  return session_.run(fetches_);
}

WeightedEvents Lines::nodes(const Columns& rows) {
  const std::size_t count = rows.at(given_[0].name()).size();
  const std::vector<Array> results = run(rows, 0, count);
  std::vector<std::size_t> lines(results[0].size());
  for (std::size_t n = 0; n < lines.size(); ++n) lines[n] = n * count / lines.size();
  WeightedEvents nodes{rows_of(rows, lines), to_vector(results[1])};
  nodes.columns[x_.name()] = to_vector(results[0]);
  return nodes;
}

void Lines::draw(std::size_t count, Columns& events, Random& random) {
  std::vector<double> column(count);
  std::vector<Array> results;
  std::optional<Chooser> panels;
  for (std::size_t row = 0; row < count; ++row) {
    const std::size_t place = given_.empty() ? row : row % kLinesAtOnce;
    if (place == 0) results = run(events, row, std::min(kLinesAtOnce, count - row));
    const Line line = line_of(results, given_.empty() ? 0 : place);
    if (place == 0 || !given_.empty()) {
      const std::vector<double> masses = line.masses();
      if (masses.empty()) throw undefined_at(density_, given_, spans_of(events, given_), row);
      panels.emplace(masses);
    }
    column[row] =
        std::clamp(line.draw_in((*panels)(random.uniform()).index, random), x_.lower(), x_.upper());
  }
  events[x_.name()] = std::move(column);
}

}  // namespace stitch::fit
