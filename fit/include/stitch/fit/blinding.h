#pragma once

#include <stitch/fit/result.h>

#include <string>
#include <string_view>

// Parameters whose fitted values stay hidden until an analysis is final:
//
//     const Blinding blinding{.secret = "a phrase of ours", .scale = 0.1};
//     const BlindParameter tau("tau", 1.5, blinding);
//     const FitResult result = minimize(unbinned_nll(exponential(t, -1 / tau), data));
//     std::cout << result;                            // Lists "tau_blinded".
//     std::cout << unblind(result, "tau", blinding);  // Lists "tau".

namespace stitch::fit {

/// blinded = sign * true + offset. Both follow from these fields and the parameter's name alone,
/// and are the same on every machine and in every release.
struct Blinding {
  std::string secret;
  /// The offset lies between -scale and scale. Take several times the expected error.
  double scale = 0;
  /// Whether the sign may be -1, for a quantity such as an asymmetry.
  bool hides_sign = false;
};

/// The true value of a parameter, for models to use. What fits vary and results list is
/// `blinded()`, an ordinary parameter named NAME_blinded.
///
/// Losses use the true value. Whatever else would compute with it, such as `value`, `propagate`,
/// `Density::pdf` and plots of the model, throws ModelError unless a ShowBlinded lives.
class STITCH_API BlindParameter : public Quantity {
 public:
  /// The blinded value starts at `start`, so the true one starts up to `scale` away from it, or
  /// from its negative. It has no limits, since reaching a known one would show the offset.
  /// Throws ModelError unless there is a secret, and the scale is positive and finite.
  BlindParameter(const std::string& name, double start, const Blinding& blinding);

  [[nodiscard]] Parameter blinded() const;
};

/// While it lives, this thread may evaluate, sample and plot models with their true values. Results
/// and parameters stay blinded.
class STITCH_API ShowBlinded {
 public:
  ShowBlinded();
  ShowBlinded(const ShowBlinded&) = delete;
  ShowBlinded& operator=(const ShowBlinded&) = delete;
  ~ShowBlinded();

 private:
  bool was_shown_;
};

/// The true value for a blinded one of the parameter `name`. Another `blinding` than that of the
/// fit gives a wrong value, which nothing can detect.
[[nodiscard]] STITCH_API double unblind(double value, std::string_view name,
                                        const Blinding& blinding);
/// The result with `name` in place of NAME_blinded, and its true value, interval and correlations.
/// Throws ModelError if it has no such parameter.
[[nodiscard]] STITCH_API FitResult unblind(FitResult result, std::string_view name,
                                           const Blinding& blinding);

}  // namespace stitch::fit
