#include <stitch/fit.h>

#include <nlohmann/json.hpp>

#include "fit/src/likelihood/evaluator.h"
#include "tests/cuda/on_gpu.h"
#include "tests/fit/inference/peak_model.h"
#include "tests/fit/models/flavour_model.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stitch::test {
namespace {

using namespace stitch::fit;
using fit::test::PeakModel;
using testing::HasSubstr;

class ReferenceCaseOnGpu : public OnGpu, public testing::WithParamInterface<std::string> {};

TEST_P(ReferenceCaseOnGpu, GivesTheEstablishedFitThroughTheCommand) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const auto folder = shared_folder() / "cases" / GetParam();
  const auto reference = nlohmann::json::parse(read_file(folder / "case.json"));
  std::vector<std::string> words = {"fit",    folder / reference["model"].get<std::string>(),
                                    "--json", "--errors",
                                    "hesse",  "--device",
                                    "cuda"};
  if (reference.contains("data")) {
    words.insert(words.end(), {"--data", folder / reference["data"].get<std::string>()});
  }
  const ProgramResult run = run_program("stitch", words);
  ASSERT_EQ(run.status, 0) << run.err;
  const auto result = nlohmann::json::parse(run.out);
  EXPECT_NEAR(result["initial_nll"].get<double>() - result["nll"].get<double>(),
              reference["delta_nll"], 1e-3);
  for (const auto& [name, expected] : reference["parameters"].items()) {
    const double error = expected["error"];
    EXPECT_NEAR(result["parameters"][name]["value"], expected["value"], 0.02 * error) << name;
    EXPECT_NEAR(result["parameters"][name]["error"], error, 0.02 * error) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, ReferenceCaseOnGpu, testing::Values("z_peak"),
                         [](const auto& name) { return name.param; });

TEST_F(OnGpu, TagsSimulatedEventsAndInterpolatedNormsAreAsOnTheReferenceEngine) {
  const fit::test::FlavourModel m;
  const Loss loss = unbinned_nll(m.model, m.data) +
                    unbinned_nll(simultaneous(m.amplitude, m.tag, {m.coupling}), m.data);
  const SessionOptions reference{.engine = Engine::kReference};
  EXPECT_NEAR(loss.value(kOnGpu), loss.value(reference), 1e-8);
  EXPECT_THAT(loss.hessian(kOnGpu),
              testing::Pointwise(testing::DoubleNear(1e-7), loss.hessian(reference)));
}

TEST_F(OnGpu, NumericIntegralsFollowTheirCuts) {
  const Observable x("x", 0, 10), t("t", -5, 15);
  const Parameter c("c", 4);
  const Dataset event(x, {1});
  // Both have the density 1 / c at the event.
  const Density step = custom(formula("x < c", {x, c}));
  const Density blurred = convolution(x, custom(formula("t > -1 && t < c", {t, c})),
                                      uniform(Observable("u", -0.5, 0.5)));
  for (const Density& density : {step, blurred}) {
    const Loss loss = unbinned_nll(density, event);
    EXPECT_NEAR(loss.value(kOnGpu), std::log(4), 1e-8);
    EXPECT_NEAR(loss.gradient(kOnGpu)[0], 1.0 / 4, 1e-8);
    EXPECT_NEAR(loss.hessian(kOnGpu)[0], -1.0 / 16, 1e-6);
  }
  EXPECT_NEAR(unbinned_nll(custom(formula("x^2", {x})), event).value(kOnGpu), std::log(1000.0 / 3),
              1e-10);
}

TEST_F(OnGpu, AFitCopiesItsEventsOnceAndAStepMovesOnlySums) {
  constexpr std::size_t kEvents = 20'000;
  const PeakModel model(kEvents);
  const Loss loss = unbinned_nll(model.density, model.density.sample(kEvents, 1));
  const auto fit_on = [&](const SessionOptions& options) {
    model.move_off();
    return minimize(loss, {.session = options});
  };
  const FitResult expected = fit_on({});
  fit_on(kOnGpu);
  const FitResult result = fit_on(kOnGpu);
  const SessionStatistics after_fits = Evaluator(loss, kOnGpu).session().statistics();
  ASSERT_TRUE(result.converged());
  for (const FittedParameter& parameter : expected.parameters) {
    EXPECT_NEAR(result[parameter.name].value, parameter.value, 1e-3 * parameter.error);
    EXPECT_NEAR(result[parameter.name].error, parameter.error, 1e-4 * parameter.error);
  }
  EXPECT_EQ(after_fits.bytes_to_device, kEvents * sizeof(double));

  model.move_off();
  expect_close(Array::copy(loss.hessian(kOnGpu)), loss.hessian(), 1e-11);
  const SessionStatistics after_step = Evaluator(loss, kOnGpu).session().statistics();
  EXPECT_EQ(after_step.loops_compiled - after_fits.loops_compiled, 1);
  EXPECT_EQ(after_step.bytes_to_device, after_fits.bytes_to_device);
  EXPECT_LT(after_step.bytes_from_device - after_fits.bytes_from_device, 40 * sizeof(double));
}

TEST_F(OnGpu, TheManualsFitEndsWhereTheSlopesVanish) {
  const PeakModel model(20'000);
  const Loss loss = unbinned_nll(model.density, model.density.sample(2000, 1));
  const Graph graph;
#include "gpu/top.inc"
  ASSERT_TRUE(result.converged());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    EXPECT_NEAR(slopes[i] * result[loss.parameters()[i].name()].error, 0, 1e-2);
  }
}

// One bin that expects 10 mu + 100 events with an uncertain background, and has 130.
constexpr std::string_view kWorkspace = R"({
  "channels": [{"name": "c", "samples": [
    {"name": "s", "data": [10], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]},
    {"name": "b", "data": [100], "modifiers": [{"name": "k", "type": "normsys", "data": {"hi": 1.1, "lo": 0.9}}]}]}],
  "observations": [{"name": "c", "data": [130]}],
  "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
  "version": "1.0.0"})";

ProgramResult fit_workspace(const std::vector<std::string>& environment) {
  const TemporaryFolder folder;
  return run_program("stitch",
                     {"fit", folder.write("w.json", kWorkspace), "--json", "--device", "cuda"},
                     environment);
}

TEST_F(OnGpu, FitsAWorkspace) {
  const ProgramResult run = fit_workspace({});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_NEAR(nlohmann::json::parse(run.out)["parameters"]["mu"]["value"], 3, 1e-3);
}

TEST_F(OnEmulator, TheCommandNeverFallsBackToTheCpu) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"STITCH_CUDA_LIBRARIES=/nowhere", "cannot open NVIDIA's driver"},
      {"STITCH_EMULATOR_DRIVER_VERSION=11080", "CUDA 11.8, and stitch needs 12.0"},
      {"STITCH_EMULATOR_DRIVER_VERSION=12040", "cannot open CUDA's compiler, libnvrtc.so.12"},
      {"STITCH_EMULATOR_DEVICES=0", "finds no GPU"},
      {"STITCH_EMULATOR_MEMORY=600", "out of memory"}};
  for (const auto& [setting, complaint] : cases) {
    const ProgramResult run = fit_workspace({setting});
    EXPECT_EQ(run.status, 2) << setting;
    EXPECT_EQ(run.out, "") << setting;
    EXPECT_THAT(run.err, HasSubstr(complaint));
  }
}

}  // namespace
}  // namespace stitch::test
