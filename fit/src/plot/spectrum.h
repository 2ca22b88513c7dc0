#pragma once

#include <string>
#include <vector>

#include "fit/src/plot/panel.h"

namespace stitch::fit::detail {

/// Data and a model along one axis.
struct Spectrum {
  struct Curve {
    std::string name;
    std::vector<Point> points;
  };
  struct Category {
    std::string name;
    double lower = 0;
    double upper = 0;
  };

  std::string title;
  std::string x_title;
  std::string y_title;
  /// Named stretches of the axis, which stand in for its numbers.
  std::vector<Category> categories;

  std::vector<double> edges;
  std::vector<double> counts;
  std::vector<double> variances;  ///< Empty for Poisson counts.
  std::vector<double> expected;
  /// If it is not 0, counts are drawn per this width, as the curves are.
  double unit_width = 0;

  /// Either curves, of which the first is the total, or layers, each of which includes those
  /// before.
  std::vector<Curve> curves;
  std::vector<Curve> layers;
};

/// The outline of a histogram.
std::vector<Point> steps(std::span<const double> edges, std::span<const double> heights);

/// How many standard deviations a bin's data lie above the model. NaN if that is undefined.
double pull(const Spectrum& spectrum, std::size_t bin);

Panel draw(const Spectrum& spectrum, bool is_logarithmic);

}  // namespace stitch::fit::detail
