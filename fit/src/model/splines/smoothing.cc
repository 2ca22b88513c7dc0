#include "fit/src/model/splines/smoothing.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

/// The integral of (x - centre)^power times the curve.
double moment_of(const SmoothedHistogram& curve, double centre, int power) {
  double total = 0;
  for (std::size_t i = 0; i < curve.pieces.size(); ++i) {
    Polynomial integrand = curve.pieces[i];
    for (int k = 0; k < power; ++k) integrand = integrand.times_line(curve.knots[i] - centre, 1);
    total += integrand.antiderivative()(curve.knots[i + 1] - curve.knots[i]);
  }
  return total;
}

/// For order 1. Piece i lies between the centres of the bins i - 1 and i, and both outer ones are
/// level.
void add_kinks(Stencils& stencils) {
  const std::vector<double>& knots = stencils.knots;
  const auto count = static_cast<int>(knots.size() - 2);
  stencils.kink_bins.resize(4);
  stencils.kink_weights.resize(4);
  for (int piece = 0; piece <= count; ++piece) {
    const auto per_slope = [&](int other) {
      if (other <= 0 || other >= count) return 0.0;
      return 0.5 / ((knots[other + 1] - knots[other]) * (knots[piece + 1] - knots[piece]));
    };
    const double below = per_slope(piece - 1);
    const double above = per_slope(piece + 1);
    const std::array weights = {below, -below, -above, above};
    for (int j = 0; j < 4; ++j) {
      stencils.kink_bins[j].push_back(std::clamp(piece - 2 + j, 0, count - 1));
      stencils.kink_weights[j].push_back({{weights[j]}});
    }
  }
}

}  // namespace

Value unit_curvature(const Value& x) { return 0.5 * square(x - stop_gradient(x)); }

Stencils::Stencils(const Axis& axis, int order) : bins(order + 1), weights(order + 1) {
  const std::vector<double>& edges = axis.edges();
  const auto count = static_cast<int>(axis.bin_count());
  const auto mirrored = [&](int bin) {
    return bin < 0 ? -1 - bin : bin < count ? bin : 2 * count - 1 - bin;
  };
  const auto centre = [&](int bin) {
    const double own = std::midpoint(edges[mirrored(bin)], edges[mirrored(bin) + 1]);
    return bin < 0 ? 2 * edges.front() - own : bin < count ? own : 2 * edges.back() - own;
  };
  knots = edges;
  if (order > 0) {
    for (int bin = 0; bin < count; ++bin) knots[bin + 1] = centre(bin);
    knots.push_back(edges.back());
  }
  for (int piece = 0; piece + 1 < std::ssize(knots); ++piece) {
    // An even order has one bin more below the piece than above it.
    const int first = order == 0 ? piece : piece - 1 - order / 2;
    for (int j = 0; j <= order; ++j) {
      Polynomial lagrange{{1.0}};
      for (int other = first; other <= first + order; ++other) {
        if (other == first + j) continue;
        const double gap = centre(first + j) - centre(other);
        lagrange = lagrange.times_line((knots[piece] - centre(other)) / gap, 1 / gap);
      }
      bins[j].push_back(mirrored(first + j));
      weights[j].push_back(std::move(lagrange));
    }
  }
  if (order == 1) add_kinks(*this);
}

SmoothedHistogram::SmoothedHistogram(const Histogram& histogram, int order,
                                     std::string_view subject) {
  const std::vector<double>& edges = histogram.axes()[0].edges();
  const Stencils stencils(histogram.axes()[0], order);
  knots = {edges.front()};
  for (std::size_t i = 0; i + 1 < stencils.knots.size(); ++i) {
    Polynomial whole;
    for (int j = 0; j <= order; ++j) {
      const std::int64_t bin = stencils.bins[j][i];
      whole.add(histogram.counts()[bin] / (edges[bin + 1] - edges[bin]), stencils.weights[j][i]);
    }
    // A negative part becomes a piece of its own. One that only rounding has made is left.
    const double start = stencils.knots[i];
    const double length = stencils.knots[i + 1] - start;
    const auto add_piece = [&](double end) {
      const bool is_positive = whole(std::midpoint(knots.back(), end) - start) > 0;
      pieces.push_back(is_positive ? whole.shifted(knots.back() - start) : Polynomial());
      knots.push_back(end);
    };
    for (const double zero : whole.sign_changes(length)) {
      const double room = std::min(start + zero - knots.back(), length - zero);
      if (room > 1e-9 * length) add_piece(start + zero);
    }
    add_piece(stencils.knots[i + 1]);
  }
  const double area = moment_of(*this, 0, 0);
  if (!(area > 0)) throw ModelError(fmt::format("{} has no positive count", subject));
  for (Polynomial& piece : pieces) {
    for (double& coefficient : piece.coefficients) coefficient /= area;
  }
  mean = knots.front() + moment_of(*this, knots.front(), 1);
  deviation = std::sqrt(moment_of(*this, mean, 2));
  const auto slope = [&](std::size_t i) {
    return pieces[i].coefficients.empty() ? 0 : pieces[i].coefficients[1];
  };
  for (std::size_t i = 0; order == 1 && i < pieces.size(); ++i) {
    const double change = slope(std::min(i + 1, pieces.size() - 1)) - slope(i > 0 ? i - 1 : 0);
    kinks.push_back(pieces[i].coefficients.empty() ? 0 : 0.5 * change / (knots[i + 1] - knots[i]));
  }
}

// All curves are padded to one number of pieces and joined, and `index` selects a row.
CurveTable::CurveTable(const std::vector<SmoothedHistogram>& curves, const Value& index) {
  std::size_t most = 0;
  for (const SmoothedHistogram& curve : curves) most = std::max(most, curve.knots.size());
  std::vector<double> knots;
  std::vector<double> starts;
  std::vector<double> areas_before;
  std::vector<double> kinks;
  std::vector<Polynomial> pieces;
  for (const SmoothedHistogram& curve : curves) {
    // The last piece holds its upper knot too.
    knots.insert(knots.end(), curve.knots.begin(), curve.knots.end() - 1);
    knots.insert(knots.end(), most + 1 - curve.knots.size(),
                 std::nextafter(curve.knots.back(), kInfinity));
    double area = 0;
    for (std::size_t i = 0; i <= most; ++i) {
      const bool is_inside = i > 0 && i < curve.knots.size();
      starts.push_back(is_inside ? curve.knots[i - 1] : 0);
      pieces.push_back(is_inside ? curve.pieces[i - 1] : Polynomial());
      areas_before.push_back(area);
      if (!curve.kinks.empty()) kinks.push_back(is_inside ? curve.kinks[i - 1] : 0);
      if (is_inside) area += pieces.back().antiderivative()(curve.knots[i] - starts.back());
    }
  }
  Graph graph = index.graph();
  const auto row_of = [&](const Value& all) {
    const auto rows = static_cast<std::int64_t>(curves.size());
    return rows == 1 ? all : gather(reshape(all, {rows, all.shape()[0] / rows}), index);
  };
  knots_ = row_of(graph.constant(Array::view(knots)));
  starts_ = row_of(graph.constant(Array::view(starts)));
  areas_before_ = row_of(graph.constant(Array::view(areas_before)));
  if (!kinks.empty()) kinks_ = row_of(graph.constant(Array::view(kinks)));
  heights_ = transformed(coefficient_tables(graph, pieces), row_of);
  const auto integrals = transformed(pieces, &Polynomial::antiderivative);
  areas_ = transformed(coefficient_tables(graph, integrals), row_of);
}

Value CurveTable::operator()(const Value& x) const {
  const Value piece = searchsorted(knots_, x, Side::kRight);
  Value height = polynomial_at(heights_, piece, x - gather(starts_, piece));
  if (!kinks_.empty()) height += gather(kinks_, piece) * unit_curvature(x);
  // Rounding can leave it just below zero, but makes no edge that an integral should look for.
  return select(stop_gradient(height) < 0.0, 0.0, height);
}

Value CurveTable::area(const Value& from, const Value& to) const {
  const auto up_to = [&](const Value& x) {
    const Value piece = searchsorted(knots_, x, Side::kRight);
    return std::pair(gather(areas_before_, piece),
                     polynomial_at(areas_, piece, x - gather(starts_, piece)));
  };
  const auto [before_from, within_from] = up_to(from);
  const auto [before_to, within_to] = up_to(to);
  return abs((before_to - before_from) + (within_to - within_from));
}

}  // namespace stitch::fit
