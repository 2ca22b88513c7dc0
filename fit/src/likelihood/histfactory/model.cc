#include "fit/src/likelihood/histfactory/model.h"

#include <cmath>
#include <numeric>

#include "fit/src/likelihood/require.h"

namespace stitch::fit::hist {
namespace {

void check_not_negative(const std::vector<double>& numbers, std::string_view what) {
  for (std::size_t bin = 0; bin < numbers.size(); ++bin) {
    require(std::isfinite(numbers[bin]) && numbers[bin] >= 0,
            "the {} of bin {} is {}, but it must be finite and not negative", what, bin,
            numbers[bin]);
  }
}

}  // namespace

Input Spec::input(const Quantity& quantity) {
  const auto [entry, is_new] = known_.try_emplace(&node_of(quantity), std::ssize(inputs));
  if (is_new) inputs.push_back(quantity);
  return entry->second;
}

std::optional<Input> Spec::find(const Quantity& quantity) const {
  const auto found = known_.find(&node_of(quantity));
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

Histogram numbered_bins(std::vector<double> counts) {
  std::vector<double> edges(counts.size() + 1);
  std::iota(edges.begin(), edges.end(), 0.0);
  return {{Axis("bin", std::move(edges))}, std::move(counts)};
}

void check_counts(const std::vector<double>& counts) {
  require(!counts.empty(), "a channel needs at least one bin");
  check_not_negative(counts, "observed count");
}

void check_errors(const std::vector<double>& errors) { check_not_negative(errors, "error"); }

void check_variation(const Variation& variation, const std::vector<double>& nominal) {
  const bool is_exponential = variation.interpolation == Interpolation::kExponential ||
                              variation.interpolation == Interpolation::kSmoothExponential;
  const bool is_ratio = is_exponential || variation.is_factor;
  for (const std::vector<double>* side : {&variation.low, &variation.high}) {
    require(side->size() == nominal.size(), "a variation has {} yields, but its sample has {} bins",
            side->size(), nominal.size());
    for (std::size_t bin = 0; bin < nominal.size(); ++bin) {
      const double varied = (*side)[bin];
      require(std::isfinite(varied), "a variation is {}", varied);
      if (!is_ratio || varied == nominal[bin]) continue;
      const double ratio = varied / nominal[bin];
      require(std::isfinite(ratio) && (ratio > 0 || !is_exponential),
              "a variation from {} to {} cannot be interpolated as a factor; their ratio must be "
              "positive",
              nominal[bin], varied);
    }
  }
}

}  // namespace stitch::fit::hist
