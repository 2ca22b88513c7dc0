#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/fit/density.h>
#include <stitch/fit/fit_range.h>
#include <stitch/fit/histogram.h>
#include <stitch/ops/sparse.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace stitch::fit {

namespace detail {
class LossState;
}

/// Entry (rows[k], columns[k]) of a square matrix with `size` rows is values[k]. All others are
/// zero. Each is listed once, row by row, with rising columns.
struct SparseHessian {
  std::size_t size = 0;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  std::vector<double> values;
};

/// A handle to a function of parameters that a fit minimises. It is on the scale of a negative
/// log-likelihood: a rise of 1/2 marks one standard deviation.
///
/// It stitches its models into a graph of its own at the first use, and again after a range or a
/// density has changed. New values, limits and data need no new graph.
class STITCH_API Loss {
 public:
  /// All that it depends on, free or fixed, in the order of first use. Throws ModelError if two
  /// have one name.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// The sum of the weights of the events, or of the counts of the bins, that lie in range.
  [[nodiscard]] double event_count() const;

  /// At the parameters' current values. It is infinite or NaN where a density is not positive.
  [[nodiscard]] double value(const SessionOptions& options = {}) const;
  /// Exact derivatives in the free parameters, in the order of `parameters()`. The Hessian comes
  /// row by row.
  [[nodiscard]] std::vector<double> gradient(const SessionOptions& options = {}) const;
  [[nodiscard]] std::vector<double> hessian(const SessionOptions& options = {}) const;
  /// The entries of the Hessian that can be other than zero, for losses with many parameters.
  [[nodiscard]] SparseHessian sparse_hessian(Triangles triangles = Triangles::kBoth,
                                             const SessionOptions& options = {}) const;

  /// Replaces the data, also in sums that hold this loss. Throws ModelError unless exactly one part
  /// of the loss takes such data, and DataError if they do not fit it.
  void set_data(const Dataset& data) const;
  void set_data(const Histogram& data) const;

  /// A simultaneous fit is the sum of its channels' losses, and of any constraints.
  friend Loss operator+(const Loss& a, const Loss& b) { return add(a, b); }
  friend Loss& operator+=(Loss& a, const Loss& b) { return a = add(a, b); }

 private:
  friend struct detail::Access;
  explicit Loss(std::shared_ptr<detail::LossState> state) : state_(std::move(state)) {}
  static Loss add(const Loss& a, const Loss& b);
  std::shared_ptr<detail::LossState> state_;
};

/// -sum of w log p(x) over the events that lie in range. An extended model, which expects N events,
/// adds N - W log N, where W sums the weights w. Throws DataError if a column is missing.
[[nodiscard]] STITCH_API Loss unbinned_nll(const Density& model, const Dataset& data);
/// The same for the events in a fit range, where p is normalised. An extended model expects N times
/// the probability of the range there. The loss keeps no other events, also after `set_data`.
///
/// A range of a condition only selects events, and yields then count those. Throws ModelError if
/// the model is extended and the probability of the range depends on a condition.
[[nodiscard]] STITCH_API Loss unbinned_nll(const Density& model, const Dataset& data,
                                           const FitRange& range);

/// How a binned loss gets a bin's probability.
enum class BinRule : std::uint8_t {
  kIntegral,  ///< The density's integral over the bin.
  kCentre,    ///< The density at its centre, as in RooFit. It biases peaks that span few bins.
};

/// The sum of nu - n log nu over the bins, where nu is the expected count; for a model that is not
/// extended, of -n log(probability). Bins beyond the observables' ranges are left out.
///
/// With kCentre it equals `unbinned_nll` of one event per bin, weighted by the count.
/// Throws DataError unless there is an axis per observable, and the bins tile its ranges.
[[nodiscard]] STITCH_API Loss binned_nll(const Density& model, const Histogram& data,
                                         BinRule rule = BinRule::kIntegral);
/// The same for the bins in a fit range. Throws DataError if that ends inside a bin.
[[nodiscard]] STITCH_API Loss binned_nll(const Density& model, const Histogram& data,
                                         const FitRange& range, BinRule rule = BinRule::kIntegral);

/// Half of chi-squared: the sum of ((y - curve) / error)^2 / 2 over the rows that lie in range.
/// `curve` is a function of observables and parameters; `error` is a number, a column or a
/// function.
[[nodiscard]] STITCH_API Loss least_squares(const Quantity& curve, const Dataset& data,
                                            const Observable& y, const Quantity& error = 1.0);

/// Any function of parameters as a loss. With `derived`, it may be any scalar node.
[[nodiscard]] STITCH_API Loss custom_loss(const Quantity& nll);

}  // namespace stitch::fit
