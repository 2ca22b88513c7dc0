#include <nanobind/stl/map.h>
#include <stitch/fit/toys.h>

#include "bindings/python/src/inference.h"

namespace stitch::python {
namespace {

using namespace fit;

// The study is appended to `kept`, also when an exception has cut it short.
void toys(const Loss& loss, const Progress& progress, const nb::bytes& save, nb::list& kept,
          const nb::dict& given) {
  ToyOptions study;
  Options options(given);
  options.read("count", study.count);
  options.read("seed", study.seed);
  options.read("first", study.first);
  study.fit = read_fit_options(options);
  study.progress = progress.value_or(nullptr);
  study.save = path_from(save);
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
