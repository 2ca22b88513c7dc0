#pragma once

#include <stitch/fit/histogram.h>

#include <optional>
#include <vector>

#include "fit/src/formats/hs3/document.h"

namespace stitch::fit::hs3 {

/// One of `events` and `histogram` is set.
struct Data {
  std::vector<Observable> observables;
  std::optional<Dataset> events;
  std::optional<Histogram> histogram;
};

/// The events or the counts of data sets of the type "unbinned" or "binned" with the same axes,
/// together.
Data read_data(const std::vector<Json>& parts, const Document& document);

/// The one number observed for a distribution, and its variable if the file names that.
struct Measurement {
  Json distribution;
  double value = 0;
  std::optional<Observable> variable;
};
/// Reads a data set of the type "point".
Measurement read_point_data(const Json& distribution, const Json& json, const Document& document);

/// `binned` holds "contents", and perhaps their errors, for these axes.
Histogram read_histogram(const Json& binned, std::vector<Axis> axes);
std::vector<Axis> read_axes(const Json& axes);
std::size_t bin_count(const std::vector<Axis>& axes);

/// `data` in the bins `axes` of `distribution`. Notes events outside them, and fails for other
/// bins.
Histogram binned_like(const Data& data, const std::vector<Axis>& axes, const Json& distribution,
                      Document& document);
/// There is a list of `values` for each observable.
Dataset dataset_of(const std::vector<Observable>& observables,
                   std::vector<std::vector<double>> values);

/// An observable with the range that the domains give it.
Observable observable_named(const std::string& name, const Document& document);

/// Fails at `place` if one data set or shape cannot have so many observables.
void check_axis_count(std::size_t count, const Json& place);

}  // namespace stitch::fit::hs3
