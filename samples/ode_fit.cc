// A fit of an epidemic model to daily counts, with errors from the exact Hessian. The host owns the
// data and the minimiser; stitch solves the equations and differentiates the solution.

#include <stitch/stitch.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  using stitch::Value;
  // Simulated numbers of the infected among 1000 people, on days 0 to 14.
  const std::vector<double> counts = {2,   7,   19,  54, 135, 262, 351, 322,
                                      268, 183, 141, 90, 57,  42,  23};
  stitch::Graph graph;
  const Value observed = graph.placeholder("counts", {std::ssize(counts)});
  const Value days = cast(arange(graph, counts.size()), stitch::DType::kFloat64);

  // The parameters are logarithms, which keeps the rates and the first count positive.
  const Value logs = graph.placeholder("logs", {3});
  const Value infection = exp(at(logs, 0));
  const Value recovery = exp(at(logs, 1));
  const Value seed = exp(at(logs, 2));

  // The state is (susceptible, infected).
  const auto slope = [&](const Value& y, const Value& /*t*/) {
    const Value new_cases = infection * at(y, 0) * at(y, 1) / 1000;
    return stitch::stack({-new_cases, new_cases - recovery * at(y, 1)});
  };
  const Value infected = at(stitch::odeint(slope, stitch::stack({1000 - seed, seed}), days), 1, 1);
  const Value nll = sum(infected - observed * log(infected));
  const Value curvature = hessian(nll, logs);
  const Value newton_step = solve(curvature, gradient(nll, logs));
  const Value errors = exp(logs) * sqrt(diagonal(solve(curvature, eye(graph, 3))));

  stitch::Session session(graph);
  session.bind(observed, stitch::Array::view(counts));
  std::array point = {std::log(1.4), std::log(0.4), std::log(2.0)};
  for (int iteration = 0; iteration < 20; ++iteration) {
    const std::vector<stitch::Array> out =
        session.run({newton_step, errors}, {{logs, stitch::Array::view(point)}});
    const std::span<const double> step = out[0].values<double>();
    for (int i = 0; i < 3; ++i) point[i] -= step[i];
    if (!(std::hypot(step[0], step[1], step[2]) < 1e-6)) continue;

    const std::array names = {"infection rate", "recovery rate", "first count"};
    for (int i = 0; i < 3; ++i) {
      std::printf("%s %.4f +- %.4f\n", names[i], std::exp(point[i]), out[1].values<double>()[i]);
    }
    return 0;
  }
  std::fputs("the fit has not converged\n", stderr);
  return 1;
}
