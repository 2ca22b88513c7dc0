#include "fit/src/model/probe.h"

#include <fmt/format.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "fit/src/model/integration/integral.h"
#include "fit/src/model/sampling/discrete.h"

namespace stitch::fit {

Probe::Probe(std::vector<Observable> coordinates, const Builder& build,
             const ParameterValues& values)
    : coordinates_(std::move(coordinates)),
      build_(build),
      values_(values),
      stitcher_(values),
      session_(stitcher_.graph(), {.threads = 1}) {
  Point point;
  inputs_ = stitcher_.columns(coordinates_, point);
  result_ = broadcast_to(build(stitcher_, point), extents(inputs_[0]));
}

Probe::Probe(const detail::DensityNode& density, const ParameterValues& values)
    : Probe(
          density.coordinates(),
          [&density](Stitcher& stitcher, const Point& point) {
            return value_of(density.density(stitcher, point));
          },
          values) {
  checks_each_call_ = !density.conditions().empty();
}

std::vector<double> Probe::operator()(const std::vector<std::span<const double>>& columns) {
  if (columns[0].empty()) return {};
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    session_.bind(inputs_[i], Array::view(columns[i]));
  if (!has_run_) {
    meshes_.start(session_, stitcher_.quadratures());
    has_run_ = true;
  } else if (checks_each_call_) {
    // Starting from the first rules keeps a result from depending on the calls between.
    meshes_.restore(session_);
    meshes_.refine(session_, Communicator());
  }
  meshes_.require_accuracy();
  return to_vector(session_.evaluate(result_));
}

std::vector<double> Probe::operator()(const Columns& columns) {
  return (*this)(spans_of(columns, coordinates_));
}

void Probe::choose_rules_for(const Columns& columns) {
  if (stitcher_.quadratures().empty()) return;
  checks_each_call_ = true;
  (*this)(columns);
  checks_each_call_ = false;
}

Ranges Probe::adapted_panels(const detail::DensityNode& density, const Observable& observable,
                             Range window) const {
  std::vector<Range> ranges;
  for (const Range& range : observable.ranges()) {
    const Range part{std::max(range.lower, window.lower), std::min(range.upper, window.upper)};
    if (part.lower < part.upper) ranges.push_back(part);
  }
  if (ranges.empty()) return {};
  Stitcher stitcher(values_);
  Span span = span_of(stitcher, observable.name(), ranges);
  span.cuts = density.span(stitcher, observable).cuts;
  const Ranges panels = smooth_panels(
      stitcher, {.subject = fmt::format("the integral of '{}'", density.name()),
                 .spans = {span},
                 .integrand = [&](const Point& at) { return Height{{}, build_(stitcher, at)}; }});
  // They serve for other functions too, such as the density at other parameter values.
  return subdivided(panels, panels.size() > 256 ? 1 : 4);
}

std::vector<Ranges> Probe::coarse_grid(const detail::DensityNode& density) {
  return transformed(continuous_observables(density), [&](const Observable& x) {
    return density.grid(stitcher_, x).coarse_panels(session_);
  });
}

std::vector<Ranges> projected_grid(const detail::DensityNode& density,
                                   const ParameterValues& values) {
  return transformed(continuous_observables(density), [&](const Observable& x) {
    Stitcher stitcher(values);
    const auto projection = [&](const Point& at) {
      return density.marginal(stitcher, x.name(), at);
    };
    return smooth_panels(stitcher,
                         {.subject = fmt::format("the projection of '{}'", density.name()),
                          .spans = {density.span(stitcher, x)},
                          .integrand = projection});
  });
}

std::vector<std::span<const double>> spans_of(const Columns& columns,
                                              const std::vector<Observable>& observables) {
  return transformed(observables,
                     [&](const Observable& x) { return std::span(columns.at(x.name())); });
}

std::string describe_row(const std::vector<Observable>& coordinates,
                         const std::vector<std::span<const double>>& columns, std::size_t row) {
  std::string text;
  for (std::size_t a = 0; a < coordinates.size(); ++a) {
    text +=
        fmt::format("{}{} = {:.8g}", a == 0 ? "" : ", ", coordinates[a].name(), columns[a][row]);
  }
  return text;
}

ModelError undefined_at(const detail::DensityNode& density,
                        const std::vector<Observable>& coordinates,
                        const std::vector<std::span<const double>>& columns, std::size_t row) {
  return density.error(
      fmt::format("it is negative or undefined at {}; check its parameters' values, such as widths",
                  describe_row(coordinates, columns, row)));
}

}  // namespace stitch::fit
