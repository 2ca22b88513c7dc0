#include "tests/fit/formats/model_text.h"

namespace stitch::fit {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

// What ROOT 6.38 exports for a HistFactory measurement, less its defaults and repetitions.
constexpr std::string_view kRootFile = R"({
 "metadata": {"hs3_version": "0.2", "packages": [{"name": "ROOT", "version": "6.38.04"}]},
 "analyses": [
  {"name": "simPdf_asimovData", "likelihood": "asimov", "parameters_of_interest": ["mu"]},
  {"name": "simPdf_obsData", "likelihood": "observed", "parameters_of_interest": ["mu"]}],
 "likelihoods": [{"name": "observed", "distributions": ["model_cr", "model_fr", "model_sr"],
                  "data": ["cr", "fr", "sr"]}],
 "data": [
  {"name": "cr", "type": "binned", "axes": [{"name": "c", "edges": [0, 1, 4]}], "contents": [431, 318]},
  {"name": "fr", "type": "unbinned", "axes": [{"name": "f"}], "entries": [[1], [3]], "weights": [171, 72]},
  {"name": "sr", "type": "binned", "axes": [{"name": "s", "min": 0, "max": 6, "nbins": 3}],
   "contents": [160, 112, 71]}],
 "distributions": [
  {"name": "lumiConstraint", "type": "gaussian_dist", "x": "Lumi", "mean": "nominalLumi", "sigma": 0.03},
  {"name": "model_cr", "type": "histfactory_dist", "axes": [{"name": "c", "edges": [0, 1, 4]}],
   "samples": [{"name": "top", "data": {"contents": [410, 260], "errors": [7, 5.5]}, "modifiers": [
    {"name": "Lumi", "type": "normfactor", "constraint_name": "lumiConstraint"},
    {"name": "k", "type": "normfactor"},
    {"name": "tshape", "type": "shapesys", "constraint_type": "Gauss", "data": {"vals": [0.05, 0.02]}},
    {"name": "staterror", "type": "staterror", "constraint_type": "Gauss"}]}]},
  {"name": "model_fr", "type": "histfactory_dist", "axes": [{"name": "f", "min": 0, "max": 4, "nbins": 2}],
   "samples": [{"name": "fakes", "data": {"contents": [150, 80]}, "modifiers": [
    {"name": "Lumi", "type": "normfactor", "constraint_name": "lumiConstraint"},
    {"name": "fs", "type": "shapesys", "constraint_type": "Gauss", "data": {"vals": [0, 0]},
     "parameters": ["gamma_fs_bin_0", "gamma_fs_bin_1"]}]}]},
  {"name": "model_sr", "type": "histfactory_dist", "axes": [{"name": "s", "min": 0, "max": 6, "nbins": 3}],
   "samples": [
    {"name": "signal", "data": {"contents": [6, 19, 31]}, "modifiers": [
     {"name": "Lumi", "type": "normfactor"}, {"name": "mu", "type": "normfactor"},
     {"name": "theory", "type": "normsys", "data": {"hi": 1.12, "lo": 0.91}}]},
    {"name": "top", "data": {"contents": [112, 71, 28], "errors": [1.828248, 2.871792, 2.017937]},
     "modifiers": [
     {"name": "Lumi", "type": "normfactor"}, {"name": "k", "type": "normfactor"},
     {"name": "jes", "type": "normsys", "parameter": "alpha_jes", "data": {"hi": 1.04, "lo": 0.97}},
     {"name": "jes", "type": "histosys",
      "data": {"hi": {"contents": [115, 76.5, 32]}, "lo": {"contents": [110, 67, 25.5]}}},
     {"name": "staterror", "type": "staterror", "constraint_type": "Poisson"}]},
    {"name": "vv", "data": {"contents": [21, 17, 12], "errors": [0.3427965, 0.6876122, 0.8648301]},
     "modifiers": [
     {"name": "Lumi", "type": "normfactor"},
     {"name": "vvshape", "type": "shapesys", "constraint_type": "Poisson", "data": {"vals": [0.1, 0, 0.2]}},
     {"name": "staterror", "type": "staterror", "constraint_type": "Poisson"}]}]}],
 "parameter_points": [{"name": "default_values", "parameters": [
  {"name": "nominalLumi", "value": 1, "const": true},
  {"name": "gamma_fs_bin_0", "value": 1}, {"name": "gamma_fs_bin_1", "value": 1},
  {"name": "gamma_stat_sr_bin_0", "value": 1, "const": true}]}]})";

TEST(Hs3HistFactory, FindsRootsMinimumForTheObservedData) {
  const Model model = read_text(kRootFile);
  EXPECT_EQ(model.measurement, "simPdf_obsData");
  const FitResult result = minimize(model.loss);
  // RooFit's fit of the measurement before it was exported, with errors by central differences.
  EXPECT_NEAR(result.initial_nll - result.nll, 8.655517, 1e-5);
  EXPECT_EQ(result.parameters.size(), 15);
  for (const auto& [name, value, error] : {std::tuple{"mu", 0.829565, 0.343509},
                                           {"alpha_jes", 0.064650, 0.876107},
                                           {"Lumi", 1.000289, 0.029979},
                                           {"gamma_fs_bin_1", 0.899740, 0.109410},
                                           {"gamma_stat_cr_bin_0", 0.994964, 0.016817},
                                           {"gamma_stat_sr_bin_2", 1.001208, 0.054648},
                                           {"gamma_tshape_bin_0", 0.954998, 0.041697},
                                           {"gamma_vvshape_bin_2", 1.004338, 0.199760}}) {
    EXPECT_NEAR(result[name].value, value, 0.002 * error) << name;
    EXPECT_NEAR(result[name].error, error, 0.002 * error) << name;
  }
}

constexpr std::string_view kOneSample = R"({
 "distributions": [{"name": "c", "type": "histfactory_dist",
  "axes": [{"name": "x", "min": 0, "max": 2, "nbins": 2}],
  "samples": [{"data": {"contents": [10, 20]}, "modifiers": [MODIFIER]}]}],
 "functions": [{"name": "tilt", "type": "generic_function", "expression": "p * x"}],
 "data": [{"name": "d", "type": "binned", "contents": [0, 0],
           "axes": [{"name": "x", "min": 0, "max": 2, "nbins": 2}]}],
 "parameter_points": [{"name": "start", "parameters": [{"name": "p", "value": 2}]}]})";

Model with_modifier(std::string_view modifier, Dialect dialect = Dialect::kAuto) {
  return read_text(edited(kOneSample, "MODIFIER", modifier), {.dialect = dialect});
}

void expect_yields(std::string_view modifier, const std::vector<double>& yields,
                   Dialect dialect = Dialect::kAuto) {
  EXPECT_THAT(channel_yields(with_modifier(modifier, dialect).loss)[0].samples[0].expected,
              Pointwise(DoubleNear(1e-12), yields))
      << modifier;
}

TEST(Hs3HistFactory, ReadsEachSpellingOfAnInterpolation) {
  const std::string_view normsys =
      R"({"type": "normsys", "parameter": "p", "data": {"lo": 0.8, "hi": 1.1}, "interpolation": HOW})";
  for (const auto* how : {"0", R"("lin")", R"({"type": "mult", "in": "poly6", "out": "poly1"})"}) {
    expect_yields(edited(normsys, "HOW", how), {12, 24});
  }
  for (const auto* how : {"1", "4", R"("log")", R"({"type": "mult", "in": "exp", "out": null})"}) {
    expect_yields(edited(normsys, "HOW", how), {12.1, 24.2});
  }
  expect_refused(edited(kOneSample, "MODIFIER", edited(normsys, "HOW", "7")), "codes are 0 to 6");
}

TEST(Hs3HistFactory, TellsVariedYieldsFromShiftsAndClipsOnlyForRooFit) {
  const std::string_view histosys = R"({"type": "histosys", "parameter": "p",
      "data": {"lo": {"contents": [12, 19]}, "hi": {"contents": [4, 22]}}})";
  expect_yields(histosys, {-2, 24});
  expect_yields(histosys, {0, 24}, Dialect::kRooFit);
  expect_yields(edited(edited(histosys, "[12, 19]", "[2, -1]"), "[4, 22]", "[-6, 2]"), {-2, 24});
}

TEST(Hs3HistFactory, EvaluatesACustomModifierAtBinCentres) {
  expect_yields(R"({"type": "custom", "name": "tilt"})", {10, 60});
}

TEST(Hs3HistFactory, OrdersTheParametersOfTwoAxesByDialect) {
  std::string text = edited(kOneSample, "MODIFIER",
                            R"({"type": "shapefactor", "parameters": ["g", "p", "h", "i"]})");
  text = edited(edited(text, "[10, 20]", "[1, 1, 1, 1]"), "[0, 0]", "[0, 0, 0, 0]");
  for (int i = 0; i < 2; ++i)
    text = edited(text, R"("nbins": 2}])", R"("nbins": 2}, {"name": "y", "edges": [0, 1, 2]}])");
  const auto yields = [&](Dialect dialect) {
    return channel_yields(read_text(text, {.dialect = dialect}).loss)[0].samples[0].expected;
  };
  EXPECT_THAT(yields(Dialect::kStandard), testing::ElementsAre(1, 2, 1, 1));
  EXPECT_THAT(yields(Dialect::kRooFit), testing::ElementsAre(1, 1, 2, 1));
}

TEST(Hs3HistFactory, TakesRootsNullForTheErrorOfAnEmptyBin) {
  const std::string text = edited(kOneSample, "MODIFIER", R"({"type": "staterror"})");
  const Model model = read_text(edited(text, "[10, 20]", R"([10, 0], "errors": [1, null])"));
  EXPECT_THAT(model.loss.hessian(), Pointwise(DoubleNear(1e-9), {100.0}));
  expect_refused(edited(text, "[10, 20]", R"([10, 20], "errors": [1, null])"), "found null");
}

TEST(Hs3HistFactory, ReadsTheValsOfAShapesysByDialect) {
  const std::string_view shapesys =
      R"({"type": "shapesys", "name": "g", "constraint": "Poisson", "data": {"vals": [4, 0]}})";
  // With no events, the curvature is the constraint's count.
  EXPECT_NEAR(with_modifier(shapesys).loss.hessian()[0], 16, 1e-12);
  EXPECT_NEAR(with_modifier(shapesys, Dialect::kRooFit).loss.hessian()[0], 1.0 / 16, 1e-12);
}

std::string written_by_root(std::string_view version, std::string_view text) {
  return edited(text, "{",
                R"({"metadata": {"packages": [{"name": "ROOT", "version": ")" +
                    std::string(version) + R"("}]},)");
}

TEST(Hs3HistFactory, ReadsTheValsOfRoot628AsPoissonCounts) {
  const std::string text = written_by_root(
      "6.28.12",
      edited(
          kOneSample, "MODIFIER",
          R"({"type": "shapesys", "name": "g", "constraint": "Poisson", "data": {"vals": [4, 0]}})"));
  EXPECT_NEAR(read_text(text).loss.hessian()[0], 4, 1e-12);
  EXPECT_NEAR(read_text(edited(text, "Poisson", "Gauss")).loss.hessian()[0], 1.0 / 16, 1e-12);
}

TEST(Hs3HistFactory, AddsNoConstraintThatAFileOfTheStandardDoesNotState) {
  const std::string_view normsys =
      R"({"type": "normsys", "parameter": "p", "data": {"lo": 0.8, "hi": 1.1}})";
  // With no events the loss is the yield, and a unit Gaussian adds p = 2 to its derivative.
  const double free = 30 * 1.21 * std::log(1.1);
  EXPECT_NEAR(with_modifier(normsys).loss.gradient()[0], free, 1e-12);
  EXPECT_THAT(with_modifier(normsys).notes, testing::Contains(testing::HasSubstr("no constraint")));
  EXPECT_NEAR(with_modifier(normsys, Dialect::kRooFit).loss.gradient()[0], free + 2, 1e-12);
  EXPECT_NEAR(with_modifier(edited(normsys, "{", R"({"constraint": "Gauss", )")).loss.gradient()[0],
              free + 2, 1e-12);
  EXPECT_NEAR(with_modifier(edited(normsys, "{", R"({"constraint": null, )"), Dialect::kRooFit)
                  .loss.gradient()[0],
              free, 1e-12);
}

TEST(Hs3HistFactory, KeepsTheStatErrorOfANegativeSample) {
  std::string text =
      edited(kOneSample, "MODIFIER", R"({"type": "staterror", "constraint": "Gauss"})");
  expect_refused(text, "needs 'errors'");
  text = edited(text, "[10, 20]", R"([-10, 20], "errors": [2, 0])");
  text = edited(text, R"("samples": [)", R"("samples": [{"data": {"contents": [50, 50]}}, )");
  EXPECT_THAT(read_text(text).loss.hessian(), Pointwise(DoubleNear(1e-9), {25.0}));
  const auto says_fixed = testing::Contains(testing::HasSubstr("negative yield has no error"));
  EXPECT_THAT(read_text(text).notes, testing::Not(says_fixed));
  // RooFit fixes its factor instead.
  EXPECT_THAT(read_text(text, {.dialect = Dialect::kRooFit}).notes, says_fixed);
}

TEST(Hs3HistFactory, SharesPerBinParametersByTheirParameterNotTheirName) {
  const auto count = [](std::string_view second) {
    return with_modifier(R"({"type": "shapefactor", "name": "a", "parameter": "g"},
                            {"type": "shapefactor", )" +
                         std::string(second) + "}")
        .loss.parameters()
        .size();
  };
  EXPECT_EQ(count(R"("name": "b", "parameter": "g")"), 2);
  EXPECT_EQ(count(R"("name": "a", "parameter": "h")"), 4);
}

TEST(Hs3HistFactory, DoesNotGuessBetweenShiftsAndYieldsThatFitAlike) {
  expect_refused(edited(kOneSample, "MODIFIER", R"({"type": "histosys", "parameter": "p",
      "data": {"lo": {"contents": [4, 9]}, "hi": {"contents": [7, 12]}}})"),
                 "about as well");
}

TEST(Hs3HistFactory, RefusesThePiecesOfAFormulaThatMayHaveBoundDifferently) {
  const auto with_piece = [](std::string_view piece) {
    std::string text = edited(kOneSample, "MODIFIER", R"({"type": "custom", "name": "k_part0"})");
    return written_by_root("6.38.04", edited(edited(text, "tilt", "k_part0"), "p * x", piece));
  };
  for (const auto* piece : {"1+0.1", "p-1", "p>0?1:2", "p%2", "1/2", "exp(p*p)+1"}) {
    expect_refused(with_piece(piece), "split a formula");
    EXPECT_NO_THROW(std::ignore = read_text(with_piece(piece), {.as_written = true}));
  }
  for (const auto* piece : {"1e-1", "-p", "p/2", "p^-2", "exp(1+p)", "2-0.1*p"}) {
    EXPECT_NO_THROW(std::ignore = read_text(with_piece(piece))) << piece;
  }
}

TEST(Hs3HistFactory, WritesAModelFromRooFitSoThatItsYieldsStillStopAtZero) {
  const Model model = with_modifier(R"({"type": "histosys", "parameter": "p",
      "data": {"lo": {"contents": [12, 19]}, "hi": {"contents": [4, 22]}}})",
                                    Dialect::kRooFit);
  const test::TemporaryFolder folder;
  write_hs3(folder.path() / "model.json", model.loss);
  EXPECT_THAT(channel_yields(read_model(folder.path() / "model.json").loss)[0].samples[0].expected,
              Pointwise(DoubleNear(1e-12), {0.0, 24.0}));
}

TEST(Hs3HistFactory, NamesThePlaceOfEachFault) {
  const std::vector<std::array<std::string, 3>> faults{
      {"[6, 19, 31]", "[6, 19]", "samples[0]('signal').data.contents: has 2 entries, but needs 3"},
      {"[110, 67, 25.5]", "[110]", "modifiers[3]('jes').data.lo.contents"},
      {R"("max": 6)", R"("max": 7)", "the bins differ from those of the data"},
      {R"("nbins": 3)", R"("nbins": 1e12)", "whole number from 1"},
      {R"("type": "normsys")", R"("type": "overallsys")", "unknown"},
      {R"("Poisson")", R"("Gamma")", "neither Gauss, Poisson or Const"},
      {R"("Poisson")", R"("Gauss")", "a different constraint"},
      {R"("constraint_name": "lumiConstraint")", R"("constraint_name": "lumi")",
       "no distribution is named"},
  };
  for (const auto& [from, to, message] : faults)
    expect_refused(edited(kRootFile, from, to), message);
}

}  // namespace
}  // namespace stitch::fit
