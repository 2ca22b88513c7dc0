// Times an extended fit of a peak on an exponential, and prints one line of JSON.
//
//   bench_unbinned {peak,tails} EVENTS
//
// `peak` is a Gaussian (5 parameters) and `tails` a double-sided Crystal Ball (9). Times are
// medians in milliseconds. The parameters change before every call.

#include <fmt/format.h>
#include <stitch/fit.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

using namespace stitch::fit;

struct Workload {
  Density model;
  std::vector<Parameter> parameters;
  std::vector<double> start;
  std::vector<double> truth;
};

Workload make_workload(bool has_tails, double events) {
  const Observable x("x", 0, 10);
  const Parameter mu("mu", 4.8, 3, 7), sigma("sigma", 0.6, 0.1, 2), slope("slope", -0.2, -2, -0.01);
  const Parameter nsig("nsig", 0.2 * events, 0, 2 * events),
      nbkg("nbkg", 0.7 * events, 0, 2 * events);
  const Parameter al("al", 1.2, 0.2, 5), nl("nl", 4, 1.1, 50), ar("ar", 1.7, 0.2, 5),
      nr("nr", 5, 1.1, 50);
  const Density signal = has_tails ? double_crystal_ball(x, mu, {sigma, al, nl}, {sigma, ar, nr})
                                   : gaussian(x, mu, sigma);
  Workload workload{.model = extended_mixture({signal, exponential(x, slope)}, {nsig, nbkg}),
                    .parameters = {mu, sigma, slope, nsig, nbkg, al, nl, ar, nr},
                    .truth = {5, 0.5, -0.3, 0.3 * events, 0.7 * events, 1, 3, 1.5, 4}};
  for (const Parameter& parameter : workload.parameters)
    workload.start.push_back(parameter.value());
  return workload;
}

void set_values(const Workload& workload, const std::vector<double>& values, double factor = 1) {
  for (std::size_t i = 0; i < values.size(); ++i)
    workload.parameters[i].set_value(values[i] * factor);
}

/// Each call starts `step` further from the workload's start, relatively, than the one before.
template <class Call>
double median_ms(const Workload& workload, int repeats, double step, Call call) {
  std::vector<double> times;
  for (int i = 1; i <= repeats; ++i) {
    set_values(workload, workload.start, 1 + step * i);
    const auto begin = std::chrono::steady_clock::now();
    call();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin)
            .count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double peak_memory_mb() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc == 3 ? argv[1] : "";
  const double events = argc == 3 ? std::strtod(argv[2], nullptr) : 0;
  if ((name != "peak" && name != "tails") || !(events >= 1) || events > 1e10) {
    fmt::print(stderr, "usage: bench_unbinned {{peak,tails}} EVENTS\n");
    return 2;
  }
  const Workload workload = make_workload(name == "tails", events);
  set_values(workload, workload.truth);
  const Dataset data = workload.model.sample(static_cast<std::size_t>(events), 1);
  const Loss loss = unbinned_nll(workload.model, data);

  const int repeats = events > 1e4 ? 15 : 500;
  const auto gradient = [&] { return loss.gradient(); };
  const double first_gradient_ms = median_ms(workload, 1, 0, gradient);
  const double gradient_ms = median_ms(workload, repeats, 1e-6, gradient);
  const double hessian_ms = median_ms(workload, repeats, 1e-6, [&] { return loss.hessian(); });
  const double value_ms = median_ms(workload, repeats, 1e-6, [&] { return loss.value(); });
  FitResult result;
  const double fit_ms = median_ms(workload, repeats / 5, 0, [&] { result = minimize(loss); });

  fmt::print(R"({{"workload": "{}", "events": {}, "value_ms": {:.4g}, "gradient_ms": {:.4g}, )"
             R"("hessian_ms": {:.4g}, "fit_ms": {:.4g}, "first_gradient_ms": {:.4g}, )"
             R"("peak_memory_mb": {:.0f}, "converged": {}, "evaluations": {}, "mu": {}}})"
             "\n",
             name, data.size(), value_ms, gradient_ms, hessian_ms, fit_ms, first_gradient_ms,
             peak_memory_mb(), result.converged(), result.evaluations, result["mu"].value);
  return result.converged() ? 0 : 1;
}
