#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <array>
#include <cmath>
#include <map>
#include <sstream>

#include "tests/support/paths.h"

namespace stitch::fit::test {
namespace {

constexpr const char* kSaturation = "b1*(1 - exp(-b2*x))";
constexpr const char* kChwirut = "exp(-b1*x)/(b2 + b3*x)";
constexpr const char* kGauss = "b1*exp(-b2*x) + b3*exp(-(x-b4)^2/b5^2) + b6*exp(-(x-b7)^2/b8^2)";
constexpr const char* kLanczos = "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)";
constexpr const char* kCubics = "(b1 + b2*x + b3*x^2 + b4*x^3)/(1 + b5*x + b6*x^2 + b7*x^3)";

using Curve = std::pair<const std::string, std::string>;
const std::map<std::string, std::string> kCurves = {
    {"Bennett5", "b1*(b2 + x)^(-1/b3)"},
    {"BoxBOD", kSaturation},
    {"Chwirut1", kChwirut},
    {"Chwirut2", kChwirut},
    {"DanWood", "b1*x^b2"},
    {"ENSO",
     "b1 + b2*cos(2*PI*x/12) + b3*sin(2*PI*x/12) + b5*cos(2*PI*x/b4) + b6*sin(2*PI*x/b4)"
     " + b8*cos(2*PI*x/b7) + b9*sin(2*PI*x/b7)"},
    {"Eckerle4", "b1/b2*exp(-0.5*((x - b3)/b2)^2)"},
    {"Gauss1", kGauss},
    {"Gauss2", kGauss},
    {"Gauss3", kGauss},
    {"Hahn1", kCubics},
    {"Kirby2", "(b1 + b2*x + b3*x^2)/(1 + b4*x + b5*x^2)"},
    {"Lanczos1", kLanczos},
    {"Lanczos2", kLanczos},
    {"Lanczos3", kLanczos},
    {"MGH09", "b1*(x^2 + x*b2)/(x^2 + x*b3 + b4)"},
    {"MGH10", "b1*exp(b2/(x + b3))"},
    {"MGH17", "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)"},
    {"Misra1a", kSaturation},
    {"Misra1b", "b1*(1 - (1 + b2*x/2)^(-2))"},
    {"Misra1c", "b1*(1 - (1 + 2*b2*x)^(-0.5))"},
    {"Misra1d", "b1*b2*x/(1 + b2*x)"},
    {"Nelson", "b1 - b2*x*exp(-b3*x2)"},
    {"Rat42", "b1/(1 + exp(b2 - b3*x))"},
    {"Rat43", "b1/(1 + exp(b2 - b3*x))^(1/b4)"},
    {"Roszman1", "b1 - b2*x - atan(b3/(x - b4))/PI"},
    {"Thurber", kCubics},
};

struct Certified {
  Parameter parameter;
  std::array<double, 2> starts{};
  double value = 0;
  double error = 0;
};

struct Problem {
  std::vector<Certified> parameters;
  Dataset data;
};

Problem read_problem(const std::string& name) {
  constexpr int kFirstDataLine = 61;
  std::istringstream file(
      stitch::test::read_file(stitch::test::shared_folder() / "data/nist" / (name + ".dat")));
  Problem problem;
  std::array<std::vector<double>, 3> columns;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    std::istringstream words(line);
    std::string label;
    std::string equals;
    std::array<double, 4> row{};
    if (number >= kFirstDataLine && words >> row[0] >> row[1]) {
      if (words >> row[2]) row[0] = std::log(row[0]);  // Only Nelson has a third column.
      for (std::size_t c = 0; c < columns.size(); ++c) columns[c].push_back(row[c]);
    } else if (words >> label >> equals >> row[0] >> row[1] >> row[2] >> row[3] && equals == "=") {
      problem.parameters.push_back({Parameter(label, 0), {row[0], row[1]}, row[2], row[3]});
    }
  }
  problem.data = Dataset({{"y", columns[0]}, {"x", columns[1]}, {"x2", columns[2]}});
  return problem;
}

class Nist : public testing::TestWithParam<Curve> {};

TEST_P(Nist, ReachesTheCertifiedValuesFromBothStarts) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const auto& [name, text] = GetParam();
  const Problem problem = read_problem(name);
  std::vector<Quantity> arguments = {Observable("x"), Observable("x2")};
  for (const Certified& certified : problem.parameters) arguments.push_back(certified.parameter);
  const Loss loss = least_squares(formula(text, arguments), problem.data, Observable("y"));

  for (const std::size_t start : {0, 1}) {
    for (const Certified& b : problem.parameters) b.parameter.set_value(b.starts[start]);
    const FitResult result = minimize(loss);
    EXPECT_TRUE(result.converged() && result.warnings.empty()) << result;
    for (const Certified& b : problem.parameters) {
      EXPECT_NEAR(result[b.parameter].value / b.value, 1, 1e-8) << "start " << start + 1;
    }
  }
  // The residuals of Lanczos1 are 1e-13, and so carry only three digits.
  const double tolerance = name == "Lanczos1" ? 1e-2 : 1e-6;
  const FitResult result = minimize(loss, {.errors = ErrorMethod::kScatter});
  for (const Certified& b : problem.parameters) {
    EXPECT_NEAR(result[b.parameter].error / b.error, 1, tolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Nist, testing::ValuesIn(kCurves),
                         [](const auto& curve) { return curve.param.first; });

}  // namespace
}  // namespace stitch::fit::test
