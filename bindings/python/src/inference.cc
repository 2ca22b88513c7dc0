#include <nanobind/stl/function.h>
#include <stitch/fit.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using namespace fit;
using Doubles = std::vector<double>;
using Progress = std::optional<std::function<bool(std::uint64_t done, std::uint64_t total)>>;

const std::initializer_list<std::pair<std::string_view, ErrorMethod>> kErrorMethods = {
    {"auto", ErrorMethod::kAuto},       {"none", ErrorMethod::kNone},
    {"hesse", ErrorMethod::kHesse},     {"sandwich", ErrorMethod::kSandwich},
    {"scatter", ErrorMethod::kScatter}, {"profile", ErrorMethod::kProfile}};

// Takes the last of the options, and throws a TypeError if one is unknown.
FitOptions read_fit_options(Options& options) {
  FitOptions fit;
  options.read("method", fit.method,
               {{"auto", Method::kAuto},
                {"newton", Method::kNewton},
                {"levenberg_marquardt", Method::kLevenbergMarquardt},
                {"lbfgs", Method::kLbfgs}});
  options.read("errors", fit.errors, kErrorMethods);
  options.read(
      "covariance", fit.covariance,
      {{"auto", Covariance::kAuto}, {"full", Covariance::kFull}, {"none", Covariance::kNone}});
  options.read("tolerance", fit.tolerance);
  options.read("max_evaluations", fit.max_evaluations);
  options.read("starts", fit.starts);
  options.read("start_seed", fit.start_seed);
  options.read(fit.session);
  options.finish();
  return fit;
}

FitOptions fit_options(const nb::dict& given) {
  Options options(given);
  return read_fit_options(options);
}

nb::tuple entries_of_hessian(const Loss& loss, const Doubles& values, int triangles,
                             const SessionOptions& session) {
  SparseHessian found = without_gil([&] {
    return evaluate_sparse_hessian(loss, values, static_cast<Triangles>(triangles), session);
  });
  return nb::make_tuple(found.size, Array::copy(found.rows), Array::copy(found.columns),
                        std::move(found.values));
}

void bind_losses(nb::module_& module) {
  nb::class_<Loss>(module, "Loss")
      .def("parameters", &Loss::parameters)
      .def("free_parameters",
           [](const Loss& loss) {
             std::vector<Parameter> free = loss.parameters();
             std::erase_if(free, [](const Parameter& parameter) { return parameter.is_fixed(); });
             return free;
           })
      .def("add", [](const Loss& a, const Loss& b) { return a + b; })
      .def("event_count", &Loss::event_count, kUnlocked)
      .def("set_data", nb::overload_cast<const Dataset&>(&Loss::set_data, nb::const_), kUnlocked)
      .def("set_data", nb::overload_cast<const Histogram&>(&Loss::set_data, nb::const_), kUnlocked)
      .def("sparse_hessian", entries_of_hessian)
      .def("evaluate",
           [](const Loss& loss, const Doubles& values, int order, const SessionOptions& session) {
             LossAtPoint at = without_gil([&] { return evaluate(loss, values, {order, session}); });
             if (order == 0) return nb::make_tuple(at.value);
             if (order == 1) return nb::make_tuple(at.value, std::move(at.gradient));
             return nb::make_tuple(at.value, std::move(at.gradient), std::move(at.hessian));
           });
  module.def("unbinned_nll",
             nb::overload_cast<const Density&, const Dataset&, const FitRange&>(unbinned_nll),
             kUnlocked);
  module.def("binned_nll", [](const Density& model, const Histogram& data, const FitRange& range,
                              const nb::dict& given) {
    BinRule rule{};
    Options(given).read("rule", rule,
                        {{"integral", BinRule::kIntegral}, {"centre", BinRule::kCentre}});
    return binned_nll(model, data, range, rule);
  });
  module.def("least_squares", least_squares);
  module.def("custom_loss", custom_loss);
  module.def("asimov", asimov, kUnlocked);
  module.def("constraint", constraint);
  module.def(
      "gaussian_constraint",
      nb::overload_cast<const Quantity&, const Array&, const Quantity&>(gaussian_constraint));
  module.def("gaussian_constraint",
             nb::overload_cast<std::vector<Quantity>, Doubles, Doubles>(gaussian_constraint));
  module.def("log_normal_constraint", log_normal_constraint);
  module.def("poisson_constraint", poisson_constraint);
}

std::string_view error_method_of(const FitResult& result) {
  const auto is_used = [&](const auto& choice) { return choice.second == result.error_method; };
  return std::ranges::find_if(kErrorMethods, is_used)->first;
}

// What the package's class Stored needs.
template <class Result>
nb::class_<Result> bind_stored(nb::module_& module, const char* name) {
  return nb::class_<Result>(module, name)
      .def("table", &Result::table)
      .def("to_json", &Result::to_json)
      .def_static("from_json", &Result::from_json)
      .def("save", &Result::save)
      .def_static("load", &Result::load);
}

std::vector<ContourPoint> contour_of(const Loss& loss, const FitResult& best, const Parameter& x,
                                     const Parameter& y, double coverage, std::size_t count,
                                     const FitOptions& options) {
  return contour(loss, best, x, y, {coverage, count, options});
}

Interval interval_of(const Loss& loss, const FitResult& best, const Parameter& parameter,
                     double sigmas, const FitOptions& options) {
  return profile_interval(loss, best, parameter, {sigmas, options});
}

void bind_fits(nb::module_& module) {
  const nb::class_<FitOptions> options(module, "FitOptions");
  module.def("fit_options", fit_options);
  bind_stored<FitResult>(module, "FitResult")
      .def_prop_ro("status", [](const FitResult& result) { return to_string(result.status); })
      .def_prop_ro("error_method", error_method_of)
      .def_ro("nll", &FitResult::nll)
      .def_ro("initial_nll", &FitResult::initial_nll)
      .def_ro("distance", &FitResult::distance)
      .def_ro("events", &FitResult::events)
      .def_ro("evaluations", &FitResult::evaluations)
      .def_ro("parameters", &FitResult::parameters)
      .def_ro("fixed", &FitResult::fixed)
      .def_ro("covariance", &FitResult::covariance)
      .def_ro("flat_directions", &FitResult::flat_directions)
      .def_ro("warnings", &FitResult::warnings)
      .def("apply", &FitResult::apply);
  module.def("minimize", minimize, kUnlocked);
  module.def("goodness_of_fit", goodness_of_fit, kUnlocked);
  module.def("scan", fit::scan, kUnlocked);
  module.def("contour", contour_of, kUnlocked);
  module.def("profile_interval", interval_of, kUnlocked);
  module.def("propagate_elements", propagate_elements, kUnlocked);
  module.def("propagate_covariance", propagate_covariance, kUnlocked);
  module.def("sweights",
             nb::overload_cast<const Density&, const Dataset&, const FitRange&>(sweights),
             kUnlocked);
}

// The study is appended to `kept`, also when an exception has cut it short.
void toys(const Loss& loss, const Progress& progress, const Path& save, nb::list& kept,
          const nb::dict& given) {
  ToyOptions study;
  Options options(given);
  options.read("count", study.count);
  options.read("seed", study.seed);
  options.read("first", study.first);
  study.fit = read_fit_options(options);
  study.progress = progress.value_or(nullptr);
  study.save = save;
  study.salvage = [&](ToyStudy finished) {
    const Locked gil;
    kept.append(std::move(finished));
  };
  kept.append(without_gil([&] { return run_toys(loss, study); }));
}

// The floats go in one array, since an array for each toy would take seconds for a million.
nb::tuple fields_of_study(const ToyStudy& study) {
  nb::list numbers;
  nb::list status;
  std::vector<double> rows;
  for (const ToyFit& toy : study.toys) {
    numbers.append(toy.number);
    status.append(to_string(toy.status));
    rows.insert(rows.end(), {toy.nll, toy.initial_nll, toy.events});
    rows.insert(rows.end(), toy.values.begin(), toy.values.end());
    rows.insert(rows.end(), toy.errors.begin(), toy.errors.end());
  }
  return nb::make_tuple(study.seed, study.names, study.truth, study.fingerprint, numbers, status,
                        std::move(rows));
}

void bind_toys(nb::module_& module) {
  module.def("run_toys", toys);
  bind_stored<ToyStudy>(module, "ToyStudy")
      .def("fields", fields_of_study)
      .def("pulls", &ToyStudy::pulls)
      .def("merged", [](ToyStudy study, const ToyStudy& other) {
        study.merge(other);
        return study;
      });
}

HypothesisOptions test_options(const Progress& progress, std::optional<double> expected_signal,
                               const nb::dict& given) {
  HypothesisOptions test{.progress = progress.value_or(nullptr),
                         .expected_signal = expected_signal};
  Options options(given);
  options.read("statistic", test.statistic,
               {{"qtilde", TestStatistic::kQTilde}, {"q", TestStatistic::kQ}});
  options.read("toys", test.toys);
  options.read("seed", test.seed);
  options.read("asymptotic", test.asymptotic);
  test.fit = read_fit_options(options);
  return test;
}

UpperLimit limit_of(const Loss& loss, const Parameter& signal, double confidence,
                    std::size_t points, const HypothesisOptions& test) {
  return upper_limit(loss, signal, {confidence, points, test});
}

void bind_limits(nb::module_& module) {
  const nb::class_<HypothesisOptions> options(module, "HypothesisOptions");
  module.def("test_options", test_options);
  module.def("cls", cls, kUnlocked);
  module.def("upper_limit", limit_of, kUnlocked);
  module.def("significance", significance, kUnlocked);
}

}  // namespace

void bind_inference(nb::module_& module) {
  bind_losses(module);
  bind_fits(module);
  bind_toys(module);
  bind_limits(module);
}

}  // namespace stitch::python
