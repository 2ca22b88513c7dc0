#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "fit/src/inference/toys/fingerprint.h"
#include "support/host/float_mode.h"
#include "support/json/json.h"

namespace stitch::fit {
namespace {

// In standard errors. Generating values often come from a fit, whose last digits depend on the
// machine and on how the events are split.
constexpr double kSameTruth = 1e-4;

// The size that all toys have, if they are too many to share it by chance.
std::optional<double> fixed_size(const std::vector<ToyFit>& toys) {
  constexpr std::size_t kFewestToys = 10;
  if (toys.size() < kFewestToys) return std::nullopt;
  const double size = toys[0].events;
  if (std::ranges::count(toys, size, &ToyFit::events) != std::ssize(toys)) return std::nullopt;
  return size;
}

// The median of the errors of one parameter in both studies, or 0 if there are none.
double typical_error(const ToyStudy& a, const ToyStudy& b, std::size_t parameter) {
  std::vector<double> errors;
  for (const ToyStudy* study : {&a, &b}) {
    for (const ToyFit& toy : study->toys) {
      if (std::isfinite(toy.errors.at(parameter))) errors.push_back(toy.errors[parameter]);
    }
  }
  if (errors.empty()) return 0;
  const auto middle = errors.begin() + std::ssize(errors) / 2;
  std::ranges::nth_element(errors, middle);
  return *middle;
}

}  // namespace

std::optional<std::string> difference_between(const ToyStudy& a, const ToyStudy& b) {
  if (a.seed != b.seed) return fmt::format("their seeds are {} and {}", a.seed, b.seed);
  if (a.names != b.names) return "their free parameters differ";
  for (std::size_t k = 0; k < a.names.size(); ++k) {
    const double one = a.truth.at(k);
    const double other = b.truth.at(k);
    if (one == other || std::abs(one - other) < kSameTruth * typical_error(a, b, k)) continue;
    return fmt::format("they generate '{}' at {} and at {}", a.names[k], one, other);
  }
  const std::optional<double> size = fixed_size(a.toys);
  const std::optional<double> other_size = fixed_size(b.toys);
  if (size && other_size && *size != *other_size) {
    return fmt::format("they have toys of {} and of {} events", *size, *other_size);
  }
  if (a.fingerprint.empty() || b.fingerprint.empty()) return std::nullopt;
  return difference_between(a.fingerprint, b.fingerprint);
}

std::size_t ToyStudy::converged_count() const {
  return std::ranges::count(toys, FitStatus::kConverged, &ToyFit::status);
}

Pulls ToyStudy::pulls(std::string_view name) const {
  const support::StandardFloatMode float_mode;
  const std::size_t k = name_index.find(name, names.size(),
                                        [&](std::size_t i) { return std::string_view(names[i]); });
  if (k == names.size()) {
    throw ModelError(fmt::format("the toy study has no free parameter '{}'; it has {}", name,
                                 support::in_quotes(names)));
  }
  Pulls result{.mean = NAN, .mean_error = NAN, .width = NAN, .width_error = NAN};
  for (const ToyFit& toy : toys) {
    const double error = toy.errors.at(k);
    if (toy.status != FitStatus::kConverged || !std::isfinite(error) || error == 0) continue;
    result.values.push_back((toy.values.at(k) - truth.at(k)) / error);
  }
  const auto count = static_cast<double>(result.values.size());
  if (count > 0) result.mean = std::reduce(result.values.begin(), result.values.end()) / count;
  if (count > 1) {
    double squares = 0;
    for (const double pull : result.values) squares += (pull - result.mean) * (pull - result.mean);
    result.width = std::sqrt(squares / (count - 1));
    result.mean_error = result.width / std::sqrt(count);
    result.width_error = result.width / std::sqrt(2 * (count - 1));
  }
  return result;
}

void ToyStudy::merge(const ToyStudy& other) {
  const support::StandardFloatMode float_mode;
  if (const std::optional<std::string> difference = difference_between(*this, other)) {
    throw ModelError(fmt::format(
        "the toy studies cannot be merged, as {}; the jobs of one study differ only in their first "
        "toy and their count",
        *difference));
  }
  std::vector<ToyFit> merged;
  std::ranges::merge(toys, other.toys, std::back_inserter(merged), {}, &ToyFit::number,
                     &ToyFit::number);
  const auto twice = std::ranges::adjacent_find(merged, {}, &ToyFit::number);
  if (twice != merged.end()) {
    throw ModelError(fmt::format(
        "toy {} is in both studies, and would count twice; give each job its own first toy",
        twice->number));
  }
  if (fingerprint.empty()) fingerprint = other.fingerprint;
  toys = std::move(merged);
}

}  // namespace stitch::fit
