#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <stitch/fit/amplitudes.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

void bind_complex_quantities(nb::module_& module) {
  using fit::ComplexParameter;
  using Z = fit::ComplexQuantity;
  nb::class_<Z>(module, "ComplexQuantity")
      .def(nb::init<fit::Quantity, fit::Quantity>())
      .def_static("polar", &Z::polar)
      .def("real", &Z::real)
      .def("imag", &Z::imag)
      .def("value", &Z::value)
      .def("parameters", &Z::parameters)
      .def("observables", &Z::observables)
      .def("add", [](const Z& a, const Z& b) { return a + b; })
      .def("subtract", [](const Z& a, const Z& b) { return a - b; })
      .def("multiply", [](const Z& a, const Z& b) { return a * b; })
      .def("divide", [](const Z& a, const Z& b) { return a / b; })
      .def("negative", [](const Z& z) { return -z; })
      .def("conjugate", [](const Z& z) { return conj(z); })
      .def("exp", [](const Z& z) { return exp(z); })
      .def("absolute", [](const Z& z) { return abs(z); })
      .def("norm", [](const Z& z) { return norm(z); })
      .def("arg", [](const Z& z) { return arg(z); });
  nb::class_<ComplexParameter, Z>(module, "ComplexParameter")
      .def(nb::init<std::string, std::complex<double>>())
      .def_static("polar", &ComplexParameter::polar)
      .def("set_value", &ComplexParameter::set_value)
      .def("fix", nb::overload_cast<>(&ComplexParameter::fix, nb::const_))
      .def("release", &ComplexParameter::release);
  module.def("values_at", fit::values_at, kUnlocked);
}

void bind_line_shapes(nb::module_& module) {
  using fit::KMatrix;
  using fit::TwoBody;
  using Q = const fit::Quantity&;
  using List = std::vector<fit::Quantity>;
  nb::class_<TwoBody>(module, "TwoBody").def(nb::init<double, double, int, fit::Quantity>());
  module.def("breakup_momentum", fit::breakup_momentum);
  module.def("barrier_factor", fit::barrier_factor);
  module.def("phase_space_factor", fit::phase_space_factor);
  module.def("breit_wigner_amplitude", nb::overload_cast<Q, Q, Q>(fit::breit_wigner_amplitude));
  module.def("breit_wigner_amplitude",
             nb::overload_cast<Q, Q, Q, const TwoBody&>(fit::breit_wigner_amplitude));
  module.def("gounaris_sakurai_amplitude", fit::gounaris_sakurai_amplitude);
  module.def("flatte_amplitude", fit::flatte_amplitude);
  module.def("legendre", fit::legendre);
  module.def("wigner_d", fit::wigner_d);
  module.def("wigner_rotation", fit::wigner_rotation);
  nb::class_<KMatrix::Pole>(module, "KMatrixPole").def(nb::init<fit::Quantity, List>());
  nb::class_<KMatrix>(module, "KMatrix")
      .def(nb::init<Q, const std::vector<fit::ComplexQuantity>&, std::vector<KMatrix::Pole>,
                    std::vector<List>, fit::Quantity>())
      .def("scattering", &KMatrix::scattering)
      .def("production", &KMatrix::production);
}

void bind_dalitz(nb::module_& module) {
  using fit::Dalitz;
  using fit::DalitzPair;
  nb::class_<Dalitz>(module, "Dalitz")
      .def(nb::init<double, std::array<double, 3>, std::array<std::string, 2>>())
      .def("observables", [](const Dalitz& d) { return std::vector{d.s12(), d.s13()}; })
      .def("s23", &Dalitz::s23)
      .def("contains",
           [](const Dalitz& dalitz, std::vector<double> s12, const std::vector<double>& s13) {
             for (std::size_t i = 0; i < s12.size(); ++i) {
               s12[i] = dalitz.contains(s12[i], s13.at(i)) ? 1 : 0;
             }
             return s12;
           })
      .def("inside", &Dalitz::inside)
      .def("phase_space", &Dalitz::phase_space, kUnlocked)
      .def("pair", &Dalitz::pair);
  nb::class_<DalitzPair>(module, "DalitzPair")
      .def("s", &DalitzPair::s)
      .def("cos_helicity", &DalitzPair::cos_helicity)
      .def("momentum", &DalitzPair::momentum)
      .def("spectator_momentum", &DalitzPair::spectator_momentum)
      .def("momentum_in_parent", &DalitzPair::momentum_in_parent)
      .def("m_prime", &DalitzPair::m_prime)
      .def("theta_prime", &DalitzPair::theta_prime)
      .def("square_jacobian", &DalitzPair::square_jacobian)
      .def("zemach", &DalitzPair::zemach)
      .def("spin_factor", &DalitzPair::spin_factor)
      .def("channel", &DalitzPair::channel)
      .def("breit_wigner", &DalitzPair::breit_wigner)
      .def("gounaris_sakurai", &DalitzPair::gounaris_sakurai);
}

void bind_coherent_sums(nb::module_& module) {
  using fit::CoherentSum;
  using fit::FitFractions;
  using Events = const std::optional<fit::Dataset>&;
  nb::class_<CoherentSum::Term>(module, "CoherentTerm")
      .def(nb::init<std::string, fit::ComplexQuantity, fit::ComplexQuantity>());
  nb::class_<CoherentSum>(module, "CoherentSum")
      .def(nb::init<std::optional<fit::Dalitz>, std::vector<CoherentSum::Term>>())
      .def("amplitude", &CoherentSum::amplitude)
      .def("density",
           [](const CoherentSum& sum, const fit::Quantity& efficiency, Events events) {
             return events ? sum.density(*events, efficiency) : sum.density(efficiency);
           })
      .def("fit_fractions",
           [](const CoherentSum& sum, const std::optional<fit::FitResult>& result, Events events) {
             const FitFractions found = without_gil([&] {
               return result ? sum.fit_fractions(*result, events) : sum.fit_fractions(events);
             });
             return nb::make_tuple(found.matrix, found.total, found.covariance, found.table());
           });
}

}  // namespace

void bind_amplitudes(nb::module_& module) {
  bind_complex_quantities(module);
  bind_line_shapes(module);
  bind_dalitz(module);
  bind_coherent_sums(module);
}

}  // namespace stitch::python
