#include <stitch/control/solvers.h>

#include "bindings/python/src/arguments.h"

namespace stitch::python {
namespace {

// An option that is None keeps its default.
template <class T, class Field>
void read_option(const Argument& given, Field& field) {
  if (given.is_given()) field = given.as<T>();
}

Value root_node(const nb::tuple& arguments) {
  const In a{arguments};
  RootOptions options{.atol = a[5], .max_steps = a[6], .matrix_free = a[7]};
  read_option<double>(a[4], options.rtol);
  const auto f = a[0].function<Value>();
  return a[2].is_given() ? find_root(f, a[1].operand(), a[2].operand(), a[3].operand(), options)
                         : find_root(f, a[1].operand(), options);
}

Value linear_solution_node(const nb::tuple& arguments) {
  const In a{arguments};
  LinearSolveOptions options;
  if (a[2].as<bool>()) options.method = LinearMethod::kConjugateGradients;
  read_option<Value>(a[3], options.initial);
  read_option<double>(a[4], options.rtol);
  read_option<std::int64_t>(a[5], options.max_steps);
  read_option<std::int64_t>(a[6], options.restart);
  return linear_solve(a[0].function<Value>(), a[1].operand(), options);
}

Value ode_path_node(const nb::tuple& arguments) {
  const In a{arguments};
  OdeOptions options{.max_steps = a[5]};
  read_option<double>(a[3], options.rtol);
  read_option<double>(a[4], options.atol);
  return odeint(a[0].function<Value>(), a[1].operand(), a[2].operand(), options);
}

}  // namespace

void bind_solvers(nb::module_& module) {
  module.def("find_root", root_node, kAtUserLine);
  module.def("linear_solve", linear_solution_node, kAtUserLine);
  module.def("odeint", ode_path_node, kAtUserLine);
}

}  // namespace stitch::python
