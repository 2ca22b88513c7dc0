#include "fit/src/model/random.h"

#include <Random123/philox.h>
#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <boost/random/binomial_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>

// Boost's distributions give the same numbers with every standard library; those of <random> do
// not.

namespace stitch::fit {

void Random::refill() {
  const auto block = r123::Philox4x64()({{counter_++, substream_, 0, 0}}, {{key_[0], key_[1]}});
  std::copy(block.begin(), block.end(), block_.begin());
  used_ = 0;
}

double Random::normal() { return boost::random::normal_distribution<double>()(*this); }

double Random::poisson(double mean) {
  if (!(mean >= 0) || mean > 1e15) {
    throw ModelError(fmt::format("cannot draw a count whose expected value is {}", mean));
  }
  if (mean == 0) return 0;
  return static_cast<double>(boost::random::poisson_distribution<std::int64_t>(mean)(*this));
}

double Random::binomial(double trials, double probability) {
  if (trials <= 0 || probability <= 0) return 0;
  if (probability >= 1) return trials;
  const boost::random::binomial_distribution<std::int64_t> distribution(
      static_cast<std::int64_t>(trials), probability);
  return static_cast<double>(distribution(*this));
}

}  // namespace stitch::fit
