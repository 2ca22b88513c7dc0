#include <fmt/format.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <cmath>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/sampler.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

constexpr double kMaxTerms = 1e6;

Value log_probability(const Value& count, const Value& mean) {
  const Value log_power = select(count == 0.0 && mean >= 0.0, 0.0, count * log(mean));
  return select(count >= 0.0, log_power - mean - lgamma(count + 1.0), -kInfinity);
}

class Poisson final : public detail::DensityNode {
 public:
  using DensityNode::DensityNode;

  void check() const override {
    if (!is_observable(description.arguments[0]) || has_name(mean().observables(), x().name())) {
      throw error("x must be an observable that the mean does not depend on");
    }
    const double last_end = std::isinf(x().upper()) ? x().ranges().back().lower : x().upper();
    if (last_end > kMaxTerms) {
      throw error(
          fmt::format("the range of '{}' must end below {} or at infinity", x().name(), kMaxTerms));
    }
    if (std::isfinite(x().upper()) && counts_up_to(x().upper(), true).empty()) {
      throw error(fmt::format("the range of '{}' holds no count", x().name()));
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override { return {x()}; }

  [[nodiscard]] bool is_discrete(const std::string& observable) const override {
    return observable == x().name();
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    if (observable != x().name()) return {};
    return {{mean(), derived({mean()}, [](const Value& value) { return sqrt(value); })}};
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return {log_probability(point.at(x().name()), stitcher(mean(), point))};
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    Height height = shape(stitcher, point);
    const Value rate = stitcher(mean(), point);
    if (std::isfinite(x().upper()))
      return divided(height, total(counts_up_to(x().upper(), true), rate));
    const double start = x().ranges().back().lower;
    if (start <= 0) return height;
    // Below the open range's start the terms in range die away quickly; above it those left out do.
    const Height kept = total(counts_up_to(start + 12 * std::sqrt(start) + 40, true), rate);
    const std::vector<double> left_out = counts_up_to(start, false);
    if (left_out.empty()) return height;
    return divided(height, choose(rate < start, kept, {log1p(-value_of(total(left_out, rate)))}));
  }

 private:
  [[nodiscard]] Observable x() const {
    return detail::Access::observable(description.arguments[0]);
  }
  [[nodiscard]] const Quantity& mean() const { return description.arguments[1]; }

  [[nodiscard]] std::vector<double> counts_up_to(double last, bool in_range) const {
    std::vector<double> counts;
    const Observable observable = x();
    for (int count = 0; count <= last; ++count) {
      if (observable.contains(count) == in_range) counts.push_back(count);
    }
    return counts;
  }

  static Height total(const std::vector<double>& counts, const Value& rate) {
    const Value nodes = rate.graph().constant(Array::view(counts));
    return sum_over_nodes({log_probability(nodes, expand_dims(rate, -1))}, ones_like(nodes));
  }
};

Sampler make_poisson_sampler(const Density& density, const ParameterValues& values) {
  const Quantity mean = describe(density).arguments[1];
  const auto build = [mean](Stitcher& stitcher, const Point& at) { return stitcher(mean, at); };
  const std::vector<Observable> given = density.conditions();
  const auto means = given.empty() ? nullptr : std::make_shared<Probe>(given, build, values);
  const double common_mean = means ? 0 : values_of({mean}, values).front();
  return [density, means, common_mean](std::size_t count, Columns& events, Random& random) {
    const Observable x = density.observables().front();
    std::vector<double> column = means ? (*means)(events) : std::vector<double>(count, common_mean);
    for (double& value : column) {
      const double rate = value;
      for (int tries = 0; !x.contains(value = random.poisson(rate)); ++tries) {
        if (tries == 10'000'000)
          throw node_of(density).error("its range is too unlikely to sample");
      }
    }
    events[x.name()] = std::move(column);
  };
}

const Family kPoisson({
    .signature =
        {"poisson",
         {{"x", Argument::kObservable}, "mean"},
         "mean**x * exp(-mean) / x!, normalised by its sum over the whole numbers in range."},
    .make = make_density<Poisson>,
    .sampler = make_poisson_sampler,
    .hs3 = {.types = {"poisson_dist"},
            .keys = {"x", "mean"},
            .flag = "integer",
            .cost = "mean - x * log(mean) + lgamma(x + 1)",
            .constraint = AsConstraint::kPoisson},
});

}  // namespace

Density poisson(const Observable& x, const Quantity& mean) { return kPoisson({x, mean}); }

}  // namespace stitch::fit
