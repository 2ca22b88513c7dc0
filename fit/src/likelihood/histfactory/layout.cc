#include "fit/src/likelihood/histfactory/layout.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit::hist {
namespace {

Index add_factor(Layout& layout, double offset, Link link) {
  layout.factors.push_back({offset, link, {}});
  return std::ssize(layout.factors) - 1;
}

// Turns the variations of one number, a sample's scale or a cell's yield, into factors.
class VariedNumber {
 public:
  VariedNumber(Layout& layout, double nominal, bool is_clipped, std::vector<Index>& factors)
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
    const auto enter = [&](Curve curve, CurveEnds ends, Index factor) {
      layout_.entries.push_back({curve, ends, variation.input, factor});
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
  Index own(double offset, Link link) {
    return factors_.emplace_back(add_factor(layout_, offset, link));
  }
  Index sum() { return sum_ != Layout::kOne ? sum_ : sum_ = own(nominal_, link_); }
  Index product() {
    return product_ != Layout::kOne ? product_ : product_ = own(0, Link::kExponential);
  }

  Layout& layout_;
  double nominal_;
  Link link_;
  std::vector<Index>& factors_;
  Index sum_ = Layout::kOne;
  Index product_ = Layout::kOne;
};

// Inputs are multiplied as they are, never through logarithms, so they may be zero or negative.
Index input_factor(Layout& layout, std::vector<Index>& factor_of, Input input) {
  if (factor_of[input] == Layout::kOne) {
    factor_of[input] = add_factor(layout, 0, Link::kIdentity);
    layout.entries.push_back({Curve::kSmoothLine, {-1, 1}, input, factor_of[input]});
  }
  return factor_of[input];
}

void add_sample(Layout& layout, std::vector<Index>& factor_of, const Sample& sample) {
  std::vector<Index> shared;
  VariedNumber scale(layout, 1, sample.is_clipped, shared);
  for (const Variation& variation : sample.norm_variations) scale.add(variation, 0);
  for (const Input input : sample.factors) shared.push_back(input_factor(layout, factor_of, input));

  const bool is_clipped = sample.is_clipped && !sample.shape_variations.empty();
  for (std::size_t bin = 0; bin < sample.nominal.size(); ++bin) {
    Cell cell{layout.bin_count + static_cast<Index>(bin), shared};
    VariedNumber yield(layout, sample.nominal[bin], is_clipped, cell.factors);
    for (const Variation& variation : sample.shape_variations) yield.add(variation, bin);
    for (const std::vector<Input>& inputs : sample.bin_factors) {
      cell.factors.push_back(input_factor(layout, factor_of, inputs[bin]));
    }
    layout.cells.push_back(std::move(cell));
  }
}

// Neighbours that add to the same factor would each wait for the last one's store. A stride
// within blocks separates them, and keeps memory accesses close.
void order_entries(Layout& layout) {
  constexpr std::size_t kBlock = 4096;
  constexpr std::size_t kStride = 1565;
  std::vector<Entry> ordered;
  ordered.reserve(layout.entries.size());
  for (std::size_t start = 0; start < layout.entries.size(); start += kBlock) {
    for (std::size_t step = 0; step < kBlock; ++step) {
      const std::size_t i = start + (step * kStride % kBlock);
      if (i < layout.entries.size()) ordered.push_back(layout.entries[i]);
    }
  }
  std::ranges::stable_sort(ordered, {}, &Entry::curve);
  for (Index i = 0; i < std::ssize(ordered); ++i) {
    layout.factors[ordered[i].factor].entries.push_back(i);
  }
  layout.entries = std::move(ordered);
}

}  // namespace

Layout::Layout(const Spec& spec) : input_count(std::ssize(spec.inputs)) {
  add_factor(*this, 1, Link::kIdentity);
  std::vector<Index> factor_of(spec.inputs.size(), kOne);
  for (const Channel& channel : spec.channels) {
    for (const Sample& sample : channel.samples) add_sample(*this, factor_of, sample);
    bin_count += channel_sizes.emplace_back(std::ssize(channel.observed.counts()));
  }
  order_entries(*this);
}

}  // namespace stitch::fit::hist
