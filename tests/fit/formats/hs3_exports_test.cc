// What RooFit's exports mean, version by version, and what they lose.

#include <cmath>
#include <functional>
#include <numbers>

#include "tests/fit/formats/hs3_text.h"

namespace stitch::fit {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

using Shape = std::function<double(double x, double y)>;

constexpr std::array<std::array<double, 2>, 5> kEvents{
    {{1, 1.5}, {3, 2.5}, {4, 1.25}, {6, 2}, {8, 2.75}}};

double simpson(const std::function<double(double)>& f, double from, double to, int steps = 18000) {
  double sum = f(from) + f(to);
  for (int i = 1; i < steps; ++i)
    sum += (i % 2 == 1 ? 4 : 2) * f(std::lerp(from, to, 1.0 * i / steps));
  return sum * (to - from) / (3 * steps);
}

// The loss of the fixture's events for a shape of x, normalised for each y.
double loss_in_x(const Shape& shape) {
  double loss = 0;
  for (const auto& event : kEvents) {
    const auto along_x = [&](double x) { return shape(x, event[1]); };
    loss -= std::log(along_x(event[0]) / simpson(along_x, 0.5, 9.5));
  }
  return loss;
}

double bell(double x, double mean, double width) {
  return std::exp(-0.5 * std::pow((x - mean) / width, 2));
}

double loss_of(const std::string& text, const ModelOptions& options = {}) {
  return read_text(text, options).loss.value();
}

const std::string kGaussian =
    model_of(R"("type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "b")");

std::string from_root(std::string_view version, const std::string& text) {
  return edited(text, "6.38.04", version);
}

TEST(Hs3Versions, RefusesThoseWhoseMeaningIsUnknown) {
  const std::string text = hs3_text(kGaussian);
  for (const auto* version : {R"("0.2.0")", R"("0.2.9")", "0.2"}) {
    EXPECT_EQ(loss_of(edited(text, R"("0.2")", version)), loss_of(text));
  }
  for (const auto* version : {R"("0.1")", R"("0.2.10")", R"("0.20")", R"("0.3")", "0.3", R"("")"}) {
    expect_refused(edited(text, R"("0.2")", version), "known versions of HS3");
  }
  expect_refused(edited(edited(text, "0.2", "0.1.90"), "ROOT", "other"), "known versions of HS3");
  for (const auto* version : {"6.26.10", "6.29.01", "master"}) {
    expect_refused(from_root(version, text), "is not known");
    EXPECT_EQ(loss_of(from_root(version, text), {.dialect = Dialect::kRooFit}), loss_of(text));
  }
  EXPECT_THAT(read_text(from_root("7.00.00", text)).notes, Contains(HasSubstr("later than 6.40")));
}

TEST(Hs3Versions, ReadsTheShapesOfRoot628AsItMeantThem) {
  const std::string slope = hs3_text(model_of(R"("type": "exponential_dist", "x": "x", "c": "f")"));
  const double rising = loss_in_x([](double x, double) { return std::exp(0.3 * x); });
  const double falling = loss_in_x([](double x, double) { return std::exp(-0.3 * x); });
  EXPECT_NEAR(loss_of(from_root("6.28.12", slope)), rising, 1e-9);
  EXPECT_NEAR(loss_of(from_root("6.28/04", slope), {.dialect = Dialect::kRooFit}), rising, 1e-9);
  EXPECT_NEAR(loss_of(from_root("6.30.04", slope)), falling, 1e-9);
  EXPECT_NEAR(
      loss_of(from_root(
          "6.28.12",
          hs3_text(model_of(R"("type": "lognormal_dist", "x": "x", "m0": "a", "k": "f")")))),
      loss_in_x([](double x, double) { return bell(std::log(x), std::log(4), std::log(0.3)) / x; }),
      1e-9);
}

constexpr std::string_view kMembers = R"(,
 {"name": "gx", "type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "y"},
 {"name": "swapped", "type": "gaussian_dist", "x": "y", "mean": "x", "sigma": 5},
 {"name": "held", "type": "mixture_dist", "summands": ["swapped", "wide"], "coefficients": ["f"]},
 {"name": "wide", "type": "gaussian_dist", "x": "x", "mean": "a", "sigma": 5},
 {"name": "sum", "type": "mixture_dist", "summands": ["gx", "wide"], "coefficients": ["f"]},
 {"name": "twist", "type": "generic_dist", "expression": "1 + f*x*y"},
 {"name": "accepted", "type": "efficiency_product_pdf_dist", "pdf": "gx", "eff": "ramp"},
 {"name": "py", "type": "uniform_dist", "x": ["y"]})";

TEST(Hs3Exports, RefusesAFactorThatMayHaveBeenConditionalUntilToldWhich) {
  const auto normal = [](double x, double width) {
    const auto cdf = [&](double end) { return std::erf((end - 4) / width / std::numbers::sqrt2); };
    return bell(x, 4, width) / (width * (cdf(9.5) - cdf(0.5)));
  };
  const std::map<std::string, Shape> factors{
      {"gx", normal},
      {"sum", [&](double x, double y) { return 0.3 * normal(x, y) + 0.7 * normal(x, 5); }},
      {"swapped", [](double x, double y) { return bell(x, y, 5); }},
      {"twist", [](double x, double y) { return 1 + 0.3 * x * y; }},
      {"accepted", [](double x, double y) { return x * bell(x, 4, y); }}};
  for (const auto& [name, shape] : factors) {
    SCOPED_TRACE(name);
    const std::string text =
        hs3_text(model_of(fmt::format(R"("type": "product_dist", "factors": ["py", "{}"])", name))
                     .append(kMembers));
    expect_refused(text, "--conditional " + name);
    for (const std::string& named : {name, std::string("y"), std::string("model")}) {
      EXPECT_NEAR(loss_of(text, {.conditional = {named}}), loss_in_x(shape) + 5 * std::log(2),
                  1e-7);
    }
    const Model plain = read_text(text, {.as_written = true});
    EXPECT_THAT(plain.notes, Contains(HasSubstr("Taken as written")));
    EXPECT_EQ(plain.loss.value(), loss_of(text, {.dialect = Dialect::kStandard}));
  }
}

std::string product_text(std::string_view factors) {
  return hs3_text(model_of(fmt::format(R"("type": "product_dist", "factors": [{}])", factors))
                      .append(kMembers));
}

TEST(Hs3Exports, TakesTheConditionFromTheProductNotFromTheArguments) {
  const std::string nested = product_text(R"("held", "py")");
  expect_refused(nested, "--conditional held");
  const auto normal = [](double x, double mean) {
    const auto cdf = [&](double end) { return std::erf((end - mean) / 5 / std::numbers::sqrt2); };
    return bell(x, mean, 5) / (cdf(9.5) - cdf(0.5));
  };
  const double expected =
      loss_in_x([&](double x, double y) { return 0.3 * normal(x, y) + 0.7 * normal(x, 4); });
  for (const auto* name : {"swapped", "held", "model", "y"}) {
    EXPECT_NEAR(loss_of(nested, {.conditional = {name}}), expected + 5 * std::log(2), 1e-7) << name;
  }

  // Beside a distribution of x, the same shape is one of y, though y is only its width.
  const std::string reversed = product_text(R"("gx", "wide")");
  expect_refused(reversed, "'gx' depends on 'x'");
  double of_y = loss_in_x([](double x, double) { return bell(x, 4, 5); });
  for (const auto& event : kEvents) {
    const auto along_y = [&](double y) { return bell(event[0], 4, y); };
    of_y -= std::log(along_y(event[1]) / simpson(along_y, 1, 3));
  }
  EXPECT_NEAR(loss_of(reversed, {.conditional = {"gx"}}), of_y, 1e-7);
  expect_refused(product_text(R"("held", "wide")"), "is no density of 'x'",
                 {.conditional = {"held"}});
  expect_refused(product_text(R"("gx", "py")"), "no other factor", {.conditional = {"x"}});
  expect_refused(product_text(R"("swapped", "wide")"), "no other factor", {.conditional = {"y"}});
}

TEST(Hs3Exports, AsksForTheObservableWhereTheProductDoesNotShowTheCondition) {
  const std::map<std::string, Shape> factors{
      {"twist", [](double x, double y) { return 1 + 0.3 * x * y; }},
      {"swapped", [](double x, double y) { return bell(x, y, 5); }},
      {"gx", [](double x, double y) { return bell(x, 4, y); }}};
  for (const auto& factor : factors) {
    SCOPED_TRACE(factor.first);
    const std::string text = product_text(fmt::format(R"("py", "{}", "wide")", factor.first));
    expect_refused(text, "--conditional OBSERVABLE");
    expect_refused(text, "name that observable", {.conditional = {factor.first}});
    expect_refused(text, "name that observable", {.conditional = {"model"}});
    EXPECT_NEAR(loss_of(text, {.conditional = {"y"}}), loss_in_x([&](double x, double y) {
                                                         return factor.second(x, y) * bell(x, 4, 5);
                                                       }) + 5 * std::log(2),
                1e-7);
  }

  const std::string alone =
      hs3_text(model_of(R"("type": "gaussian_dist", "x": "y", "mean": "x", "sigma": 5)"));
  EXPECT_THAT(read_text(alone).notes, Contains(HasSubstr("--conditional OBSERVABLE")));
  expect_refused(alone, "name that observable", {.conditional = {"model"}});
  EXPECT_NEAR(loss_of(alone, {.conditional = {"y"}}), loss_in_x(factors.at("swapped")), 1e-7);
}

TEST(Hs3Exports, RefusesARateThatMayHaveBeenConditional) {
  const std::string text = edited(
      edited(
          product_text(R"("py", "twist")"), R"("generic_dist", "expression": "1 + f*x*y")",
          R"("weighted_sum_dist", "samples": ["ramp"], "coefficients": ["f"], "extended": true)"),
      "0.1*x", "x + y");
  expect_refused(text, "'twist' depends on 'y'");
  expect_refused(text, "cannot be conditional", {.conditional = {"twist"}});
}

TEST(Hs3Exports, RestoresAChainOfConditionsWhicheverWayItsLinksAreWritten) {
  const auto chain = [](std::string_view link) {
    return edited(R"({
 "metadata": {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]},
 "distributions": [{"name": "model", "type": "product_dist", "factors": ["gx", "gy", "gz"]},
  {"name": "gx", "type": "gaussian_dist", "x": "x", "mean": "y", "sigma": "s"},
  {"name": "gy", "type": "gaussian_dist", LINK, "sigma": 1},
  {"name": "gz", "type": "gaussian_dist", "x": "z", "mean": 0, "sigma": 1}],
 "parameter_points": [{"name": "default_values", "parameters": [{"name": "s", "value": 1}]}],
 "data": [{"name": "d", "type": "unbinned", "entries": [[1, 2, 4]], "axes": [
  {"name": "x", "min": 0, "max": 5}, {"name": "y", "min": 0, "max": 5},
  {"name": "z", "min": 0, "max": 5}]}]})",
                  "LINK", link);
  };
  const auto cost = [](double value, double mean) {
    return -std::log(bell(value, mean, 1) /
                     simpson([&](double t) { return bell(t, mean, 1); }, 0, 5));
  };
  for (const auto* link : {R"("x": "y", "mean": "z")", R"("x": "z", "mean": "y")"}) {
    SCOPED_TRACE(link);
    using Names = std::vector<std::string>;
    for (const Names& names : {Names{"model"}, Names{"gx", "gy"}, Names{"gx", "z"}}) {
      EXPECT_NEAR(loss_of(chain(link), {.conditional = names}),
                  cost(1, 2) + cost(2, 4) + cost(4, 0), 1e-7);
    }
    expect_refused(chain(link), "--conditional gy", {.conditional = {"gx"}});
    expect_refused(chain(link), "--conditional gx", {.conditional = {"gy"}});
  }
}

TEST(Hs3Exports, ReadsRootsLandauFunctionInAFormula) {
  const auto value = [](std::string_view text) { return formula(std::string(text), {}).value(); };
  constexpr double kAtZero = 0.178854160675;
  EXPECT_NEAR(value("TMath::Landau(0)"), kAtZero, 1e-9);
  EXPECT_NEAR(value("TMath::Landau(3, 3)"), kAtZero, 1e-9);
  EXPECT_NEAR(value("TMath::Landau(3, 3, 2)"), kAtZero, 1e-9);
  EXPECT_NEAR(value("TMath::Landau(3, 3, 2, true)"), kAtZero / 2, 1e-9);
  EXPECT_EQ(value("TMath::Landau(3, 3, 0) + TMath::Landau(3, 3, -1, true)"), 0);

  const Loss shape = read_text(hs3_text(edited(kGaussian, "gaussian_dist", "landau_dist"))).loss;
  const Loss written =
      read_text(hs3_text(model_of(
                    R"-("type": "generic_dist", "expression": "TMath::Landau(x, a, b) / 2")-")))
          .loss;
  EXPECT_NEAR(written.value(), shape.value(), 1e-8);
  EXPECT_THAT(written.hessian(), testing::Pointwise(testing::DoubleNear(1e-6), shape.hessian()));
}

TEST(Hs3Exports, CountsAYieldInItsNamedRange) {
  const auto with_window = [](std::string_view limits, std::string_view pdf) {
    return edited(
        hs3_text(
            model_of(
                fmt::format(R"("type": "extend_pdf", "pdf": "{}", "norm": "b", "range": "window")",
                            pdf))
                .append(kMembers)),
        R"("domains": [)",
        fmt::format(R"("domains": [{{"name": "window", "axes": [{{"name": "x", {}}}]}}, )",
                    limits));
  };
  const auto expected = [](double mean) {
    const auto shape = [=](double x) { return bell(x, mean, 5); };
    const double total = 1.5 * simpson(shape, 0.5, 9.5) / simpson(shape, 2, 7);
    return total - 5 * std::log(total) + loss_in_x([&](double x, double) { return shape(x); });
  };
  const std::string text = with_window(R"("min": 2, "max": 7)", "wide");
  const Model model = read_text(text);
  EXPECT_NEAR(model.loss.value(), expected(4), 1e-9);
  const std::vector<Parameter> parameters = model.loss.parameters();
  const auto mean = std::ranges::find(parameters, "a", &Parameter::name) - parameters.begin();
  EXPECT_NEAR(model.loss.gradient()[mean], (expected(4.001) - expected(3.999)) / 0.002, 1e-7);
  EXPECT_THAT(model.notes, Not(Contains(HasSubstr("window"))));

  // The range leaves y whole, and the integral of 1 + 0.3 x y over y is 2 + 1.2 x.
  const double all = 2 * 9 + 0.6 * (9.5 * 9.5 - 0.25);
  const double total = 1.5 * all / (2 * 5 + 0.6 * (49 - 4));
  double twisted = total;
  for (const auto& event : kEvents)
    twisted -= std::log(total * (1 + 0.3 * event[0] * event[1]) / all);
  EXPECT_NEAR(loss_of(with_window(R"("min": 2, "max": 7)", "twist")), twisted, 1e-8);

  expect_refused(edited(text, R"("range": "window")", R"("range": "door")"), "no domain is named");
  expect_refused(with_window(R"("min": 2, "max": 12)", "wide"), "reaches past");
  expect_refused(with_window(R"("min": 2, "max": 7)", "gx"), "without conditions",
                 {.conditional = {"y"}});
}

TEST(Hs3Exports, MultipliesTheYieldsOfNestedExtensions) {
  const auto extension = [](std::string_view fields) {
    return hs3_text(model_of(fmt::format(R"("type": "extend_pdf", {})", fields)).append(kMembers) +
                    R"(, {"name": "inner", "type": "extend_pdf", "pdf": "wide", "norm": 4})");
  };
  EXPECT_NEAR(loss_of(extension(R"("pdf": "inner", "norm": "b")")),
              loss_of(extension(R"("pdf": "wide", "norm": 6)")), 1e-12);
}

TEST(Hs3Exports, ReadsAnFftAsTheExactConvolutionOnlyWhenTold) {
  const std::string text = hs3_text(
      model_of(
          R"("type": "fft_conv_pdf", "conv_var": "x", "ipOrder": 2, "pdf1": "wide", "pdf2": "blur")") +
      R"(, {"name": "blur", "type": "gaussian_dist", "x": "x", "mean": 0, "sigma": "b"})" +
      std::string(kMembers));
  expect_refused(text, "the grid and the buffer");
  EXPECT_NEAR(loss_of(text, {.as_written = true}),
              loss_in_x([](double x, double) { return bell(x, 4, std::hypot(5, 1.5)); }), 1e-7);
  expect_refused(edited(text, R"("pdf1": "wide")", R"("pdf1": "gx")"), "no other observable",
                 {.as_written = true});
}

TEST(Hs3Exports, TakesAConditionWithoutADistributionOfItsOwn) {
  const std::string text = hs3_text(edited(kGaussian, R"("b")", R"("y")"));
  EXPECT_THAT(read_text(text).notes, Contains(HasSubstr("--conditional y")));
  const double expected = loss_in_x([](double x, double y) { return bell(x, 4, y); });
  EXPECT_NEAR(loss_of(text, {.conditional = {"y"}}), expected, 1e-9);
  EXPECT_NEAR(loss_of(text, {.conditional = {"model"}}), expected, 1e-9);
  const test::TemporaryFolder folder;
  const auto table = folder.write("data.csv", "x,y\n1,1.5\n3,2.5\n4,1.25\n6,2\n8,2.75\n");
  EXPECT_NEAR(loss_of(text, {.data = table, .conditional = {"y"}}), expected, 1e-9);
  for (const auto* name : {"x", "a", "nothing"}) {
    expect_refused(text, "is named as conditional", {.conditional = {name}});
  }
}

TEST(Hs3Exports, SaysThatAnObjectWithoutATypeIsLost) {
  expect_refused(hs3_text(R"({"name": "model"})"), "cannot export", {.as_written = true});
  expect_refused(edited(hs3_text(edited(kGaussian, R"("a")", R"("ramp")")),
                        R"(, "type": "generic_function", "expression": "0.1*x")", ""),
                 "functions[0]('ramp'): has no type");
}

TEST(Hs3Exports, NotesWhatTheLikelihoodDoesNotUse) {
  std::string text = hs3_text(
      kGaussian + R"(, {"name": "c", "type": "gaussian_dist", "x": "a", "mean": 3, "sigma": 1})");
  text = edited(text, R"("domains": [)",
                R"("domains": [{"name": "window", "axes": [{"name": "x", "min": 2, "max": 7}]},
                               {"name": "cache", "axes": [{"name": "x", "min": 0.5, "max": 9.5}]}, )");
  const std::vector<std::string> notes = read_text(text).notes;
  for (const auto* trace : {"range 'window' of 'x'", "axis 'y'", "'c' looks like a constraint",
                            "Nothing in the file uses 'f'"}) {
    EXPECT_THAT(notes, Contains(HasSubstr(trace)));
  }
  EXPECT_THAT(notes, Not(Contains(HasSubstr("cache"))));
}

TEST(Hs3Exports, RefusesALimitThatWasAnotherObservable) {
  expect_refused(
      edited(edited(hs3_text(kGaussian), R"({"name": "y"})", R"({"name": "y", "value": 2.75})"),
             R"("min": 0.5)", R"("min": 2.75)"),
      "differs from event to event");
}

constexpr std::string_view kResolutions = R"(,
 {"name": "r", "type": "gauss_model_function", "x": "x", "mean": "a", "sigma": "b"},
 {"name": "sharp", "type": "truth_model_function", "x": "x"},
 {"name": "both", "type": "mixture_model", "summands": ["r", "sharp"], "coefficients": ["f"]})";

std::string decay_text(int type, std::string_view resolution) {
  return hs3_text(model_of(fmt::format(R"("type": "decay_dist", "t": "x", "tau": 2,
      "decayType": {}, "resolutionModel": "{}")",
                                       type, resolution))
                      .append(kResolutions));
}

TEST(Hs3Exports, ConvolvesEachKindOfDecayWithEachResolution) {
  const auto smeared = [](double x, double sign) {
    return simpson([&](double t) { return std::exp(-t / 2) * bell(x - sign * t, 4, 1.5); }, 0, 20,
                   400) /
           (1.5 * std::sqrt(2 * std::numbers::pi));
  };
  EXPECT_NEAR(loss_of(decay_text(1, "r")),
              loss_in_x([&](double x, double) { return smeared(x, 1) + smeared(x, -1); }), 1e-6);
  EXPECT_NEAR(loss_of(decay_text(2, "r")),
              loss_in_x([&](double x, double) { return smeared(x, -1); }), 1e-6);
  EXPECT_NEAR(loss_of(decay_text(0, "both")), loss_in_x([&](double x, double) {
                return 0.3 * smeared(x, 1) + 0.7 * std::exp(-x / 2);
              }),
              1e-6);
}

TEST(Hs3Exports, RefusesAResolutionThatHasLostItsScaleFactor) {
  expect_refused(
      edited(decay_text(0, "r"), R"({"name": "sharp")",
             R"({"name": "r_conv_exp", "type": "gauss_model_function"}, {"name": "sharp")"),
      "loses the scale factors");
}

TEST(Hs3Exports, ReadsTheSignOfACrystalBallsAlphaAsRooFitDoes) {
  const auto ball = [](double t, double alpha) {
    return t >= -alpha ? bell(t, 0, 1)
                       : bell(alpha, 0, 1) * std::pow(1 - alpha * (t + alpha) / 3, -3);
  };
  const std::string one = R"("type": "crystalball_doublesided_dist", "m": "x", "m0": "a",
      "sigma_L": "b", "sigma_R": "b", "alpha_L": -0.8, "n_L": 3)";
  EXPECT_NEAR(loss_of(hs3_text(model_of(one))),
              loss_in_x([&](double x, double) { return ball((4 - x) / 1.5, 0.8); }), 1e-8);
  EXPECT_NEAR(loss_of(hs3_text(model_of(one + R"(, "alpha_R": -0.8, "n_R": 3)"))),
              loss_in_x([&](double x, double) { return ball(-std::abs(4 - x) / 1.5, 0.8); }), 1e-8);
}

TEST(Hs3Exports, ReadsThePaddingOfAPolynomialFunctionAsNoTerm) {
  const std::string text = edited(hs3_text(edited(kGaussian, R"("a")", R"("ramp")")),
                                  R"("generic_function", "expression": "0.1*x")",
                                  R"("polynomial", "x": "a", "coefficients": ["1.0", "b"])");
  EXPECT_NEAR(loss_of(text), loss_in_x([](double x, double) { return bell(x, 6, 1.5); }), 1e-9);
  EXPECT_NEAR(loss_of(edited(text, R"("1.0")", R"("1")")),
              loss_in_x([](double x, double) { return bell(x, 7, 1.5); }), 1e-9);
}

TEST(Hs3Exports, InterpolatesAFunctionExponentiallyBeyondOneDeviation) {
  const std::string text = edited(hs3_text(edited(kGaussian, R"("a")", R"("ramp")")),
                                  R"("generic_function", "expression": "0.1*x")",
                                  R"("interpolation0d", "vars": ["a", -1], "nom": 2, "low": [1, 3],
                                     "high": [2.4, 1], "interpolationCodes": [4, 5])");
  const double mean = 2 * std::pow(1.2, 4) * 1.5;
  EXPECT_NEAR(loss_of(text), loss_in_x([&](double x, double) { return bell(x, mean, 1.5); }), 1e-9);
  expect_refused(edited(text, "[4, 5]", "[4, 0]"), "only the codes 4 and 5");
}

// Two categories of a unit Gaussian, with one event at 1 and two at 2, and a constraint on its
// mean.
constexpr std::string_view kSimultaneous = R"({
 "metadata": {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]},
 "distributions": [
  {"name": "model", "type": "product_dist", "factors": ["sim", "c"]},
  {"name": "c", "type": "gaussian_dist", "x": "m", "mean": 7, "sigma": 1},
  {"name": "g", "type": "gaussian_dist", "x": "x", "mean": "m", "sigma": 1}],
 "parameter_points": [{"name": "default_values", "parameters": [{"name": "m", "value": 0}]}],
 "data": [{"name": "d_a", "type": "unbinned", "axes": [{"name": "x"}], "entries": [[1]]},
          {"name": "d_b", "type": "unbinned", "axes": [{"name": "x"}], "entries": [[2], [2]]}],
 "misc": {"ROOT_internal": {"combined_datasets": {"d": {"labels": ["a", "b"]}},
  "combined_distributions": {"sim": {"labels": ["a", "b"], "distributions": ["g", "g"]}}}}})";
constexpr std::string_view kWrapper =
    R"({"name": "model", "type": "product_dist", "factors": ["sim", "c"]},)";

double pull_on_mean(std::string_view text, const ModelOptions& options = {}) {
  return -read_text(text, options).loss.gradient()[0];
}

TEST(Hs3Exports, KeepsTheConstraintsAroundASimultaneousModel) {
  EXPECT_NEAR(pull_on_mean(kSimultaneous), 5 + 7, 1e-12);
  EXPECT_NEAR(pull_on_mean(kSimultaneous, {.measurement = "model"}), 5 + 7, 1e-12);
  EXPECT_NEAR(pull_on_mean(kSimultaneous, {.measurement = "sim"}), 5, 1e-12);
  EXPECT_NEAR(pull_on_mean(edited(kSimultaneous, kWrapper, std::string(kWrapper) + R"(
      {"name": "outer", "type": "product_dist", "factors": ["c2", "model"]},
      {"name": "c2", "type": "gaussian_dist", "x": "m", "mean": 20, "sigma": 1},)")),
              5 + 7 + 20, 1e-12);
  // For a ModelConfig of the product, ROOT finds no data set and writes 0.
  EXPECT_NEAR(
      pull_on_mean(edited(
          kSimultaneous, R"("misc")",
          R"("likelihoods": [{"name": "l", "distributions": ["model"], "data": [0]}], "misc")")),
      5 + 7, 1e-12);
  EXPECT_NEAR(pull_on_mean(edited(kSimultaneous, "combined_datasets", "combined_datas")), 12,
              1e-12);
  expect_refused(edited(kSimultaneous, R"("x": "m")", R"("x": "x")"), "is an observable");
}

TEST(Hs3Exports, KeepsOrNamesAConstraintAroundTheChannelsOfALikelihood) {
  const std::string listed = edited(kSimultaneous, R"("misc")", R"("likelihoods": [
      {"name": "l", "distributions": ["g", "g"], "data": ["d_a", "d_b"]}],
      "analyses": [{"name": "fit", "likelihood": "l"}], "misc")");
  expect_refused(listed, "'c' constrains the simultaneous model");
  const std::vector<std::string> notes = read_text(listed, {.as_written = true}).notes;
  EXPECT_THAT(notes, testing::ElementsAre(HasSubstr("Taken as written, though 'c'")));
  const std::string with_aux =
      edited(listed, R"("name": "l",)", R"("name": "l", "aux_distributions": ["c"],)");
  EXPECT_NEAR(pull_on_mean(with_aux), 5 + 7, 1e-12);

  const auto configured = [](const std::string& text, std::string_view model) {
    return edited(
        text, R"("combined_datasets")",
        fmt::format(R"("ModelConfigs": {{"fit": {{"pdfName": "{}"}}}}, "combined_datasets")",
                    model));
  };
  for (const std::string& text : {listed, with_aux}) {
    EXPECT_NEAR(pull_on_mean(configured(text, "model")), 5 + 7, 1e-12);
    EXPECT_THAT(read_text(configured(text, "model")).notes, testing::IsEmpty());
  }
  EXPECT_NEAR(pull_on_mean(configured(listed, "sim")), 5, 1e-12);
  EXPECT_THAT(read_text(configured(listed, "sim")).notes,
              testing::ElementsAre(HasSubstr("'c' looks like a constraint")));
  expect_refused(configured(listed, "absent"), "'c' constrains");
}

TEST(Hs3Exports, RefusesToDropWhatMayBeAnExternalConstraint) {
  const std::string text = edited(kSimultaneous, kWrapper, "");
  expect_refused(text, "'c' looks like a constraint");
  EXPECT_NEAR(pull_on_mean(text, {.as_written = true}), 5, 1e-12);
}

TEST(Hs3Exports, JoinsCategoriesThatTheModelDoesNotUse) {
  std::string text = edited(kSimultaneous, "combined_distributions", "other");
  text = edited(text, R"("product_dist", "factors": ["sim", "c"])",
                R"("extend_pdf", "pdf": "g", "norm": 10)");
  text = edited(text, "[[1]]", R"([[1]], "weights": [3])");
  const Loss loss = read_text(text, {.measurement = "model"}).loss;
  // The yield counts once.
  EXPECT_NEAR(loss.value(), 10 - 5 * std::log(10) + 5.5 + 2.5 * std::log(2 * std::numbers::pi),
              1e-12);
}

}  // namespace
}  // namespace stitch::fit
