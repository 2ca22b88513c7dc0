#include <fmt/format.h>
#include <stitch/fit/constraints.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"
#include "support/lapack/blas.h"

// Terms without events. Their data are the measured values, a scalar each.

namespace stitch::fit {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// The rows of the lower triangle L with L L^T = covariance.
Matrix cholesky_rows(const std::vector<double>& covariance, std::size_t n) {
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
  Matrix rows(n);
  for (std::size_t i = 0; i < n; ++i) {
    rows[i].assign(&lower[i * n], &lower[i * n + i] + 1);
    require(i < factored && rows[i][i] * rows[i][i] > rounding * covariance[i * n + i],
            "gaussian_constraint: the covariance is not positive definite, from row {} on", i + 1);
  }
  return rows;
}

class StitchedConstraint : public StitchedTerm {
 public:
  StitchedConstraint(Stitcher& stitcher, const TermDescription& description)
      : kind_(description.kind) {
    for (const Quantity& quantity : description.quantities) {
      predicted_.push_back(stitcher(quantity));
      names_.push_back(quantity.name().empty() ? "its argument" : "'" + quantity.name() + "'");
    }
    for (std::size_t i = 0; i < description.measured.size(); ++i) {
      inputs.push_back(stitcher.placeholder("measured", {}));
    }
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    return inputs.empty() ? observed : TermData{.arrays = session.run(predicted_)};
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& /*data*/) const override {
    const std::vector<Array> values = session.run(predicted_);
    const auto bad =
        std::ranges::find_if(values, [](const Array& v) { return !std::isfinite(v.item()); });
    const std::size_t i = bad == values.end() ? 0 : bad - values.begin();
    return fmt::format("{} is not finite where {} is {:.6g}", kind_, names_[i], values[i].item());
  }

 protected:
  std::vector<Value> predicted_;

 private:
  std::string kind_;
  std::vector<std::string> names_;
};

/// In the quantities, or in their logarithms.
template <bool kIsLogarithmic>
class StitchedGaussian final : public StitchedConstraint {
 public:
  StitchedGaussian(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description),
        root_(cholesky_rows(description.covariance, inputs.size())) {
    std::vector<Value> pulls;
    nll = stitcher.constant(0);
    for (std::size_t i = 0; i < root_.size(); ++i) {
      Value rest = kIsLogarithmic ? log(predicted_[i] / inputs[i]) : predicted_[i] - inputs[i];
      for (std::size_t k = 0; k < i; ++k) {
        if (root_[i][k] != 0) rest -= root_[i][k] * pulls[k];
      }
      pulls.push_back(rest / root_[i][i]);
      nll += 0.5 * square(pulls.back());
    }
    residuals = stack(pulls);
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    return [this, expected = asimov(session, observed)](Random& random) {
      TermData toy = expected;
      std::vector<double> normals;
      for (std::size_t i = 0; i < root_.size(); ++i) {
        normals.push_back(random.normal());
        const double shift =
            std::inner_product(normals.begin(), normals.end(), root_[i].begin(), 0.0);
        const double centre = toy.arrays[i].item();
        toy.arrays[i] = kIsLogarithmic ? centre * std::exp(shift) : centre + shift;
      }
      return toy;
    };
  }

 private:
  Matrix root_;
};

class StitchedPoisson final : public StitchedConstraint {
 public:
  StitchedPoisson(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description) {
    const Value& mean = predicted_[0];
    const Value& count = inputs[0];
    nll = mean - select(count == 0.0 && mean >= 0.0, 0.0, count * log(mean));
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& /*observed*/) const override {
    return [mean = session.evaluate(predicted_[0]).item()](Random& random) {
      return TermData{.arrays = {random.poisson(mean)}};
    };
  }

  [[nodiscard]] EventRates event_rates(Session& session, const TermData& data) const override {
    const double mean = session.evaluate(predicted_[0]).item();
    return {{data.arrays[0].item()}, {mean}, mean};
  }

  [[nodiscard]] std::optional<TermData> with_barrier(Session& session, const TermData& data,
                                                     double weight) const override {
    if (!(session.evaluate(predicted_[0]).item() > 0)) return std::nullopt;
    return TermData{.arrays = {data.arrays[0].item() + weight}};
  }

  [[nodiscard]] std::optional<Deviance> deviance(Session& session,
                                                 const TermData& data) const override {
    Deviance result;
    result.add_count(data.arrays[0].item(), session.evaluate(predicted_[0]).item());
    return result;
  }
};

class StitchedCustom final : public StitchedConstraint {
 public:
  StitchedCustom(Stitcher& stitcher, const TermDescription& description)
      : StitchedConstraint(stitcher, description) {
    nll = predicted_[0];
  }

  [[nodiscard]] Generator generator(Session& /*session*/,
                                    const TermData& /*observed*/) const override {
    return [](Random& /*random*/) { return TermData(); };
  }
};

TermData measured_values(const TermDescription& term) {
  return {.arrays = {term.measured.begin(), term.measured.end()}};
}

template <class Stitched>
Loss make_constraint(std::string kind, std::vector<Quantity> quantities,
                     std::vector<double> measured = {}, std::vector<double> covariance = {}) {
  if (const std::vector<Observable> used = observables_of(quantities); !used.empty()) {
    throw ModelError(fmt::format("{}: it has no events, so it cannot depend on the observable '{}'",
                                 kind, used[0].name()));
  }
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

double positive(std::string_view what, double value) {
  if (value > 0 && std::isfinite(value)) return value;
  throw ModelError(fmt::format("{} must be positive and finite, not {}", what, value));
}

}  // namespace

Loss gaussian_constraint(const Quantity& quantity, double measured, double error) {
  const support::StandardFloatMode float_mode;
  return make_constraint<StitchedGaussian<false>>(
      "gaussian_constraint", {quantity}, {measured},
      {error * positive("gaussian_constraint: the error", error)});
}

Loss gaussian_constraint(std::vector<Quantity> quantities, std::vector<double> measured,
                         std::vector<double> covariance) {
  const support::StandardFloatMode float_mode;
  const std::size_t n = quantities.size();
  require(n > 0, "gaussian_constraint: there are no quantities");
  require(measured.size() == n && covariance.size() == n * n,
          "gaussian_constraint: {} quantities need {} measured values and {} covariances, "
          "not {} and {}",
          n, n, n * n, measured.size(), covariance.size());
  cholesky_rows(covariance, n);
  return make_constraint<StitchedGaussian<false>>("gaussian_constraint", std::move(quantities),
                                                  std::move(measured), std::move(covariance));
}

Loss log_normal_constraint(const Quantity& quantity, double measured, double log_error) {
  const support::StandardFloatMode float_mode;
  return make_constraint<StitchedGaussian<true>>(
      "log_normal_constraint", {quantity},
      {positive("log_normal_constraint: the measured value", measured)},
      {log_error * positive("log_normal_constraint: the error", log_error)});
}

Loss poisson_constraint(const Quantity& mean, double count) {
  const support::StandardFloatMode float_mode;
  if (count < 0)
    throw ModelError(fmt::format("poisson_constraint: the count {} is negative", count));
  return make_constraint<StitchedPoisson>("poisson_constraint", {mean}, {count});
}

Loss custom_loss(const Quantity& nll) {
  return make_constraint<StitchedCustom>("custom_loss", {nll});
}

}  // namespace stitch::fit
