#include <nanobind/stl/function.h>
#include <stitch/ops/registry.h>
#include <stitch/stitch.h>

#include "bindings/c/src/ops.h"
#include "bindings/python/src/arguments.h"

// All that makes nodes goes through four Python functions. Most ops are those that C has by name.
// The tables here add the ones that take what C cannot give: arrays, functions, complex numbers and
// windows with lists of unequal length.

namespace stitch::python {
namespace {

Extent extent_from(nb::handle size) {
  return nb::isinstance<nb::int_>(size) ? Extent(nb::cast<std::int64_t>(size))
                                        : Extent(nb::cast<Value>(size));
}

Value pinned(In a) {
  std::function<Key()> key;
  if (a[1].is_given()) key = a[1].as<std::function<std::string()>>();
  return cached(a[0].operand(), std::move(key), {a[2].text(), a[3].as<std::vector<std::string>>()});
}

PoolOptions pool_options(In a) { return {a[1].sizes(), a[2].sizes(), a[3]}; }

// The second argument is one node, or a list for a flat result.
template <Value (*kOfOne)(const Operand&, const Value&),
          Value (*kOfList)(const Operand&, const ValueList&)>
Value derivative(In a) {
  return nb::isinstance<Value>(a[1].object) ? kOfOne(a[0].operand(), a[1].value())
                                            : kOfList(a[0].operand(), a[1].values());
}

// A sparse matrix crosses as its shape, a list of arrays and a list of nodes. The nodes start with
// the values. A fixed pattern is in the arrays, and a computed one in the other nodes.
SparseValue sparse_from(In a) {
  const Values nodes = a[2].values();
  SparseValue matrix{.shape = Shape(a[0].sizes()), .values = nodes.at(0)};
  const auto arrays = a[1].as<std::vector<Array>>();
  if (arrays.empty()) {
    matrix.computed = {nodes.at(1), nodes.at(2), nodes.at(3)};
    return matrix;
  }
  const auto listed = [](const Array& array) {
    const std::span<const std::int64_t> indices = array.values<std::int64_t>();
    return Sizes(indices.begin(), indices.end());
  };
  matrix.rows = listed(arrays.at(0));
  matrix.columns = listed(arrays.at(1));
  return matrix;
}

nb::tuple sparse_parts(const SparseValue& matrix) {
  if (matrix.has_fixed_pattern()) {
    const std::vector arrays = {Array::copy(matrix.rows), Array::copy(matrix.columns)};
    return nb::make_tuple(sizes_of(matrix.shape), arrays, Values{matrix.values});
  }
  const auto& [rows, columns, shape] = matrix.computed;
  return nb::make_tuple(sizes_of(matrix.shape), nb::list(),
                        Values{matrix.values, rows, columns, shape});
}

Triangles triangles_from(const Argument& number) {
  return static_cast<Triangles>(number.as<int>());
}

const Table<SparseValue> kWithSparseResult = {
    {"hessian",
     [](In a) { return sparse_hessian(a[0].operand(), a[1].values(), triangles_from(a[2])); }},
    {"jacobian", [](In a) { return sparse_jacobian(a[0].operand(), a[1].values()); }},
    {"gauss_newton",
     [](In a) {
       return sparse_gauss_newton(a[0].values(), a[1].values(), a[2].values(),
                                  triangles_from(a[3]));
     }},
};

const Table<Value> kWithOneResult = {
    {"placeholder",
     [](In a) { return a[0].graph().placeholder(a[1].text(), Shape(a[2].sizes()), a[3]); }},
    {"variable",
     [](In a) -> Value { return a[0].graph().variable(a[1].text(), a[2].as<Array>()); }},
    {"constant", [](In a) { return a[0].graph().constant(a[1].as<Array>()); }},
    {"find", [](In a) { return a[0].graph().find(a[1].text()); }},
    {"named", [](In a) { return a[0].value().named(a[1].text()); }},
    {"cached", pinned},
    {"sparse_matmul", [](In a) { return matmul(sparse_from(a), a[3].operand()); }},

    {"conv",
     [](In a) { return conv(a[0].operand(), a[1].operand(), {a[2].sizes(), a[3], a[4].sizes()}); }},
    {"max_pool", [](In a) { return max_pool(a[0].operand(), pool_options(a)); }},
    {"average_pool", [](In a) { return average_pool(a[0].operand(), pool_options(a)); }},

    {"gradient", derivative<gradient, gradient>},
    {"hessian", derivative<hessian, hessian>},
    {"hessian_diagonal", derivative<hessian_diagonal, hessian_diagonal>},
    {"jacobian", derivative<jacobian, jacobian>},
    {"custom_jvp",
     [](In a) { return custom_jvp(a[0].operand(), a[1].values(), a[2].function<Value>()); }},
    {"custom_vjp",
     [](In a) { return custom_vjp(a[0].operand(), a[1].values(), a[2].function<Values>()); }},

    {"complex_abs", [](In a) { return abs(a[0].complex()); }},
    {"complex_norm", [](In a) { return norm(a[0].complex()); }},
    {"complex_arg", [](In a) { return arg(a[0].complex()); }},
};

Values parts(const Complex& z) { return {z.real, z.imag}; }

// One of the two sides may be real.
template <class Operator>
Values complex_operator(In a) {
  if (!a[0].is_complex()) return parts(Operator()(a[0].operand(), a[1].complex()));
  if (!a[1].is_complex()) return parts(Operator()(a[0].complex(), a[1].operand()));
  return parts(Operator()(a[0].complex(), a[1].complex()));
}

struct MatrixProduct {
  Complex operator()(const auto& a, const auto& b) const { return matmul(a, b); }
};
struct LinearSolve {
  Complex operator()(const auto& a, const auto& b) const { return solve(a, b); }
};

template <Complex (*kFunction)(const ComplexOperand&)>
Values complex_function(In a) {
  return parts(kFunction(a[0].complex()));
}

// The state and the outputs are one list on both ways.
Values scanned(In a) {
  const Values initial = a[0].values();
  const auto step = [&](const Values& state, const Values& entries) {
    const Values both = a[2].function<Values>()(state, entries);
    const auto middle = both.begin() + std::min(std::ssize(both), std::ssize(initial));
    return Scanned{{both.begin(), middle}, {middle, both.end()}};
  };
  ScanOptions options{.reverse = a[4]};
  if (a[3].is_given()) options.length = extent_from(a[3].as<nb::list>()[0]);
  Scanned result = scan(initial, a[1].values(), step, options);
  result.state.insert(result.state.end(), result.outputs.begin(), result.outputs.end());
  return result.state;
}

const Table<Values> kWithManyResults = {
    {"gradients", [](In a) { return gradients(a[0].operand(), a[1].values()); }},
    {"hessian_vector_product",
     [](In a) { return hessian_vector_product(a[0].operand(), a[1].values(), a[2].values()); }},
    {"jvp", [](In a) { return jvp(a[0].values(), a[1].values(), a[2].values()); }},
    {"vjp", [](In a) { return vjp(a[0].values(), a[1].values(), a[2].values()); }},
    {"sparse_gradient",
     [](In a) {
       const auto [indices, rows] = sparse_gradient(a[0].operand(), a[1].value());
       return Values{indices, rows};
     }},

    {"cond",
     [](In a) {
       using Branch = std::function<Values()>;
       return cond(a[0].operand(), Branch(a[1].function<Values>()),
                   Branch(a[2].function<Values>()));
     }},
    {"while_loop",
     [](In a) {
       return while_loop(a[0].values(), a[1].function<Value>(), a[2].function<Values>());
     }},
    {"scan", scanned},
    {"checkpoint", [](In a) { return checkpoint(a[0].values(), a[1].function<Values>()); }},
    {"vmap", [](In a) { return vmap(a[0].values(), a[1].function<Values>()); }},
    {"user_op", [](In a) { return a[1].as<UserOp>()(a[0].values()); }},

    {"complex_add", complex_operator<std::plus<>>},
    {"complex_subtract", complex_operator<std::minus<>>},
    {"complex_multiply", complex_operator<std::multiplies<>>},
    {"complex_divide", complex_operator<std::divides<>>},
    {"complex_matmul", complex_operator<MatrixProduct>},
    {"complex_solve", complex_operator<LinearSolve>},
    {"complex_inv", complex_function<inv>},
    {"complex_broadcast_parts", complex_function<broadcast_parts>},
    {"complex_conj_transpose", complex_function<conj_transpose>},
    {"complex_negative", complex_function<(operator-)>},
    {"complex_conj", complex_function<conj>},
    {"complex_exp", complex_function<exp>},
    {"complex_log", complex_function<log>},
    {"complex_sqrt", complex_function<sqrt>},
    {"complex_faddeeva", complex_function<faddeeva>},
    {"complex_polar", [](In a) { return parts(polar(a[0].operand(), a[1].operand())); }},
    {"complex_select",
     [](In a) { return parts(select(a[0].operand(), a[1].complex(), a[2].complex())); }},
    {"complex_pow",
     [](In a) {
       return parts(a[1].is_complex() ? pow(a[0].complex(), a[1].complex())
                                      : pow(a[0].complex(), a[1].operand()));
     }},
    {"complex_sum",
     [](In a) {
       const Axes axes = a[1].is_given() ? Axes(a[1].as<std::vector<int>>()) : Axes();
       return parts(sum(a[0].complex(), axes, a[2].as<bool>() ? KeepDims::kYes : KeepDims::kNo));
     }},
};

// After the operands come settings: the op's text, its integers one by one or as a list, the graph
// if there is no operand, or None for one that is left out.
c::OpCall call_from(std::string_view name, const nb::tuple& arguments, std::size_t operand_count) {
  c::OpCall call{.name = name};
  call.operands.reserve(operand_count);
  for (const nb::handle given : arguments) {
    if (call.operands.size() < operand_count) {
      call.operands.push_back(node_or_number(given));
    } else if (nb::isinstance<nb::str>(given)) {
      call.text = nb::cast<std::string_view>(given);
    } else if (nb::isinstance<nb::list>(given)) {
      call.lists_axes = true;
      for (const nb::handle each : given) call.integers.push_back(extent_from(each));
    } else if (nb::isinstance<Graph>(given)) {
      call.graph = nb::cast<const Graph*>(given);
    } else if (!given.is_none()) {
      call.integers.push_back(extent_from(given));
    }
  }
  return call;
}

Value apply_one(std::string_view name, const nb::tuple& arguments, std::size_t operand_count) {
  if (const auto own = kWithOneResult.find(name); own != kWithOneResult.end()) {
    return own->second({arguments});
  }
  return c::apply_named_op(call_from(name, arguments, operand_count));
}

Values apply_results(std::string_view name, const nb::tuple& arguments, std::size_t operand_count) {
  return c::named_op_results(call_from(name, arguments, operand_count));
}

Values apply_many(std::string_view name, const nb::tuple& arguments) {
  return kWithManyResults.at(name)({arguments});
}

nb::tuple apply_sparse(std::string_view name, const nb::tuple& arguments) {
  return sparse_parts(kWithSparseResult.at(name)({arguments}));
}

bool is_same_memory(const Array& a, const Array& b) {
  return a.data() == b.data() && a.shape() == b.shape();
}

nb::list registry_entries() {
  nb::list entries;
  for (const ElementwiseFunction* function : elementwise_functions()) {
    entries.append(nb::make_tuple(function->name, function->parameters, function->doc));
  }
  return entries;
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("apply", apply_one, kAtUserLine);
  module.def("apply_results", apply_results, kAtUserLine);
  module.def("apply_many", apply_many, kAtUserLine);
  module.def("apply_sparse", apply_sparse, kAtUserLine);
  module.def("is_same_memory", is_same_memory);
  module.def("elementwise_functions", registry_entries);
}

}  // namespace stitch::python
