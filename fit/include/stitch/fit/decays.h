#pragma once

#include <stitch/fit/density.h>
#include <stitch/fit/splines.h>

#include <optional>
#include <vector>

// Decay times of mesons that mix. Densities, normalisations and bins are all in closed form.

namespace stitch::fit {

/// The error of a measured time, as a sum of Gaussians. Without any, times are exact.
struct Resolution {
  /// Standard deviations, such as scale * error for an error that each event has.
  std::vector<Quantity> widths;
  /// One fewer than widths. The last Gaussian takes what is left.
  std::vector<Quantity> fractions;
  /// The means of the measured less the true time: none, one for all, or one for each.
  std::vector<Quantity> biases;
};

struct DecayOptions {
  /// The frequency of mixing, and the light state's decay rate less the heavy one's. The density is
  /// undefined unless |delta_gamma| < 2 / lifetime.
  Quantity delta_m = 0.0;
  Quantity delta_gamma = 0.0;
  Resolution resolution;
  /// A factor in the measured time. It must be a spline of `t` itself.
  std::optional<Spline> acceptance;
  /// Whether the true time can be negative, as the difference of two times is at a B factory.
  bool two_sided = false;
  /// Categories that are given with each event, and not predicted.
  std::vector<Observable> conditions;
};

/// The coefficients of cosh(delta_gamma t / 2), sinh(delta_gamma t / 2), cos(delta_m t) and
/// sin(delta_m t).
struct DecayTerms {
  Quantity cosh = 1.0;
  Quantity sinh = 0.0;
  Quantity cos = 0.0;
  Quantity sin = 0.0;
};

/// exp(-|t| / lifetime) times the sum of the terms, convolved with the resolution and multiplied by
/// the acceptance. It is RooBDecay.
///
/// It is a density of `t` and of each Category that only the terms depend on, unless that is among
/// the options' conditions. All other observables are conditions. Terms that are zero, or that
/// plain arithmetic cancels in the sum over the categories, are not computed.
///
/// Throws ModelError if another argument depends on `t`, or the resolution's lists do not match.
[[nodiscard]] STITCH_API Density oscillating_decay(const Observable& t, const Quantity& lifetime,
                                                   const DecayTerms& terms,
                                                   const DecayOptions& options = {});

/// One source of knowledge about the flavour f = +1 or -1 that a meson had at t = 0.
struct Tagger {
  /// A Category, or a function of one such as -q. It is the guess of f, or 0 if there is none.
  Quantity tag;
  /// The probability that a guess is wrong is mistag + f * mistag_difference / 2. Either may depend
  /// on an estimate that each event has.
  Quantity mistag = 0.0;
  Quantity mistag_difference = 0.0;
  /// The probability that there is a guess. Give it if, and only if, the tag can be 0 and is no
  /// condition.
  std::optional<Quantity> efficiency;
};

struct Tagging {
  /// They are independent, and each has a Category of its own.
  std::vector<Tagger> taggers;
  /// Mesons are made in proportion to 1 + f * production_asymmetry.
  Quantity production_asymmetry = 0.0;
};

struct CpCoefficients {
  Quantity s = 0.0;
  Quantity c = 0.0;
  Quantity a_delta_gamma = 0.0;
};

/// The decay to a CP eigenstate, with the terms cosh + a_delta_gamma sinh + f (s sin - c cos).
///
/// So f = +1 is an anti-B at t = 0, as when the other meson at a B factory is tagged as a B. If
/// your tags are +1 for a signal B, as LHCb's are, give -q.
[[nodiscard]] STITCH_API Density cp_decay(const Observable& t, const Quantity& lifetime,
                                          const CpCoefficients& coefficients,
                                          const Tagging& tagging, const DecayOptions& options);

/// The decay to a state that shows the meson's flavour, with the terms cosh + f * flavour * cos.
///
/// `flavour` is a Category of +1 and -1, or a function of categories, and equals f if the meson has
/// not mixed. Give the number 1 if the tag itself is +1 for unmixed and -1 for mixed events.
[[nodiscard]] STITCH_API Density mixing_decay(const Observable& t, const Quantity& lifetime,
                                              const Quantity& flavour, const Tagging& tagging,
                                              const DecayOptions& options);

}  // namespace stitch::fit
