#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/fit/inference/peak_model.h"
#include "tests/support/paths.h"

namespace stitch::fit::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

/// One parameter of each kind: regular, at a limit, flat and fixed.
class MixedResult : public testing::Test {
 protected:
  MixedResult() {
    fixed.fix();
    result = minimize(loss, {.errors = ErrorMethod::kProfile});
  }

  Parameter regular{"z \"σ\"", 0};
  Parameter stuck{"stuck", 1, 0, 5};
  Parameter a{"a", 1};
  Parameter b{"b", 1};
  Parameter fixed{"fixed", 0.1};
  Loss loss = gaussian_constraint(regular - fixed, 91.0876, 0.0021) +
              gaussian_constraint(stuck, -1, 1) + gaussian_constraint(a + b, 2, 1);
  FitResult result;
};

TEST_F(MixedResult, PrintsATable) {
  EXPECT_THAT(result.table(),
              AllOf(HasSubstr("Converged"), HasSubstr("91.18760  0.00210  -0.00210  +0.00210"),
                    HasSubstr("at its limit"), HasSubstr("not determined"), HasSubstr("fixed\n")));
}

TEST_F(MixedResult, ComesBackFromAFileWithEveryDigit) {
  const stitch::test::TemporaryFolder folder;
  result.save(folder.write("fit.json", "an earlier file"));
  const FitResult loaded = FitResult::load(folder.path() / "fit.json");
  EXPECT_EQ(loaded.table(), result.table());
  EXPECT_EQ(loaded.nll, result.nll);
  EXPECT_EQ(loaded[regular].value, result[regular].value);
  EXPECT_EQ(loaded.covariance[0], result.covariance[0]);
  EXPECT_TRUE(std::isnan(loaded[stuck].error));
  EXPECT_EQ(loaded[stuck].limits, (Range{0, 5}));
  EXPECT_EQ(loaded[a].error, kInfinity);
  EXPECT_EQ(loaded[a].interval->lower, -kInfinity);
  EXPECT_NEAR(propagate(loaded, a + b).error, 1, 1e-12);
  EXPECT_THAT(result.to_json(), HasSubstr("\"error\": null"));
}

TEST_F(MixedResult, RefusesDamagedText) {
  const std::string text = result.to_json();
  const auto refusal = [](const std::string& json, const std::string& cause) {
    EXPECT_THAT([&] { (void)FitResult::from_json(json); },
                ThrowsMessage<FileError>(HasSubstr(cause)));
  };
  refusal(replaced(text, "\"version\": 1", "\"version\": 2"), "version 2");
  refusal(replaced(text, "\"index\": 1", "\"index\": 0"), "each once");
  refusal(replaced(text, "\"index\": 1", "\"index\": -1"), "index");
  refusal(replaced(text, "\"covariance\": [", "\"covariance\": [[1],"), "covariance");
  refusal(text.substr(0, text.size() / 2), "not valid JSON");
  refusal(ToyStudy().to_json(), "toy study");
  EXPECT_THROW((void)FitResult::load("no/such/file.json"), FileError);
  EXPECT_THROW(result.save("no/such/file.json"), FileError);
}

TEST_F(MixedResult, SetsParametersAllOrNone) {
  regular.set_value(0);
  stuck.set_value(2);
  stuck.set_limits(1, 5);
  EXPECT_THROW(result.apply(loss), ModelError);
  EXPECT_EQ(regular.value(), 0);
  stuck.set_limits(0, 5);
  result.apply(loss);
  EXPECT_EQ(regular.value(), result[regular].value);
  EXPECT_EQ(stuck.value(), 0);
}

TEST_F(MixedResult, PropagatesAroundParametersWithoutErrors) {
  EXPECT_NEAR(propagate(result, regular * fixed + stuck).error, 0.00021, 1e-15);
  EXPECT_TRUE(std::isnan(propagate(result, 2.0 * stuck).error));
  EXPECT_EQ(propagate(result, fixed).error, 0);
  EXPECT_EQ(propagate(result, 3.0).value, 3);
  EXPECT_THROW((void)propagate(result, regular * Observable("x")), ModelError);
}

TEST_F(MixedResult, AnswersFromItsErrorsAloneOrNamesTheWayOut) {
  result.covariance.clear();
  result.partial_covariance.clear();
  const std::string text = result.to_json();
  EXPECT_THAT(text, AllOf(HasSubstr("\"version\": 1"), HasSubstr("\"covariance\": null")));
  const FitResult loaded = FitResult::from_json(text);
  EXPECT_EQ(loaded.table(), result.table());
  EXPECT_TRUE(loaded.covariance.empty());

  EXPECT_NEAR(propagate(loaded, regular * fixed + stuck).error, 0.00021, 1e-15);
  EXPECT_EQ(propagate(loaded, a).error, kInfinity);
  EXPECT_EQ(loaded.correlation(regular, regular), 1);
  EXPECT_TRUE(std::isnan(loaded.correlation(regular, stuck)));
  EXPECT_THAT([&] { (void)propagate(loaded, a + b); },
              ThrowsMessage<ModelError>(HasSubstr("Covariance::kFull")));
}

TEST(FitResult, WithoutACovarianceRefusesWhatJoinsTwoParameters) {
  const Parameter a("a", 0);
  const Parameter b("b", 1);
  const FitResult result = minimize(gaussian_constraint({a, b}, {3, 5}, {0.04, 0.03, 0.03, 0.09}),
                                    {.covariance = Covariance::kNone});
  const auto names_the_way_out =
      ThrowsMessage<ModelError>(AllOf(HasSubstr("'a'"), HasSubstr("--covariance full")));
  EXPECT_NEAR(propagate(result, a * a).error, 2 * 3 * 0.2, 1e-12);
  EXPECT_THAT([&] { (void)result.correlation(a, b); }, names_the_way_out);
  EXPECT_THAT([&] { (void)propagate(result, a * b); }, names_the_way_out);
  EXPECT_THAT([&] { (void)propagate_covariance(result, {a, b}); }, names_the_way_out);
}

TEST(FitResult, FindsManyParametersByNameAlsoAfterAChange) {
  FitResult result{.status = FitStatus::kConverged, .error_method = ErrorMethod::kHesse};
  for (int k = 0; k < 1000; ++k) result.parameters.push_back({std::to_string(k), 1.0 * k, 1});
  FitResult loaded = FitResult::from_json(result.to_json());
  for (int k = 999; k >= 0; --k) ASSERT_EQ(loaded.index_of(std::to_string(k)), k);
  std::ranges::reverse(loaded.parameters);
  loaded.parameters.resize(900);
  loaded.parameters[500].name = "renamed";
  EXPECT_EQ(loaded.index_of("200"), 799);
  EXPECT_EQ(loaded["renamed"].value, 499);
  EXPECT_THROW((void)loaded["499"], ModelError);
  EXPECT_THROW((void)loaded["5"], ModelError);
}

TEST(SparseHessian, ListsTheFreeParametersRowByRow) {
  const Parameter a("a", 2);
  const Parameter held("held", 5);
  const Parameter b("b", 3);
  held.fix();
  const Loss loss = custom_loss(a * a * held + a * b * b * b);
  const SparseHessian both = loss.sparse_hessian();
  EXPECT_EQ(both.size, 2);
  EXPECT_THAT(both.rows, ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(both.columns, ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(both.values, ElementsAre(10, 27, 27, 36));
  EXPECT_THAT(loss.sparse_hessian(Triangles::kUpper).columns, ElementsAre(0, 1, 1));
  const SparseHessian lower =
      evaluate_sparse_hessian(loss, std::vector{1.0, 1.0}, Triangles::kLower);
  EXPECT_THAT(lower.rows, ElementsAre(0, 1, 1));
  EXPECT_THAT(lower.values, ElementsAre(10, 3, 6));
  EXPECT_EQ(custom_loss(held).sparse_hessian().size, 0);
  EXPECT_EQ(custom_loss(1.0).sparse_hessian().size, 0);
}

TEST(ToyStudy, ComesBackFromItsText) {
  const Parameter mean("mean", 0.7, 0);
  const ToyStudy study =
      run_toys(poisson_constraint(mean, 1), {.count = 20, .seed = 0xFFFFFFFFFFFFFFF1});
  const ToyStudy loaded = ToyStudy::from_json(study.to_json());
  EXPECT_EQ(loaded.seed, study.seed);
  EXPECT_EQ(loaded.to_json(), study.to_json());
  EXPECT_EQ(loaded.pulls("mean").values, study.pulls("mean").values);
}

TEST(Propagate, UsesTheFullCovarianceAtTheFittedValues) {
  const Parameter a("a", 0);
  const Parameter b("b", 1);
  const FitResult result = minimize(gaussian_constraint({a, b}, {3, 5}, {0.04, 0.03, 0.03, 0.09}));
  a.fix(100);
  EXPECT_NEAR(propagate(result, a * b).value, 15, 1e-12);
  EXPECT_NEAR(propagate(result, a * b).error, std::sqrt(25 * 0.04 + 9 * 0.09 + 30 * 0.03), 1e-12);
  EXPECT_THAT(propagate_covariance(result, {a + b, a - b}),
              ElementsAre(DoubleNear(0.19, 1e-12), DoubleNear(-0.05, 1e-12),
                          DoubleNear(-0.05, 1e-12), DoubleNear(0.07, 1e-12)));
}

TEST(SWeights, SumToTheYieldsAndTheirVariances) {
  const PeakModel model(3000);
  const Dataset data = model.density.sample(3000, 8);
  model.x.set_range(1, 9);
  const Loss loss = unbinned_nll(model.density, data);
  for (const Parameter& shape : {model.mean, model.width, model.slope}) shape.fix();
  const FitResult result = minimize(loss, {.tolerance = 1e-20});
  const std::vector<std::vector<double>> weights = sweights(model.density, data);
  double sum = 0;
  double squares = 0;
  for (std::size_t e = 0; e < data.size(); ++e) {
    EXPECT_NEAR(weights[0][e] + weights[1][e], model.x.contains(data.column("x")[e]) ? 1 : 0, 1e-9);
    sum += weights[0][e];
    squares += weights[0][e] * weights[0][e];
  }
  EXPECT_NEAR(sum, result[model.signal].value, 1e-6);
  EXPECT_NEAR(std::sqrt(squares), result[model.signal].error, 1e-6);
}

TEST(SWeights, NeedDistinctComponentsWithYields) {
  const Observable x("x", 0, 1);
  const Dataset data(x, {0.1, 0.2, 0.7});
  EXPECT_THROW((void)sweights(uniform(x), data), ModelError);
  EXPECT_THROW((void)sweights(extended_mixture({uniform(x), uniform(x)}, {1.0, 2.0}), data),
               ModelError);
}

}  // namespace
}  // namespace stitch::fit::test
