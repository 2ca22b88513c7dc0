#include "fit/src/model/convolution/grid.h"

#include <stitch/stitch.h>

#include <array>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/rule_nodes.h"

namespace stitch::fit {
namespace {

// Relative to the peak. Further down, the rounding of the FFT would show.
constexpr double kLowestOnGrid = 1e-6;

/// For each power of the place in a cell, its coefficient in the weight of each grid point.
using SplineMatrix = std::array<std::array<double, kSplineWidth>, kSplineWidth>;

// The recurrence of Cox and de Boor, on coefficients.
SplineMatrix spline_matrix() {
  SplineMatrix lower{};
  lower[0][0] = 1;
  for (int degree = 1; degree < kSplineWidth; ++degree) {
    SplineMatrix higher{};
    for (int power = 0; power < degree; ++power) {
      for (int point = 0; point < degree; ++point) {
        const double share = lower[power][point] / degree;
        higher[power][point] += (point + 1) * share;
        higher[power + 1][point] -= share;
        higher[power][point + 1] += (degree - point - 1) * share;
        higher[power + 1][point + 1] += share;
      }
    }
    lower = higher;
  }
  return lower;
}

/// For each position, along a new last axis: the grid points around it, and their weights.
///
/// Those come as a series in `shift`, which is zero but has the derivatives of the position. Its
/// three terms give two exact derivatives, and keep all that is curved off the long arrays.
struct SplineStencil {
  Value points;
  std::array<Value, 3> weights;
  Value shift;

  /// Adds the masses to the grid.
  [[nodiscard]] Value spread(const Value& masses, const Value& grid) const {
    const Value moved = masses * shift;
    return scatter_add(grid, points,
                       weights[0] * expand_dims(masses, -1) + weights[1] * expand_dims(moved, -1) +
                           weights[2] * expand_dims(moved * shift, -1));
  }
  [[nodiscard]] Value read(const Value& grid) const {
    const Value around = gather(grid, points);
    const auto term = [&](std::size_t order) { return sum(around * weights[order], -1); };
    return term(0) + shift * (term(1) + shift * term(2));
  }
};

// A negative point counts from the end, as the grid is periodic.
SplineStencil spline_stencil(const Value& position, const Value& grid_size) {
  static const SplineMatrix kMatrix = spline_matrix();
  Graph graph = position.graph();
  const Value farthest = cast(grid_size - kSplineWidth, DType::kFloat64);
  const Value held = select(abs(position) < farthest, position, 0.0);
  const Value still = stop_gradient(held);
  const Value cell = floor(still);
  const Value place = expand_dims(still - cell, -1);
  // Horner's scheme, with the next two terms of Taylor's series.
  std::array<Value, 3> weights;
  weights.fill(graph.constant(0.0));
  for (int power = kSplineWidth - 1; power >= 0; --power) {
    const Value coefficients = graph.constant(Array::copy(std::span<const double>(kMatrix[power])));
    weights = {weights[0] * place + coefficients, weights[1] * place + weights[0],
               weights[2] * place + weights[1]};
  }
  const Value offsets = arange(graph, kSplineWidth) - (kSplineWidth / 2 - 1);
  return {expand_dims(cast(cell, DType::kInt64), -1) + offsets, weights, held - still};
}

/// The values at a vector of points over a common factor, and its logarithm.
std::pair<Value, Value> scaled_values(const Height& height, const Value& x) {
  const Value none = zeros_like(x);
  if (height.log.empty()) return {height.factor + none, x.graph().constant(0.0)};
  const auto [shifted, scale] = rescaled_rows({height.log + none, height.factor});
  return {value_of(shifted), scale};
}

// One NaN would spread to all points. The check against the direct integral shows what is lost.
Value finite_part(const Value& values) { return select(isfinite(values), values, 0.0); }

/// Sets the checks of the smooth part's samples.
void check_samples(const Value& samples, const Value& settings, GridChecks& checks) {
  const Value values = stop_gradient(samples);
  const Value largest = max(abs(values));
  checks.smooth_values = values / largest;
  const Value differences =
      slice(values, 2, kEnd) - 2.0 * slice(values, 1, -1) + slice(values, 0, -2);
  checks.curvature = sum(abs(differences)) / sum(abs(values));
  checks.at_ends = maximum(abs(at(values, 0)), abs(at(values, -1))) / largest;
  checks.is_trusted = checks.curvature < at(settings, 4) && checks.at_ends < at(settings, 5);
}

/// Adds the grid's rule to the stitcher, and gives the convolution at `seen`.
Height on_grid(Stitcher& stitcher, const GridConvolution& convolution, const Value& seen,
               const Value& settings, GridChecks& checks, std::shared_ptr<Quadrature>& quadrature) {
  constexpr const char* kRough = "#rough value";
  const Value smooth_weights = stitcher.placeholder("grid weights", {kDynamic});
  const Value filter = stitcher.placeholder("grid filter", {kDynamic});

  // With `seen` among its conditions, the rule is refined along with the table.
  const Integral rough{
      .subject = convolution.subject,
      .spans = {{.name = kRough,
                 .bounds = {at(settings, 0), at(settings, 1)},
                 .cuts = convolution.rough.cuts}},
      .conditions = {{"#checked at", seen}},
      .integrand = [&](const Point& point) { return convolution.rough.at(point.at(kRough)); }};
  const RuleNodes nodes = stitch_rule(stitcher, rough, {Survey(stitcher, rough).along(0)});
  const auto [heights, rough_scale] = scaled_values(nodes.integrand, nodes.x);
  const Value masses = finite_part(heights) * nodes.lengths * nodes.quadrature->inputs.back();
  quadrature = nodes.quadrature;
  quadrature->inputs.insert(quadrature->inputs.end(), {settings, smooth_weights, filter});

  const Value sample_count = size(smooth_weights);
  const Value step = (at(settings, 3) - at(settings, 2)) / cast(sample_count - 1, DType::kFloat64);
  const Value steps = arange(stitcher.graph(), sample_count);
  const Value x = minimum(at(settings, 2) + step * cast(steps, DType::kFloat64), at(settings, 3));
  const auto [values, smooth_scale] = scaled_values(convolution.smooth.at(x), x);
  const Value samples = finite_part(values);
  check_samples(samples, settings, checks);

  const Value grid_size = 2 * (size(filter) - 1);
  const Value empty_grid = broadcast_to(stitcher.constant(0), {grid_size});
  const Value spread =
      spline_stencil((nodes.x - at(settings, 0)) / step, grid_size).spread(masses, empty_grid);
  const Complex spectrum =
      rfft(spread) * (rfft(scatter_add(empty_grid, steps, samples * smooth_weights)) * filter);
  const Value position = (seen - (at(settings, 0) + at(settings, 2))) / step;
  return {rough_scale + smooth_scale, spline_stencil(position, grid_size).read(irfft(spectrum))};
}

}  // namespace

Height convolve_on_grid(Stitcher& stitcher, const GridConvolution& convolution, const Value& seen,
                        const Value& is_checking) {
  GridChecks checks{convolution.rough.range, convolution.smooth.range, convolution.seen};
  std::shared_ptr<Quadrature> quadrature;
  const Value settings = stitcher.placeholder("grid settings", {8});
  const Height grid = on_grid(stitcher, convolution, seen, settings, checks, quadrature);
  const Value is_high = grid.factor > kLowestOnGrid * stop_gradient(max(grid.factor));
  checks.grid_logs = select(is_high, log_of(grid), std::nan(""));
  const Value is_accurate = is_high && seen >= at(settings, 6) && seen <= at(settings, 7);

  // The first point is always direct, so that the integral has a row.
  const Value is_direct = !(is_accurate && checks.is_trusted && !is_checking) ||
                          arange(stitcher.graph(), size(seen)) == 0;
  const Height direct = convolution.direct(compress(is_direct, seen));
  checks.direct_logs = log_of(direct);

  // The grid is checked against the direct integral, which must be accurate first.
  Stitcher::Quadratures& inner = *stitcher.context().inner;
  checks.points = seen;
  checks.direct_nodes = size(inner.back()->inputs[0]);
  const auto own = std::ranges::find(inner, quadrature);
  std::rotate(own, own + 1, inner.end());
  quadrature->first_rule = idle_grid(checks);
  quadrature->refine = [checks](Refinement& refinement) { refine_grid(checks, refinement); };

  const Value rows = cumsum(cast(is_direct, DType::kInt64)) - 1;
  const auto in_place = [&](const Value& part) { return part.empty() ? part : gather(part, rows); };
  return choose(is_direct, {in_place(direct.log), in_place(direct.factor)}, grid);
}

}  // namespace stitch::fit
