#include <nanobind/stl/function.h>
#include <stitch/ops/rows.h>
#include <stitch/stitch.h>

#include <unordered_map>

#include "bindings/python/src/module.h"

// All that makes nodes goes through two Python functions and the tables here, which compile far
// faster than a binding for each op would.

namespace stitch::python {
namespace {

/// The arguments of one op.
class Call {
 public:
  explicit Call(nb::tuple arguments) : arguments_(std::move(arguments)) {}

  template <class T>
  [[nodiscard]] [[gnu::noinline]] T get(std::size_t i) const {
    return nb::cast<T>(arguments_[i]);
  }
  /// A node or a plain number.
  Operand operator[](std::size_t i) const {
    const nb::object argument = arguments_[i];
    if (nb::isinstance<nb::bool_>(argument)) return get<bool>(i);
    if (nb::isinstance<nb::int_>(argument)) return integer(i);
    if (nb::isinstance<nb::float_>(argument)) return get<double>(i);
    return value(i);
  }
  [[nodiscard]] bool has(std::size_t i) const { return !arguments_[i].is_none(); }
  [[nodiscard]] Value value(std::size_t i) const { return get<Value>(i); }
  [[nodiscard]] Values values(std::size_t i) const { return get<Values>(i); }
  [[nodiscard]] Graph graph() const { return get<Graph>(0); }
  [[nodiscard]] std::int64_t integer(std::size_t i) const { return get<std::int64_t>(i); }
  [[nodiscard]] int axis(std::size_t i) const { return get<int>(i); }
  [[nodiscard]] bool flag(std::size_t i) const { return get<bool>(i); }
  [[nodiscard]] DType dtype(std::size_t i) const { return get<DType>(i); }
  [[nodiscard]] std::string text(std::size_t i) const { return get<std::string>(i); }
  [[nodiscard]] Padding padding(std::size_t i) const {
    return flag(i) ? Padding::kSame : Padding::kValid;
  }
  [[nodiscard]] Complex complex(std::size_t i) const { return {value(i), value(i + 1)}; }
  [[nodiscard]] Extents extents(std::size_t i) const {
    Extents sizes;
    for (const nb::handle size : nb::object(arguments_[i])) {
      sizes.push_back(nb::isinstance<nb::int_>(size) ? Extent(nb::cast<std::int64_t>(size))
                                                     : Extent(nb::cast<Value>(size)));
    }
    return sizes;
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

// clang-format off
const OpTable<Value(const Operand&)> kUnary = {
    {"abs", abs}, {"acos", acos}, {"acosh", acosh}, {"asin", asin}, {"asinh", asinh},
    {"atan", atan}, {"atanh", atanh}, {"bessel_i0", bessel_i0}, {"bessel_i0e", bessel_i0e},
    {"bessel_i1", bessel_i1}, {"bessel_i1e", bessel_i1e}, {"cbrt", cbrt}, {"ceil", ceil},
    {"cholesky", cholesky}, {"cos", cos}, {"cosh", cosh}, {"diagonal", diagonal},
    {"digamma", digamma}, {"erf", erf}, {"erfc", erfc}, {"erfcx", erfcx}, {"erfinv", erfinv},
    {"exp", exp}, {"exp2", exp2}, {"expm1", expm1}, {"flatten", flatten}, {"floor", floor},
    {"isfinite", isfinite}, {"isinf", isinf}, {"isnan", isnan}, {"lgamma", lgamma}, {"log", log},
    {"log10", log10}, {"log1p", log1p}, {"log2", log2}, {"log_ndtr", log_ndtr}, {"logdet", logdet},
    {"logical_not", operator!}, {"ndtr", ndtr}, {"ndtri", ndtri}, {"negative", operator-},
    {"ones_like", ones_like}, {"reciprocal", reciprocal}, {"rint", rint}, {"round", round},
    {"sigmoid", sigmoid}, {"sign", sign}, {"sin", sin}, {"sinh", sinh}, {"softplus", softplus},
    {"sqrt", sqrt}, {"square", square}, {"stop_gradient", stop_gradient}, {"tan", tan},
    {"tanh", tanh}, {"tgamma", tgamma}, {"trunc", trunc}, {"zeros_like", zeros_like}};

const OpTable<Value(const Operand&, const Operand&)> kBinary = {
    {"add", operator+}, {"atan2", atan2}, {"bessel_k", bessel_k}, {"bessel_ke", bessel_ke},
    {"copysign", copysign}, {"divide", operator/}, {"equal", operator==},
    {"floor_divide", floor_divide}, {"fmax", fmax}, {"fmin", fmin}, {"fmod", fmod},
    {"greater", operator>}, {"greater_equal", operator>=}, {"hypot", hypot}, {"less", operator<},
    {"less_equal", operator<=}, {"logaddexp", logaddexp}, {"logical_and", operator&&},
    {"logical_or", operator||}, {"matmul", matmul}, {"maximum", maximum}, {"minimum", minimum},
    {"multiply", operator*}, {"not_equal", operator!=}, {"power", pow}, {"random_key", random_key},
    {"remainder", remainder}, {"solve", solve}, {"subtract", operator-}, {"xlogy", xlogy}};

const OpTable<Value(const Operand&, const Axes&, KeepDims)> kReductions = {
    {"all", all}, {"any", any}, {"logsumexp", logsumexp}, {"max", max}, {"mean", mean},
    {"min", min}, {"norm", norm}, {"prod", prod}, {"sum", sum}};
// clang-format on

const OpTable<Value(const Operand&, int)> kAlongAxis = {
    {"argmax", argmax}, {"argmin", argmin},           {"cumprod", cumprod},
    {"cumsum", cumsum}, {"expand_dims", expand_dims}, {"squeeze", squeeze}};

using Args = const Call&;

Value pinned(Args a) {
  std::function<Key()> key;
  if (a.has(1)) key = a.get<std::function<std::string()>>(1);
  return cached(a[0], std::move(key), {a.text(2), a.get<std::vector<std::string>>(3)});
}

PoolOptions pooling(Args a) { return {a.get<Sizes>(1), a.get<Sizes>(2), a.padding(3)}; }

// The second argument is one node, or a list for a flat result.
template <Value (*kOfOne)(const Operand&, const Value&),
          Value (*kOfList)(const Operand&, const ValueList&)>
Value derivative(Args a) {
  return nb::isinstance<Value>(a.get<nb::object>(1)) ? kOfOne(a[0], a.value(1))
                                                     : kOfList(a[0], a.values(1));
}

const OpTable<Value(Args)> kOthers = {
    {"placeholder",
     [](Args a) { return a.graph().placeholder(a.text(1), Shape(a.get<Sizes>(2)), a.dtype(3)); }},
    {"variable", [](Args a) -> Value { return a.graph().variable(a.text(1), a.get<Array>(2)); }},
    {"constant", [](Args a) { return a.graph().constant(a.get<Array>(1)); }},
    {"find", [](Args a) { return a.graph().find(a.text(1)); }},
    {"arange", [](Args a) { return arange(a.graph(), a.extents(1).at(0)); }},
    {"eye", [](Args a) { return eye(a.graph(), a.extents(1).at(0), a.dtype(2)); }},
    {"named", [](Args a) { return a.value(0).named(a.text(1)); }},

    {"cast", [](Args a) { return cast(a[0], a.dtype(1)); }},
    {"clip", [](Args a) { return clip(a[0], a[1], a[2]); }},
    {"select", [](Args a) { return select(a[0], a[1], a[2]); }},
    {"polygamma", [](Args a) { return polygamma(a.axis(1), a[0]); }},

    {"size", [](Args a) { return a.has(1) ? size(a[0], a.axis(1)) : size(a[0]); }},
    {"broadcast_to", [](Args a) { return broadcast_to(a[0], a.extents(1)); }},
    {"reshape", [](Args a) { return reshape(a[0], a.extents(1)); }},
    {"transpose", [](Args a) { return transpose(a[0], a.get<std::vector<int>>(1)); }},
    {"slice",
     [](Args a) { return slice(a[0], a.integer(1), a.integer(2), a.axis(3), a.integer(4)); }},
    {"at", [](Args a) { return at(a[0], a.integer(1), a.axis(2)); }},
    {"stack", [](Args a) { return stack(a.values(0), a.axis(1)); }},
    {"concatenate", [](Args a) { return concatenate(a.values(0), a.axis(1)); }},
    {"pad", [](Args a) { return pad(a[0], a.integer(2), a.integer(3), a.axis(4), a[1]); }},
    {"gather", [](Args a) { return gather(a[0], a[1], a.axis(2)); }},
    {"scatter_add", [](Args a) { return scatter_add(a[0], a[1], a[2], a.axis(3)); }},

    {"searchsorted",
     [](Args a) { return searchsorted(a[0], a[1], a.flag(2) ? Side::kRight : Side::kLeft); }},
    {"interp", [](Args a) { return interp(a[0], a[1], a[2]); }},
    {"compress", [](Args a) { return compress(a[0], a[1], a.axis(2)); }},

    {"conv",
     [](Args a) { return conv(a[0], a[1], {a.get<Sizes>(2), a.padding(3), a.get<Sizes>(4)}); }},
    {"max_pool", [](Args a) { return max_pool(a[0], pooling(a)); }},
    {"average_pool", [](Args a) { return average_pool(a[0], pooling(a)); }},

    {"einsum", [](Args a) { return einsum(a.text(1), a.values(0)); }},
    {"triangular_solve",
     [](Args a) {
       return triangular_solve(a[0], a[1], a.flag(2) ? Triangle::kLower : Triangle::kUpper);
     }},
    {"random_uniform", [](Args a) { return random_uniform(a[0], a.extents(1), a.dtype(2)); }},
    {"random_normal", [](Args a) { return random_normal(a[0], a.extents(1), a.dtype(2)); }},

    {"assign", [](Args a) { return assign(Variable(a.value(0)), a[1]); }},
    {"assign_rows", [](Args a) { return assign_rows(Variable(a.value(0)), a[1], a[2]); }},
    {"first_occurrences", [](Args a) { return first_occurrences(a[0]); }},
    {"assert_that", [](Args a) { return assert_that(a[0], a.text(1)); }},
    {"after", [](Args a) { return after(a[0], a.values(1)); }},
    {"cached", pinned},

    {"gradient", derivative<gradient, gradient>},
    {"hessian", derivative<hessian, hessian>},
    {"hessian_diagonal", derivative<hessian_diagonal, hessian_diagonal>},
    {"jacobian", derivative<jacobian, jacobian>},
    {"custom_jvp", [](Args a) { return custom_jvp(a[0], a.values(1), a.callback<Value>(2)); }},
    {"custom_vjp", [](Args a) { return custom_vjp(a[0], a.values(1), a.callback<Values>(2)); }},
};

Values parts(const Complex& z) { return {z.real, z.imag}; }

// The state and the outputs are one list on both ways.
Values scanned(Args a) {
  const Values initial = a.values(0);
  const auto step = [&](const Values& state, const Values& entries) {
    const Values both = a.callback<Values>(2)(state, entries);
    const auto middle = both.begin() + std::min(std::ssize(both), std::ssize(initial));
    return Scanned{{both.begin(), middle}, {middle, both.end()}};
  };
  ScanOptions options{.reverse = a.flag(4)};
  if (a.has(3)) options.length = a.extents(3).at(0);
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

    {"complex_divide", [](Args a) { return parts(a.complex(0) / a.complex(2)); }},
    {"complex_power", [](Args a) { return parts(pow(a.complex(0), a.complex(2))); }},
    {"complex_real_power", [](Args a) { return parts(pow(a.complex(0), a[2])); }},
    {"complex_exp", [](Args a) { return parts(exp(a.complex(0))); }},
    {"complex_log", [](Args a) { return parts(log(a.complex(0))); }},
    {"complex_sqrt", [](Args a) { return parts(sqrt(a.complex(0))); }},
    {"faddeeva", [](Args a) { return parts(faddeeva(a.complex(0))); }},
};

template <class Function>
Function* find(const OpTable<Function>& table, std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

Value apply_one(std::string_view name, nb::tuple arguments) {
  const Call a(std::move(arguments));
  if (auto* op = find(kBinary, name)) return op(a[0], a[1]);
  if (auto* op = find(kUnary, name)) return op(a[0]);
  if (auto* op = find(kAlongAxis, name)) return op(a[0], a.axis(1));
  if (auto* op = find(kReductions, name)) {
    return op(a[0], a.has(1) ? Axes(a.get<std::vector<int>>(1)) : Axes(),
              a.flag(2) ? KeepDims::kYes : KeepDims::kNo);
  }
  return kOthers.at(name)(a);
}

Values apply_many(std::string_view name, nb::tuple arguments) {
  return kWithManyResults.at(name)(Call(std::move(arguments)));
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("apply", apply_one, kAtUserLine);
  module.def("apply_many", apply_many, kAtUserLine);
}

}  // namespace stitch::python
