#include <nanobind/stl/map.h>
#include <stitch/fit.h>
#include <stitch/fit/density_families.h>
#include <stitch/fit/parameter_state.h>
#include <stitch/frontend/function.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using namespace fit;
using Doubles = std::vector<double>;
using Quantities = std::vector<Quantity>;
using Pair = std::pair<double, double>;

std::vector<Range> ranges_from(const std::vector<Pair>& pairs) {
  std::vector<Range> ranges;
  ranges.reserve(pairs.size());
  for (const auto& [lower, upper] : pairs) ranges.push_back({lower, upper});
  return ranges;
}

Quantity combine(char operation, const Quantity& a, const Quantity& b) {
  const AtUserLine line;
  if (operation == '+') return a + b;
  if (operation == '-') return a - b;
  return operation == '*' ? a * b : a / b;
}

/// Calls `factory` once. The result repeats its nodes, and holds nothing of Python's.
Quantity traced(const Quantities& arguments, nb::handle factory, const std::string& name) {
  const AtUserLine line;
  const Function function([factory, is_traced = false](const Values& values) mutable {
    if (std::exchange(is_traced, true)) {
      throw ModelError(
          "a function in a model may not make variables, placeholders or cached values; pass it a "
          "Parameter instead");
    }
    return nb::cast<Values>(factory(values));
  });
  const auto call = [function](const Values& values) { return function(values).at(0); };
  // A trace that is tied to its graph would be traced again for the second, and is refused here.
  static_cast<void>(derived_array(arguments, call, name));
  return derived_array(arguments, call, name);
}

void bind_arrays(nb::module_& module) {
  nb::class_<ParameterArray, Quantity>(module, "ParameterArray")
      .def(nb::init<std::string, const Array&, const Array&, const Array&>())
      .def("set_values", &ParameterArray::set_values)
      .def("set_limits", &ParameterArray::set_limits)
      .def("fix", nb::overload_cast<>(&ParameterArray::fix, nb::const_))
      .def("release", &ParameterArray::release);
  module.def("numbers", [](const Array& numbers) { return Quantity(numbers); });
  module.def("array_of", array_of);
  module.def("entry", [](const Quantity& array, std::int64_t index) { return array[index]; });
  module.def("entries", [](const Quantity& array, const Quantity& index) { return array[index]; });
}

void bind_quantities(nb::module_& module) {
  nb::class_<Quantity>(module, "Quantity")
      .def(nb::init<double>())
      .def("name", &Quantity::name)
      // The name lies in the object that all handles share.
      .def("identity",
           [](const Quantity& q) { return reinterpret_cast<std::uintptr_t>(&q.name()); })
      .def("shape", [](const Quantity& q) { return sizes_of(q.shape()); })
      .def("value", &Quantity::value)
      .def("values", &Quantity::values)
      .def("parameters", &Quantity::parameters)
      .def("observables", &Quantity::observables);
  nb::class_<Parameter, Quantity>(module, "Parameter")
      .def(nb::init<std::string, double, double, double>())
      .def("lower", &Parameter::lower)
      .def("upper", &Parameter::upper)
      .def("is_fixed", &Parameter::is_fixed)
      .def("set_value", &Parameter::set_value)
      .def("set_limits", &Parameter::set_limits)
      .def("hidden_state", fit::detail::hidden_state)
      .def("set_hidden_state",
           [](const Parameter& self, double stated, double lower, double upper) {
             fit::detail::set_hidden_state(self, {stated, {lower, upper}});
           })
      .def("fix", nb::overload_cast<>(&Parameter::fix, nb::const_))
      .def("release", &Parameter::release);
  nb::class_<Observable, Quantity>(module, "Observable")
      .def(nb::init<std::string>())
      .def("set_ranges",
           [](const Observable& x, const std::vector<Pair>& to) { x.set_ranges(ranges_from(to)); })
      .def("ranges", &Observable::ranges)
      .def("label", &Observable::label)
      .def("unit", &Observable::unit)
      .def("set_label", &Observable::set_label)
      .def("states", [](const Observable& x) {
        std::vector<std::pair<double, std::string>> states;
        for (const auto& [value, label] : x.states()) states.emplace_back(value, label);
        return states;
      });
  nb::class_<Category, Observable>(module, "Category")
      .def(nb::init<std::string, Doubles, std::vector<std::string>>());
  module.def("combine", combine);
  module.def("formula", formula);
  module.def("derived", traced);
}

Dataset make_dataset(const nb::dict& arrays) {
  std::vector<Dataset::Column> columns;
  for (const auto [name, array] : arrays) {
    columns.push_back(Dataset::Column::of(nb::cast<std::string>(name), shared_with(array)));
  }
  return Dataset(std::move(columns));
}

void bind_data(nb::module_& module) {
  module.def("dataset", make_dataset);
  nb::class_<Dataset>(module, "Dataset")
      .def("with_weights", &Dataset::with_weights)
      .def("within", &Dataset::within)
      .def("size", &Dataset::size)
      .def("names", &Dataset::names)
      .def("is_weighted", &Dataset::is_weighted)
      .def("sum_of_weights", &Dataset::sum_of_weights)
      .def("column", [](nb::handle self, const std::optional<std::string>& name) {
        const auto& data = nb::cast<const Dataset&>(self);
        return to_numpy(name ? data.column(*name) : data.weights(), self);
      });
  nb::class_<Axis>(module, "Axis")
      .def(nb::init<std::string, Doubles>())
      .def(nb::init<const Observable&, std::size_t>())
      .def("name", &Axis::name)
      .def("edges", &Axis::edges);
  nb::class_<Histogram>(module, "Histogram")
      .def(nb::init<std::vector<Axis>, Doubles, Doubles>())
      .def(nb::init<std::vector<Axis>, const Dataset&>())
      .def("axes", [](const Histogram& histogram) { return histogram.axes(); })
      .def("counts", &Histogram::counts)
      .def("variances", &Histogram::variances);
}

void bind_density(nb::module_& module) {
  nb::class_<Density>(module, "Density")
      .def("name", &Density::name)
      .def("named", &Density::named)
      .def("is_same", &Density::is)
      .def("observables", &Density::observables)
      .def("conditions", &Density::conditions)
      .def("parameters", &Density::parameters)
      .def("set_argument", &Density::set_argument)
      .def("is_extended", &Density::is_extended)
      .def("components", &Density::components)
      .def("expected_count", &Density::expected_count, kUnlocked)
      .def("coefficients", &Density::coefficients, kUnlocked)
      .def("pdf", nb::overload_cast<const Dataset&>(&Density::pdf, nb::const_), kUnlocked)
      .def("logpdf", &Density::logpdf, kUnlocked)
      .def("projection", &Density::projection, kUnlocked)
      .def("sample", nb::overload_cast<std::size_t, std::uint64_t>(&Density::sample, nb::const_),
           kUnlocked)
      .def("sample", nb::overload_cast<const Dataset&, std::uint64_t>(&Density::sample, nb::const_),
           kUnlocked)
      .def("sample_extended", &Density::sample_extended, kUnlocked)
      .def(
          "probability",
          [](const Density& density, const Observable& x, double lower, double upper,
             const Dataset& given) { return density.probability(x, {lower, upper}, given); },
          kUnlocked);
}

void bind_shapes(nb::module_& module) {
  module.def("convolution", convolution);
  module.def("custom", [](const Quantity& shape, std::vector<Observable> conditions,
                          std::optional<Dataset> simulated, std::optional<Quantity> integral) {
    return custom(shape,
                  CustomOptions{std::move(conditions), std::move(simulated), std::move(integral)});
  });
  module.def("integral_of", [](const Quantity& shape, std::optional<Dataset> simulated) {
    return integral_of(shape, {.integrate_over = std::move(simulated)});
  });
  module.def("extended", extended);
  module.def("extended_mixture", nb::overload_cast<std::vector<Density>>(extended_mixture));
  module.def("extended_mixture",
             nb::overload_cast<std::vector<Density>, Quantities>(extended_mixture));
  module.def("histogram_template", histogram_template);
  module.def("joint", joint);
  module.def("kernel_estimate", kernel_estimate);
  module.def("mixture", mixture);
  module.def("model_of_state", model_of_state);
  module.def("simultaneous",
             nb::overload_cast<std::vector<Density>, const Observable&>(simultaneous));
  module.def("simultaneous",
             nb::overload_cast<const Density&, const Observable&, const Quantities&>(simultaneous));
  module.def("product", product);
  module.def("density_of_family", fit::detail::density_of_family);
  module.def("density_signatures", fit::detail::density_signatures);
}

Interpolation interpolation_from(const nb::dict& given) {
  Interpolation interpolation{};
  Options(given).read("interpolation", interpolation,
                      {{"linear", Interpolation::kLinear},
                       {"exponential", Interpolation::kExponential},
                       {"quadratic", Interpolation::kQuadratic},
                       {"smooth_linear", Interpolation::kSmoothLinear},
                       {"smooth_exponential", Interpolation::kSmoothExponential},
                       {"smooth_linear_factor", Interpolation::kSmoothLinearFactor}});
  return interpolation;
}

void bind_histfactory(nb::module_& module) {
  using Sample = HistFactory::Sample;
  nb::class_<HistFactory>(module, "HistFactory")
      .def(nb::init<>())
      .def("channel", &HistFactory::channel)
      .def("loss", &HistFactory::loss)
      .def("parameter", &HistFactory::parameter);
  nb::class_<HistFactory::Channel>(module, "Channel").def("sample", &HistFactory::Channel::sample);
  nb::class_<Sample>(module, "Sample")
      .def("normfactor", &Sample::normfactor)
      .def("scaled_by", &Sample::scaled_by)
      .def("lumi", &Sample::lumi)
      .def("shapefactor", &Sample::shapefactor)
      .def("shapesys", &Sample::shapesys)
      .def("staterror", &Sample::staterror)
      .def("normsys",
           [](const Sample& sample, const std::string& name, double low, double high,
              const nb::dict& how) { sample.normsys(name, low, high, interpolation_from(how)); })
      .def("histosys", [](const Sample& sample, const std::string& name, const Doubles& low,
                          const Doubles& high, const nb::dict& how) {
        sample.histosys(name, low, high, interpolation_from(how));
      });
  module.def("channel_yields", channel_yields, kUnlocked);
}

DataOptions data_options(std::string weight, std::string selection,
                         std::map<std::string, std::string> columns, std::string_view separator,
                         std::string_view decimal_mark, std::vector<std::string> names,
                         bool drop_missing) {
  return {std::move(weight),
          std::move(selection),
          std::move(columns),
          {separator.empty() ? '\0' : separator[0], decimal_mark.empty() ? '\0' : decimal_mark[0],
           std::move(names), drop_missing}};
}

nb::tuple model_from(const std::vector<Path>& patches, const Path& file, const Path& data,
                     const DataOptions& reading, const nb::dict& given) {
  ModelOptions model_options{.data = data, .data_options = reading, .patches = patches};
  Options options(given);
  options.read("patch_name", model_options.patch_name);
  options.read("measurement", model_options.measurement);
  options.read("conditional", model_options.conditional);
  options.read("as_written", model_options.as_written);
  options.read(
      "dialect", model_options.dialect,
      {{"auto", Dialect::kAuto}, {"standard", Dialect::kStandard}, {"roofit", Dialect::kRooFit}});
  options.read("range", model_options.range);
  options.read("blind", model_options.blind);
  const Model model = without_gil([&] { return read_model(file, model_options); });
  nb::list ranges;
  for (const ModelChannel& channel : model.channels) ranges.append(channel.range);
  return nb::make_tuple(model.loss, model.parameter_of_interest, model.channels, model.has_data,
                        model.rows, model.format, model.measurement, model.notes, to_string(model),
                        ranges);
}

std::pair<Dataset, RowCounts> dataset_from(const Path& file,
                                           const std::vector<Observable>& observables,
                                           const DataOptions& reading) {
  RowCounts rows;
  const Dataset data = read_dataset(file, observables, reading, &rows);
  return {data, rows};
}

void bind_files(nb::module_& module) {
  const nb::class_<DataOptions> options(module, "DataOptions");
  module.def("data_options", data_options);
  module.def("read_model", model_from);
  module.def("read_dataset", dataset_from, kUnlocked);
  module.def("write_hs3", write_hs3, kUnlocked);
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_quantities(module);
  bind_arrays(module);
  bind_data(module);
  bind_density(module);
  bind_shapes(module);
  bind_histfactory(module);
  bind_files(module);
}

}  // namespace stitch::python
