#include "tests/cli/command.h"

namespace stitch::test {
namespace {

class ReferenceCase : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    STITCH_SKIP_WITHOUT_SHARED_FOLDER();
    reference_ = Json::parse(read_file(folder_ / "case.json"));
  }

  [[nodiscard]] Json run(Words words) const {
    words.push_back(folder_ / reference_.at("model").get<std::string>());
    if (const Json& data = reference_.at("data"); !data.is_null()) {
      words.insert(words.end(), {"--data", folder_ / data.get<std::string>()});
    }
    return json_from(words);
  }

  std::filesystem::path folder_ = shared_folder() / "cases" / GetParam();
  Json reference_;
};

void expect_parameter(const Json& fitted, const Json& expected) {
  if (expected.at("error").is_null()) {
    EXPECT_NEAR(fitted.at("value"), expected.at("value"), 2e-3);
    return;
  }
  const double error = expected.at("error");
  EXPECT_NEAR(fitted.at("value"), expected.at("value"), 0.02 * error);
  EXPECT_NEAR(fitted.at("error"), error, 0.02 * error);
}

void expect_cls(double found, double expected) {
  EXPECT_NEAR(found, expected, std::max(1e-3 * expected, 1e-6));
}

TEST_P(ReferenceCase, GivesTheEstablishedAnswers) {
  const Json fit = run({"fit", "--errors", "hesse"});
  EXPECT_EQ(fit.at("converged"), true);
  EXPECT_NEAR(fit.at("initial_nll").get<double>() - fit.at("nll").get<double>(),
              reference_.at("delta_nll"), 1e-3);
  EXPECT_EQ(fit.at("parameters").size(), reference_.at("parameters").size());
  for (const auto& [name, expected] : reference_.at("parameters").items()) {
    SCOPED_TRACE(name);
    expect_parameter(fit.at("parameters").at(name), expected);
  }

  if (!reference_.contains("cls")) return;
  const Json& expected = reference_.at("cls");
  const Json test = run({"cls", "--mu", expected.at("mu").dump()});
  expect_cls(test.at("observed"), expected.at("observed"));
  ASSERT_EQ(test.at("expected").size(), 5);
  for (std::size_t i = 0; i < 5; ++i)
    expect_cls(test.at("expected")[i], expected.at("expected")[i]);
}

INSTANTIATE_TEST_SUITE_P(Command, ReferenceCase,
                         testing::Values("z_peak", "upsilon", "simultaneous", "product_2d",
                                         "generic_formula", "binned", "weighted", "pyhf_two_bins",
                                         "pyhf_fixed_parameters", "pyhf_all_modifiers",
                                         "pyhf_one_sided_expected", "pyhf_one_sided_observed",
                                         "atlas_sbottom", "atlas_1lbb", "atlas_ewkinos"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace stitch::test
