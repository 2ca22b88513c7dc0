#include <fmt/format.h>
#include <stitch/fit/constraints.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/integration/rules.h"
#include "support/host/float_mode.h"
#include "support/lapack/blas.h"

// Terms without events. Their data are the measured values, in the shape of what they measure. The
// quantities of a description are that and its error, or else all that a covariance correlates.

namespace stitch::fit {
namespace {

/// The lower triangle L with L L^T = covariance, as a full matrix.
std::vector<double> cholesky_root(const std::vector<double>& covariance, std::size_t n) {
  require(std::ranges::all_of(covariance, [](double entry) { return std::isfinite(entry); }),
          "gaussian_constraint: the covariance has an entry that is not finite");
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const double scale = std::sqrt(std::abs(covariance[i * n + i] * covariance[j * n + j]));
      require(std::abs(covariance[i * n + j] - covariance[j * n + i]) <= 1e-9 * scale,
              "gaussian_constraint: the covariance is not symmetric in row {}, column {}", i + 1,
              j + 1);
    }
  }
  std::vector<double> lower = covariance;
  const std::size_t factored = blas::factor_cholesky(lower.data(), n);
  // Rounding can leave a singular matrix a positive pivot of about this relative size.
  const double rounding = 4 * static_cast<double>(n) * std::numeric_limits<double>::epsilon();
  for (std::size_t i = 0; i < n; ++i) {
    const double pivot = lower[i * n + i];
    require(i < factored && pivot * pivot > rounding * covariance[i * n + i],
            "gaussian_constraint: the covariance is not positive definite, from row {} on", i + 1);
    std::fill(&lower[i * n + i] + 1, &lower[i * n] + n, 0.0);
  }
  return lower;
}

Array inverse_of_root(const std::vector<double>& root, std::int64_t n) {
  Array inverse = Array::zeros({n, n});
  const std::span<double> entries = inverse.mutable_values<double>();
  for (std::int64_t i = 0; i < n; ++i) entries[i * n + i] = 1;
  blas::solve_triangle(root.data(), n, {.is_lower = true}, entries.data(), n, n);
  return inverse;
}

Quantity constrained_by(const TermDescription& term) {
  return term.covariance.empty() ? term.quantities[0] : concatenated(term.quantities);
}

bool has_varying_errors(const TermDescription& term) {
  return term.covariance.empty() && term.quantities.size() > 1 &&
         !variables_of({term.quantities[1]}).empty();
}

class StitchedConstraint : public StitchedTerm {
 public:
  StitchedConstraint(Stitcher& stitcher, const TermDescription& description)
      : predicted_(stitcher(constrained_by(description))),
        kind_(description.kind),
        quantities_(description.quantities) {
    if (description.measured.empty()) return;
    inputs.push_back(stitcher.placeholder("measured", predicted_.shape()));
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    return inputs.empty() ? observed : TermData{.arrays = {session.evaluate(predicted_)}};
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& /*data*/) const override {
    const std::vector<double> values = to_vector(session.evaluate(predicted_));
    const auto first_non_finite = [](const std::vector<double>& all) -> std::size_t {
      return std::ranges::find_if_not(all, [](double v) { return std::isfinite(v); }) - all.begin();
    };
    std::size_t i = first_non_finite(values);
    if (i == values.size()) i = first_non_finite(to_vector(session.evaluate(summands_)));
    if (i == values.size()) return fmt::format("the sum of {} overflows", kind_);
    const std::string name = elements_of(quantities_)[i].name();
    return fmt::format("{} is not finite where {} is {:.6g}{}", kind_,
                       !name.empty()       ? fmt::format("'{}'", name)
                       : values.size() > 1 ? fmt::format("element {} of its argument", i)
                                           : "its argument",
                       values[i], further_cause(session, i));
  }

 protected:
  void set_summands(const Value& summands) {
    summands_ = summands;
    nll = sum(summands);
  }
  /// The end of the sentence on why that element's summand is not finite.
  [[nodiscard]] virtual std::string further_cause(Session& /*session*/,
                                                  std::size_t /*element*/) const {
    return {};
  }

  Value predicted_;

 private:
  std::string kind_;
  std::vector<Quantity> quantities_;
  Value summands_;
};

/// In the quantities, or in their logarithms.
///
/// If the errors depend on parameters, the data have a second array. It is 0 but in Asimov data,
/// where it holds the scatter that is expected. Without that, their best error would be 0.
template <bool kIsLogarithmic>
class StitchedGaussian final : public StitchedConstraint {
 public:
  StitchedGaussian(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description) {
    const Value distances = kIsLogarithmic ? log(predicted_ / inputs[0]) : predicted_ - inputs[0];
    if (description.covariance.empty()) {
      errors_ = broadcast_to(stitcher(description.quantities[1]), extents(predicted_));
      pulls_ = distances / errors_;
    } else {
      const std::int64_t n = predicted_.shape()[0];
      root_ = cholesky_root(description.covariance, n);
      const Value inverse = stitcher.graph().constant(inverse_of_root(root_, n));
      // A small product is cheaper within the loops around it than as a call of its own.
      constexpr std::int64_t kMostFused = 16;
      pulls_ = n <= kMostFused ? sum(inverse * distances, -1) : matmul(inverse, distances);
    }
    if (!has_varying_errors(description)) {
      set_summands(0.5 * square(pulls_));
      residuals = flatten(pulls_);
      return;
    }
    const Value scatter = inputs.emplace_back(stitcher.placeholder("scatter", predicted_.shape()));
    set_summands(0.5 * (square(pulls_) + square(scatter / errors_)) + log(errors_));
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    TermData expected = StitchedConstraint::asimov(session, observed);
    if (inputs.size() > 1) expected.arrays.push_back(session.evaluate(errors_));
    return expected;
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& /*observed*/) const override {
    TermData expected{.arrays = {session.evaluate(predicted_)}};
    if (inputs.size() > 1) expected.arrays.push_back(Array::zeros(predicted_.shape()));
    const auto errors =
        root_.empty() ? to_vector(session.evaluate(errors_)) : std::vector<double>();
    return [this, expected, errors](Random& random) {
      TermData toy = expected;
      const std::span<double> values = toy.arrays[0].mutable_values<double>();
      std::vector<double> normals;
      for (std::size_t i = 0; i < values.size(); ++i) {
        normals.push_back(random.normal());
        const double shift = root_.empty() ? errors[i] * normals[i]
                                           : std::inner_product(normals.begin(), normals.end(),
                                                                &root_[i * values.size()], 0.0);
        values[i] = kIsLogarithmic ? values[i] * std::exp(shift) : values[i] + shift;
      }
      return toy;
    };
  }

  [[nodiscard]] std::optional<Deviance> deviance(Session& session,
                                                 const TermData& /*data*/) const override {
    Deviance result;
    for (const double pull : to_vector(session.evaluate(pulls_))) result.add_pull(pull);
    return result;
  }

 private:
  [[nodiscard]] std::string further_cause(Session& session, std::size_t element) const override {
    if (inputs.size() == 1) return {};
    return fmt::format(" and the error {:.6g}", to_vector(session.evaluate(errors_))[element]);
  }

  Value pulls_;
  // One of these is empty.
  Value errors_;
  std::vector<double> root_;
};

class StitchedPoisson final : public StitchedConstraint {
 public:
  StitchedPoisson(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description) {
    const Value& mean = predicted_;
    const Value& count = inputs[0];
    set_summands(mean - select(count == 0.0 && mean >= 0.0, 0.0, count * log(mean)));
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    return [expected = asimov(session, observed)](Random& random) {
      TermData toy = expected;
      for (double& count : toy.arrays[0].mutable_values<double>()) count = random.poisson(count);
      return toy;
    };
  }

  [[nodiscard]] EventRates event_rates(Session& session, const TermData& data) const override {
    const std::vector<double> means = to_vector(session.evaluate(predicted_));
    return {to_vector(data.arrays[0]), means, std::accumulate(means.begin(), means.end(), 0.0)};
  }

  // Each element gets the whole weight, as it would as a constraint of its own.
  [[nodiscard]] std::optional<TermData> with_barrier(Session& session, const TermData& data,
                                                     double weight) const override {
    const std::vector<double> means = to_vector(session.evaluate(predicted_));
    if (std::ranges::none_of(means, [](double mean) { return mean > 0; })) return std::nullopt;
    TermData guarded{.arrays = data.arrays};
    const std::span<double> counts = guarded.arrays[0].mutable_values<double>();
    for (std::size_t i = 0; i < means.size(); ++i) counts[i] += means[i] > 0 ? weight : 0;
    return guarded;
  }

  [[nodiscard]] std::optional<Deviance> deviance(Session& session,
                                                 const TermData& data) const override {
    const EventRates rates = event_rates(session, data);
    Deviance result;
    for (std::size_t i = 0; i < rates.counts.size(); ++i) {
      result.add_count(rates.counts[i], rates.rates[i]);
    }
    return result;
  }
};

class StitchedCustom final : public StitchedConstraint {
 public:
  StitchedCustom(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description) {
    set_summands(predicted_);
  }

  [[nodiscard]] Generator generator(Session& /*session*/,
                                    const TermData& /*observed*/) const override {
    return [](Random& /*random*/) { return TermData(); };
  }
};

TermData measured_values(const TermDescription& term) {
  if (term.measured.empty()) return {};
  const Shape shape =
      term.covariance.empty() ? term.quantities[0].shape() : Shape{term.measured.size()};
  TermData data{.arrays = {Array::copy(term.measured, shape)}};
  if (has_varying_errors(term)) data.arrays.push_back(Array::zeros(shape));
  return data;
}

template <class Stitched>
Loss make_constraint(std::string kind, std::vector<Quantity> quantities,
                     std::vector<double> measured = {}, std::vector<double> covariance = {}) {
  if (const std::vector<Observable> used = observables_of(quantities); !used.empty()) {
    throw ModelError(fmt::format("{}: it has no events, so it cannot depend on the observable '{}'",
                                 kind, used[0].name()));
  }
  require(quantities[0].shape().element_count() > 0, "{}: the array is empty", kind);
  require(std::ranges::all_of(measured, [](double value) { return std::isfinite(value); }),
          "{}: a measured value is not finite", kind);
  const TermType type = measured.empty() ? TermType::kCustom : TermType::kConstraint;
  TermDescription description{.kind = std::move(kind),
                              .type = type,
                              .quantities = std::move(quantities),
                              .measured = std::move(measured),
                              .covariance = std::move(covariance)};
  return make_loss<Stitched>(std::move(description), measured_values);
}

void require_positive(const std::vector<double>& values, std::string_view kind,
                      std::string_view what) {
  for (const double value : values) {
    require(value > 0 && std::isfinite(value), "{}: the {} must be positive and finite, not {}",
            kind, what, value);
  }
}

template <bool kIsLogarithmic>
Loss make_gaussian(std::string kind, const Quantity& quantity, const Array& measured,
                   const Quantity& error) {
  const support::StandardFloatMode float_mode;
  std::vector<double> values =
      numbers_for(quantity.shape(), measured, kind + ": the measured values");
  if (kIsLogarithmic) require_positive(values, kind, "measured value");
  if (is_array(error) && error.shape() != quantity.shape()) {
    throw ModelError(
        fmt::format("{}: the errors: got shape {} for shape {}; give that, or a scalar", kind,
                    to_string(error.shape()), to_string(quantity.shape())));
  }
  if (variables_of({error}).empty() && error.observables().empty()) {
    require_positive(error.values(), kind, "error");
  }
  return make_constraint<StitchedGaussian<kIsLogarithmic>>(std::move(kind), {quantity, error},
                                                           std::move(values));
}

}  // namespace

Loss gaussian_constraint(const Quantity& quantity, const Array& measured, const Quantity& error) {
  return make_gaussian<false>("gaussian_constraint", quantity, measured, error);
}

Loss gaussian_constraint(std::vector<Quantity> quantities, std::vector<double> measured,
                         std::vector<double> covariance) {
  const support::StandardFloatMode float_mode;
  const std::size_t n = element_count_of(quantities);
  require(n > 0, "gaussian_constraint: there are no quantities");
  require(measured.size() == n && covariance.size() == n * n,
          "gaussian_constraint: {} quantities need {} measured values and {} covariances, "
          "not {} and {}",
          n, n, n * n, measured.size(), covariance.size());
  const std::vector<double> root = cholesky_root(covariance, n);
  if (n == 1) return gaussian_constraint(elements_of(quantities)[0], measured[0], root[0]);
  return make_constraint<StitchedGaussian<false>>("gaussian_constraint", std::move(quantities),
                                                  std::move(measured), std::move(covariance));
}

Loss log_normal_constraint(const Quantity& quantity, const Array& measured,
                           const Quantity& log_error) {
  return make_gaussian<true>("log_normal_constraint", quantity, measured, log_error);
}

Loss poisson_constraint(const Quantity& mean, const Array& count) {
  const support::StandardFloatMode float_mode;
  std::vector<double> counts = numbers_for(mean.shape(), count, "poisson_constraint: the counts");
  for (const double one : counts) {
    require(!(one < 0), "poisson_constraint: the count {} is negative", one);
  }
  return make_constraint<StitchedPoisson>("poisson_constraint", {mean}, std::move(counts));
}

Loss custom_loss(const Quantity& nll) {
  require_scalar(nll, "custom_loss: the loss", "take its sum");
  return make_constraint<StitchedCustom>("custom_loss", {nll});
}

}  // namespace stitch::fit
