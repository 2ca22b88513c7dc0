#include "fit/src/histfactory/curvature.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <stitch/stitch.h>

#include <random>

namespace stitch::fit::hist {
namespace {

constexpr Input kSystematics = 5;
constexpr Input kFactors = 4;

Spec random_spec(std::mt19937& engine, std::size_t channels, std::size_t bins) {
  const auto uniform = [&](double a, double b) {
    return std::uniform_real_distribution(a, b)(engine);
  };
  const auto below = [&](Input count) { return static_cast<Input>(engine() % count); };
  const auto variation = [&](const std::vector<double>& nominal) {
    Variation made{below(kSystematics), static_cast<Interpolation>(below(6)), nominal, nominal};
    const bool is_extreme = below(4) == 0;
    for (double& low : made.low) low *= is_extreme ? 1e-3 : uniform(0.7, 1.1);
    for (double& high : made.high) high *= is_extreme ? 30 : uniform(0.9, 1.4);
    return made;
  };
  Spec spec;
  for (Input i = 0; i < kSystematics + kFactors; ++i)
    spec.input(Parameter(fmt::format("p{}", i), 0));
  for (std::size_t c = 0; c < channels; ++c) {
    spec.channels.push_back({"channel", numbered_bins(std::vector<double>(bins)), {}});
    for (int s = 0; s < 3; ++s) {
      Sample sample{.is_clipped = below(3) == 0};
      for (std::size_t bin = 0; bin < bins; ++bin) {
        sample.nominal.push_back(below(4) == 0 ? static_cast<double>(below(2)) : uniform(1, 9));
      }
      for (Input i = below(4); i > 0; --i) sample.factors.push_back(below(kSystematics + kFactors));
      for (Input i = below(5); i > 0; --i) sample.norm_variations.push_back(variation({1}));
      for (Input i = below(5); i > 0; --i)
        sample.shape_variations.push_back(variation(sample.nominal));
      for (Input i = below(3); i > 0; --i) {
        std::vector<Input>& inputs = sample.bin_factors.emplace_back(bins);
        for (Input& input : inputs) input = kSystematics + below(kFactors);
      }
      spec.channels.back().samples.push_back(sample);
    }
  }
  return spec;
}

TEST(StructuredHessian, EqualsTheGenericOneAlsoAtZeroAndNegativeFactors) {
  std::mt19937 engine(7);
  for (int trial = 0; trial < 30; ++trial) {
    const Layout layout(random_spec(engine, 1 + (trial % 2), 1 + (trial % 3)));
    std::vector<double> point(layout.input_count);
    for (double& value : point) {
      value = engine() % 4 == 0 ? 0 : std::uniform_real_distribution(-1.5, 1.5)(engine);
    }
    Graph graph;
    const Variable x = graph.variable("x", Array::copy(point));
    const Yields yields(layout, x);
    // Unlike a Poisson term, this cost is defined for any yield.
    const Value cost = sum(sqrt(1.0 + square(yields.bins - 3.0)));
    const std::vector<Array> results = Session(graph, {.engine = Engine::kReference})
                                           .run({structured_hessian(layout, yields, cost, exp(x)),
                                                 hessian(cost + sum(exp(x)), x)});
    for (std::size_t i = 0; i < results[1].size(); ++i) {
      const double generic = results[1].values<double>()[i];
      ASSERT_NEAR(results[0].values<double>()[i], generic, 1e-9 * (1 + std::abs(generic)))
          << "trial " << trial << ", element " << i;
    }
  }
}

TEST(StructuredHessian, NeedsNoMoreNodesForMoreChannels) {
  const auto node_count = [](std::size_t copies) {
    std::mt19937 engine(3);
    Spec spec = random_spec(engine, 2, 3);
    for (std::size_t i = 0; i < copies; ++i) spec.channels.push_back(Channel(spec.channels[i]));
    const Layout layout(spec);
    Graph graph;
    const Value x = graph.placeholder("x", {layout.input_count});
    const Yields yields(layout, x);
    std::ignore = structured_hessian(layout, yields, sum(square(yields.bins)), x);
    return graph.node_count();
  };
  EXPECT_EQ(node_count(200), node_count(2));
}

}  // namespace
}  // namespace stitch::fit::hist
