#pragma once

#include <stitch/fit.h>

#include <cmath>
#include <numbers>
#include <vector>

// Models and mathematics that the tests of hypothesis tests share.

namespace stitch::fit {

inline double above(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

inline double deviance(double count, double mean) {
  return 2 * (mean - count + (count > 0 ? count * std::log(count / mean) : 0));
}

inline double poisson_up_to(int count, double mean) {
  double term = std::exp(-mean);
  double total = term;
  for (int k = 1; k <= count; ++k) total += term *= mean / k;
  return total;
}

/// The CLs of a count over a known background.
inline double exact_cls(int count, double background, double signal) {
  return poisson_up_to(count, background + signal) / poisson_up_to(count, background);
}

/// pyhf's first example, with the signal "mu".
inline HistFactory two_bins(std::vector<double> observed) {
  HistFactory model;
  const HistFactory::Channel channel = model.channel("c", std::move(observed));
  channel.sample("signal", {12, 11}).normfactor("mu");
  channel.sample("background", {50, 52}).shapesys("g", {3, 7});
  return model;
}

/// One bin that expects "s" events, in [0, 50], over a known background.
inline HistFactory counting(double observed, double background) {
  HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {observed});
  channel.sample("signal", {1}).normfactor("s");
  channel.sample("background", {background});
  model.parameter("s").set_limits(0, 50);
  return model;
}

}  // namespace stitch::fit
