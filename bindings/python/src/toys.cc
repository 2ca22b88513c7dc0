#include <stitch/fit/toys.h>

#include "bindings/python/src/inference.h"

namespace stitch::python {
namespace {

using namespace fit;

ToyStudy toys(const Loss& loss, const Progress& progress, const nb::dict& given) {
  ToyOptions study;
  Options options(given);
  options.read("count", study.count);
  options.read("seed", study.seed);
  options.read("first", study.first);
  study.fit = read_fit_options(options);
  study.progress = progress.value_or(nullptr);
  const Unlocked unlocked;
  return run_toys(loss, study);
}

nb::tuple fields_of_study(const ToyStudy& study) {
  nb::list fits;
  for (const ToyFit& toy : study.toys) {
    fits.append(nb::make_tuple(toy.number, to_string(toy.status), toy.nll, toy.initial_nll,
                               toy.events, toy.values, toy.errors));
  }
  return nb::make_tuple(study.seed, study.names, study.truth, fits);
}

}  // namespace

void bind_toys(nb::module_& module) {
  module.def("run_toys", toys);
  nb::class_<ToyStudy>(module, "ToyStudy")
      .def("fields", fields_of_study)
      .def("table", &ToyStudy::table)
      .def("to_json", &ToyStudy::to_json)
      .def_static("from_json", &ToyStudy::from_json)
      .def("save", [](const ToyStudy& self, const nb::bytes& path) { self.save(path_from(path)); })
      .def_static("load", [](const nb::bytes& path) { return ToyStudy::load(path_from(path)); })
      .def("merged",
           [](ToyStudy study, const ToyStudy& other) {
             study.merge(other);
             return study;
           })
      .def("pulls", [](const ToyStudy& study, std::string_view name) {
        const Pulls p = study.pulls(name);
        return nb::make_tuple(p.values, p.mean, p.mean_error, p.width, p.width_error);
      });
}

}  // namespace stitch::python
