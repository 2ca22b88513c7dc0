#pragma once

#include <stitch/fit/fit_range.h>

#include <string>
#include <vector>

#include "fit/src/model/probe.h"

namespace stitch::fit {

/// The columns that hold the ends of an interval of an observable.
inline std::string from_column(const std::string& name) { return name + "#from"; }
inline std::string to_column(const std::string& name) { return name + "#to"; }

/// A density times a coefficient, which may depend on conditions.
struct Summand {
  Density density;
  Quantity coefficient;
};

/// A density of the observables that some columns give, and its probability in the intervals that
/// others give. The remaining observables are integrated over what the cut leaves of them.
///
/// Sums and products are taken apart, so that closed integrals serve wherever there are such.
class Marginal {
 public:
  /// It takes only the names of `columns`.
  Marginal(const Summand& summand, FitRange cut, const Columns& columns,
           std::vector<Observable> conditions);

  /// A value for each of the places and each row of the conditions, which run fastest. Where there
  /// are no columns, that counts as one. Throws ModelError if the density is undefined.
  Array operator()(const Columns& places, const Columns& rows);

  /// Whether each place needs one numeric integral within another, which is slow.
  [[nodiscard]] bool has_nested_integrals() const;

 private:
  Height height(const Density& density, const Point& point);
  Height sum_of_states(const Density& density, const Point& point);
  Height sum_of_summands(const Density& density, const Point& point);
  Height product_of_factors(const Density& density, const Point& point);
  Height closed_probability(const detail::DensityNode& density, const Point& point);
  Height probability_of_counts(const detail::DensityNode& density, const Point& point);
  /// Over the observables `over`, within the cut and the intervals of `point`.
  Height integral(const Density& density, const std::vector<Observable>& over, const Point& point,
                  const Point& conditions, const std::function<Height(const Point&)>& integrand);
  /// Spans that together cover what is left of `x`.
  std::vector<Span> spans_of_part(const Density& density, const Observable& x, const Point& point);
  [[nodiscard]] bool is_cut(const Observable& x, const Point& point) const;

  Density density_;
  FitRange cut_;
  std::vector<Observable> conditions_;
  /// The stitcher knows densities by their addresses, so those that are made here must stay.
  std::vector<Density> made_;
  Stitcher stitcher_;
  std::vector<std::pair<std::string, Value>> place_inputs_;
  std::vector<Value> row_inputs_;
  Value result_;
  Session session_;
  Meshes meshes_;
  bool has_run_ = false;
};

}  // namespace stitch::fit
