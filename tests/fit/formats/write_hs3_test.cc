#include <fmt/format.h>
#include <sys/wait.h>

#include <bit>
#include <cstdlib>

#include "support/json/json.h"
#include "tests/fit/formats/model_text.h"

namespace stitch::fit {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

Loss written_and_read(const Loss& loss) {
  const test::TemporaryFolder folder;
  write_hs3(folder.path() / "model.json", loss);
  return read_model(folder.path() / "model.json").loss;
}

// Two channels, one of them binned, with every kind of constraint.
Loss spectrum_loss() {
  const Observable x("x", 0, 10);
  const Observable y("y", 0, 10);
  const Parameter mean("mean", 5, 3, 7);
  const Parameter width("width", 0.6, 0.1, 2);
  const Parameter alpha("alpha", 1.2, 0.3, 4);
  const Parameter slope("slope", -0.2, -1, 1);
  const Parameter tilt("tilt", 0.2, 0, 2);
  const Parameter signal("signal", 300, 0, 2000);
  const Parameter rest("rest", 500, 0, 2000);
  const Density first = extended_mixture(
      {crystal_ball(x, mean, width, alpha, 3.0), exponential(x, slope), uniform(x)},
      {signal, rest, 20.0});
  const Density second =
      extended(mixture({breit_wigner(y, mean - 0.5, 2.0 * width), polynomial(y, {0.0, 1.0, tilt}),
                        custom(formula("2 + sin(PI * y / 4) / 2", {y}))},
                       {0.4, 0.3}),
               signal + rest);
  return unbinned_nll(first, first.sample(900, 1)) +
         binned_nll(second, Histogram({Axis(y, 20)}, second.sample(800, 2)), BinRule::kCentre) +
         gaussian_constraint(alpha, 1.3, 0.2) + poisson_constraint(rest / 10.0, 48.5) +
         log_normal_constraint(tilt, 0.25, 0.3) +
         gaussian_constraint({mean, width}, {5.05, 0.62}, {0.01, 0.001, 0.001, 0.004});
}

Loss counting_loss() {
  const HistFactory model;
  const HistFactory::Channel region = model.channel("signal region", {160, 112});
  region.sample("signal", {6, 19}).normfactor("mu").lumi(0.02).normsys("theory", 0.9, 1.15);
  region.sample("top", {120, 70}).histosys("jes", {116, 62}, {125, 76}).staterror("stat", {4, 3});
  region.sample("fakes", {30, 16}).shapefactor("fakes").staterror("stat", {2, 2});
  const HistFactory::Channel control = model.channel("control", {171, 92});
  control.sample("fakes", {150, 80}).shapefactor("fakes");
  control.sample("top", {12, 9}).shapesys("mc", {3, 2}).normsys("jes", 0.95, 1.02);
  return model.loss();
}

TEST(WriteHs3, KeepsTheModelTheDataAndTheConstraints) {
  for (const Loss& loss : {spectrum_loss(), counting_loss()}) {
    const Loss again = written_and_read(loss);
    EXPECT_NEAR(again.value(), loss.value(), 1e-6);
    const FitResult expected = minimize(loss);
    const FitResult result = minimize(again);
    EXPECT_NEAR(result.nll, expected.nll, 1e-6);
    EXPECT_EQ(result.parameters.size(), expected.parameters.size());
  }
}

TEST(WriteHs3, SpellsOutShapesThatHaveNoType) {
  const Observable x("x", -2, 8);
  const Parameter p("p", -0.7, -2, 2);
  const Dataset events = Dataset(x, {-1, 0.5, 3, 7}).with_weights({1, 2, -0.5, 1});
  for (const Density& density :
       {crystal_ball(x, 3.0, 1.0, p, 2.0), crystal_ball(x, 3.0, 1.0, -p, 2.0),
        relativistic_breit_wigner(x, 3.0 + p, 1.0), student_t(x, p, 2.0, 3.0),
        johnson(x, p, 2.0, 0.5, 1.5), decay(x, 2.0, 0.8, p), chebyshev(x, {p * p})}) {
    const Loss loss = unbinned_nll(density, events) + constraint(gamma(x, 3.0 + p, 1.0, -2.0), 1);
    const Loss again = written_and_read(loss);
    EXPECT_NEAR(again.value(), loss.value(), 1e-6) << density.name();
    EXPECT_THAT(again.gradient(), Pointwise(DoubleNear(1e-5), loss.gradient())) << density.name();
  }
}

TEST(WriteHs3, KeepsEveryBitOfTheData) {
  const Observable x("x");
  const std::vector<double> values{0.1 + 0.2, -0.0, 3, 1e22, 5e-324, std::nextafter(1.0, 2.0)};
  const test::TemporaryFolder folder;
  write_hs3(folder.path() / "model.json", unbinned_nll(gaussian(x, Parameter("mean", 0), 1e22),
                                                       Dataset(x, values).with_weights(values)));
  const support::Json data =
      support::Json::read(folder.path() / "model.json").at("data").items()[0];
  EXPECT_EQ(data.at("weights").numbers(), values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double read = data.at("entries").items()[i].numbers()[0];
    EXPECT_EQ(std::bit_cast<std::uint64_t>(read), std::bit_cast<std::uint64_t>(values[i]));
  }
}

TEST(WriteHs3, KeepsIntegralsOverBinsAndMakesNamesSafe) {
  const Observable x("mass \"GeV\"", 0, 4);
  const Density model = extended(gaussian(x, Parameter("m[0]", 2), Parameter("m_0", 0.5)), 20.0);
  const Loss loss = binned_nll(model, Histogram({Axis(x.name(), {0, 1, 2.5, 4})}, {1, 15, 3}));
  EXPECT_THAT(written_and_read(loss).gradient(), Pointwise(DoubleNear(1e-9), loss.gradient()));
}

TEST(WriteHs3, RefusesWhatAReaderWouldGetWrongAndKeepsTheOldFile) {
  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.write("model.json", "old");
  const Observable x("x", 0, 1);
  const Observable error("error", 0.1, 1);
  const Observable bands("x", {{0, 0.4}, {0.6, 1}});
  const Dataset events({{x, {0.2}}, {error, {0.5}}});
  const auto refuses = [&](const Loss& loss, const std::string& text) {
    EXPECT_THAT([&] { write_hs3(path, loss); },
                testing::ThrowsMessage<ModelError>(HasSubstr(text)));
  };
  refuses(unbinned_nll(custom({x}, [](const Value& v) { return 1 + v; }), events), "a lambda");
  refuses(unbinned_nll(gaussian(x, 0.0, error), events), "conditional");
  refuses(unbinned_nll(product({gaussian(x, 0.0, error), uniform(error)}), events), "conditional");
  refuses(unbinned_nll(joint({gaussian(x, 0.0, error), uniform(x)}), events), "conditional");
  refuses(unbinned_nll(uniform(bands), events), "union of ranges");
  refuses(unbinned_nll(voigtian(x, 0.5, 0.1, 0.1), events), "no type for a voigtian");
  refuses(unbinned_nll(gaussian(x, 0.5, kInfinity), events), "the number inf");
  refuses(custom_loss(Parameter("p", 1)), "custom_loss");
  const Loss channel = unbinned_nll(gaussian(x, Parameter("mean", 0.5), 1), events);
  HistFactory counts;
  counts.channel("c", {5}).sample("s", {4}).normfactor("mu");
  for (const Loss& loss : {channel, gaussian_constraint(Parameter("p", 1), 0, 1), counts.loss()}) {
    refuses(channel + asimov(loss), "asimov()");
  }
  EXPECT_EQ(test::read_file(path), "old");
}

TEST(WriteHs3, RooFitFindsTheSameMinimum) {
  const test::TemporaryFolder folder;
  const std::array losses{spectrum_loss(), counting_loss()};
  const std::array paths{folder.path() / "spectrum.json", folder.path() / "counting.json"};
  for (std::size_t i = 0; i < losses.size(); ++i) write_hs3(paths[i], losses[i]);
  const int status =
      std::system(fmt::format("\"${{STITCH_ROOT_PYTHON:-python3}}\" '{}' '{}' '{}'",
                              (test::source_folder() / "tests/fit/formats/roofit_fit.py").string(),
                              paths[0].string(), paths[1].string())
                      .c_str());
  if (WEXITSTATUS(status) == 77 || WEXITSTATUS(status) == 127) {
    GTEST_SKIP() << "ROOT is absent; set STITCH_ROOT_PYTHON to a Python that can import it";
  }
  ASSERT_EQ(status, 0);
  for (std::size_t i = 0; i < losses.size(); ++i) {
    const support::Json roofit = support::Json::read(paths[i].string() + ".roofit.json");
    const FitResult result = minimize(losses[i]);
    EXPECT_NEAR(result.initial_nll - result.nll, roofit.at("delta_nll").number(), 1e-3);
    for (const FittedParameter& parameter : result.parameters) {
      std::string name = parameter.name;
      std::ranges::replace(name, '[', '_');
      std::erase(name, ']');
      EXPECT_NEAR(parameter.value, roofit.at("values").at(name).number(), 0.02 * parameter.error)
          << name;
    }
  }
}

}  // namespace
}  // namespace stitch::fit
