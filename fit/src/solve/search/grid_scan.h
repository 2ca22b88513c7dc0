#pragma once

#include <span>
#include <vector>

#include "fit/src/solve/search/components.h"

namespace stitch::fit::numeric {

/// A start, and the value that the objective is expected to reach from it.
struct Candidate {
  std::vector<double> x;
  double estimate = 0;
};

/// Scans the range of a suspect component for places from which a descent may go lower. It
/// leaves the objective's integrals refined for one of them.
class GridScan {
 public:
  /// All must outlive it. `start` is the user's, and `best` the best end so far, which may change.
  GridScan(const Problem& problem, const Box& box, std::span<const double> start,
           const Solution& best)
      : problem_(problem), box_(box), start_(start), best_(best) {}

  /// How many places it takes to meet a peak that is as narrow as it is at the best end.
  [[nodiscard]] std::size_t places_for(const Component& peak) const;
  /// Fits the rest of the model without the peak, and asks at each place how far its amplitude
  /// would lower the objective. That is the score test, which takes one evaluation.
  std::vector<Candidate> of_peak(const Component& peak, std::vector<double> base,
                                 std::size_t places);
  /// Takes the profile at each place. Along one parameter, it keeps only the local minima of the
  /// profile, without the one at the best end.
  std::vector<Candidate> of_shapes(std::span<const std::size_t> shapes,
                                   std::span<const double> base);

 private:
  /// An approximate minimum with some parameters held where they are, in `trial_`.
  bool profile(std::vector<double> x, std::span<const std::size_t> held);

  const Problem& problem_;
  const Box& box_;
  std::span<const double> start_;
  const Solution& best_;
  Solution trial_;
};

}  // namespace stitch::fit::numeric
