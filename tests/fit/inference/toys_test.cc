#include <gmock/gmock.h>
#include <malloc.h>

#include <cmath>
#include <utility>

#include "fit/src/inference/fitter.h"
#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Loss peak_loss(const PeakModel& model) { return unbinned_nll(model.density, Dataset(model.x, {})); }

TEST(Toys, HaveUnitPulls) {
  const PeakModel model(10000);
  const ToyStudy study = run_toys(peak_loss(model), {.count = 1000, .seed = 1});
  EXPECT_EQ(study.converged_count(), 1000);
  ASSERT_EQ(study.names.size(), 5);
  for (const std::string& name : study.names) {
    const Pulls pulls = study.pulls(name);
    EXPECT_EQ(pulls.values.size(), 1000);
    EXPECT_NEAR(pulls.mean, 0, 0.13) << name;
    EXPECT_NEAR(pulls.width, 1, 0.1) << name;
  }
  double squares = 0;
  for (const ToyFit& toy : study.toys) squares += std::pow(toy.events - 10000, 2);
  EXPECT_NEAR(std::sqrt(squares / 1000), 100, 10);
  EXPECT_EQ(model.mean.value(), 5);
}

TEST(Toys, DrawConstraintsAnew) {
  const Parameter a("a", 3);
  const Pulls pulls = run_toys(gaussian_constraint(a, 100, 2), {.count = 1000}).pulls("a");
  EXPECT_NEAR(pulls.mean, 0, 0.13);
  EXPECT_NEAR(pulls.width, 1, 0.1);
}

TEST(Toys, HaveTheSameBitsOnAnyThreadsAndInSplitJobs) {
  const PeakModel model(500);
  const Loss loss = peak_loss(model) + gaussian_constraint(model.width, 0.5, 0.05);
  const std::string whole = run_toys(loss, {.count = 30, .seed = 9}).to_json();
  for (const int threads : {1, 2, 3, 8}) {
    const FitOptions fit{.session = {.threads = threads}};
    ToyStudy study = run_toys(loss, {.count = 19, .seed = 9, .first = 11, .fit = fit});
    study.merge(run_toys(loss, {.count = 11, .seed = 9, .fit = fit}));
    EXPECT_EQ(study.to_json(), whole) << threads;
  }
  EXPECT_NE(run_toys(loss, {.count = 30, .seed = 10}).toys[0].nll,
            run_toys(loss, {.count = 30, .seed = 9}).toys[0].nll);
}

TEST(Toys, RefuseToMergeUnlikeOrOverlappingJobs) {
  const Parameter a("a", 3);
  const Loss loss = gaussian_constraint(a, 3, 1);
  ToyStudy study = run_toys(loss, {.count = 5});
  EXPECT_THAT([&] { study.merge(run_toys(loss, {.count = 5, .first = 4})); },
              ThrowsMessage<ModelError>(HasSubstr("toy 4")));
  EXPECT_THROW(study.merge(run_toys(loss, {.count = 5, .seed = 1, .first = 5})), ModelError);
  a.set_value(4);
  EXPECT_THROW(study.merge(run_toys(loss, {.count = 5, .first = 5})), ModelError);
  EXPECT_EQ(study.toys.size(), 5);
}

/// Two jobs of one study, of which a test changes the second.
class TwoJobs : public testing::Test {
 protected:
  void expect_refusal(const Loss& other, const std::string& reason, const FitOptions& fit = {}) {
    const ToyStudy second = run_toys(other, {.count = 2, .first = 2, .fit = fit});
    EXPECT_THAT([&] { first.merge(second); }, ThrowsMessage<ModelError>(HasSubstr(reason)));
  }
  [[nodiscard]] Loss loss_with(const Density& density, std::size_t events = 20) const {
    return unbinned_nll(density, Dataset(x, std::vector(events, 1.0)));
  }

  Observable x{"x", -5, 5};
  Parameter mean{"mean", 0, -3, 3};
  Parameter width = [] {
    Parameter fixed("width", 1);
    fixed.fix();
    return fixed;
  }();
  Loss loss = loss_with(gaussian(x, mean, width));
  ToyStudy first = ToyStudy::from_json(run_toys(loss, {.count = 2}).to_json());
};

TEST_F(TwoJobs, DoNotMergeWithAnotherModel) {
  expect_refusal(loss_with(breit_wigner(x, mean, width)), "models differ");
  expect_refusal(loss_with(gaussian(x, mean, 1.00001 * width)), "models differ");
  expect_refusal(loss + gaussian_constraint(mean, 0, 1), "models differ");
  x.set_range(-4, 5);
  expect_refusal(loss, "models differ");
}

TEST_F(TwoJobs, DoNotMergeWithOtherSettings) {
  expect_refusal(loss, "option 'tolerance': 1e-09 and 0.001", {.tolerance = 1e-3});
  expect_refusal(loss, "option 'errors': auto and none", {.errors = ErrorMethod::kNone});
  expect_refusal(loss, "option 'method'", {.method = Method::kLbfgs});
  expect_refusal(loss, "option 'max_evaluations'", {.max_evaluations = 50});
  expect_refusal(loss_with(gaussian(x, mean, width), 21), "data differ");
  width.fix(2);
  expect_refusal(loss, "value of 'width': 1 and 2");
  mean.set_limits(-3, 4);
  expect_refusal(loss, "limits of 'mean': [-3, 3] and [-3, 4]");
}

TEST_F(TwoJobs, MergeIfTheyDifferOnlyInWhatToysDoNotSee) {
  const Parameter same_mean("mean", 1, -3, 3);
  const Loss other = unbinned_nll(gaussian(x, same_mean, width), Dataset(x, std::vector(20, 2.0)));
  std::ignore = minimize(other);
  same_mean.set_value(1e-15);
  first.merge(run_toys(other, {.count = 2, .first = 2, .fit = {.session = {.threads = 1}}}));
  EXPECT_EQ(first.toys.size(), 4);
}

TEST_F(TwoJobs, MergeIfOneHasNoFingerprint) {
  const auto fingerprint = std::exchange(first.fingerprint, {});
  first.merge(run_toys(loss, {.count = 2, .first = 2}));
  EXPECT_EQ(first.fingerprint, fingerprint);
}

TEST(Toys, TellApartTheDataThatTheyKeep) {
  const Observable x("x", 0, 4);
  const Observable y("y");
  const Parameter a("a", 1);
  const auto mark = [](const Loss& loss) { return run_toys(loss, {.count = 0}).fingerprint; };
  const auto line = [&](double last_x, double last_y) {
    return mark(least_squares(a * x, Dataset({{x, {1, last_x}}, {y, {1, last_y}}}), y));
  };
  EXPECT_NE(line(2, 2), line(3, 2));
  EXPECT_EQ(line(2, 2), line(2, 3));
  const auto conditional = [&](double condition) {
    return mark(unbinned_nll(gaussian(y, a, x), Dataset({{x, {1, condition}}, {y, {0, 0}}})));
  };
  EXPECT_NE(conditional(2), conditional(3));
  const auto binned = [&](double edge, double count) {
    const Histogram counts({Axis("x", {0, edge, 4})}, {count, 5});
    return mark(binned_nll(extended(uniform(x), a), counts));
  };
  EXPECT_NE(binned(1, 5), binned(2, 5));
  EXPECT_EQ(binned(1, 5), binned(1, 6));
}

TEST(Toys, KeepFailedFits) {
  const PeakModel model(500);
  const ToyStudy study = run_toys(peak_loss(model), {.count = 7, .fit = {.max_evaluations = 1}});
  EXPECT_EQ(study.toys.size(), 7);
  EXPECT_EQ(study.converged_count(), 0);
  EXPECT_TRUE(std::isnan(study.pulls("mean").mean));
  EXPECT_THAT(study.table(), HasSubstr("0 of 7 toys converged"));
}

TEST(Toys, StopOnRequestAndKeepThoseDone) {
  const Parameter a("a", 3);
  const Loss loss = gaussian_constraint(a, 3, 1);
  const ToyStudy study =
      run_toys(loss, {.count = 1000000000,
                      .progress = [](std::uint64_t done, std::uint64_t) { return done < 10; }});
  ASSERT_GE(study.toys.size(), 10);
  EXPECT_EQ(study.to_json(), run_toys(loss, {.count = study.toys.size()}).to_json());
  const auto fail = [](std::uint64_t, std::uint64_t) -> bool { throw Cancelled("enough"); };
  EXPECT_THROW((void)run_toys(loss, {.count = 1000000000, .progress = fail}), Cancelled);
}

TEST(Toys, AreSalvagedFromAnException) {
  const Loss loss = gaussian_constraint(Parameter("a", 3), 3, 1);
  ToyStudy kept;
  const ToyOptions options{.count = 1000,
                           .fit = {.session = {.threads = 1}},
                           .progress =
                               [](std::uint64_t done, std::uint64_t) {
                                 if (done == 10) throw Cancelled("enough");
                                 return true;
                               },
                           .salvage = [&](ToyStudy finished) { kept = std::move(finished); }};
  EXPECT_THROW((void)run_toys(loss, options), Cancelled);
  EXPECT_EQ(kept.to_json(), run_toys(loss, {.count = 10}).to_json());
}

TEST(Toys, RefuseALossWithNothingToSimulate) {
  const Parameter a("a", 3);
  EXPECT_THROW((void)run_toys(custom_loss(a * a)), ModelError);
  EXPECT_THROW((void)run_toys(asimov(custom_loss(a * a))), ModelError);
}

TEST(Toys, PlanNothingAfterTheFirstAndEqualFreshFits) {
  const auto build = [] {
    const PeakModel model(2000);
    return peak_loss(model) + gaussian_constraint(model.width, 0.5, 0.05);
  };
  Evaluator evaluator(build());
  Fitter fitter(evaluator);
  const std::vector<double> truth = evaluator.current_values();
  std::uint64_t plans = 0;
  for (std::uint64_t number = 0; number < 1000; ++number) {
    evaluator.set_data(evaluator.toy(truth, 4, number));
    const FitResult result = fitter.fit(truth);
    ASSERT_TRUE(result.converged());
    if (number == 0) plans = evaluator.session().statistics().plans_made;
    if (number % 50 != 7) continue;
    Evaluator fresh(build());
    fresh.set_data(evaluator.data());
    EXPECT_EQ(Fitter(fresh).fit(truth).to_json(), result.to_json());
  }
  EXPECT_EQ(evaluator.session().statistics().plans_made, plans);
}

TEST(Fits, LeaveNoMemoryBehind) {
  const auto fit_many = [](int count) {
    for (int i = 0; i < count; ++i) {
      const Observable x("x");
      const Parameter mean("mean", 0);
      std::vector<double> events(300, i);
      ASSERT_TRUE(minimize(unbinned_nll(gaussian(x, mean, 1.0), Dataset(x, events))).converged());
    }
  };
  fit_many(1000);
  const std::size_t warm = mallinfo2().uordblks;
  fit_many(9000);
  EXPECT_LT(mallinfo2().uordblks, warm + 65536);
}

}  // namespace
}  // namespace stitch::fit::test
