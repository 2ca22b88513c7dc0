#include <stitch/fit.h>

#include <cmath>

#include "fit/src/likelihood/reducer.h"
#include "tests/support/engines.h"
#include "tests/support/thread_ranks.h"

// The oracle is the same analysis on one rank, which other tests compare with peers.

namespace stitch::test {
namespace {

using namespace fit;
using Numbers = std::vector<double>;
using Split = std::function<Dataset(const Dataset&)>;

// Shares of different sizes, with none for the first rank of four.
Dataset uneven_share(const Dataset& all, const Communicator& ranks) {
  if (ranks.size() < 4) return all.split(ranks);
  const std::array<std::size_t, 5> starts = {0, 0, 1, all.size() / 3, all.size()};
  const auto own = [&](std::span<const double> column) {
    return Numbers(column.begin() + starts[ranks.rank()],
                   column.begin() + starts[ranks.rank() + 1]);
  };
  std::vector<Dataset::Column> columns;
  for (const std::string& name : all.names()) columns.emplace_back(name, own(all.column(name)));
  const Dataset share = Dataset(columns).as_share(ranks);
  return all.is_weighted() ? share.with_weights(own(all.weights())) : share;
}

void expect_as_on_one_rank(const std::function<Numbers(const Split&)>& analysis, double tolerance) {
  const Numbers expected = analysis([](const Dataset& all) { return all; });
  for (const int size : {2, 4}) {
    on_ranks(size, [&](const Communicator& ranks) {
      const Numbers got = analysis([&](const Dataset& all) { return uneven_share(all, ranks); });
      expect_close(Array::view(got), expected, tolerance, 1e-3);
      expect_same_on_all_ranks(ranks, got);
    });
  }
}

Numbers numbers_of(const FitResult& result) {
  EXPECT_TRUE(result.converged()) << result;
  Numbers numbers = {result.nll, result.initial_nll, result.events,
                     static_cast<double>(result.error_method)};
  for (const FittedParameter& parameter : result.parameters) {
    numbers.insert(numbers.end(), {parameter.value, parameter.error});
  }
  return numbers;
}

Numbers numbers_of(const ToyStudy& study) {
  Numbers numbers;
  for (const ToyFit& toy : study.toys) {
    numbers.insert(numbers.end(), {static_cast<double>(toy.number), static_cast<double>(toy.status),
                                   toy.nll, toy.initial_nll, toy.events});
    numbers.insert(numbers.end(), toy.values.begin(), toy.values.end());
    numbers.insert(numbers.end(), toy.errors.begin(), toy.errors.end());
  }
  return numbers;
}

struct Peak {
  explicit Peak(double events)
      : signal("signal", 0.3 * events, 0, 10 * events),
        background("background", 0.7 * events, 0, 10 * events) {}

  Observable x{"x", 0, 10};
  Parameter mean{"mean", 5, 2, 8};
  Parameter width{"width", 0.5, 0.1, 3};
  Parameter signal;
  Parameter background;
  Density bell = gaussian(x, mean, width);
  Density model = extended_mixture({bell, exponential(x, -0.2)}, {signal, background});
};

Dataset weighted(const Dataset& events) {
  Numbers weights(events.size());
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = 0.5 + static_cast<double>(i % 3);
  return events.with_weights(weights);
}

TEST(Reducer, KeepsTheTextOfTheFirstPartWithTheLargestKey) {
  for (const int size : {1, 4}) {
    on_ranks(size, [size](const Communicator& ranks) {
      const Reducer reducer(ranks);
      Numbers key = {1, reducer.part() % 2 * 0.5};
      std::string text = "µ of part " + std::to_string(reducer.part());
      reducer.keep_largest(key, {&text});
      EXPECT_EQ(key, Numbers({1, size == 1 ? 0 : 0.5}));
      EXPECT_EQ(text, size == 1 ? "µ of part 0" : "µ of part 1");
    });
  }
}

TEST(SplitLoss, FitsManyEventsThroughTheSameSubsamples) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Peak peak(60001);
        const Dataset events = split(peak.model.sample(60001, 1));
        peak.mean.set_value(5.6);
        const FitResult result = minimize(unbinned_nll(peak.model, events));
        Numbers numbers = numbers_of(result);
        numbers.push_back(result.evaluations);
        return numbers;
      },
      1e-10);
}

TEST(SplitLoss, CountsConstraintsAndWholeChannelsOnceInASandwich) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Peak peak(900);
        const Histogram bins({Axis(peak.x, 20)}, split(weighted(peak.bell.sample(200, 2))));
        const Loss loss = unbinned_nll(peak.model, split(weighted(peak.model.sample(600, 1)))) +
                          unbinned_nll(peak.bell, split(peak.bell.sample(50, 3))) +
                          unbinned_nll(peak.bell, peak.bell.sample(40, 4)) +
                          binned_nll(peak.bell, bins) + gaussian_constraint(peak.width, 0.55, 0.02);
        const FitResult result = minimize(loss, {.errors = ErrorMethod::kProfile});
        EXPECT_EQ(result.error_method, ErrorMethod::kSandwich);
        Numbers numbers = numbers_of(result);
        numbers.push_back(result["signal"].interval.value().upper);
        return numbers;
      },
      1e-10);
}

TEST(SplitLoss, MakesOneCollectiveCallPerEvaluation) {
  on_ranks(2, [](const Communicator& ranks) {
    const Peak peak(200);
    Loss loss = unbinned_nll(peak.model, peak.model.sample(200, 1).split(ranks)) +
                unbinned_nll(peak.bell, peak.bell.sample(50, 2).split(ranks));
    // Their Hessian is longer than a communicator's first packet.
    for (int i = 0; i < 25; ++i)
      loss += gaussian_constraint(Parameter("p" + std::to_string(i), 1), 0, 1);
    EXPECT_EQ(loss.event_count(), 250);
    EXPECT_EQ(transport_calls_in([&] { std::ignore = loss.hessian(); }), 1);
    EXPECT_EQ(transport_calls_in([&] { std::ignore = loss.gradient(); }), 1);
    EXPECT_EQ(transport_calls_in([&] { std::ignore = loss.value(); }), 1);
    EXPECT_EQ(transport_calls_in([&] { std::ignore = loss.value(); }), 1);
    int evaluations = 0;
    const int calls = transport_calls_in([&] { evaluations = minimize(loss).evaluations; });
    EXPECT_EQ(calls, evaluations);
  });
}

TEST(SplitLoss, KeepsADensityPositiveAndSearchesAKink) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Observable x("x", -1, 1), y("y", 0, 1);
        const Dataset events = split(Dataset(
            {{x, {0.2, 0.5, 0.9, 0.3, 0.7, 0.1, 0.6}}, {y, {0.1, 0.8, 0.4, 0.2, 0.3, 0.5, 0.6}}}));
        const Parameter a("a", 0), centre("centre", -0.5, -1, 1);
        Numbers numbers;
        for (const Density& model : {polynomial(x, {1.0, a}), polynomial(x, {1.0, a * y}),
                                     custom(formula("exp(-9 * abs(x - centre))", {x, centre}))}) {
          a.set_value(0);
          const FitResult result = minimize(unbinned_nll(model, events));
          EXPECT_TRUE(result.converged()) << result;
          numbers.push_back(result.parameters[0].value);
        }
        return numbers;
      },
      1e-4);
}

TEST(SplitLoss, FitsLeastSquaresWithErrorsFromTheScatter) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Observable t("t"), y("y");
        const Parameter rate("rate", 0.5), height("height", 2);
        const Dataset rows({{t, {0, 1, 2, 3, 4, 5, 6}}, {y, {3.1, 2.1, 1.7, 1.1, 1.0, 0.6, 0.55}}});
        const Quantity curve = formula("height * exp(-rate * t)", {height, rate, t});
        const Loss loss =
            least_squares(curve, split(rows), y, 0.1) + gaussian_constraint(rate, 0.3, 0.1);
        const FitResult result = minimize(loss, {.errors = ErrorMethod::kScatter});
        const GoodnessOfFit goodness = goodness_of_fit(loss, result);
        Numbers numbers = numbers_of(result);
        numbers.insert(numbers.end(), {goodness.chi_squared, goodness.p_value,
                                       run_toys(loss, {.count = 3}).toys.at(2).nll});
        return numbers;
      },
      1e-10);
}

// The narrowest events, which need the finest rule, are on the last rank.
struct Conditional {
  Observable x{"x", -3, 3};
  Observable s{"s", 0.01, 2};
  Parameter scale{"scale", 1, 0.3, 3};
  Density model = custom(formula("1 / (1 + (x / (scale * s))^2)", {x, scale, s}), {s});

  [[nodiscard]] Dataset events() const {
    Numbers widths(60, 1.5);
    widths[58] = widths[59] = 0.05;
    return model.sample(Dataset(s, widths), 1);
  }
};

TEST(SplitLoss, AgreesOnAPatternThatDiffersBetweenRanks) {
  for (const std::size_t size : {120, 600}) {
    expect_as_on_one_rank(
        [&](const Split& split) {
          const Observable first("first");
          const Observable second("second");
          const Observable y("y");
          const auto pairs = [&](std::size_t stride) {
            std::array<Numbers, 3> columns;
            for (std::size_t i = 0; i < size; ++i) {
              columns[0].push_back(static_cast<double>(i));
              columns[1].push_back(static_cast<double>((i + stride) % size));
              columns[2].push_back(std::sin(i * i));
            }
            return split(Dataset({{first, columns[0]}, {second, columns[1]}, {y, columns[2]}}));
          };
          const ParameterArray u("u", size);
          const Loss differences = least_squares(u[first] - u[second], pairs(1), y, 1.0);
          const Loss loss = differences + gaussian_constraint(u, 0, 2.0);
          Numbers numbers = numbers_of(minimize(loss));
          differences.set_data(pairs(11));
          std::ranges::copy(numbers_of(minimize(loss)), std::back_inserter(numbers));
          return numbers;
        },
        1e-8);
  }
}

TEST(SplitLoss, AgreesOnAPatternAfterOneRankHadNoEvents) {
  constexpr std::size_t kSize = Reducer::kMostParametersInOneCall + 1;
  on_ranks(2, [](const Communicator& ranks) {
    const Observable first("first");
    const Observable second("second");
    const Observable y("y");
    // Each event links u[0] with another element.
    const auto links = [&](const Numbers& others) {
      const Numbers zeros(others.size());
      return Dataset({{first, zeros}, {second, others}, {y, zeros}}).as_share(ranks);
    };
    const ParameterArray u("u", kSize);
    const Loss loss = unbinned_nll(gaussian(y, u[first] - u[second], 1), links({1}));
    using Shares = std::array<Numbers, 2>;
    for (const Shares& shares : {Shares{{{1}, {2}}}, Shares{{{}, {3}}}, Shares{{{1}, {3}}}}) {
      loss.set_data(links(shares.at(ranks.rank())));
      Numbers expected(kSize * kSize);
      for (const Numbers& share : shares) {
        for (const double other : share) {
          const auto k = static_cast<std::size_t>(other);
          expected[0] += 1;
          expected[k * kSize + k] = 1;
          expected[k] = expected[k * kSize] = -1;
        }
      }
      const Numbers hessian = loss.hessian();
      expect_close(Array::view(hessian), expected, 1e-12, 1e-3);
    }
  });
}

TEST(SplitLoss, TakesTheFinestIntegralThatAnyRankNeeds) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Conditional c;
        const Dataset events = split(c.events());
        const Loss loss = unbinned_nll(c.model, events);
        Numbers numbers = numbers_of(minimize(loss));
        numbers.insert(numbers.end(),
                       {asimov(loss).value(), c.model.projection(c.x, {0.1}, events)[0]});
        return numbers;
      },
      1e-10);
}

TEST(SplitLoss, GivesExactlyTheSameToys) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Peak peak(100);
        const Loss loss = unbinned_nll(peak.model, split(peak.model.sample(100, 1))) +
                          unbinned_nll(peak.bell, split(peak.bell.sample(30, 2))) +
                          gaussian_constraint(peak.mean, 5, 0.1);
        Numbers numbers = numbers_of(run_toys(loss, {.count = 7, .seed = 5, .first = 1ULL << 40U}));
        const Conditional c;
        const ToyStudy few = run_toys(unbinned_nll(c.model, split(c.events())), {.count = 3});
        std::ranges::copy(numbers_of(few), std::back_inserter(numbers));
        return numbers;
      },
      0);
}

TEST(SplitLoss, SpreadsToysEvenly) {
  on_ranks(3, [](const Communicator& ranks) {
    const Peak peak(100);
    int own = 0;
    const ToyStudy study =
        run_toys(unbinned_nll(peak.model, Dataset(peak.x, {})),
                 {.count = 6,
                  .progress = [&](std::uint64_t, std::uint64_t) { return ++own > 0; },
                  .communicator = ranks});
    EXPECT_EQ(own, 2);
    EXPECT_EQ(study.toys.size(), 6);
  });
}

TEST(SplitLoss, GivesTheSameTestsWeightsAndPlots) {
  expect_as_on_one_rank(
      [](const Split& split) {
        const Peak peak(60);
        const Dataset events = split(peak.model.sample(60, 1));
        const std::string svg = plot_fit(peak.model, events).svg;
        peak.mean.fix();
        peak.width.fix();
        const Loss loss = unbinned_nll(peak.model, events);
        const ClsResult test = cls(loss, peak.signal, 25);
        const Dataset own = events.with_weights(sweights(peak.model, events)[0]);
        return Numbers{test.observed,
                       test.expected[2],
                       cls(loss, peak.signal, 25, {.toys = 20}).cl_sb,
                       own.gathered().weights()[40],
                       kernel_estimate(peak.x, events).pdf(Dataset(peak.x, {4}))[0],
                       static_cast<double>(std::hash<std::string>()(svg) % 1'000'000)};
      },
      1e-9);
}

TEST(SplitLoss, NamesAnImpossibleEventByItsPlaceAmongAll) {
  on_ranks(2, [](const Communicator& ranks) {
    const Observable x("x", 0, 10);
    const Density line = polynomial(x, {8.0, Parameter("slope", -1)});
    const FitResult result = minimize(unbinned_nll(line, Dataset(x, {1, 2, 3, 9}).split(ranks)));
    EXPECT_THAT(result.warnings, testing::Contains(testing::HasSubstr("event 4")));
  });
}

TEST(SplitLoss, ThrowsOnAllRanksWhatGoesWrongOnOne) {
  on_ranks(2, [](const Communicator& ranks) {
    const Observable t("t"), y("y");
    const Parameter a("a", 1);
    const Quantity curve = derived({t, a}, [](const Value& time, const Value& slope) {
      return after(slope * time, {assert_that(time < 5.0, "too late")});
    });
    const Dataset rows = Dataset({{t, {1, 2, 3, 9}}, {y, {1, 2, 3, 4}}}).split(ranks);
    EXPECT_THAT([&] { minimize(least_squares(curve, rows, y)); }, throws_with<Error>("too late"));

    const Peak peak(10);
    const Dataset own = peak.model.sample(10, 1).split(ranks);
    const Loss mixed = unbinned_nll(peak.model, ranks.rank() == 0 ? weighted(own) : own);
    EXPECT_THAT([&] { return mixed.value(); }, throws_with<DataError>("some ranks only"));
    peak.mean.set_value(5 + ranks.rank());
    EXPECT_THAT([&] { return unbinned_nll(peak.model, own).value(); },
                throws_with<RankError>("out of step", "parameter values"));
  });
}

}  // namespace
}  // namespace stitch::test
