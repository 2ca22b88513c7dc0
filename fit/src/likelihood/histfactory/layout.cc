#include "fit/src/likelihood/histfactory/layout.h"

#include <cmath>
#include <optional>

namespace stitch::fit::hist {
namespace {

// Turns the variations of one number, a sample's scale or a cell's yield, into factors.
class VariedNumber {
 public:
  VariedNumber(Layout& layout, double nominal, bool is_clipped, std::vector<Factor>& factors)
      : layout_(layout),
        nominal_(nominal),
        link_(is_clipped ? Link::kClippedAtZero : Link::kIdentity),
        factors_(factors) {
    if (nominal != 1) sum();
  }

  void add(const Variation& variation, std::size_t bin) {
    const double low = variation.low[bin];
    const double high = variation.high[bin];
    if (low == nominal_ && high == nominal_) return;
    const CurveEnds ratios{low / nominal_, high / nominal_};
    const auto enter = [&](Curve curve, CurveEnds ends, Factor factor) {
      layout_.sums[factor.group].entries[curve].push_back({ends, variation.input, factor.index});
    };
    const auto shift = [&](Curve curve) {
      if (variation.is_factor)
        return enter(curve, {ratios.low - 1, ratios.high - 1}, own(1, link_));
      enter(curve, {low - nominal_, high - nominal_}, sum());
    };
    switch (variation.interpolation) {
      case Interpolation::kLinear:
        return shift(Curve::kBrokenLine);
      case Interpolation::kQuadratic:
        return shift(Curve::kParabola);
      case Interpolation::kSmoothLinear:
      case Interpolation::kSmoothLinearFactor:
        return shift(Curve::kSmoothLine);
      case Interpolation::kExponential:
        return enter(Curve::kBrokenLine, {std::log(ratios.low), std::log(ratios.high)}, product());
      case Interpolation::kSmoothExponential:
        if (has_logarithm(ratios)) return enter(Curve::kLogSmoothExponential, ratios, product());
        return enter(Curve::kSmoothExponential, ratios, own(0, link_));
    }
  }

 private:
  Factor own(double offset, Link link) {
    std::vector<double>& offsets = layout_.sums[static_cast<std::size_t>(link)].offsets;
    offsets.push_back(offset);
    return factors_.emplace_back(static_cast<std::size_t>(link), std::ssize(offsets) - 1);
  }
  Factor sum() { return sum_ ? *sum_ : sum_.emplace(own(nominal_, link_)); }
  Factor product() { return product_ ? *product_ : product_.emplace(own(0, Link::kExponential)); }

  Layout& layout_;
  double nominal_;
  Link link_;
  std::vector<Factor>& factors_;
  std::optional<Factor> sum_;
  std::optional<Factor> product_;
};

// With a single 1, a gradient's additions to it would each wait for the last.
constexpr Index kOnes = 8;

void add_cell(Layout& layout, Index bin, const std::vector<Factor>& factors) {
  layout.bins.push_back(bin);
  if (layout.factors.size() < factors.size()) layout.factors.resize(factors.size());
  for (std::size_t i = 0; i < layout.factors.size(); ++i) {
    std::vector<Factor>& layer = layout.factors[i];
    while (layer.size() < layout.bins.size()) layer.push_back({0, std::ssize(layer) % kOnes});
    if (i < factors.size()) layer.back() = factors[i];
  }
}

// Inputs are multiplied as they are, never through logarithms, so they may be zero or negative.
void add_sample(Layout& layout, const Sample& sample) {
  std::vector<Factor> shared;
  VariedNumber scale(layout, 1, sample.is_clipped, shared);
  for (const Variation& variation : sample.norm_variations) scale.add(variation, 0);
  for (const Input input : sample.factors) shared.push_back({kLinkCount, input});

  const bool is_clipped = sample.is_clipped && !sample.shape_variations.empty();
  std::vector<Factor> factors;
  for (std::size_t bin = 0; bin < sample.nominal.size(); ++bin) {
    factors = shared;
    VariedNumber yield(layout, sample.nominal[bin], is_clipped, factors);
    for (const Variation& variation : sample.shape_variations) yield.add(variation, bin);
    for (const std::vector<Input>& inputs : sample.bin_factors)
      factors.push_back({kLinkCount, inputs[bin]});
    add_cell(layout, layout.bin_count + static_cast<Index>(bin), factors);
  }
}

}  // namespace

Layout::Layout(const Spec& spec) : input_count(std::ssize(spec.inputs)), factors(1) {
  sums[0].offsets.assign(kOnes, 1);
  for (const Channel& channel : spec.channels) {
    for (const Sample& sample : channel.samples) add_sample(*this, sample);
    bin_count += std::ssize(channel.observed.counts());
  }
}

}  // namespace stitch::fit::hist
