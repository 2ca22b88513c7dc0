#include <algorithm>
#include <map>

#include "tests/cli/command.h"

namespace stitch::test {
namespace {

// The cases that are refused, with a part of the cause that the command has to give.
const std::map<std::string, std::string> kCauses{
    {"conditional_product", "--conditional gx"},
    {"punzi", "--conditional gx"},
    {"hf_expression", "split a formula"},
    {"recursive", "has no type"},
    {"voigtian", "has no type"},
    {"fft_landau", "the grid and the buffer"},
    {"spline_yield", "'spline'"},
    {"template_functions", "'histogram'"},
};

std::vector<std::string> all_cases() {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(shared_folder() / "cases", absent)) {
    if (exists(entry.path() / "case.json")) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names.empty() ? std::vector<std::string>{"absent"} : names;
}

class ReferenceCase : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    STITCH_SKIP_WITHOUT_SHARED_FOLDER();
    reference_ = Json::parse(read_file(folder_ / "case.json"));
  }

  [[nodiscard]] Words on_model(Words words) const {
    words.push_back(folder_ / reference_.at("model").get<std::string>());
    if (const Json& data = reference_.at("data"); !data.is_null()) {
      words.insert(words.end(), {"--data", folder_ / data.get<std::string>()});
    }
    return words;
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

TEST_P(ReferenceCase, GivesTheEstablishedAnswersOrTheCause) {
  Words words = on_model({"fit", "--errors", "hesse"});
  if (const auto cause = kCauses.find(GetParam()); cause != kCauses.end()) {
    EXPECT_THAT(complaint_of(words), testing::HasSubstr(cause->second));
    if (!cause->second.starts_with("--conditional")) return;
    words.insert(words.end(), {"--conditional", "gx"});
  }
  const Json fit = json_from(words);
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
  const Json test = json_from(on_model({"cls", "--mu", expected.at("mu").dump()}));
  expect_cls(test.at("observed"), expected.at("observed"));
  ASSERT_EQ(test.at("expected").size(), 5);
  for (std::size_t i = 0; i < 5; ++i)
    expect_cls(test.at("expected")[i], expected.at("expected")[i]);
}

INSTANTIATE_TEST_SUITE_P(Command, ReferenceCase, testing::ValuesIn(all_cases()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stitch::test
