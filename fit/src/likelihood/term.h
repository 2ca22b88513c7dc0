#pragma once

#include <stitch/executor/session.h>
#include <stitch/fit/loss.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fit/src/data/shares.h"
#include "fit/src/model/random.h"
#include "fit/src/model/stitcher.h"

// A loss is a sum of terms: channels, constraints, a HistFactory model.

namespace stitch::fit {

/// The events that this rank has of a term's.
struct Share {
  Communicator ranks;
  detail::Run rows;
};

/// The data of one term, observed or simulated.
struct TermData {
  /// One per input of the stitched term.
  std::vector<Array> arrays;
  /// The sum of the weights or counts; 0 for a constraint.
  double event_count = 0;
  /// Whether events have weights that call for the sandwich correction. Asimov data do not.
  bool is_weighted = false;
  /// Keeps the memory of views alive.
  std::shared_ptr<const void> owner;
  /// If it is weighted, the sums of the weights' magnitudes and of their squares.
  std::array<double, 2> weight_sums{};
  /// Set if the arrays hold only this rank's events. The counts and the flag above cover all ranks.
  std::optional<Share> share;

  /// Where the arrays' rows lie among all.
  [[nodiscard]] detail::Run rows() const {
    return share ? share->rows : detail::Run{0, arrays[0].size(), arrays[0].size()};
  }
};

/// Twice the log-likelihood ratio of a perfect fit to a model's, over independent measurements.
struct Deviance {
  double chi_squared = 0;
  std::int64_t measurements = 0;

  void add_pull(double pull);
  /// A count of 0 where none is expected measures nothing.
  void add_count(double count, double mean);
};

/// Where a density is negative.
struct NegativePart {
  std::string density;
  /// Of its lowest value, such as "x = 1.5".
  std::string place;
  /// Of the integral of the density's magnitude.
  double share = 0;
  /// Whether it is large enough to bias a fit.
  bool matters = false;
};

struct ParameterValue {
  Parameter parameter;
  double value = 0;
};

/// What a model expects of the events that a term counts. Up to a constant, their part of the loss
/// is total - sum(counts * log(rates)).
struct EventRates {
  /// The count in each bin, or the weight of each event.
  std::vector<double> counts;
  std::vector<double> rates;
  /// Empty unless the model predicts the number of events.
  std::optional<double> total;
};

/// The call that made a term. Fields that it does not take are empty.
struct TermDescription {
  /// The name of the public function: "unbinned_nll", "gaussian_constraint".
  std::string kind;
  std::optional<Density> density;
  std::optional<Dataset> dataset;
  std::optional<Histogram> histogram;
  BinRule rule = BinRule::kIntegral;
  /// That function's quantities and observables, in its order.
  std::vector<Quantity> quantities;
  std::vector<double> measured;
  /// Of Gaussian constraints, also of a single one, and of a log-normal one's logarithm.
  std::vector<double> covariance;
};

/// Its quantities, and the arguments of its density.
std::vector<Quantity> quantities_of(const TermDescription& description);

/// A term's nodes in the graph of one loss. Threads share it, each with a session of its own.
///
/// Functions that take a session find its variables set to the parameter values in question, and
/// its inputs bound to `data`. They may run it, but change no variable or binding.
class StitchedTerm {
 public:
  /// Derivatives in the parameters of `block`, a result of `Stitcher::vector`: [n] and [n, n].
  struct Derivatives {
    Stitcher::Block block;
    Value gradient;
    Value hessian;
  };
  /// Draws toy data. One thread uses it, and it may outlive the session's parameter values.
  using Generator = std::function<TermData(Random&)>;

  virtual ~StitchedTerm() = default;

  /// A scalar.
  Value nll;
  /// The placeholders that take the term's data.
  std::vector<Value> inputs;
  /// Set by a term that takes all its parameters from one vector. Other terms take them as scalars,
  /// and the loss differentiates `nll`.
  std::optional<Derivatives> derivatives;
  /// A vector, set if `nll` is half the sum of its squares.
  Value residuals;

  /// A term may have other nodes for some data, such as those with weights. For a share, it gives
  /// this rank's part of the sum, which is empty if there is none.
  [[nodiscard]] virtual const Value& nll_for(const TermData& /*data*/) const { return nll; }

  /// Prepares toys at the session's parameter values. `observed` gives what the model does not
  /// predict, such as the number of events.
  [[nodiscard]] virtual Generator generator(Session& session, const TermData& observed) const = 0;
  /// The data that the session's parameter values predict, free of fluctuations.
  [[nodiscard]] virtual TermData asimov(Session& session, const TermData& observed) const = 0;
  /// Set if `generator` does not draw with the probability exp(-nll): what to add to `nll` for
  /// that.
  Value toy_correction;
  /// For Asimov data. Empty if the term counts no events.
  [[nodiscard]] virtual EventRates event_rates(Session& /*session*/,
                                               const TermData& /*data*/) const {
    return {};
  }
  /// Why `nll` is not finite, such as "bin 2 of 'signal' holds 1 event, but none is expected".
  [[nodiscard]] virtual std::string explain_non_finite(Session& session,
                                                       const TermData& data) const = 0;

  /// A negative part of the term's density, which `nll` does not show.
  [[nodiscard]] virtual std::optional<NegativePart> negative_part(Session& /*session*/,
                                                                  const TermData& /*data*/) const {
    return std::nullopt;
  }
  /// `data` with a logarithmic barrier against a negative density or yield: further events of that
  /// total `weight`, spread over where the model is positive now. Empty if the term counts none.
  [[nodiscard]] virtual std::optional<TermData> with_barrier(Session& /*session*/,
                                                             const TermData& /*data*/,
                                                             double /*weight*/) const {
    return std::nullopt;
  }
  /// At a minimum: other values, each for one parameter, near which there may be a lower one.
  [[nodiscard]] virtual std::vector<ParameterValue> second_minima(Session& /*session*/) const {
    return {};
  }

  /// Empty if no fit of the term is perfect. By default, that of `residuals`.
  [[nodiscard]] virtual std::optional<Deviance> deviance(Session& session,
                                                         const TermData& data) const;

  /// A vector over events or bins and a vector of their sums of squared weights, such that the
  /// term's share of the sandwich matrix is the sum of variance * g g^T, with g the gradient of the
  /// score. Without them, or for data that are not weighted, the share is the term's Hessian.
  Value scores;
  Value variances;

  /// Every `stride`-th event, scaled up to stand for all. Empty if the term has no such form.
  [[nodiscard]] virtual std::optional<TermData> subsample(const TermData& /*data*/,
                                                          std::size_t /*stride*/) const {
    return std::nullopt;
  }
};

/// For `with_barrier`: adds `weight` in all, evenly, to the counts of the bins with a positive
/// mean.
void spread_over_bins(double weight, std::span<const double> means, std::vector<double>& counts);

/// A recipe for one summand of a loss. Sums of losses share it.
class Term {
 public:
  virtual ~Term() = default;

  /// The loss watches the density and quantities named here, and stitches anew when they change.
  [[nodiscard]] virtual const TermDescription& description() const = 0;
  /// By default those of the description's density and quantities.
  [[nodiscard]] virtual std::vector<Parameter> parameters() const;

  [[nodiscard]] virtual std::unique_ptr<StitchedTerm> stitch(Stitcher& stitcher) const = 0;
  /// The real data, for the inputs that `stitch` makes.
  [[nodiscard]] virtual TermData observed() const = 0;

  /// For terms whose description has a dataset or a histogram.
  virtual void set_data(const Dataset& data);
  virtual void set_data(const Histogram& data);
  /// Rises when `observed` has changed, and when `stitch` would make other nodes.
  std::uint64_t data_version = 0;
  std::uint64_t structure_version = 0;
};

Loss make_loss(std::shared_ptr<Term> term);
const std::vector<std::shared_ptr<Term>>& terms_of(const Loss& loss);

}  // namespace stitch::fit
