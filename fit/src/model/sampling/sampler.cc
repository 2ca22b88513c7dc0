#include "fit/src/model/sampling/sampler.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

using Samplers = std::vector<std::unique_ptr<Sampler>>;

/// Draws factor after factor, so that each finds its conditions.
class ProductSampler final : public Sampler {
 public:
  explicit ProductSampler(Samplers factors) : factors_(std::move(factors)) {}

  void draw(std::size_t count, Columns& events, Random& random) override {
    for (const auto& factor : factors_) factor->draw(count, events, random);
  }

 private:
  Samplers factors_;
};

/// Chooses a component for each event.
class MixtureSampler final : public Sampler {
 public:
  MixtureSampler(std::vector<Observable> observables, Samplers components,
                 const std::vector<double>& weights)
      : observables_(std::move(observables)),
        components_(std::move(components)),
        chooser_(weights) {}

  void draw(std::size_t count, Columns& events, Random& random) override {
    std::vector<std::vector<std::size_t>> rows(components_.size());
    for (std::size_t row = 0; row < count; ++row)
      rows[chooser_(random.uniform()).index].push_back(row);
    const Columns given = events;
    for (std::size_t c = 0; c < components_.size(); ++c) {
      Columns part = rows_of(given, rows[c]);
      components_[c]->draw(rows[c].size(), part, random);
      for (const Observable& x : observables_) {
        const std::vector<double>& drawn = part[x.name()];
        std::vector<double>& column = events[x.name()];
        column.resize(count);
        for (std::size_t i = 0; i < drawn.size(); ++i) column[rows[c][i]] = drawn[i];
      }
    }
  }

 private:
  std::vector<Observable> observables_;
  Samplers components_;
  Chooser chooser_;
};

/// Empty unless the coefficients are probabilities, the same for all events.
std::unique_ptr<Sampler> make_mixture_sampler(const detail::DensityNode& node,
                                              const ParameterValues& values) {
  const std::vector<Density> summands = node.summands();
  if (summands.empty() || !observables_of(node.coefficients()).empty()) return nullptr;
  const std::vector<double> coefficients = values_of(node.coefficients(), values);
  if (!std::ranges::all_of(coefficients, [](double c) { return c >= 0; })) return nullptr;
  Samplers components;
  std::vector<double> weights;
  for (std::size_t i = 0; i < summands.size(); ++i) {
    if (coefficients[i] == 0) continue;
    components.push_back(make_sampler(summands[i], values));
    weights.push_back(coefficients[i]);
  }
  if (components.empty()) throw node.error("all its yields are zero");
  return std::make_unique<MixtureSampler>(node.observables(), std::move(components), weights);
}

}  // namespace

std::unique_ptr<Sampler> make_sampler(const Density& density, const ParameterValues& values) {
  const detail::DensityNode& node = node_of(density);
  const Family* family = node.description.family;
  if (family != nullptr && family->sampler != nullptr) return family->sampler(density, values);
  const std::vector<Observable> coordinates = node.coordinates();
  if (coordinates.size() == 1 && !node.is_discrete(coordinates[0].name())) {
    return make_table_sampler(density, values);
  }
  if (auto sampler = make_mixture_sampler(node, values)) return sampler;
  Samplers factors =
      transformed(node.factors(), [&](const Density& one) { return make_sampler(one, values); });
  if (factors.empty()) return make_rejection_sampler(density, values);
  return std::make_unique<ProductSampler>(std::move(factors));
}

std::optional<std::size_t> make_non_negative(std::vector<double>& heights,
                                             std::span<const double> weights) {
  double positive = 0;
  double negative = 0;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    if (!std::isfinite(heights[i])) return i;
    (heights[i] < 0 ? negative : positive) +=
        std::abs(heights[i]) * (weights.empty() ? 1 : weights[i]);
  }
  // The fit has measured the part on other points.
  if (negative > 2 * kMostNegativeShare * positive) {
    return std::ranges::find_if(heights, [](double h) { return h < 0; }) - heights.begin();
  }
  for (double& height : heights) height = std::max(height, 0.0);
  return std::nullopt;
}

Columns rows_of(const Columns& columns, const std::vector<std::size_t>& rows) {
  Columns result;
  for (const auto& [name, column] : columns) {
    result[name] = transformed(rows, [&all = column](std::size_t row) { return all[row]; });
  }
  return result;
}

}  // namespace stitch::fit
