#include "fit/src/likelihood/histfactory/yields.h"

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

// Every sample has most of a few scale variations, and each channel some inputs of its own.
Spec spec_of_many_channels(std::mt19937& engine) {
  constexpr Input kShared = 9;
  Spec spec = random_spec(engine, 29, 3);
  spec.channels[4] = random_spec(engine, 1, 2).channels[0];
  std::uniform_real_distribution ratio(0.8, 1.2);
  for (Channel& channel : spec.channels) {
    std::vector<Input> own;
    while (own.size() < channel.observed.counts().size()) {
      own.push_back(spec.input(Parameter(fmt::format("p{}", spec.inputs.size()), 1)));
    }
    for (Sample& sample : channel.samples) {
      sample.bin_factors.push_back(own);
      sample.norm_variations.clear();
      sample.shape_variations.clear();
      for (Input input = 0; input < kShared; ++input) {
        if (engine() % 5 == 0) continue;
        sample.norm_variations.push_back(
            {input, Interpolation::kSmoothExponential, {ratio(engine)}, {ratio(engine)}});
      }
    }
  }
  return spec;
}

void expect_generic_derivatives(const Layout& layout, std::mt19937& engine) {
  const Index n = layout.input_count;
  std::vector<double> point(n);
  for (double& value : point) {
    value = engine() % 4 == 0 ? 0 : std::uniform_real_distribution(-1.5, 1.5)(engine);
  }
  Graph graph;
  const Variable x = graph.variable("x", Array::copy(point));
  // Unlike a Poisson term, this cost is defined for any yield.
  const Value cost = sum(sqrt(1.0 + square(Yields(layout, x).bins - 3.0)));
  const SparseValue sparse = sparse_hessian(cost, {x});
  const std::vector<Array> results = Session(graph, {.engine = Engine::kInterpreted})
                                         .run({sparse.values, jacobian(gradient(cost, x), x)});
  std::vector<double> matrix(n * n);
  for (std::size_t k = 0; k < sparse.rows.size(); ++k)
    matrix[sparse.rows[k] * n + sparse.columns[k]] = results[0].values<double>()[k];
  const std::span<const double> expected = results[1].values<double>();
  for (std::size_t i = 0; i < expected.size(); ++i)
    ASSERT_NEAR(matrix[i], expected[i], 1e-9 * (1 + std::abs(expected[i]))) << "element " << i;
}

TEST(HessianOfYields, IsTheJacobianOfTheGradientAlsoAtZeroAndNegativeFactors) {
  std::mt19937 engine(7);
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    expect_generic_derivatives(Layout(random_spec(engine, 1 + (trial % 2), 1 + (trial % 3))),
                               engine);
  }
}

TEST(HessianOfYields, IsTheJacobianOfTheGradientForManyChannelsThatShareTheirSystematics) {
  std::mt19937 engine(11);
  expect_generic_derivatives(Layout(spec_of_many_channels(engine)), engine);
}

TEST(HessianOfYields, NeedsNoMoreNodesForMoreChannels) {
  const auto node_count = [](std::size_t copies) {
    std::mt19937 engine(3);
    Spec spec = random_spec(engine, 2, 3);
    for (std::size_t i = 0; i < copies; ++i) spec.channels.push_back(Channel(spec.channels[i]));
    const Layout layout(spec);
    Graph graph;
    const Value x = graph.placeholder("x", {layout.input_count});
    const Yields yields(layout, x);
    std::ignore = sparse_hessian(sum(square(yields.bins)), {x});
    return graph.node_count();
  };
  EXPECT_EQ(node_count(800), node_count(400));
}

}  // namespace
}  // namespace stitch::fit::hist
