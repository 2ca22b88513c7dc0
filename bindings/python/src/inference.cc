#include "bindings/python/src/inference.h"

#include <stitch/fit.h>
#include <stitch/fit/evaluate.h>

namespace stitch::python {
namespace {

using namespace fit;
using Doubles = std::vector<double>;

const std::initializer_list<std::pair<std::string_view, ErrorMethod>> kErrorMethods = {
    {"auto", ErrorMethod::kAuto},       {"none", ErrorMethod::kNone},
    {"hesse", ErrorMethod::kHesse},     {"sandwich", ErrorMethod::kSandwich},
    {"scatter", ErrorMethod::kScatter}, {"profile", ErrorMethod::kProfile}};

FitOptions fit_options(const nb::dict& given) {
  Options options(given);
  return read_fit_options(options);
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
      .def("evaluate",
           [](const Loss& loss, const Doubles& values, int order, const SessionOptions& session) {
             LossAtPoint at = without_gil([&] { return evaluate(loss, values, {order, session}); });
             if (order == 0) return nb::make_tuple(at.value);
             if (order == 1) return nb::make_tuple(at.value, std::move(at.gradient));
             return nb::make_tuple(at.value, std::move(at.gradient), std::move(at.hessian));
           });
  module.def("unbinned_nll", unbinned_nll, kUnlocked);
  module.def("binned_nll", [](const Density& model, const Histogram& data, const nb::dict& given) {
    BinRule rule{};
    Options(given).read("rule", rule,
                        {{"integral", BinRule::kIntegral}, {"centre", BinRule::kCentre}});
    return binned_nll(model, data, rule);
  });
  module.def("least_squares", least_squares);
  module.def("custom_loss", custom_loss);
  module.def("asimov", asimov, kUnlocked);
  module.def("constraint", constraint);
  module.def("gaussian_constraint",
             nb::overload_cast<const Quantity&, double, double>(gaussian_constraint));
  module.def("gaussian_constraint",
             nb::overload_cast<std::vector<Quantity>, Doubles, Doubles>(gaussian_constraint));
  module.def("log_normal_constraint", log_normal_constraint);
  module.def("poisson_constraint", poisson_constraint);
}

nb::dict fields_of_result(const FitResult& result) {
  nb::list free;
  for (const FittedParameter& p : result.parameters) {
    free.append(nb::make_tuple(p.name, p.value, p.error, std::pair(p.limits.lower, p.limits.upper),
                               p.at_limit, to_tuple(p.interval)));
  }
  nb::dict fixed;
  for (const auto& [name, value] : result.fixed) fixed[name.c_str()] = value;
  std::string_view errors;
  for (const auto& [name, method] : kErrorMethods) {
    if (method == result.error_method) errors = name;
  }
  nb::dict fields;
  fields["status"] = to_string(result.status);
  fields["nll"] = result.nll;
  fields["initial_nll"] = result.initial_nll;
  fields["distance"] = result.distance;
  fields["events"] = result.events;
  fields["evaluations"] = result.evaluations;
  fields["parameters"] = free;
  fields["fixed"] = fixed;
  fields["errors"] = errors;
  fields["covariance"] = result.covariance;
  fields["flat_directions"] = result.flat_directions;
  fields["warnings"] = result.warnings;
  return fields;
}

void bind_fits(nb::module_& module) {
  const nb::class_<FitOptions> options(module, "FitOptions");
  module.def("fit_options", fit_options);
  nb::class_<FitResult>(module, "FitResult")
      .def("fields", fields_of_result)
      .def("apply", &FitResult::apply)
      .def("table", &FitResult::table)
      .def("to_json", &FitResult::to_json)
      .def_static("from_json", &FitResult::from_json)
      .def("save", [](const FitResult& self, const nb::bytes& path) { self.save(path_from(path)); })
      .def_static("load", [](const nb::bytes& path) { return FitResult::load(path_from(path)); });
  module.def("minimize", minimize, kUnlocked);
  module.def("goodness_of_fit", [](const Loss& loss, const FitResult& best) {
    const GoodnessOfFit found = without_gil([&] { return goodness_of_fit(loss, best); });
    return nb::make_tuple(found.chi_squared, found.degrees_of_freedom, found.p_value);
  });
}

}  // namespace

FitOptions read_fit_options(Options& options) {
  FitOptions fit;
  options.read("method", fit.method,
               {{"auto", Method::kAuto},
                {"newton", Method::kNewton},
                {"levenberg_marquardt", Method::kLevenbergMarquardt},
                {"lbfgs", Method::kLbfgs}});
  options.read("errors", fit.errors, kErrorMethods);
  options.read("tolerance", fit.tolerance);
  options.read("max_evaluations", fit.max_evaluations);
  options.read("starts", fit.starts);
  options.read("start_seed", fit.start_seed);
  options.read(fit.session);
  options.finish();
  return fit;
}

nb::object to_tuple(const std::optional<Interval>& interval) {
  if (!interval) return nb::none();
  return nb::make_tuple(interval->lower, interval->upper, interval->lower_at_limit,
                        interval->upper_at_limit);
}

void bind_inference(nb::module_& module) {
  bind_losses(module);
  bind_fits(module);
  bind_profiles(module);
  bind_toys(module);
  bind_limits(module);
}

}  // namespace stitch::python
