#include <cmath>

#include "tests/fit/formats/hs3_text.h"

namespace stitch::fit {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

const std::string kGaussianFile =
    model_of(R"("type": "gaussian_dist", "x": "x", "mean": "a", "sigma": "b")");
constexpr std::string_view kPairs = R"("distributions": ["model"], "data": ["events"])";
const ModelOptions kStandard{.dialect = Dialect::kStandard};

const Observable kX("x", 0.5, 9.5);
const Dataset kFewEvents(kX, {1, 3, 4, 6, 8});

double start_loss(const Density& density) { return unbinned_nll(density, kFewEvents).value(); }

TEST(Hs3, TakesItsDialectFromTheMetadataUnlessTold) {
  const std::string text = hs3_text(model_of(
      R"("type": "crystalball_dist", "m": "x", "m0": "a", "sigma": "b", "alpha": 1, "n": 2)"));
  const std::string anonymous = edited(text, "ROOT", "other");
  const double one_tail = start_loss(crystal_ball(kX, 4.0, 1.5, 1.0, 2.0));
  const double two_tails =
      start_loss(double_crystal_ball(kX, 4.0, {1.5, 1.0, 2.0}, {1.5, 1.0, 2.0}));
  EXPECT_NEAR(read_text(text).loss.value(), one_tail, 1e-10);
  EXPECT_NEAR(read_text(text, kStandard).loss.value(), two_tails, 1e-10);
  EXPECT_NEAR(read_text(anonymous).loss.value(), two_tails, 1e-10);
  EXPECT_NEAR(read_text(anonymous, {.dialect = Dialect::kRooFit}).loss.value(), one_tail, 1e-10);
  const std::string one_sided = hs3_text(model_of(R"("type": "crystalball_doublesided_dist",
      "m": "x", "m0": "a", "sigma_L": "b", "sigma_R": "b", "alpha_L": 1, "n_L": 2)"));
  EXPECT_NEAR(read_text(one_sided).loss.value(), one_tail, 1e-10);
}

TEST(Hs3, ReadsTheStandardsSpellings) {
  const auto loss = [](const std::string& distributions) {
    return read_text(hs3_text(distributions), kStandard).loss.value();
  };
  EXPECT_NEAR(loss(model_of(R"("type": "generic_dist", "expression": "1/2 + x")")),
              start_loss(polynomial(kX, {0.5, 1.0})), 1e-9);
  EXPECT_NEAR(loss(model_of(R"("type": "rate_extended_dist", "rate": "a", "dist": "u")") +
                   R"(, {"name": "u", "type": "uniform_dist", "x": "x"})"),
              4 - (5 * std::log(4.0 / 9)), 1e-12);
  EXPECT_NEAR(loss(model_of(
                  R"("type": "weighted_sum_dist", "samples": ["ramp", 2], "coefficients": ["f"])")),
              start_loss(polynomial(kX, {1.4, 0.03})), 1e-9);
  // The rate 0.1 x integrates to 4.5.
  EXPECT_NEAR(loss(model_of(R"("type": "rate_density_dist", "x": "x", "density": "ramp")")),
              4.5 - std::log(0.1 * 0.3 * 0.4 * 0.6 * 0.8), 1e-9);
}

TEST(Hs3, TheCountOfARateIncludesANarrowPeak) {
  const Model model = read_text(R"j({"metadata": {"hs3_version": "0.2"},
   "distributions": [{"name": "d", "type": "rate_density_dist", "x": "x", "density": "f"}],
   "functions": [{"name": "f", "type": "generic_function",
                  "expression": "1 + n * exp(-0.5*((x-500.3)/0.05)^2) / 0.12533141373155"}],
   "domains": [{"name": "default_domain", "type": "product_domain",
                "axes": [{"name": "x", "min": 0, "max": 1000}]}],
   "parameter_points": [{"name": "default_values", "parameters": [{"name": "n", "value": 1000}]}],
   "data": [{"name": "e", "type": "unbinned", "entries": [[1]],
             "axes": [{"name": "x", "min": 0, "max": 1000}]}],
   "likelihoods": [{"name": "l", "distributions": ["d"], "data": ["e"]}]})j");
  EXPECT_NEAR(model.channels[0].density.expected_count(), 2000, 1e-7);
  EXPECT_NEAR(model.loss.gradient()[0], 1, 1e-10);
}

constexpr std::string_view kStandardFile = R"({"metadata": {"hs3_version": "0.2.9"},
 "distributions": [
  {"name": "counts", "type": "bincounts_density_dist", "x": "x", "density": "rate",
   "axes": [{"name": "x", "min": 0, "max": 3, "edges": [0, 1, 3]}]},
  {"name": "aux", "type": "normal_dist", "x": "z", "mean": "k", "sigma": 2}],
 "functions": [{"name": "rate", "type": "product", "factors": ["k", "x", "x"]}],
 "data": [{"name": "d", "type": "binned", "contents": [1, 17],
           "axes": [{"name": "x", "edges": [0, 1, 3]}]}],
 "domains": [{"name": "wide", "type": "product_domain", "axes": [{"name": "k", "min": 0, "max": 9}]}],
 "parameter_points": [{"name": "other", "parameters": [{"name": "k", "value": 7}]},
                      {"name": "start", "parameters": [{"name": "k", "value": 3}]}],
 "likelihoods": [{"name": "l", "distributions": ["counts", "aux"], "data": ["d", 2]}],
 "analyses": [{"name": "a", "likelihood": "l", "domain": "wide", "init": "start",
               "parameters_of_interest": ["k"]}]})";

TEST(Hs3, ReadsTheStandardsAnalysesBinCountsAndInlineMeasurements) {
  const Model model = read_text(kStandardFile);
  EXPECT_EQ(model.parameter_of_interest->value(), 3);
  EXPECT_EQ(model.parameter_of_interest->upper(), 9);
  // The bins expect k / 3 and 26 k / 3.
  EXPECT_NEAR(model.loss.value(), 27 - (17 * std::log(26)) + 0.125, 1e-9);
  EXPECT_NEAR(model.loss.gradient()[0], 9 - 6 + 0.25, 1e-9);
  expect_refused(edited(kStandardFile, "[0, 1, 3]", "[0, 2, 3]"), "the bins differ");
  expect_refused(edited(kStandardFile, "[1, 17]", "[1, 17, 2]"), "has 3 entries, but needs 2");
  expect_refused(edited(kStandardFile, R"("init": "start")", R"("init": "stat")"), "'stat'");
}

// The gradient in a and b that a constraint adds.
std::vector<double> pull_of(std::string_view fields, std::string_view domains = "") {
  std::string text = hs3_text(fmt::format(R"({}, {{"name": "c", {}}})", kGaussianFile, fields));
  text = edited(text, kPairs, fmt::format(R"({}, "aux_distributions": ["c", "c"])", kPairs));
  text = edited(text, R"("domains": [)",
                fmt::format(R"("analyses": [{{"name": "fit", "likelihood": "likelihood",
                  "domains": ["fit_global_observables"]}}],
                  "domains": [{{"name": "fit_global_observables", "axes": [{}]}}, )",
                            domains));
  std::vector<double> pull = read_text(text).loss.gradient();
  const std::vector<double> plain = read_text(hs3_text(kGaussianFile)).loss.gradient();
  for (std::size_t i = 0; i < plain.size(); ++i) pull[i] -= plain[i];
  return pull;
}

TEST(Hs3, AddsEachConstraintOnce) {
  const auto is = [](double a, double b) { return Pointwise(DoubleNear(1e-7), std::vector{a, b}); };
  EXPECT_THAT(pull_of(R"("type": "gaussian_dist", "x": "seen", "mean": "a", "sigma": 2)"),
              is(0.25, 0));
  EXPECT_THAT(pull_of(R"("type": "gaussian_dist", "x": "a", "mean": 3, "sigma": 2)"), is(0.25, 0));
  EXPECT_THAT(pull_of(R"("type": "gaussian_dist", "x": "seen", "mean": "a", "sigma": "b")"),
              is(1 / 2.25, (1 / 1.5) - (1 / 3.375)));
  EXPECT_THAT(pull_of(R"("type": "poisson_dist", "x": 2.5, "mean": "a", "integer": false)"),
              is(0.375, 0));
  EXPECT_THAT(pull_of(R"("type": "poisson_dist", "x": 2.5, "mean": "a", "integer": true)"),
              is(0.5, 0));
  EXPECT_THAT(pull_of(R"("type": "lognormal_dist", "x": "seen", "mu": "b", "sigma": 1)"),
              is(0, 1.5 - std::log(3)));
  EXPECT_THAT(pull_of(R"("type": "bifurkated_gaussian_dist", "x": "a", "mean": "seen",
                         "sigmaL": 1, "sigmaR": 2)"),
              is(0.25, 0));
  // Landau's density has its maximum 0.22278 widths below its location.
  EXPECT_NEAR(pull_of(R"("type": "landau_dist", "x": "a", "mean": 4.44556, "sigma": 2)")[0], 0,
              1e-5);
  EXPECT_THAT(pull_of(R"j("type": "generic_dist", "expression": "exp(-a*b)")j"), is(1.5, 4));
  EXPECT_THAT(pull_of(R"("type": "multivariate_normal_dist", "x": ["a", "b"], "mean": ["seen", 1.5],
                         "covariances": [[2, 1], [1, 1]])"),
              is(1, -1));
  // A global observable that ends at the mean halves the integral, whose log then has this slope.
  EXPECT_THAT(pull_of(R"("type": "gaussian_dist", "x": "seen", "mean": "a", "sigma": 2)",
                      R"({"name": "seen", "max": 4})"),
              is(0.25 - 0.3989422804, 0));
}

TEST(Hs3, KeepsTheConstraintOnAFixedParameterForWhenItIsReleased) {
  for (const auto* fields : {R"("type": "gaussian_dist", "x": "a", "mean": 3, "sigma": 2)",
                             R"("type": "multivariate_normal_dist", "x": ["a"], "mean": [3],
                                "covariances": [[4]])"}) {
    std::string text = hs3_text(fmt::format(R"({}, {{"name": "c", {}}})", kGaussianFile, fields));
    text = edited(text, kPairs, fmt::format(R"({}, "aux_distributions": ["c"])", kPairs));
    const Loss loss = read_text(edited(text, R"("value": 4)", R"("value": 4, "const": true)")).loss;
    parameter_named(loss, "a").release();
    EXPECT_NEAR(loss.gradient()[0] - read_text(hs3_text(kGaussianFile)).loss.gradient()[0], 0.25,
                1e-9);
  }
}

// The derivative in k, which is 3, for the point 2 on `axis`.
double pull_of_point(std::string_view fields, std::string_view axis) {
  return read_text(fmt::format(R"({{"distributions": [{{"name": "p", {}}}],
      "parameter_points": [{{"name": "start", "parameters": [{{"name": "k", "value": 3}}]}}],
      "data": [{{"name": "d", "type": "point", "value": 2, "axes": [{{"name": "z", {}}}]}}]}})",
                               fields, axis))
      .loss.gradient()[0];
}

TEST(Hs3, NormalisesOverTheAxisOfPointData) {
  // The range ends at the mean, which halves the integral.
  for (const auto* fields : {R"("type": "gaussian_dist", "x": "z", "mean": "k", "sigma": 2)",
                             R"("type": "gaussian_dist", "x": "k", "mean": "z", "sigma": 2)",
                             R"j("type": "generic_dist", "expression": "exp(-(z-k)^2/8)")j"}) {
    EXPECT_NEAR(pull_of_point(fields, R"("min": -30, "max": 3)"), 0.25 - 0.3989422804, 1e-8);
  }
  // The probability is k^2 / 2 over 1 + k + k^2 / 2.
  constexpr std::string_view kPoisson = R"("type": "poisson_dist", "x": "z", "mean": "k")";
  EXPECT_NEAR(pull_of_point(kPoisson, R"("min": 0, "max": 2)"), (4 / 8.5) - (2.0 / 3), 1e-12);
  EXPECT_THAT([&] { return pull_of_point(kPoisson, R"("min": 0, "max": 1)"); },
              testing::ThrowsMessage<FileError>(HasSubstr("outside the range")));
  EXPECT_THAT([&] { return pull_of_point(kPoisson, R"("min": 0}, {"name": "w")"); },
              testing::ThrowsMessage<FileError>(HasSubstr("axes: has 2 entries")));
}

TEST(Hs3, RefusesToIntegrateOnlyAPartOverTheBins) {
  expect_refused(
      hs3_text(
          model_of(R"("type": "mixture_dist", "summands": ["s", "g"], "coefficients": ["f"])") +
          R"(, {"name": "s", "type": "binsampling", "pdf": "g", "observable": "x"}, )" +
          edited(kGaussianFile, "model", "g")),
      "integrate the whole");
}

TEST(Hs3, FindsTheDensityAndObservablesOfAFileWithoutData) {
  std::string text = hs3_text(kGaussianFile);
  text = text.substr(0, text.find(",\n \"data\"")) + "}";
  EXPECT_FALSE(read_text(text).has_data);
  EXPECT_THAT(to_string(read_text(text)), HasSubstr("model: gaussian(x, a, b)"));

  const test::TemporaryFolder folder;
  for (const auto* table :
       {"run,x\n7,1\n7,3\n7,4\n7,6\n7,8\n7,9.6\n", "A;X\n0;1\n0;3\n0;4\n0;6\n0;8\n"}) {
    const Model model = read_text(text, {.data = folder.write("data.csv", table)});
    EXPECT_NEAR(model.loss.value(), start_loss(gaussian(kX, 4.0, 1.5)), 1e-12);
    EXPECT_EQ(model.rows->kept, 5);
  }
  EXPECT_THAT([&] { return read_text(text, {.data = folder.write("data.csv", "z\n1\n")}); },
              testing::ThrowsMessage<FileError>(HasSubstr("no column is named like 'x'")));
}

TEST(Hs3, PairsTheChannelsThatRooFitExportsWithoutALikelihood) {
  std::string text =
      hs3_text(kGaussianFile + R"(, {"name": "flat", "type": "uniform_dist", "x": ["y"]})");
  text = text.substr(0, text.find("\"likelihoods\"")) + R"("misc": {"ROOT_internal": {
      "combined_datasets": {"all": {"labels": ["one", "two"]}},
      "combined_distributions": {"both": {"labels": ["two", "one"], "distributions": ["flat", "model"]}}}}})";
  text =
      edited(text, R"({"name": "events")",
             R"({"name": "all_two", "type": "unbinned", "axes": [{"name": "y"}], "entries": [[2]]},
                   {"name": "all_one")");
  EXPECT_NEAR(read_text(text).loss.value(), start_loss(gaussian(kX, 4.0, 1.5)) + std::log(2),
              1e-12);
}

TEST(Hs3, ReplacesAndCutsTheFilesEvents) {
  const test::TemporaryFolder folder;
  const std::string text = hs3_text(kGaussianFile);
  EXPECT_EQ(read_text(text, {.data = folder.write("data.csv", "x\n2\n3\n")}).loss.event_count(), 2);
  EXPECT_THAT(read_text(edited(text, "[8, ", "[18, ")).notes,
              Contains(HasSubstr("1 of the 5 events")));
}

TEST(Hs3, DoesNotBlameTheModelForAMistakeInTheSelection) {
  const test::TemporaryFolder folder;
  ModelOptions options{.data = folder.write("data.csv", "x\n2\n3\n")};
  options.data_options.selection = "x >";
  EXPECT_THAT([&] { return read_text(hs3_text(kGaussianFile), options); },
              testing::ThrowsMessage<FileError>(testing::StartsWith("the selection")));
}

TEST(Hs3, ReportsALossThatIsNanAsAFailedFit) {
  const FitResult result = minimize(
      read_text(hs3_text(R"({"name": "model", "type": "generic_dist", "expression": "a - x + 2"})"))
          .loss);
  EXPECT_EQ(result.status, FitStatus::kNotFinite);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("The loss is NaN at the start")));
  EXPECT_THAT(result.warnings, testing::Not(Contains(HasSubstr(".cc"))));
}

TEST(Hs3, NamesThePlaceOfEachFault) {
  const std::vector<std::array<std::string, 3>> faults{
      {"gaussian_dist", "gauss_dist", "distributions[0]('model').type: unknown distribution type"},
      {R"("mean": "a")", R"("mean": "c")", "distributions[0]('model').mean: 'c' is not defined"},
      {R"("mean": "a")", R"("mean": "nan")", "'nan' is not defined"},
      {R"("mean": "a")", R"("mean": ["a"])", "expected a number, or the name"},
      {R"("mean": "a")", R"("mean": "model")", "is a distribution"},
      {R"("mean": "a")", R"("mean": "a", "skew": 1)", "unknown key 'skew'"},
      {R"("mean": "a", )", "", "the key 'mean' is missing"},
      {R"("a", "value": 4)", R"("a", "value": 40)",
       "parameters[2]('a'): parameter 'a': the value 40"},
      {R"("min": 0, "max": 9)", R"("min": 10, "max": 9)", "is above the maximum"},
      {R"("f", "value")", R"("a", "value")", "used twice"},
      {R"("name": "ramp")", R"("name": "b")", "has this name too"},
      {"[3, 2.5]", "[3]", "entries[1]: has 1 entries, but needs 2"},
      {"[3, 2.5]", "[3, NaN]", "entries[1]: not valid JSON"},
      {R"("entries")", R"("weights": [1], "entries")", "weights: has 1 entries, but needs 5"},
      {R"("data": ["events"])", R"("data": ["event"])", "no data set is named 'event'"},
      {R"("data": ["events"])", R"("data": [])", "one for each distribution"},
      {R"("x": "x")", R"("x": "f")", "depends on none of the observables"},
      {R"("likelihoods")", R"("likelihood")", "unknown key 'likelihood'"},
      {R"("0.2")", R"("1.0")", "versions of HS3"},
  };
  for (const auto& [from, to, message] : faults) {
    expect_refused(edited(hs3_text(kGaussianFile), from, to), message);
  }
  const std::string uses_ramp = hs3_text(edited(kGaussianFile, R"("a")", R"("ramp")"));
  expect_refused(edited(uses_ramp, "0.1*x", "1+ramp"), "circular: ramp uses ramp");
  expect_refused(edited(uses_ramp, "0.1*x", "1+"), "functions[0]('ramp').expression");
  expect_refused(hs3_text(model_of(R"("type": "product_dist", "factors": ["model"])")), "circular");
}

TEST(Hs3, RefusesEndlessChainsAndExplodingTrees) {
  const auto chain = [](int length, std::string_view next) {
    std::string text = model_of(R"("type": "product_dist", "factors": ["d0"])");
    for (int i = 0; i < length; ++i) {
      text += fmt::format(R"(, {{"name": "d{}", "type": "mixture_dist", {}}})", i,
                          fmt::format(fmt::runtime(next), i + 1));
    }
    return hs3_text(text + ", " + edited(kGaussianFile, "model", fmt::format("d{}", length)));
  };
  expect_refused(chain(5000, R"("summands": ["d{0}"])"), "more than 200 deep");
  expect_refused(chain(60, R"("summands": ["d{0}", "d{0}"], "coefficients": ["f"])"),
                 "over 100000 shapes");
}

}  // namespace
}  // namespace stitch::fit
