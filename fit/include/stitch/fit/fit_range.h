#pragma once

#include <stitch/fit/density.h>
#include <stitch/fit/histogram.h>

#include <map>
#include <string>
#include <vector>

namespace stitch::fit {

/// The part of the data that a fit takes, such as side bands: a union of intervals for each of some
/// observables, by name. The observables' own ranges go on defining fractions and yields.
///
///     Loss loss = unbinned_nll(model, data, FitRange::excluding(m, {120, 130}));
///
/// It is a value, and never changes. Intervals hold their ends.
class STITCH_API FitRange {
 public:
  using Intervals = std::map<std::string, std::vector<Range>>;

  /// Everything.
  FitRange() = default;
  /// Intervals may overlap, and may be single values. Throws ModelError if there are none for a
  /// name, or if one has its ends in falling order.
  explicit FitRange(Intervals intervals);
  FitRange(const Observable& observable, std::vector<Range> intervals);
  /// All but what lies between the ends of `window`.
  [[nodiscard]] static FitRange excluding(const Observable& observable, Range window);
  /// Only these values of a category or a count.
  [[nodiscard]] static FitRange states(const Observable& observable,
                                       const std::vector<double>& values);

  /// What lies in both. Throws ModelError if that is nothing.
  friend FitRange operator&(const FitRange& a, const FitRange& b) { return intersect(a, b); }
  bool operator==(const FitRange&) const = default;

  [[nodiscard]] bool is_everything() const { return intervals_.empty(); }
  /// For each name they rise, and do not touch.
  [[nodiscard]] const Intervals& intervals() const { return intervals_; }
  /// Whether the observable of that name may have this value.
  [[nodiscard]] bool contains(const std::string& name, double value) const;
  /// What it leaves of the observable's own ranges, which may be nothing.
  [[nodiscard]] std::vector<Range> ranges_of(const Observable& observable) const;

  /// The events in it. Throws DataError if a column is missing.
  [[nodiscard]] Dataset select(const Dataset& events) const;
  /// The same bins, with those emptied whose centres are not in it. Throws DataError if an axis is
  /// missing.
  [[nodiscard]] Histogram select(const Histogram& histogram) const;

 private:
  static FitRange intersect(const FitRange& a, const FitRange& b);
  Intervals intervals_;
};

/// Such as "m in [100, 120] or [130, 160], and q in 1".
[[nodiscard]] STITCH_API std::string to_string(const FitRange& range);

/// The probability that an event of `density` lies in `range`, as a function of the parameters.
/// Times a yield, it is the number of events there, whose error `propagate` gives.
///
/// Throws ModelError if `range` names anything but observables of the density, or if the
/// probability depends on a condition.
[[nodiscard]] STITCH_API Quantity fraction_in(const Density& density, const FitRange& range);

}  // namespace stitch::fit
