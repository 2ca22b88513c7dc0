#include "fit/src/likelihood/histfactory/curvature.h"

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

// The sums of the entries one by one, whatever form `yields` has chosen.
Value plain_sums(const Layout& layout, const Yields& yields) {
  return constant_beside(yields.sums, transformed(layout.factors, &Factor::offset)) +
         add_up(concatenate(yields.entry_values), transformed(layout.entries, &Entry::factor),
                std::ssize(layout.factors));
}

void expect_generic_derivatives(const Layout& layout, std::mt19937& engine) {
  std::vector<double> point(layout.input_count);
  for (double& value : point) {
    value = engine() % 4 == 0 ? 0 : std::uniform_real_distribution(-1.5, 1.5)(engine);
  }
  Graph graph;
  const Variable x = graph.variable("x", Array::copy(point));
  const Yields yields(layout, x);
  // Unlike a Poisson term, this cost is defined for any yield.
  const Value cost = sum(sqrt(1.0 + square(yields.bins - 3.0)));
  const Value whole = cost + sum(exp(x));
  const std::vector<Array> results =
      Session(graph, {.engine = Engine::kReference})
          .run({yields.sums, plain_sums(layout, yields),
                yields.pull_back(gradient(cost, yields.bins), exp(x)), gradient(whole, x),
                structured_hessian(layout, yields, cost, exp(x)), hessian(whole, x)});
  for (std::size_t order = 0; order < 3; ++order) {
    const std::span<const double> generic = results[2 * order + 1].values<double>();
    for (std::size_t i = 0; i < generic.size(); ++i) {
      ASSERT_NEAR(results[2 * order].values<double>()[i], generic[i],
                  1e-9 * (1 + std::abs(generic[i])))
          << "order " << order << ", element " << i;
    }
  }
}

TEST(StructuredHessian, EqualsTheGenericOneAlsoAtZeroAndNegativeFactors) {
  std::mt19937 engine(7);
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    expect_generic_derivatives(Layout(random_spec(engine, 1 + (trial % 2), 1 + (trial % 3))),
                               engine);
  }
}

TEST(StructuredHessian, EqualsTheGenericOneForManyChannelsThatShareTheirSystematics) {
  std::mt19937 engine(11);
  expect_generic_derivatives(Layout(spec_of_many_channels(engine)), engine);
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
  EXPECT_EQ(node_count(800), node_count(400));
}

}  // namespace
}  // namespace stitch::fit::hist
