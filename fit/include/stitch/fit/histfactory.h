#pragma once

#include <stitch/fit/loss.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace stitch::fit {

namespace detail {
class HistFactoryState;
}

/// How a yield follows a parameter, given its values at -1, 0 and 1.
enum class Interpolation : std::uint8_t {
  kLinear,             ///< A straight line on each side of 0. Code 0 of pyhf and ROOT.
  kExponential,        ///< An exponential on each side of 0. Code 1.
  kQuadratic,          ///< A parabola, and its tangents beyond -1 and 1. Code 2 of ROOT.
  kSmoothLinear,       ///< kLinear, joined by a polynomial between -1 and 1. Code 4p of pyhf.
  kSmoothExponential,  ///< kExponential, joined likewise. Code 4 of pyhf, and 5 of ROOT.
  kSmoothLinearFactor  ///< kSmoothLinear, as a factor instead of a shift. Code 6 of ROOT.
};

/// Builds a binned likelihood with pyhf's conventions, from channels that are stacks of samples:
///
///     HistFactory model;
///     HistFactory::Channel region = model.channel("region", {51, 48});
///     region.sample("signal", {12, 11}).normfactor("mu");
///     region.sample("background", {50, 52}).normsys("theory", 0.9, 1.1).shapesys("stat", {3, 7});
///     Loss loss = model.loss();
///
/// Modifiers of one name share their parameter, or their parameters "name[0]", "name[1]" and so on.
/// All three classes are handles. A call that does not fit the model, such as one with the wrong
/// number of bins, throws ModelError and changes nothing.
class STITCH_API HistFactory {
 public:
  /// Each modifier returns the sample.
  class STITCH_API Sample {
   public:
    /// A free factor, which starts at 1 and is not negative.
    Sample normfactor(const std::string& name) const;
    /// Any function of parameters as a factor, or a vector of them with one for each bin.
    Sample scaled_by(const Quantity& factor) const;
    /// A factor that is measured as 1 +- `error`.
    Sample lumi(double error, const std::string& name = "lumi") const;
    /// A factor that is `low` and `high` where a unit Gaussian parameter is -1 and 1.
    Sample normsys(const std::string& name, double low, double high,
                   Interpolation interpolation = Interpolation::kSmoothExponential) const;
    /// The sample's yields where a unit Gaussian parameter is -1 and 1.
    Sample histosys(const std::string& name, std::vector<double> low, std::vector<double> high,
                    Interpolation interpolation = Interpolation::kSmoothLinear) const;
    /// A free factor for each bin.
    Sample shapefactor(const std::string& name) const;
    /// A factor for each bin, with a Poisson constraint from the yield's absolute error. No other
    /// sample can share it.
    Sample shapesys(const std::string& name, const std::vector<double>& errors) const;
    /// A factor for each bin, with a Gaussian constraint from the absolute errors of all samples of
    /// the channel that share it. In another channel, the name continues with further parameters.
    Sample staterror(const std::string& name, const std::vector<double>& errors) const;

   private:
    friend class HistFactory;
    Sample(std::shared_ptr<detail::HistFactoryState> state, std::size_t channel, std::size_t index)
        : state_(std::move(state)), channel_(channel), index_(index) {}
    std::shared_ptr<detail::HistFactoryState> state_;
    std::size_t channel_;
    std::size_t index_;
  };

  class STITCH_API Channel {
   public:
    /// Adds a sample with one nominal yield per bin.
    Sample sample(std::string name, std::vector<double> yields) const;

   private:
    friend class HistFactory;
    Channel(std::shared_ptr<detail::HistFactoryState> state, std::size_t index)
        : state_(std::move(state)), index_(index) {}
    std::shared_ptr<detail::HistFactoryState> state_;
    std::size_t index_;
  };

  HistFactory();

  /// Adds a channel with one observed count per bin. Counts need not be whole.
  Channel channel(std::string name, std::vector<double> observed) const;

  /// The negative log-likelihood of the model as it is now, with all constraints and constant
  /// terms. A per-bin parameter is fixed, as in pyhf, unless its error and yield are positive.
  [[nodiscard]] Loss loss() const;
  /// The parameter that this model's losses use, to move, limit or fix.
  [[nodiscard]] Parameter parameter(const std::string& name) const;

 private:
  friend class detail::HistFactoryState;
  std::shared_ptr<detail::HistFactoryState> state_;
};

/// One channel of a HistFactory model, for a table or a plot.
struct ChannelYields {
  struct Sample {
    std::string name;
    std::vector<double> expected;
  };
  std::string name;
  /// Bins that have no coordinates lie on an axis from 0 to their number.
  Histogram observed;
  std::vector<Sample> samples;
};

/// The HistFactory channels in `loss`, if any, at the parameters' current values.
[[nodiscard]] STITCH_API std::vector<ChannelYields> channel_yields(const Loss& loss);

}  // namespace stitch::fit
