#include <gtest/gtest.h>
#include <stitch/fit.h>

#include "support/json/json.h"
#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

using support::Json;

void expect_fit(const Loss& loss, const Json& reference) {
  const FitResult result = minimize(loss, {.errors = ErrorMethod::kHesse});
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_NEAR(result.initial_nll - result.nll, reference.at("delta_nll").number(), 1e-3);
  EXPECT_EQ(result.parameters.size(), reference.at("parameters").keys().size());
  for (const FittedParameter& parameter : result.parameters) {
    const Json expected = reference.at("parameters").at(parameter.name);
    const std::optional<Json> error = expected.find("error");
    EXPECT_NEAR(parameter.value, expected.at("value").number(),
                error ? 0.02 * error->number() : 2e-3)
        << parameter.name;
    if (!error) continue;
    EXPECT_NEAR(parameter.error, error->number(), 0.02 * error->number()) << parameter.name;
  }
}

void expect_cls(const Model& model, const Json& reference) {
  const ClsResult result =
      cls(model.loss, *model.parameter_of_interest, reference.at("mu").number());
  EXPECT_TRUE(result.converged);
  const auto expect_close = [](double actual, double expected) {
    EXPECT_NEAR(actual, expected, std::max(1e-3 * expected, 1e-6));
  };
  expect_close(result.observed, reference.at("observed").number());
  const std::vector<double> band = reference.at("expected").numbers(5, "quantile");
  for (std::size_t i = 0; i < band.size(); ++i) expect_close(result.expected[i], band[i]);
}

class ReferenceCase : public testing::TestWithParam<std::string> {
 protected:
  static std::filesystem::path folder() { return test::shared_folder() / "cases" / GetParam(); }
  static Json reference() { return Json::read(folder() / "case.json"); }
  static Model read() {
    const std::optional<Json> data = reference().find("data");
    return read_model(folder() / reference().at("model").string(),
                      {.data = data ? folder() / data->string() : ""});
  }
};

TEST_P(ReferenceCase, GivesTheEstablishedAnswers) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const Model model = read();
  if (const auto expected = reference().find("cls")) expect_cls(model, *expected);
  expect_fit(model.loss, reference());
}

TEST_P(ReferenceCase, KeepsItsMinimumThroughHs3) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const Model model = read();
  const test::TemporaryFolder output;
  write_hs3(output.path() / "model.json", model.loss, model.parameter_of_interest);
  // Nothing in the file may depend on the dialect.
  for (const Dialect dialect : {Dialect::kStandard, Dialect::kRooFit}) {
    const Model again = read_model(output.path() / "model.json", {.dialect = dialect});
    const FitResult result = minimize(again.loss, {.errors = ErrorMethod::kNone});
    EXPECT_TRUE(result.converged());
    EXPECT_EQ(again.parameter_of_interest.has_value(), model.parameter_of_interest.has_value());
    // Except that RooFit stops yields at zero. This model's minimum is then on such a corner.
    if (dialect == Dialect::kRooFit && GetParam() == "atlas_ewkinos") continue;
    EXPECT_NEAR(result.initial_nll - result.nll, reference().at("delta_nll").number(), 1e-3);
  }
}

INSTANTIATE_TEST_SUITE_P(, ReferenceCase,
                         testing::Values("z_peak", "upsilon", "simultaneous", "product_2d",
                                         "generic_formula", "binned", "weighted", "pyhf_two_bins",
                                         "pyhf_fixed_parameters", "pyhf_all_modifiers",
                                         "pyhf_one_sided_expected", "pyhf_one_sided_observed",
                                         "atlas_sbottom", "atlas_1lbb", "atlas_ewkinos"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stitch::fit
