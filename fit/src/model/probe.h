#pragma once

#include <stitch/executor/session.h>

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/meshes.h"

namespace stitch::fit {

/// The best fit of a density that comes close to zero dips just below it in many samples. Fits and
/// simulations accept a negative part of up to this fraction of the area.
inline constexpr double kMostNegativeShare = 0.009;

/// The values of observables, by name.
using Columns = std::map<std::string, std::vector<double>>;
std::vector<std::span<const double>> spans_of(const Columns& columns,
                                              const std::vector<Observable>& observables);

/// A function of observables on a graph and in a session of its own, at fixed parameter values.
/// It stays on the calling thread, which may be one of a toy study's.
class Probe {
 public:
  using Builder = std::function<Value(Stitcher&, const Point&)>;

  Probe(std::vector<Observable> coordinates, const Builder& build, const ParameterValues& values);
  /// Of the density, which takes its `coordinates()`.
  Probe(const detail::DensityNode& density, const ParameterValues& values);

  /// Takes a column per coordinate, all of one length.
  std::vector<double> operator()(const std::vector<std::span<const double>>& columns);
  std::vector<double> operator()(const Columns& columns);

  /// For a function of one coordinate.
  std::vector<double> operator()(std::span<const double> x) { return (*this)(std::vector{x}); }
  /// Until the next call of this, integrals keep the rules that these points need.
  void choose_rules_for(const Columns& columns);

  /// Panels of an observable of `density`, cut to `window`, on which the function is smooth.
  Ranges adapted_panels(const detail::DensityNode& density, const Observable& observable,
                        Range window = {}) const;
  /// For each continuous observable of `density`, a few panels around its hints.
  std::vector<Ranges> coarse_grid(const detail::DensityNode& density);

 private:
  std::vector<Observable> coordinates_;
  Builder build_;
  ParameterValues values_;
  Stitcher stitcher_;
  std::vector<Value> inputs_;
  Value result_;
  Session session_;
  Meshes meshes_;
  bool has_run_ = false;
  bool checks_each_call_ = true;
};

/// For each continuous observable of a density without conditions, panels on which its projection
/// is smooth. They follow peaks that no hint tells of, at the cost of an integral for each.
std::vector<Ranges> projected_grid(const detail::DensityNode& density,
                                   const ParameterValues& values);

/// Such as "x = 1.5, y = 2".
std::string describe_row(const std::vector<Observable>& coordinates,
                         const std::vector<std::span<const double>>& columns, std::size_t row);
/// The error for a density that is negative or NaN at that row.
ModelError undefined_at(const detail::DensityNode& density,
                        const std::vector<Observable>& coordinates,
                        const std::vector<std::span<const double>>& columns, std::size_t row);

}  // namespace stitch::fit
