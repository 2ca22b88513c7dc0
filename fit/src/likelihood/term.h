#pragma once

#include <stitch/executor/session.h>
#include <stitch/fit/blinding.h>
#include <stitch/fit/loss.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fit/src/likelihood/reducer.h"
#include "fit/src/model/random.h"
#include "fit/src/model/stitcher.h"

// A loss is a sum of terms: channels, constraints, a HistFactory model. A Term is the recipe, and
// a StitchedTerm its nodes in the graph of one loss, which give its value and simulation.

namespace stitch::fit {

namespace hist {
struct Spec;
}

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
  /// Set if the arrays hold only a part of the events: where it lies among all. The counts and the
  /// flag above cover all parts, and `reducer` adds up what is computed from each.
  std::optional<detail::Run> part;
  Reducer reducer;

  [[nodiscard]] detail::Run rows() const {
    const std::size_t size = arrays.empty() ? 0 : arrays[0].size();
    return part.value_or(detail::Run{0, size, size});
  }
  /// The sum of the squared weights over that of their magnitudes; 1 without weights.
  [[nodiscard]] double typical_weight() const;
};

/// The data of a loss, with the measured values of its constraints: one entry per term.
using LossData = std::vector<TermData>;

double event_count_of(const LossData& data);
/// Whether the covariance is H^-1 C H^-1 rather than H^-1.
bool is_weighted(const LossData& data);
/// Twice the rise of the loss over one standard error: the least typical weight of any term.
double unit_of(const LossData& data);
/// The sum of the squared weights over that of the weights, in the terms that have any; else 1.
double variance_scale_of(const LossData& data);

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
  double fraction = 0;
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

enum class TermType : std::uint8_t { kDensity, kLeastSquares, kConstraint, kHistFactory, kCustom };

/// The call that made a term. Fields that it does not take are empty.
struct TermDescription {
  /// The name of the public function, for messages and files: "unbinned_nll",
  /// "gaussian_constraint".
  std::string kind;
  TermType type = TermType::kDensity;
  std::optional<Density> density;
  std::optional<Dataset> dataset;
  std::optional<Histogram> histogram;
  BinRule rule = BinRule::kIntegral;
  /// That function's quantities and observables, in its order.
  std::vector<Quantity> quantities;
  std::vector<double> measured;
  /// Of Gaussian constraints, also of a single one, and of a log-normal one's logarithm.
  std::vector<double> covariance;
  std::shared_ptr<const hist::Spec> histfactory;
  /// Whether `with_data` made it. The fields for data are then empty, whatever its type.
  bool has_replaced_data = false;
  /// A term keeps no events beyond it, and no counts.
  FitRange range;
};

/// Its quantities, and the arguments of its density.
std::vector<Quantity> quantities_of(const TermDescription& description);

/// A term's nodes in the graph of one loss. Threads share it, each with a session of its own.
///
/// Functions that take a session find its variables set to the parameter values in question, and
/// its inputs bound to `data`. They may run it, but change no variable or binding.
class StitchedTerm {
 public:
  /// Draws toy data. One thread uses it, and it may outlive the session's parameter values.
  using Generator = std::function<TermData(Random&)>;
  using Variance = std::function<double(const Parameter&)>;

  virtual ~StitchedTerm() = default;

  /// A scalar.
  Value nll;
  /// The placeholders that take the term's data.
  std::vector<Value> inputs;
  /// A vector, set if `nll` is half the sum of its squares.
  Value residuals;
  /// Whether its density takes conditions from the events.
  bool is_conditional = false;

  /// A term may have other nodes for some data, such as those with weights. For a part of the
  /// events it gives that part of the sum, which is empty if there is none.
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
  /// `variance` gives the diagonal of the loss's inverse Hessian, or 0 where that is not known.
  [[nodiscard]] virtual std::vector<ParameterValue> second_minima(
      Session& /*session*/, const Variance& /*variance*/) const {
    return {};
  }

  /// Empty if no fit of the term is perfect. By default, that of `residuals`.
  [[nodiscard]] virtual std::optional<Deviance> deviance(Session& session,
                                                         const TermData& data) const;

  /// A vector over events or bins and a vector of their sums of squared weights, such that the
  /// term's part of the sandwich matrix is the sum of variance * g g^T, with g the gradient of the
  /// score. Without them, or for data that are not weighted, that part is the term's Hessian.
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
  /// What a kind of term makes of its description.
  struct Rules {
    std::function<std::unique_ptr<StitchedTerm>(Stitcher&, const TermDescription&)> stitch;
    /// The real data, for the inputs that `stitch` makes.
    std::function<TermData(const TermDescription&)> observe;
    /// If it is set, it throws unless the data suit the model.
    std::function<void(const TermDescription&)> check;
  };
  Term(TermDescription description, Rules rules) : rules_(std::move(rules)) {
    set_data(std::move(description));
  }

  /// The loss watches the density and quantities named here, and stitches anew when they change.
  [[nodiscard]] const TermDescription& description() const { return description_; }
  [[nodiscard]] auto stitch(Stitcher& stitcher) const {
    const ShowBlinded true_values;
    return rules_.stitch(stitcher, description_);
  }
  [[nodiscard]] TermData observed() const { return rules_.observe(description_); }

  /// Takes a description that differs at most in its data. Throws if those do not suit the model.
  void set_data(TermDescription changed);
  /// Rises when `observed` has changed.
  [[nodiscard]] std::uint64_t data_version() const { return data_version_; }

 private:
  Rules rules_;
  TermDescription description_;
  std::uint64_t data_version_ = 0;
};

using Terms = std::vector<std::shared_ptr<Term>>;

Loss loss_of(Terms terms);
const Terms& terms_of(const Loss& loss);
/// The loss of one new term, whose nodes are made by the StitchedTerm `Stitched`.
template <class Stitched>
Loss make_loss(TermDescription description, TermData (*observe)(const TermDescription&),
               std::function<void(const TermDescription&)> check = {}) {
  const auto stitch = [](Stitcher& stitcher, const TermDescription& own) {
    return std::make_unique<Stitched>(stitcher, own);
  };
  return loss_of({std::make_shared<Term>(std::move(description),
                                         Term::Rules{stitch, observe, std::move(check)})});
}
/// The model of `term`, with other data and another name.
std::shared_ptr<Term> with_data(const std::shared_ptr<Term>& term, TermData data, std::string kind);

inline bool is_custom(const std::shared_ptr<Term>& term) {
  return term->description().type == TermType::kCustom;
}

}  // namespace stitch::fit
