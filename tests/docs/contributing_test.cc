// The op and the density that CONTRIBUTING.md adds. They exist in this program alone.

#include <stitch/fit.h>

#include <cmath>

#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"
#include "ops/src/elementwise/entry.h"
#include "tests/support/derivatives.h"
#include "tests/support/paths.h"

namespace stitch {
using namespace detail;
Value logit(const Operand& p);
#include "contributing/adding-an-op.inc"
}  // namespace stitch

namespace stitch::fit {
#include "contributing/adding-a-density.inc"
}  // namespace stitch::fit

namespace stitch::test {
namespace {

TEST(Contributing, TheOpHasItsValuesDerivativesAndStoredName) {
  Graph graph;
  const Value p = graph.placeholder("p", {});
  expect_taylor(logit(p), p, {{p, 0.2}}, {-std::log(4), 1 / 0.16, -0.6 / (0.16 * 0.16)});

  const Value many = graph.placeholder("many", {3});
  expect_right_derivatives(logit(many), {{many, Array::copy({0.3, 0.5, 0.7})}});
  expect_right_batches(logit(many), {{many, Array::copy({0.3, 0.5, 0.7})}});

  EXPECT_EQ(find_elementwise("logit")->parameters, "p");

  const TemporaryFolder folder;
  save_graph(folder.path() / "odds.stitch", graph, {{"odds", logit(p)}});
  Session loaded(load_graph(folder.path() / "odds.stitch").graph);
  EXPECT_NEAR(loaded.evaluate("odds", {{"p", 0.8}}).item(), std::log(4), 1e-15);
}

// A sigmoid is the logistic distribution function, and its slope the density.
TEST(Contributing, TheDensityIsNormalisedWithExactDerivatives) {
  using fit::kInfinity;
  const std::vector<double> events = {0.5, 1.5, 4};
  for (const fit::Range range :
       {fit::Range{0, 5}, {0, kInfinity}, {-kInfinity, 5}, {-kInfinity, kInfinity}}) {
    Graph graph;
    const Variable mean = graph.variable("mean", 1.0);
    const Variable width = graph.variable("width", 0.7);
    const auto below = [&](double end) {
      return std::isinf(end) ? graph.constant(end > 0 ? 1.0 : 0.0) : sigmoid((end - mean) / width);
    };
    const Value rise = sigmoid((graph.constant(Array::copy(events)) - mean) / width);
    const Value nll =
        -sum(log(rise * (1 - rise) / width / (below(range.upper) - below(range.lower))));

    const fit::Observable x("x", range.lower, range.upper);
    const fit::Loss loss =
        unbinned_nll(logistic(x, fit::Parameter("mean", 1), fit::Parameter("width", 0.7)),
                     fit::Dataset(x, events));
    Session session(graph);
    expect_close(session.evaluate(nll), {loss.value()}, 1e-12);
    expect_close(session.evaluate(gradient(nll, {mean, width})), loss.gradient(), 1e-10);
    expect_close(session.evaluate(hessian(nll, {mean, width})), loss.hessian(), 1e-8);
  }
}

TEST(Contributing, TheDensityIsWrittenAndReadAsHs3) {
  const fit::Observable x("x", 0, 5);
  const fit::Loss loss =
      unbinned_nll(logistic(x, fit::Parameter("mean", 1), 0.7), fit::Dataset(x, {0.5, 1.5, 4}));
  const TemporaryFolder folder;
  write_hs3(folder.path() / "model.json", loss);
  EXPECT_NE(read_file(folder.path() / "model.json").find("logistic_dist"), std::string::npos);
  EXPECT_EQ(fit::read_model(folder.path() / "model.json").loss.value(), loss.value());
}

TEST(Contributing, TheDensityIsExponentialFarInItsTails) {
  for (const double side : {-1, 1}) {
    const fit::Observable x("x", side * 1000 - 1, side * 1000 + 1);
    EXPECT_NEAR(logistic(x, 0, 1).pdf(side * 1000), 0.5 / std::sinh(1), 1e-12);
  }
}

}  // namespace
}  // namespace stitch::test
