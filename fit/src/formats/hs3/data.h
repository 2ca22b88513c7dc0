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

/// Reads a data set of the type "unbinned" or "binned".
Data read_data(const Json& json, const Document& document);
/// The events or the counts of several such data sets with the same axes, together.
Data joined_data(const std::vector<Json>& parts, const Document& document);

/// One observed number, and its variable with its range if the file names that.
struct Measurement {
  double value = 0;
  std::optional<Observable> variable;
};
/// Reads a data set of the type "point".
Measurement read_point_data(const Json& json, const Document& document);

/// `binned` holds "contents", and perhaps their errors, for these axes.
Histogram read_histogram(const Json& binned, std::vector<Axis> axes);
std::vector<Axis> read_axes(const Json& axes);
std::size_t bin_count(const std::vector<Axis>& axes);

/// `data` in the bins of `axes`. Fails at `place` if it has other bins.
Histogram binned_like(const Data& data, const std::vector<Axis>& axes, const Json& place);

/// An observable with the range that the domains give it.
Observable observable_named(const std::string& name, const Document& document);

/// Fails at `place` if one data set or shape cannot have so many observables.
void check_axis_count(std::size_t count, const Json& place);

}  // namespace stitch::fit::hs3
