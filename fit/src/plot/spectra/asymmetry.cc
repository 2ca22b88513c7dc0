#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>

#include "fit/src/plot/spectra/comparison.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

double bins_for_asymmetry(double events) { return std::clamp(0.25 * std::sqrt(events), 5.0, 30.0); }

double asymmetry_of(double plus, double minus) {
  return plus + minus > 0 ? (plus - minus) / (plus + minus) : NAN;
}

std::array<double, 2> compared_states(const Observable& category, const SpectrumOptions& options) {
  if (options.states) {
    if ((*options.states)[0] != (*options.states)[1]) return *options.states;
    throw ModelError("an asymmetry needs two different states");
  }
  if (category.states().size() == 2) return {category.upper(), category.lower()};
  if (category.contains(1) && category.contains(-1)) return {1, -1};
  throw ModelError(fmt::format("'{}' has {} states; give the two `states` of the asymmetry",
                               category.name(), category.states().size()));
}

// Wilson's 68 % interval, which has a length even if one state has no events.
Range wilson_interval(double asymmetry, double count) {
  const double reach = std::sqrt(1 + count * std::max(1 - asymmetry * asymmetry, 0.0));
  return {std::min((count * asymmetry - reach) / (count + 1), asymmetry),
          std::max((count * asymmetry + reach) / (count + 1), asymmetry)};
}

void add_bin(Spectrum& spectrum, const BinContents& plus, const BinContents& minus,
             std::size_t bin) {
  const double a = plus.counts[bin];
  const double b = minus.counts[bin];
  const double value = asymmetry_of(a, b);
  const double share = (1 + spectrum.expected[bin]) / 2;
  const double excess = a - share * (a + b);
  Range interval = wilson_interval(value, a + b);
  double pull = NAN;
  if (plus.variances.empty()) {
    const auto term = [&](double count, double probability) {
      return count == 0 ? 0 : count * std::log(count / (probability * (a + b)));
    };
    pull =
        std::copysign(std::sqrt(std::max(2 * (term(a, share) + term(b, 1 - share)), 0.0)), excess);
  } else {
    const double va = plus.variances[bin];
    const double vb = minus.variances[bin];
    const double error = 2 * std::sqrt(b * b * va + a * a * vb) / ((a + b) * (a + b));
    interval = error > 0 ? Range{value - error, value + error}
                         : wilson_interval(value, (a + b) * (a + b) / (va + vb));
    pull = excess / std::sqrt((1 - share) * (1 - share) * va + share * share * vb);
  }
  spectrum.counts[bin] = value;
  spectrum.lower[bin] = interval.lower;
  spectrum.upper[bin] = interval.upper;
  spectrum.pulls[bin] = std::isnan(value) ? NAN : pull;
}

// The points of thin bins scatter widely, and must not flatten the others. Of their error bars only
// the near end need show.
Range asymmetry_limits(const Spectrum& spectrum) {
  double reach = 0;
  for (const double value : spectrum.curves[0].values) reach = std::fmax(reach, std::abs(value));
  double shortest = kInfinity;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    shortest = std::fmin(shortest, spectrum.upper[bin] - spectrum.lower[bin]);
  }
  const double longest = std::max(2 * reach, 4 * shortest);
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    const Range bar{spectrum.lower[bin], spectrum.upper[bin]};
    const bool is_whole = bar.upper - bar.lower <= longest;
    reach = std::fmax(reach,
                      is_whole ? std::max(-bar.lower, bar.upper) : std::max(bar.lower, -bar.upper));
  }
  reach = std::isinf(shortest) ? 1.1 : 1.1 * std::min(reach, 1.5);
  return {-reach, reach};
}

Spectrum asymmetry_along(const Selection& plus, const Selection& minus, const Binning& axis) {
  Spectrum spectrum = projected(plus, axis, 1);
  const Spectrum other = projected(minus, axis, 1);
  std::vector<double>& curve = spectrum.curves[0].values;
  std::ranges::transform(curve, other.curves[0].values, curve.begin(), asymmetry_of);
  std::ranges::transform(spectrum.expected, other.expected, spectrum.expected.begin(),
                         asymmetry_of);
  const BinContents first = contents_of(plus, {axis});
  const BinContents second = contents_of(minus, {axis});
  for (std::size_t bin = 0; bin < axis.size(); ++bin) add_bin(spectrum, first, second, bin);
  spectrum.scales.assign(axis.size(), 1);
  spectrum.linear_limits = spectrum.logarithmic_limits = asymmetry_limits(spectrum);
  return spectrum;
}

}  // namespace

std::vector<Spectrum> asymmetry_spectra(const ModelChannel& channel, const Observable& category,
                                        const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  const Observable tag = category_of(channel.density, category.name());
  const auto [plus, minus] = compared_states(tag, options);
  const std::string y_title = fmt::format(
      "asymmetry, {} vs {}", state_title(tag, state_of(tag, plus)), state_of(tag, minus).label);
  std::vector<Spectrum> spectra;
  for (const Selection& selection : selections_of(channel, options, tag.name())) {
    if (!selection.cut.contains(tag.name(), plus) || !selection.cut.contains(tag.name(), minus)) {
      throw ModelError(fmt::format(
          "an asymmetry needs both states of '{}'; do not cut or split by it", tag.name()));
    }
    Selection both = selection;
    both.cut = both.cut & FitRange::states(tag, {plus, minus});
    for (const Observable& x : selection.shown) {
      if (x.name() == tag.name() || (x.is_category() && options.observables.empty())) continue;
      spectra.push_back(asymmetry_along(selection.of_state(tag, plus),
                                        selection.of_state(tag, minus),
                                        binning_of(both, x, options.bins, bins_for_asymmetry)));
      spectra.back().y_title = y_title;
    }
    if (spectra.empty()) throw ModelError("an asymmetry needs an axis; name it in `observables`");
  }
  return spectra;
}

}  // namespace stitch::fit
