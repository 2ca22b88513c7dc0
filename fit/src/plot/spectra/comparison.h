#pragma once

#include "fit/src/plot/spectra/binning.h"

// How data are set against a model: error bars, pulls, and the ends of axes.

namespace stitch::fit {

/// The signed root of the deviance. With a variance, it is the excess over the error, or NaN.
double pull_of(const BinContents& data, std::size_t bin, double expected);

/// Sets the counts, intervals, pulls and limits of a spectrum that has its model and its scales.
void compare(Spectrum& spectrum, const BinContents& data);

/// From just under `least` to `highest`, but not far below one event.
Range logarithmic_limits_of(double least, double highest, const BinContents& data);

/// The data and the model of a selection along an axis, with at most `max_series` curves.
Spectrum projected(const Selection& selection, const Binning& axis, std::size_t max_series);

}  // namespace stitch::fit
