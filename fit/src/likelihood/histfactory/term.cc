#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <boost/math/constants/constants.hpp>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/histfactory/model.h"
#include "fit/src/likelihood/histfactory/second_minima.h"
#include "fit/src/likelihood/histfactory/yields.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/integration/quadrature.h"

namespace stitch::fit::hist {
namespace {

// Minus the log of the Poisson probability of a count that equals its mean.
double cost_of_perfect_fit(double count) {
  constexpr double kStirlingIsExact = 1e4;
  if (count == 0) return 0;
  if (count > kStirlingIsExact) {
    return (std::log(boost::math::double_constants::two_pi * count) / 2) + (1 / (12 * count));
  }
  int sign = 0;  // Without it, lgamma writes to a global variable.
  return lgamma_r(count + 1, &sign) + count - (count * std::log(count));
}

// The three arrays of a model's data, or of their expectation.
struct Measurements {
  std::vector<double> bins;
  std::vector<double> gaussian;
  std::vector<double> poisson;

  static Measurements of(const std::vector<Array>& arrays) {
    return {to_vector(arrays[0]), to_vector(arrays[1]), to_vector(arrays[2])};
  }

  [[nodiscard]] TermData data() const {
    double least_cost = 0;
    for (const double count : bins) least_cost += cost_of_perfect_fit(count);
    for (const double count : poisson) least_cost += cost_of_perfect_fit(count);
    return {{Array::copy(bins), Array::copy(gaussian), Array::copy(poisson), least_cost},
            std::accumulate(bins.begin(), bins.end(), 0.0)};
  }
};

constexpr double kCorner = 2e-3;

// A negative mean must not pay, or the loss has no lower bound. Minima often lie right at 0, where
// a search would stall on a sharp corner, so the corner is rounded on the negative side.
Value cost_of_no_events(const Value& means) {
  const Value floored = select(means < -kCorner, -kCorner, means);
  return select(means < 0.0, floored + square(floored) / (2 * kCorner), means);
}

double cost_of_no_events(double mean) {
  const double floored = std::max(mean, -kCorner);
  return mean < 0 ? floored + (floored * floored / (2 * kCorner)) : mean;
}

// Zeros that use every element of `x`. Derivatives then need no masks to follow those that nothing
// else uses, which would double the cost of a gradient.
Value all_live(const Value& x) { return 0.0 * x; }

// Less its value at a perfect fit, so that large counts do not drown it in rounding errors.
Value poisson_cost(const Value& counts, const Value& means) {
  const Value ratios = means / counts;
  return sum(
      select(counts != 0.0, counts * (ratios - 1.0 - log(ratios)), cost_of_no_events(means)) +
      all_live(means));
}

class StitchedModel final : public StitchedTerm {
 public:
  StitchedModel(Stitcher& stitcher, const TermDescription& term) : spec_(term.histfactory) {
    const Value x = stitch_inputs(stitcher);
    const Layout layout(*spec_);
    const Yields yields(layout, x);

    const auto& gaussians = spec_->gaussian_constraints;
    const auto& poissons = spec_->poisson_constraints;
    const Value widths = constant_beside(x, transformed(gaussians, &Constraint::scale));
    means_ = {yields.bins, take(x, transformed(gaussians, &Constraint::input)),
              take(x, transformed(poissons, &Constraint::input)) *
                  constant_beside(x, transformed(poissons, &Constraint::scale))};
    for (const Value& mean : means_) inputs.push_back(stitcher.placeholder("counts", mean.shape()));

    const Value bin_cost = poisson_cost(inputs[0], means_[0]);
    Value constraint_cost = 0.5 * sum(square((means_[1] - inputs[1]) / widths));
    if (!poissons.empty()) constraint_cost += poisson_cost(inputs[2], means_[2]);
    inputs.push_back(stitcher.placeholder("least_cost", {}));
    nll = bin_cost + constraint_cost + sum(all_live(yields.factors)) +
          (inputs[3] + sum(log(widths * boost::math::double_constants::root_two_pi)));
    second_minima_.emplace(*spec_, layout, yields, x, inputs[0], bin_cost,
                           stitcher.placeholder("signs", yields.bins.shape()));
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    return [spec = spec_, means = simulated_means(session, observed)](Random& random) {
      Measurements toy = means;
      for (double& count : toy.bins) count = random.poisson(count);
      for (std::size_t i = 0; i < toy.gaussian.size(); ++i) {
        toy.gaussian[i] += spec->gaussian_constraints[i].scale * random.normal();
      }
      for (double& count : toy.poisson) count = random.poisson(count);
      return toy.data();
    };
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    return simulated_means(session, observed).data();
  }

  [[nodiscard]] EventRates event_rates(Session& session, const TermData& data) const override {
    std::vector<double> means = expected(session).bins;
    double total = 0;
    for (const double mean : means) total += cost_of_no_events(mean);
    return {to_vector(data.arrays[0]), std::move(means), total};
  }

  [[nodiscard]] std::optional<TermData> with_barrier(Session& session, const TermData& data,
                                                     double weight) const override {
    Measurements guarded = Measurements::of(data.arrays);
    spread_over_bins(weight, expected(session).bins, guarded.bins);
    return guarded.data();
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& data) const override {
    const Measurements means = expected(session);
    const auto is_impossible = [](double count, double mean) {
      return !std::isfinite(mean) || (count != 0 && mean <= 0);
    };
    const std::span<const double> counts = data.arrays[0].values<double>();
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
      if (!is_impossible(counts[bin], means.bins[bin])) continue;
      return fmt::format("{} holds {} events, but the model expects {}", name_of_bin(bin),
                         counts[bin], means.bins[bin]);
    }
    for (std::size_t i = 0; i < means.poisson.size(); ++i) {
      if (!is_impossible(data.arrays[2].values<double>()[i], means.poisson[i])) continue;
      return fmt::format("the Poisson constraint of '{}' has a mean of {}",
                         spec_->inputs[spec_->poisson_constraints[i].input].name(),
                         means.poisson[i]);
    }
    return {};
  }

  [[nodiscard]] std::vector<ParameterValue> second_minima(Session& session,
                                                          const Variance& variance) const override {
    return (*second_minima_)(session, variance);
  }

  [[nodiscard]] std::optional<Deviance> deviance(Session& session,
                                                 const TermData& data) const override {
    const Measurements means = expected(session);
    const Measurements measured = Measurements::of(data.arrays);
    Deviance total;
    for (std::size_t i = 0; i < means.bins.size(); ++i)
      total.add_count(measured.bins[i], means.bins[i]);
    // The constraint of a fixed parameter measures nothing that the fit could follow.
    const auto is_fitted = [&](const Constraint& constraint) {
      return !std::ranges::all_of(spec_->inputs[constraint.input].parameters(),
                                  &Parameter::is_fixed);
    };
    for (std::size_t i = 0; i < means.gaussian.size(); ++i) {
      const Constraint& constraint = spec_->gaussian_constraints[i];
      if (is_fitted(constraint))
        total.add_pull((measured.gaussian[i] - means.gaussian[i]) / constraint.scale);
    }
    for (std::size_t i = 0; i < means.poisson.size(); ++i) {
      if (is_fitted(spec_->poisson_constraints[i]))
        total.add_count(measured.poisson[i], means.poisson[i]);
    }
    return total;
  }

 private:
  // The parameters are one variable, and other quantities are put among its elements.
  [[nodiscard]] Value stitch_inputs(Stitcher& stitcher) const {
    std::vector<Parameter> parameters;
    std::vector<Value> others;
    std::vector<Index> order;
    for (const Quantity& input : spec_->inputs) {
      if (node_of(input).kind == QuantityKind::kParameter) {
        order.push_back(std::ssize(parameters));
        parameters.push_back(detail::Access::parameter(input));
      } else {
        others.push_back(stitcher(input));
        order.push_back(-std::ssize(others));
      }
    }
    Value vector = parameters.empty() ? stitcher.graph().constant(Array::zeros({0}))
                                      : stitcher.vector(std::move(parameters)).variable;
    if (others.empty()) return vector;
    std::ranges::reverse(others);
    return take(concatenate({vector, stack(others)}), order);
  }

  Measurements expected(Session& session) const { return Measurements::of(session.run(means_)); }

  Measurements simulated_means(Session& session, const TermData& observed) const {
    Measurements means = expected(session);
    const std::span<const double> counts = observed.arrays[0].values<double>();
    for (std::size_t bin = 0; bin < means.bins.size(); ++bin) {
      // The loss counts a negative mean in an empty bin as 0, so a fit may well end at one.
      if (counts[bin] == 0 && means.bins[bin] < 0) means.bins[bin] = 0;
      if (std::isfinite(means.bins[bin]) && means.bins[bin] >= 0) continue;
      throw ModelError(fmt::format("cannot simulate data: the model expects {} events in {}",
                                   means.bins[bin], name_of_bin(bin)));
    }
    return means;
  }

  [[nodiscard]] std::string name_of_bin(std::size_t bin) const {
    auto channel = spec_->channels.begin();
    for (; bin >= channel->observed.counts().size(); ++channel) {
      bin -= channel->observed.counts().size();
    }
    return fmt::format("bin {} of {} in channel '{}'", bin + 1, channel->observed.counts().size(),
                       channel->name);
  }

  std::shared_ptr<const Spec> spec_;
  std::vector<Value> means_;
  std::optional<SecondMinima> second_minima_;
};

TermData observed_counts(const TermDescription& term) {
  const Spec& spec = *term.histfactory;
  Measurements measured{{},
                        transformed(spec.gaussian_constraints, &Constraint::measured),
                        transformed(spec.poisson_constraints, &Constraint::measured)};
  for (const Channel& channel : spec.channels) {
    std::ranges::copy(channel.observed.counts(), std::back_inserter(measured.bins));
  }
  return measured.data();
}

}  // namespace

Loss make_loss(Spec spec) {
  TermDescription term{
      .kind = "histfactory", .type = TermType::kHistFactory, .quantities = spec.inputs};
  term.histfactory = std::make_shared<const Spec>(std::move(spec));
  return fit::make_loss<StitchedModel>(std::move(term), observed_counts);
}

std::vector<const Spec*> specs_of(const Loss& loss) {
  std::vector<const Spec*> specs;
  for (const std::shared_ptr<Term>& term : terms_of(loss)) {
    if (const auto& spec = term->description().histfactory) specs.push_back(spec.get());
  }
  return specs;
}

}  // namespace stitch::fit::hist
