#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "tests/bindings/c_support.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// The events have the mean 2 and the variance 15/8.
class CModel : public testing::Test {
 protected:
  ~CModel() override {
    stitch_model_free(model);
    stitch_result_free(result);
  }

  stitch_status load(const std::string& path, stitch_model_options options = {}) {
    options.size = sizeof options;
    stitch_model_free(model);
    return stitch_model_load(path.c_str(), &options, &model);
  }
  stitch_status fit(stitch_fit_options options = {}) {
    options.size = sizeof options;
    stitch_result_free(result);
    return stitch_model_fit(model, &options, &result);
  }
  stitch_parameter fitted(const char* wanted) {
    std::size_t index = 0;
    stitch_parameter parameter{.size = sizeof parameter};
    EXPECT_OK(stitch_result_find(result, wanted, &index));
    EXPECT_OK(stitch_result_get(result, index, &parameter));
    return parameter;
  }

  TemporaryFolder folder;
  std::string gaussian = folder.write("model.json", kGaussianModel);
  Numbers events = {0.5, 1, 2.5, 4};
  const char* name = "t";
  const double* column = events.data();
  stitch_columns columns{sizeof(stitch_columns), &name, &column, 1, 4};
  stitch_model* model = nullptr;
  stitch_result* result = nullptr;
};

TEST_F(CModel, TriesManyStarts) {
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  ASSERT_OK(fit({.starts = 20, .start_seed = 1}));
  EXPECT_NEAR(fitted("sigma").value, std::sqrt(15.0 / 8), 1e-6);
  stitch_result_summary summary{.size = sizeof summary};
  ASSERT_OK(stitch_result_summarize(result, &summary));
  EXPECT_GT(summary.evaluations, 40);
  EXPECT_TRUE(fails(fit({.starts = -1}), STITCH_ERROR_MODEL, "starts is -1"));
}

TEST_F(CModel, EvaluatesTheLossOfTheHostsColumns) {
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  Numbers point = {0, 1};
  Numbers slopes(2);
  Numbers curvature(4);
  double loss = 0;
  ASSERT_OK(stitch_model_evaluate(model, point.data(), 2, &loss, slopes.data(), curvature.data()));
  EXPECT_NEAR(loss, 11.75 + 2 * std::log(2 * std::numbers::pi), 1e-12);
  EXPECT_THAT(slopes, Pointwise(DoubleNear(1e-12), {-8.0, -19.5}));
  EXPECT_THAT(curvature, Pointwise(DoubleNear(1e-12), {4.0, 16.0, 16.0, 66.5}));
  Numbers alone(4);
  ASSERT_OK(stitch_model_evaluate(model, point.data(), 2, nullptr, nullptr, alone.data()));
  EXPECT_EQ(alone, curvature);

  EXPECT_TRUE(fails(stitch_model_evaluate(model, nullptr, 1, nullptr, slopes.data(), nullptr),
                    STITCH_ERROR_ARGUMENT, "2 free parameters"));
  point = {5, -1};
  EXPECT_TRUE(fails(stitch_model_evaluate(model, point.data(), 2, &loss, nullptr, nullptr),
                    STITCH_ERROR_MODEL, "'sigma' cannot be -1"));
  stitch_parameter mean{.size = sizeof mean};
  ASSERT_OK(stitch_model_get(model, 0, &mean));
  EXPECT_EQ(mean.value, 1);
}

TEST_F(CModel, AResultOutlivesItsModel) {
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  ASSERT_OK(fit({.errors = STITCH_ERRORS_PROFILE}));
  stitch_model_free(std::exchange(model, nullptr));

  stitch_result_summary summary{.size = sizeof summary};
  ASSERT_OK(stitch_result_summarize(result, &summary));
  EXPECT_EQ(summary.converged, 1);
  EXPECT_EQ(summary.events, 4);
  EXPECT_NEAR(summary.nll, 2 + 2 * std::log(2 * std::numbers::pi * 1.875), 1e-8);
  EXPECT_NEAR(fitted("sigma").value, std::sqrt(1.875), 1e-4);
  EXPECT_NEAR(fitted("mean").error, std::sqrt(1.875 / 4), 1e-4);
  // The profile is 2 log(1 + shift^2 / variance).
  EXPECT_NEAR(fitted("mean").interval_upper, 2 + std::sqrt(1.875 * std::expm1(0.25)), 1e-3);

  Numbers covariance(4);
  stitch_buffer buffer = buffer_of(covariance);
  ASSERT_OK(stitch_result_covariance(result, &buffer));
  EXPECT_THAT(covariance, Pointwise(DoubleNear(1e-4), {1.875 / 4, 0.0, 0.0, 1.875 / 8}));
  buffer.capacity = 3;
  EXPECT_EQ(stitch_result_covariance(result, &buffer), STITCH_ERROR_BUFFER);
  const char* text = nullptr;
  ASSERT_OK(stitch_result_table(result, &text));
  EXPECT_THAT(text, testing::StartsWith("Converged"));
  ASSERT_OK(stitch_result_json(result, &text));
  EXPECT_THAT(text, HasSubstr("\"sigma\""));
}

TEST_F(CModel, TakesNewDataAndFixedParameters) {
  ASSERT_OK(load(gaussian));
  EXPECT_TRUE(fails(fit(), STITCH_ERROR_DATA, "no data"));
  const Numbers weights = {1, 1, 0, 0};
  columns.weights = weights.data();
  ASSERT_OK(stitch_model_set_data(model, &columns));

  std::size_t index = 0;
  ASSERT_OK(stitch_model_find(model, "sigma", &index));
  const stitch_parameter wide{
      .size = sizeof wide, .value = 20, .lower = 15, .upper = 25, .is_fixed = 1};
  ASSERT_OK(stitch_model_set(model, index, &wide));
  stitch_model_summary summary{.size = sizeof summary};
  ASSERT_OK(stitch_model_summarize(model, &summary));
  EXPECT_EQ(summary.parameter_count, 2);
  EXPECT_EQ(summary.free_count, 1);
  EXPECT_EQ(summary.events, 2);
  ASSERT_OK(fit({.errors = STITCH_ERRORS_HESSE}));
  EXPECT_NEAR(fitted("mean").value, 0.75, 1e-3);
  EXPECT_NEAR(fitted("mean").error, 20 / std::sqrt(2), 1e-9);

  ASSERT_OK(fit({.errors = STITCH_ERRORS_HESSE, .covariance = STITCH_COVARIANCE_NONE}));
  EXPECT_NEAR(fitted("mean").error, 20 / std::sqrt(2), 1e-9);
  Numbers variance(1);
  stitch_buffer buffer = buffer_of(variance);
  EXPECT_EQ(stitch_result_covariance(result, &buffer), STITCH_ERROR_MODEL);
}

TEST_F(CModel, KeepsACopyOfItsColumnsAlsoForTheFirstHeader) {
  for (const std::size_t size : {sizeof columns, offsetof(stitch_columns, borrow)}) {
    Numbers buffer = {0.5, 1, 2.5, 4};
    column = buffer.data();
    columns.size = size;
    ASSERT_OK(load(gaussian, {.columns = &columns}));
    std::ranges::fill(buffer, 0);
    ASSERT_OK(fit());
    EXPECT_NEAR(fitted("mean").value, 2, 1e-4);
  }
}

TEST_F(CModel, BorrowsItsColumnsIfAskedTo) {
  Numbers buffer = {0, 0, 0, 0};
  column = buffer.data();
  columns.borrow = 1;
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  std::ranges::copy(Numbers{0.5, 1, 2.5, 4}, buffer.begin());
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("mean").value, 2, 1e-4);
}

TEST_F(CModel, AFailedFitIsAResult) {
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  ASSERT_OK(fit({.max_evaluations = 1}));
  stitch_result_summary summary{.size = sizeof summary};
  ASSERT_OK(stitch_result_summarize(result, &summary));
  EXPECT_EQ(summary.converged, 0);
  EXPECT_STREQ(summary.status, "out_of_evaluations");
  EXPECT_STRNE(summary.warnings, "");
}

TEST_F(CModel, NamesWhatIsWrongWithItsInput) {
  EXPECT_TRUE(fails(load(gaussian + "x"), STITCH_ERROR_FILE, "model.jsonx"));
  EXPECT_TRUE(fails(load(gaussian, {.weight = "w"}), STITCH_ERROR_ARGUMENT, "data_file"));
  ASSERT_OK(load(gaussian, {.columns = &columns}));
  EXPECT_TRUE(fails(fit({.method = 9}), STITCH_ERROR_ARGUMENT, "method is 9"));
  stitch_parameter parameter{};
  EXPECT_TRUE(fails(stitch_model_get(model, 0, &parameter), STITCH_ERROR_ARGUMENT, "sizeof"));
  EXPECT_TRUE(fails(stitch_model_get(model, 2, &parameter), STITCH_ERROR_ARGUMENT, "index is 2"));

  name = "u";
  EXPECT_TRUE(fails(stitch_model_set_data(model, &columns), STITCH_ERROR_DATA, "'t'"));
  name = "t";
  const Numbers bad = {1, 2, NAN, 4};
  column = bad.data();
  EXPECT_EQ(stitch_model_set_data(model, &columns), STITCH_ERROR_DATA);
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("mean").value, 2, 1e-4);
}

// With one bin, the expected count 5 mu + 10 equals the observed one.
TEST_F(CModel, FitsAWorkspaceToTheHostsCounts) {
  const std::string workspace = folder.write("workspace.json", R"({
    "channels": [{"name": "c", "samples": [
      {"name": "s", "data": [5], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]},
      {"name": "b", "data": [10], "modifiers": []}]}],
    "observations": [{"name": "c", "data": [20]}],
    "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0"})");
  ASSERT_OK(load(workspace));
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("mu").value, 2, 1e-4);

  name = "count";
  events[0] = 25;
  columns.row_count = 1;
  ASSERT_OK(load(workspace, {.columns = &columns}));
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("mu").value, 3, 1e-4);
  EXPECT_NEAR(fitted("mu").error, 1, 1e-4);
  columns.row_count = 2;
  EXPECT_TRUE(fails(stitch_model_set_data(model, &columns), STITCH_ERROR_MODEL, "load it again"));
  EXPECT_TRUE(fails(load(workspace, {.columns = &columns}), STITCH_ERROR_DATA, "2 counts"));
}

TEST_F(CModel, TakesCountsOrEventsForABinnedModel) {
  const std::string binned = folder.write("binned.json", R"({
    "distributions": [{"name": "model", "type": "exponential_dist", "x": "t", "c": "c"}],
    "data": [{"name": "d", "type": "binned", "contents": [1, 1],
              "axes": [{"name": "t", "min": 0, "max": 2, "nbins": 2}]}],
    "parameter_points": [{"name": "default_values", "parameters": [{"name": "c", "value": 1}]}],
    "metadata": {"hs3_version": "0.2"}})");
  const auto expect_same_fit_as_file = [&](const char* text) {
    ASSERT_OK(load(binned, {.columns = &columns}));
    ASSERT_OK(fit());
    const double found = fitted("c").value;
    const std::string data = folder.write("data.csv", text);
    ASSERT_OK(load(binned, {.data_file = data.c_str()}));
    ASSERT_OK(fit());
    EXPECT_NEAR(found, fitted("c").value, 1e-9);
  };
  std::ranges::copy(Numbers{0.1, 0.2, 0.7, 1.5}, events.begin());
  expect_same_fit_as_file("t\n0.1\n0.2\n0.7\n1.5\n");
  name = "count";
  std::ranges::copy(Numbers{30, 20}, events.begin());
  columns.row_count = 2;
  expect_same_fit_as_file("t,count\n0.5,30\n1.5,20\n");
}

TEST_F(CModel, RestoresAConditionThatRooFitsExportHasLost) {
  const std::string file = folder.write("conditional.json", R"({
    "metadata": {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]},
    "distributions": [{"name": "model", "type": "product_dist", "factors": ["gx", "py"]},
      {"name": "gx", "type": "gaussian_dist", "x": "x", "mean": "m", "sigma": "y"},
      {"name": "py", "type": "uniform_dist", "x": ["y"]}],
    "data": [{"name": "d", "type": "unbinned", "entries": [[1, 1], [6, 2]],
      "axes": [{"name": "x", "min": -30, "max": 30}, {"name": "y", "min": 1, "max": 2}]}],
    "parameter_points": [{"name": "default_values", "parameters": [{"name": "m", "value": 0}]}]})");
  EXPECT_TRUE(fails(load(file, {}), STITCH_ERROR_FILE, "conditional"));
  ASSERT_OK(load(file, {.as_written = 1}));
  const char* const conditional = "gx";
  ASSERT_OK(load(file, {.conditional = &conditional, .conditional_count = 1}));
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("m").value, 2, 1e-4);  // The weighted mean.
}

// RooFit's values.
TEST_F(CModel, FitsTheZPeak) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const std::string data = shared_folder() / "data/cms/Zmumu_Run2011A_masses.csv";
  ASSERT_OK(load(shared_folder() / "cases/z_peak/model.json", {.data_file = data.c_str()}));
  ASSERT_OK(fit());
  EXPECT_NEAR(fitted("mass").value, 90.92335, 1e-4);
  EXPECT_NEAR(fitted("mass").error, 0.03493, 0.01 * 0.03493);
  stitch_model_summary summary{.size = sizeof summary};
  ASSERT_OK(stitch_model_summarize(model, &summary));
  EXPECT_THAT(summary.notes, HasSubstr("10110 kept"));
}

}  // namespace
}  // namespace stitch::test
