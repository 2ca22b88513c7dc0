#include <nanobind/stl/function.h>
#include <stitch/ops/registry.h>
#include <stitch/stitch.h>

#include <unordered_map>

#include "bindings/c/src/ops.h"
#include "bindings/python/src/module.h"

// All that makes nodes goes through two Python functions, which compile far faster than a binding
// for each op would. Most ops are those that C has by name. The tables here add the ones that take
// what C cannot give: arrays, functions, complex numbers and windows with lists of unequal length.

namespace stitch::python {
namespace {

c::OpArgument argument_from(nb::handle given) {
  if (nb::isinstance<nb::bool_>(given)) return nb::cast<bool>(given);
  if (nb::isinstance<nb::int_>(given)) return nb::cast<std::int64_t>(given);
  if (nb::isinstance<nb::float_>(given)) return nb::cast<double>(given);
  return nb::cast<Value>(given);
}

Extent extent_from(nb::handle size) {
  return nb::isinstance<nb::int_>(size) ? Extent(nb::cast<std::int64_t>(size))
                                        : Extent(nb::cast<Value>(size));
}

/// The arguments of one op.
class Call {
 public:
  explicit Call(nb::tuple arguments) : arguments_(std::move(arguments)) {}

  template <class T>
  [[nodiscard]] [[gnu::noinline]] T get(std::size_t i) const {
    return nb::cast<T>(arguments_[i]);
  }
  Operand operator[](std::size_t i) const { return c::operand_of(argument_from(arguments_[i])); }
  [[nodiscard]] bool has(std::size_t i) const { return !arguments_[i].is_none(); }
  [[nodiscard]] Value value(std::size_t i) const { return get<Value>(i); }
  [[nodiscard]] Values values(std::size_t i) const { return get<Values>(i); }
  [[nodiscard]] Graph graph() const { return get<Graph>(0); }
  [[nodiscard]] bool flag(std::size_t i) const { return get<bool>(i); }
  [[nodiscard]] DType dtype(std::size_t i) const { return get<DType>(i); }
  [[nodiscard]] std::string text(std::size_t i) const { return get<std::string>(i); }
  [[nodiscard]] Padding padding(std::size_t i) const {
    return flag(i) ? Padding::kSame : Padding::kValid;
  }
  /// A complex number is a tuple of two nodes.
  [[nodiscard]] bool is_complex(std::size_t i) const {
    return nb::isinstance<nb::tuple>(arguments_[i]);
  }
  [[nodiscard]] Complex complex(std::size_t i) const {
    const Values both = values(i);
    return {both.at(0), both.at(1)};
  }
  /// The Python function at `i`, for as long as this call lasts.
  template <class Result>
  [[nodiscard]] auto callback(std::size_t i) const {
    return [this, i](const auto&... given) { return nb::cast<Result>(arguments_[i](given...)); };
  }

 private:
  nb::tuple arguments_;
};

template <class Function>
using OpTable = std::unordered_map<std::string_view, Function*>;

using Args = const Call&;

Value pinned(Args a) {
  std::function<Key()> key;
  if (a.has(1)) key = a.get<std::function<std::string()>>(1);
  return cached(a[0], std::move(key), {a.text(2), a.get<std::vector<std::string>>(3)});
}

PoolOptions pool_options(Args a) { return {a.get<Sizes>(1), a.get<Sizes>(2), a.padding(3)}; }

// The second argument is one node, or a list for a flat result.
template <Value (*kOfOne)(const Operand&, const Value&),
          Value (*kOfList)(const Operand&, const ValueList&)>
Value derivative(Args a) {
  return nb::isinstance<Value>(a.get<nb::object>(1)) ? kOfOne(a[0], a.value(1))
                                                     : kOfList(a[0], a.values(1));
}

const OpTable<Value(Args)> kWithOneResult = {
    {"placeholder",
     [](Args a) { return a.graph().placeholder(a.text(1), Shape(a.get<Sizes>(2)), a.dtype(3)); }},
    {"variable", [](Args a) -> Value { return a.graph().variable(a.text(1), a.get<Array>(2)); }},
    {"constant", [](Args a) { return a.graph().constant(a.get<Array>(1)); }},
    {"find", [](Args a) { return a.graph().find(a.text(1)); }},
    {"named", [](Args a) { return a.value(0).named(a.text(1)); }},
    {"cached", pinned},

    {"conv",
     [](Args a) { return conv(a[0], a[1], {a.get<Sizes>(2), a.padding(3), a.get<Sizes>(4)}); }},
    {"max_pool", [](Args a) { return max_pool(a[0], pool_options(a)); }},
    {"average_pool", [](Args a) { return average_pool(a[0], pool_options(a)); }},

    {"gradient", derivative<gradient, gradient>},
    {"hessian", derivative<hessian, hessian>},
    {"hessian_diagonal", derivative<hessian_diagonal, hessian_diagonal>},
    {"jacobian", derivative<jacobian, jacobian>},
    {"custom_jvp", [](Args a) { return custom_jvp(a[0], a.values(1), a.callback<Value>(2)); }},
    {"custom_vjp", [](Args a) { return custom_vjp(a[0], a.values(1), a.callback<Values>(2)); }},

    {"complex_abs", [](Args a) { return abs(a.complex(0)); }},
    {"complex_norm", [](Args a) { return norm(a.complex(0)); }},
    {"complex_arg", [](Args a) { return arg(a.complex(0)); }},
};

Values parts(const Complex& z) { return {z.real, z.imag}; }

// One of the two sides may be real.
template <class Operator>
Values complex_operator(Args a) {
  if (!a.is_complex(0)) return parts(Operator()(a[0], a.complex(1)));
  if (!a.is_complex(1)) return parts(Operator()(a.complex(0), a[1]));
  return parts(Operator()(a.complex(0), a.complex(1)));
}

template <Complex (*kFunction)(const ComplexOperand&)>
Values complex_function(Args a) {
  return parts(kFunction(a.complex(0)));
}

// The state and the outputs are one list on both ways.
Values scanned(Args a) {
  const Values initial = a.values(0);
  const auto step = [&](const Values& state, const Values& entries) {
    const Values both = a.callback<Values>(2)(state, entries);
    const auto middle = both.begin() + std::min(std::ssize(both), std::ssize(initial));
    return Scanned{{both.begin(), middle}, {middle, both.end()}};
  };
  ScanOptions options{.reverse = a.flag(4)};
  if (a.has(3)) options.length = extent_from(a.get<nb::list>(3)[0]);
  Scanned result = scan(initial, a.values(1), step, options);
  result.state.insert(result.state.end(), result.outputs.begin(), result.outputs.end());
  return result.state;
}

const OpTable<Values(Args)> kWithManyResults = {
    {"gradients", [](Args a) { return gradients(a[0], a.values(1)); }},
    {"hessian_vector_product",
     [](Args a) { return hessian_vector_product(a[0], a.values(1), a.values(2)); }},
    {"jvp", [](Args a) { return jvp(a.values(0), a.values(1), a.values(2)); }},
    {"vjp", [](Args a) { return vjp(a.values(0), a.values(1), a.values(2)); }},
    {"sparse_gradient",
     [](Args a) {
       const auto [indices, rows] = sparse_gradient(a[0], a.value(1));
       return Values{indices, rows};
     }},

    {"cond",
     [](Args a) {
       using Branch = std::function<Values()>;
       return cond(a[0], Branch(a.callback<Values>(1)), Branch(a.callback<Values>(2)));
     }},
    {"while_loop",
     [](Args a) { return while_loop(a.values(0), a.callback<Value>(1), a.callback<Values>(2)); }},
    {"scan", scanned},
    {"checkpoint", [](Args a) { return checkpoint(a.values(0), a.callback<Values>(1)); }},
    {"vmap", [](Args a) { return vmap(a.values(0), a.callback<Values>(1)); }},
    {"user_op", [](Args a) { return a.get<UserOp>(1)(a.values(0)); }},

    {"complex_add", complex_operator<std::plus<>>},
    {"complex_subtract", complex_operator<std::minus<>>},
    {"complex_multiply", complex_operator<std::multiplies<>>},
    {"complex_divide", complex_operator<std::divides<>>},
    {"complex_negative", complex_function<(operator-)>},
    {"complex_conj", complex_function<conj>},
    {"complex_exp", complex_function<exp>},
    {"complex_log", complex_function<log>},
    {"complex_sqrt", complex_function<sqrt>},
    {"complex_faddeeva", complex_function<faddeeva>},
    {"complex_polar", [](Args a) { return parts(polar(a[0], a[1])); }},
    {"complex_select", [](Args a) { return parts(select(a[0], a.complex(1), a.complex(2))); }},
    {"complex_pow",
     [](Args a) {
       return parts(a.is_complex(1) ? pow(a.complex(0), a.complex(1)) : pow(a.complex(0), a[1]));
     }},
    {"complex_sum",
     [](Args a) {
       const Axes axes = a.has(1) ? Axes(a.get<std::vector<int>>(1)) : Axes();
       return parts(sum(a.complex(0), axes, a.flag(2) ? KeepDims::kYes : KeepDims::kNo));
     }},
};

// After the operands come settings: the op's text, its integers one by one or as a list, the graph
// if there is no operand, or None for one that is left out.
Value apply_one(std::string_view name, const nb::tuple& arguments, std::size_t operand_count) {
  if (const auto own = kWithOneResult.find(name); own != kWithOneResult.end()) {
    return own->second(Call(arguments));
  }
  c::OpCall call{.name = name};
  call.operands.reserve(operand_count);
  for (const nb::handle given : arguments) {
    if (call.operands.size() < operand_count) {
      call.operands.push_back(argument_from(given));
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
  return c::apply_named_op(call);
}

Values apply_many(std::string_view name, nb::tuple arguments) {
  return kWithManyResults.at(name)(Call(std::move(arguments)));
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
  module.def("apply_many", apply_many, kAtUserLine);
  module.def("elementwise_functions", registry_entries);
}

}  // namespace stitch::python
