#pragma once

#include <vector>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/solve/search/search.h"

namespace stitch::fit {

/// A better start for a loss with many events, from fits to ever larger subsamples. It is `start`
/// itself if there are few events, or if no subsample can tell a better one.
std::vector<double> start_from_subsamples(numeric::Search& search, const numeric::Problem& problem,
                                          const numeric::Box& box, Evaluator& evaluator,
                                          const std::vector<double>& start);

}  // namespace stitch::fit
