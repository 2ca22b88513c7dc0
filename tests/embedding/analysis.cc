#include "tests/embedding/analysis.h"

#include <stitch/fit.h>
#include <stitch/stitch.h>

#include <bit>
#include <cfenv>
#include <sstream>

#include "support/host/float_mode.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using namespace fit;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Record {
  void add(const std::string& text) { lines.push_back(text); }
  void add(double number) { add(std::to_string(std::bit_cast<std::uint64_t>(number))); }
  void add(std::span<const double> numbers) {
    std::string text;
    for (const double x : numbers) text += std::to_string(std::bit_cast<std::uint64_t>(x)) + ' ';
    add(text);
  }
  void add_refusal(const std::function<void()>& call) {
    try {
      call();
      add("accepted");
    } catch (const Error& error) {
      add(error.what());
    }
  }

  std::vector<std::string> lines;
};

struct Files {
  TemporaryFolder folder;
  std::filesystem::path graph = folder.path() / "graph";
  std::filesystem::path model = folder.path() / "model.json";
  std::filesystem::path data = folder.write("data.csv", "x,w\n1.1,0.3\n2.7,1e-310\n4.3,1.7\n");
  std::filesystem::path spreadsheet = folder.write("sheet.csv", "PHI;Run\n0,5;1\n1,25D0;2\n");
  std::filesystem::path bare_model = folder.write("bare.json", R"json({
    "distributions": [{"name": "g", "type": "generic_dist", "expression": "1.5 + TMath::SIN(phi)"}],
    "parameter_points": [{"name": "p", "parameters": [{"name": "phi", "value": 0.5, "min": 0.25, "max": 2.5}]}]})json");
};

// The standard library computes with doubles when it joins paths.
const Files& files() {
  const support::StandardFloatMode float_mode;
  static const Files instance;
  return instance;
}

void use_unbinned(Record& record) {
  const Observable x("x", 0.1, 10);
  const Parameter mean("mean", 5.1, 3, 7), width("width", 0.3, 0.05, 2),
      slope("slope", -0.3, -2, 1);
  const Parameter peak("peak", 300.5, 0, 5000), rest("rest", 700.5, 0, 5000);
  const Density model =
      extended_mixture({gaussian(x, mean, width), exponential(x, slope)}, {peak, rest});
  const Dataset data = model.sample_extended(1);
  const Loss loss = unbinned_nll(model, data) + gaussian_constraint(width, 0.31, 0.07) +
                    log_normal_constraint(peak, 310, 0.3) + poisson_constraint(rest, 690);
  record.add(loss.value());
  record.add(loss.hessian());
  record.add(model.expected_count());
  record.add(model.probability(x, {1.1, 5.3}));

  const FitResult best = minimize(loss);
  std::ostringstream printed;
  printed << best;
  record.add(printed.str());
  record.add(FitResult::from_json(best.to_json()).covariance);
  record.add(best.correlation(peak, rest));
  record.add(propagate(best, formula("peak / 3.5", {peak})).error);
  record.add(plot_scan("mean", scan(loss, best, mean, {5.05, 5.1, 5.15}),
                       profile_interval(loss, best, mean))
                 .svg);
  record.add(contour(loss, best, mean, width, {.coverage = 0.68, .count = 4})[0].x);
  record.add(plot_fit(model, data).svg);
  record.add(sweights(model, data)[0]);
  const ToyStudy toys = ToyStudy::from_json(run_toys(loss, {.count = 6, .seed = 2}).to_json());
  record.add(toys.table() + plot_pulls(toys).svg);

  const Loss binned = binned_nll(model, Histogram({Axis(x, 23)}, data));
  record.add(goodness_of_fit(binned, minimize(binned)).p_value);

  const std::filesystem::path& file = files().model;
  write_hs3(file, unbinned_nll(model, data));
  record.add(read_file(file));
  record.add(read_model(file).loss.gradient());
  record.add(read_model(files().bare_model, {.data = files().spreadsheet}).loss.value());
}

void use_densities(Record& record) {
  const Observable x("x", 0.1, 10);
  const Parameter a("a", 0.3, 0.1, 0.9);
  const Dataset data = read_dataset(files().data, {x}, {.weight = "w", .selection = "x > 0.7"});
  record.add(data.weights());
  record.add(data.sum_of_weights());
  const Density peak = crystal_ball(x, 5.1, a, 1.3, 3.3);
  for (const Density& density :
       {peak, voigtian(x, 5.1, a, 0.7), landau(x, 3.3, a), chebyshev(x, {a, 0.1}), uniform(x),
        bernstein(x, {a, 0.7, 0.1}), argus(x, 9.7, -a), gamma(x, 2.3, a), decay(x, 1.7, a),
        student_t(x, 5.1, a, 3.3), kernel_estimate(x, data), custom(formula("x^a + 0.1", {x, a})),
        mixture({peak, uniform(x)}, {a}), joint({peak, polynomial(x, {1.1, a})}),
        convolution(x, breit_wigner(x, 5.1, a), gaussian(Observable("shift", -3.1, 3.1), 0.0, 0.7)),
        histogram_template({x}, Histogram({Axis(x, 3)}, data))}) {
    record.add(density.logpdf(data));
  }
  record.add(derived({a}, [](const Value& v) { return exp(v) / 0.7; }).value());
  record.add_refusal([] { Parameter("p", kNan, 0, 1); });
  record.add_refusal([&] { a.set_value(1.1); });
  record.add_refusal([] { Observable("y", kNan, 1); });
  record.add_refusal([&] { Dataset(x, {kNan}); });
}

void use_histfactory(Record& record) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {53, 65});
  channel.sample("signal", {5.1, 10.3}).normfactor("mu").lumi(0.03);
  channel.sample("rest", {50.1, 60.3})
      .normsys("n", 0.9, 1.1)
      .histosys("h", {48.1, 59.7}, {51.3, 62.1})
      .shapesys("s", {3.3, 7.1})
      .staterror("e", {1.1, 1.3});
  const Loss loss = model.loss();
  record.add(plot_limit(upper_limit(loss, model.parameter("mu"), {.scan_points = 4})).svg);
  record.add(cls(loss, model.parameter("mu"), 1.1, {.toys = 20}).observed);
  record.add(significance(loss, model.parameter("mu")).observed);
  record.add(asimov(loss).value());
  record.add(channel_yields(loss)[0].samples[1].expected);
}

}  // namespace

std::vector<std::string> use_graphs() {
  Record record;
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value narrow = graph.placeholder("narrow", {}, DType::kFloat32);
  const Variable a = graph.variable("a", 0.3);
  const Value cost = sum(select(x > 0.0, log(x * a), 0.1) + exp(-800.1 * x) * lgamma(a));
  const UserOp raise_flags({.name = "raise_flags", .compute = [](const std::vector<Array>& inputs) {
                              std::feraiseexcept(FE_ALL_EXCEPT);
                              return inputs;
                            }});
  const Value matrix = broadcast_to(a, {40, 40});
  const std::vector<Value> fetches = {cost,
                                      hessian(cost, a),
                                      sum(x * 1e-310),
                                      max(1.0 / x),
                                      log(graph.constant(0.0)) + graph.constant(0.1) / 3.0,
                                      sum(matmul(matrix, matrix)),
                                      narrow * 1e-41,
                                      sum(x * raise_flags({a})[0])};
  std::vector<double> events(300'000, 0.7);
  events[1] = 0;
  events[2] = -0.1;
  for (const Engine engine : {Engine::kCompiled, Engine::kInterpreted, Engine::kReference}) {
    Session session(graph, {.engine = engine});
    session.set(a, 0.7);
    for (const Array& result : session.run(fetches, {{x, Array::view(events)}, {narrow, 0.1}})) {
      record.add(result.item());
    }
  }
  save_graph(files().graph, graph);
  record.add(to_dot(load_graph(files().graph).graph));
  record.add_refusal([&] { std::ignore = cast(a, DType::kBool) && kNan; });
  return record.lines;
}

std::vector<std::string> use_fits() {
  Record record;
  use_unbinned(record);
  use_densities(record);
  use_histfactory(record);
  return record.lines;
}

}  // namespace stitch::test
