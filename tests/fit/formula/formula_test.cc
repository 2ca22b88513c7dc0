#include <gmock/gmock.h>
#include <stitch/fit/formula.h>
#include <stitch/stitch.h>

#include <cmath>
#include <numbers>
#include <random>

namespace stitch::fit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr double kX = 0.5;
constexpr double kOther = 3;

// The name x is kX, and any other is kOther.
double value_of(std::string_view text, const FormulaOptions& options = {}) {
  Graph graph;
  const Value result = Formula(text, options).build(graph, [&](const std::string& name) {
    return graph.constant(name == "x" ? kX : kOther);
  });
  return Session(graph, {.engine = Engine::kReference}).evaluate(result).item();
}

std::string error_of(std::string_view text, const FormulaOptions& options = {}) {
  try {
    return "no error in " + Formula(text, options).text();
  } catch (const FormulaError& error) {
    return error.what();
  }
}

void expect_values(const std::vector<std::pair<std::string, double>>& cases,
                   const FormulaOptions& options = {}) {
  for (const auto& [text, expected] : cases) {
    EXPECT_NEAR(value_of(text, options), expected, 1e-13 * std::abs(expected)) << text;
    const std::string portable = Formula(text, options).portable_text();
    for (const bool whole : {false, true}) {
      EXPECT_NEAR(value_of(portable, {.integer_division = whole}), expected,
                  1e-13 * std::abs(expected))
          << portable;
    }
  }
}

TEST(Formula, MultipliesTheDataOfAProductOnce) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 3.0);
  const Value total = sum(Formula("a * sqrt(x) * 2 * (a * exp(x))").build(graph, std::array{a, x}));
  const std::vector<double> events(100, 4.0);
  Session session(graph);
  session.bind(x, Array::view(events));
  EXPECT_NEAR(session.evaluate(total).item(), 100 * 36 * std::exp(4.0), 1e-9);
  EXPECT_EQ(session.statistics().bytes_held, events.size() * sizeof(double));
}

TEST(Formula, BindsOperatorsAsPhysicistsExpect) {
  expect_values({{"1 + 2 * 3", 7},
                 {"(1 + 2) * 3", 9},
                 {"8 - 3 - 2", 3},
                 {"8 - (3 - 2)", 7},
                 {"8 / 4 / 2", 1},
                 {"2^3^2", 512},
                 {"-2**2", -4},
                 {"(-2)^3", -8},
                 {"2^-1 * 4", 2},
                 {"2 - -3", 5},
                 {"--+2", 2},
                 {"7 % 4 * 2", 6},
                 {".5 + 1.e1", 10.5},
                 {"1 + 1 < 3", 1},
                 {"2 < 1 == 0", 1},
                 {"1 || 1 && 0", 1},
                 {"!0 + 1", 2},
                 {"!(x > 1) * y", 3},
                 {"x >= 1 || y != 3", 0},
                 {"0 ? 1 : 0 ? 2 : 3", 3},
                 {"1 ? 0 ? 4 : 5 : 6", 5},
                 {"y^13", 1594323},
                 {"y^0", 1},
                 {"(x>0) / ((x>0) + (y>0))", 0.5}});
}

TEST(Formula, KnowsTheFunctionsOfCmathAndTMath) {
  using std::numbers::pi;
  expect_values({{"TMath::Pi() + PI + pi", 3 * pi},
                 {"EULER", std::exp(1)},
                 {"TMath::Exp(x) + std::log(y)", std::exp(kX) + std::log(kOther)},
                 {"TMath::ATan2(x, y) + arcsin(x)", std::atan2(kX, kOther) + pi / 6},
                 {"TMath::Gamma(y + 1) * log10(100) + TMath::CosH(x)", 12 + std::cosh(kX)},
                 {"TMath::BesselK1(y) + TMath::Freq(0)", std::cyl_bessel_k(1, kOther) + 0.5},
                 {"TMath::Power(y, x)", std::sqrt(kOther)},
                 {"sin(x) / cos(x) + tan(x)", 2 * std::tan(kX)},
                 {"erf(x) + 2 * TMath::Erfc(x)", 2 - std::erf(kX)},
                 {"max(x, y) - min(x, abs(-y))", 2.5},
                 {"TMath::Sq(1 + y) / TMath::Sign(2, -x)", -8},
                 {"TMath::Gaus(y, 2 - 1, x + x)", std::exp(-2)},
                 {"ROOT::Math::beta_pdf(0.25, 2, 3)", 12 * 0.25 * 0.75 * 0.75},
                 {"ROOT::Math::beta_pdf(1.5, 2, 3)", 0},
                 {"TMath::BreitWigner(y, y, 2)", 1 / pi}});
}

TEST(Formula, WritesFunctionsOfTheRegistryAsRooFitKnowsThem) {
  expect_values({{"maximum(x, y) * square(x + 1) + ndtr(0)", 7.25},
                 {"multiply(add(x, 1), negative(subtract(x, y))) / divide(1, 2)", 7.5},
                 {"select(logical_and(x, less(x, y)), 2, 3) * logical_not(0)", 2},
                 {"fmod(7, 4) / 2 + std::copysign(x, -y)", 1}});
  EXPECT_EQ(Formula("ndtr(x) * add(x, 1)").portable_text(), "TMath::Freq(x) * (x + 1.0)");
  EXPECT_EQ(value_of("copysign(1, -0.0)"), -1);
}

TEST(Formula, KeepsFromRooFitWhatItLacksOrReadsDifferently) {
  // The remainder of <cmath> would be -1.
  EXPECT_EQ(value_of("remainder(5, y) + isnan(log(-x))"), 3);
  EXPECT_THAT([] { return Formula("1 + remainder(5, y)").portable_text(); },
              testing::ThrowsMessage<FormulaError>(HasSubstr("lack stitch's function remainder")));
  EXPECT_THAT(error_of("remainder(5, y)", {.integer_division = true}), HasSubstr("to RooFit"));
  EXPECT_THAT(error_of("std::remainder(5, y)"), HasSubstr("there is no function"));
}

TEST(Formula, TakesTheNameOfAFunctionForAValueUnlessItIsCalled) {
  EXPECT_THAT(Formula("sigmoid(sigmoid) + select * less").names(),
              ElementsAre("sigmoid", "select", "less"));
  EXPECT_EQ(Formula("sigmoid * square(square)").portable_text(), "sigmoid * pow(square, 2.0)");
}

TEST(Formula, DividesWholeNumbersAsAsked) {
  expect_values({{"1/2", 0.5}});
  expect_values(
      {{"1/2", 0}, {"-7/2", -3}, {"(1+2)/2", 1}, {"1./2", 0.5}, {"y*1/2", 1.5}, {"3^1/2", 1.5}},
      {.integer_division = true});
  EXPECT_THAT(error_of("1/0", {.integer_division = true}), HasSubstr("divided by 0"));
}

TEST(Formula, ListsItsNamesOnce) {
  const Formula formula("a.b * gamma[10] + exp(`M (GeV)`) - a.b + PI * \u03BC");
  EXPECT_THAT(formula.names(), ElementsAre("a.b", "gamma[10]", "M (GeV)", "\u03BC"));
  const std::vector<std::string> replacements = {"p + q", "-2.0"};
  EXPECT_EQ(Formula("a * 2 - b^2").portable_text(replacements), "(p + q) * 2.0 - pow((-2.0), 2.0)");
}

TEST(Formula, LetsADefinedNameHideAConstant) {
  const FormulaOptions options{.is_defined = [](std::string_view name) { return name == "pi"; }};
  EXPECT_EQ(value_of("pi", options), kOther);
  EXPECT_EQ(error_of("pi + tua", options),
            "at character 6 of the formula, 'tua' is not defined\n  pi + tua\n       ^");
}

TEST(Formula, PointsAtEachMistake) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1 of the formula, a number or a name is missing"},
      {"1 +", "4 of the formula, a number"},
      {"2 * (1 + x", "5 of the formula, this bracket is never closed"},
      {"1)", "2 of the formula, this bracket was never opened"},
      {"2x", "write * to multiply"},
      {"1,5", "decimals follow a point"},
      {"foo(1)", "no function 'foo'"},
      {"pow(1)", "'pow' cannot take 1 argument"},
      {"exp()", "must come before ')'"},
      {"x ? 1", "has no ':'"},
      {"(x : 1)", "has no '?'"},
      {"1 < x + 1 < 2", "do not chain"},
      {"x > 1 and y > 1", "write &&"},
      {"1e999", "out of range"},
      {"`x", "never closed"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(error_of(text), HasSubstr(message));
}

TEST(Formula, HasNoLimitOnDepth) {
  constexpr std::size_t kDepth = 100'000;
  std::string nested;
  for (std::size_t i = 0; i < kDepth; ++i) nested += "1-(";
  nested += "x" + std::string(kDepth, ')');
  EXPECT_GT(Formula(nested).portable_text().size(), nested.size());
  EXPECT_EQ(value_of(std::string(kDepth, '(') + "x" + std::string(kDepth, ')')), kX);
  EXPECT_LT(error_of(nested + ")").size(), 300);
}

TEST(Formula, HasExactDerivativesAtZeroAndBesideADeadBranch) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value f = Formula("x^2 + (x > 0 ? sqrt(x) : 3 * x)").build(graph, std::vector{x});
  const Value slope = gradient(f, x);
  const auto out = Session(graph).run({slope, gradient(slope, x)}, {{x, 0.0}});
  EXPECT_EQ(out[0].item(), 3);
  EXPECT_EQ(out[1].item(), 2);
}

TEST(Formula, ReadsItsPortableTextAsItselfForRandomTokens) {
  const std::vector<std::string> tokens = {"x", "y", "2", "x", "3", "(", ")",  "-",  "+", "*",
                                           "/", "^", "<", "!", "?", ":", "==", "&&", "||"};
  std::mt19937 random(3);
  for (int valid = 0; valid < 300;) {
    std::string text;
    for (unsigned i = 3 + random() % 6; i > 0; --i) text += tokens[random() % tokens.size()] + " ";
    if (!error_of(text).starts_with("no error")) continue;
    ++valid;
    EXPECT_THAT(value_of(Formula(text).portable_text(), {.integer_division = true}),
                testing::NanSensitiveDoubleEq(value_of(text)))
        << text;
  }
}

}  // namespace
}  // namespace stitch::fit
