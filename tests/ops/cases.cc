#include "tests/ops/cases.h"

#include <stitch/ops/piecewise.h>
#include <stitch/ops/registry.h>
#include <stitch/ops/rows.h>

#include "graph/src/apply.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/nonlinear_cotangent.h"

namespace stitch::test {
namespace {

using Cases = std::map<std::string, Build>;

Build unary(Value (*function)(const Operand&)) {
  return [=](Values x) { return function(x[0]); };
}

Build binary(Value (*function)(const Operand&, const Operand&)) {
  return [=](Values x) { return function(x[0], x[1]); };
}

Complex z(Values x) { return {x[0], x[1]}; }
Complex w(Values x) { return {x[2], x[3]}; }
Value parts(const Complex& number) { return stack({number.real, number.imag}); }

Value with_reals(Values x) {
  const Value& real = x[2];
  return parts((real + z(x)) * 2 - real + (real - z(x)) / real + real * (z(x) + 1) + real / z(x));
}

Value assigned(Values x) {
  return assign(x[0].graph().variable("state", Array::zeros({2}, x[0].dtype())), x[0]);
}

// With a new key in every run, a pinned value follows its inputs.
Value never_reused(Values x) {
  return cached(sin(x[0]), [run = std::int64_t{0}]() mutable { return Key(run++); });
}

Cases registry_cases() {
  Cases cases;
  for (const ElementwiseFunction* function : elementwise_functions()) {
    if (function->name == "stop_gradient") continue;  // Finite differences would see through it.
    cases.emplace(function->name, [=](Values x) {
      return function->call(std::vector<Operand>(x.begin(), x.end()));
    });
  }
  return cases;
}

Cases unary_cases() {
  return {
      {"nonlinear_cotangent",
       [](Values x) {
         return detail::apply_op(detail::kNonlinearCotangent, {stop_gradient(x[0]), x[0]});
       }},
      {"polygamma", [](Values x) { return polygamma(2, x[0]); }},
      {"cast_to_int64", [](Values x) { return cast(x[0], DType::kInt64); }},
      {"cast_to_bool", [](Values x) { return cast(x[0], DType::kBool); }},
      {"cast_to_float64", [](Values x) { return cast(x[0], DType::kFloat64); }},
  };
}

Cases complex_cases() {
  return {
      {"complex_exp", [](Values x) { return parts(exp(z(x))); }},
      {"complex_log", [](Values x) { return parts(log(z(x))); }},
      {"complex_sqrt", [](Values x) { return parts(sqrt(z(x))); }},
      {"complex_conj", [](Values x) { return parts(conj(z(x))); }},
      {"complex_sum", [](Values x) { return parts(sum(z(x))); }},
      {"complex_faddeeva", [](Values x) { return parts(faddeeva(z(x))); }},
      {"complex_abs", [](Values x) { return abs(z(x)); }},
      {"complex_arg", [](Values x) { return arg(z(x)); }},
      {"complex_norm", [](Values x) { return norm(z(x)); }},
      {"complex_negative", [](Values x) { return parts(-z(x)); }},
      {"complex_polar", [](Values x) { return parts(polar(x[0], x[1])); }},
      {"complex_select", [](Values x) { return parts(select(x[0] > 0, z(x), w(x))); }},
      {"complex_arithmetic", [](Values x) { return parts((z(x) + w(x)) * (z(x) - w(x)) / w(x)); }},
      {"complex_pow", [](Values x) { return parts(pow(z(x), w(x))); }},
      {"complex_real_pow", [](Values x) { return parts(pow(z(x), x[2])); }},
      {"complex_with_reals", with_reals},
  };
}

Cases array_cases() {
  return {
      {"flatten", unary(stitch::flatten)},
      {"zeros_like", unary(stitch::zeros_like)},
      {"ones_like", unary(stitch::ones_like)},
      {"size", unary(stitch::size)},
      {"argmax", unary(stitch::argmax)},
      {"argmin", unary(stitch::argmin)},
      {"broadcast_to", [](Values x) { return broadcast_to(x[0], {2, size(x[0], 0), 3}); }},
      {"reshape", [](Values x) { return reshape(x[0], {-1, 2}); }},
      {"expand_dims", [](Values x) { return expand_dims(x[0], 1); }},
      {"squeeze", [](Values x) { return squeeze(x[0], 1); }},
      {"transpose", [](Values x) { return transpose(x[0]); }},
      {"permute", [](Values x) { return transpose(x[0], {1, -1, 0}); }},
      {"arange", [](Values x) { return arange(x[0].graph(), size(x[0], 0)); }},
      {"slice", [](Values x) { return slice(x[0], 1, kEnd, 1, 2); }},
      {"slice_from_end", [](Values x) { return slice(x[0], -3, -1); }},
      {"at", [](Values x) { return at(x[0], -1, 1); }},
      {"stack", [](Values x) { return stack({x[0], x[1], x[0]}, 1); }},
      {"concatenate", [](Values x) { return concatenate({x[0], x[1], x[0]}, -1); }},
      {"pad", [](Values x) { return pad(x[0], 2, 1, 1, x[1]); }},
      {"gather", [](Values x) { return gather(x[0], x[1]); }},
      {"gather_columns", [](Values x) { return gather(x[0], x[1], 1); }},
      {"scatter_add", [](Values x) { return scatter_add(x[0], x[1], x[2], 1); }},
      {"scatter_set", [](Values x) { return scatter_set(x[0], x[1], x[2], 1); }},
      {"after", [](Values x) { return after(x[0], {assert_that(x[0] > 0, "positive")}); }},
      {"any", [](Values x) { return any(x[0], 1); }},
      {"all", [](Values x) { return all(x[0], 1); }},
      {"cumsum", [](Values x) { return cumsum(x[0]); }},
      {"cumprod", [](Values x) { return cumprod(x[0]); }},
      {"cumsum_rows", [](Values x) { return cumsum(x[0], -1); }},
      {"cumprod_rows", [](Values x) { return cumprod(x[0], -1); }},
      {"argmax_rows", [](Values x) { return argmax(x[0], -1); }},
      {"argmin_rows", [](Values x) { return argmin(x[0], -1); }},
      {"searchsorted", [](Values x) { return searchsorted(x[0], x[1]); }},
      {"searchsorted_right", [](Values x) { return searchsorted(x[0], x[1], Side::kRight); }},
      {"locate", [](Values x) { return detail::locate(stop_gradient(x[0]), x[1], 4) < 5.0; }},
      {"piecewise",
       [](Values x) { return detail::piecewise(x[0], 0.5 * cast(abs(x[1]), x[0].dtype())); }},
      {"interp", [](Values x) { return interp(x[0], x[1], x[2]); }},
      {"compress", [](Values x) { return compress(at(x[0], 0) > 0, x[0], 1); }},
      {"random_uniform", [](Values x) { return random_uniform(at(x[0], 0), {size(x[0], 0), 2}); }},
      {"random_normal", [](Values x) { return random_normal(at(x[0], 0), {size(x[0], 0), 2}); }},
      {"random_key", [](Values x) { return remainder(random_key(at(x[0], 0), x[0]), 1024); }},
      {"assign", assigned},
      {"assign_rows",
       [](Values x) {
         return assign_rows(x[0].graph().variable("table", Array::zeros({3}, x[0].dtype())), x[1],
                            x[0]);
       }},
      {"first_occurrences", [](Values x) { return first_occurrences(x[0]); }},
      {"cached", never_reused},
  };
}

Cases reduction_cases() {
  using Reduction = Value (*)(const Operand&, const Axes&, KeepDims);
  const std::map<std::string, Reduction> reductions = {
      {"sum", sum},   {"mean", mean},          {"max", max}, {"min", min}, {"prod", prod},
      {"norm", norm}, {"logsumexp", logsumexp}};
  Cases cases;
  for (const auto& entry : reductions) {
    const Reduction reduce = entry.second;
    cases[entry.first] = [=](Values x) { return reduce(x[0], {}, KeepDims::kNo); };
    cases[entry.first + "_rows"] = [=](Values x) { return reduce(x[0], -1, KeepDims::kNo); };
    cases[entry.first + "_kept"] = [=](Values x) { return reduce(x[0], {2, 0}, KeepDims::kYes); };
  }
  return cases;
}

Cases matrix_cases() {
  using detail::Columns;
  return {
      {"cholesky", unary(stitch::cholesky)},
      {"logdet", unary(stitch::logdet)},
      {"diagonal", unary(stitch::diagonal)},
      {"matmul", binary(stitch::matmul)},
      {"solve", binary(stitch::solve)},
      {"matmul_transposed", [](Values x) { return matmul(transpose(x[0]), transpose(x[1])); }},
      {"lower_solve", [](Values x) { return triangular_solve(x[0], x[1]); }},
      {"upper_solve", [](Values x) { return triangular_solve(x[0], x[1], Triangle::kUpper); }},
      {"eye", [](Values x) { return eye(x[0].graph(), size(x[0], 0), x[0].dtype()); }},
      {"einsum_product", [](Values x) { return einsum("ij,jk->ik", x); }},
      {"einsum_implied", [](Values x) { return einsum("kj, ji", x); }},
      {"einsum_trace", [](Values x) { return einsum("ii", x); }},
      {"einsum_diagonal", [](Values x) { return einsum("iji->ij", x); }},
      {"einsum_outer", [](Values x) { return einsum("i,j->ji", x); }},
      {"einsum_chain", [](Values x) { return einsum("i,ij,j->", x); }},
      {"einsum_ellipsis", [](Values x) { return einsum("...ij,...j->...i", x); }},
      {"gram",
       [](Values x) { return weighted_gram(x[0], std::array{Columns{x[1]}, Columns{x[2]}}); }},
      {"gram_two_sided",
       [](Values x) {
         return weighted_gram(x[0], std::array{Columns{x[1], 1}}, std::array{Columns{x[2], 1}});
       }},
      {"einsum_pairs", [](Values x) { return einsum("bijk,bkjl->bl", x); }},
  };
}

// Only the batch of images may be dynamic.
Value images(Values x, Extents sizes) {
  sizes.insert(sizes.begin(), size(x[0], 0));
  return reshape(x[0], sizes);
}

Cases image_cases() {
  const PoolOptions overlapping = {.window = {2, 3}, .strides = {1, 2}, .padding = Padding::kSame};
  return {
      {"conv", [](Values x) { return conv(images(x, {3, 3, 1}), reshape(x[1], {2, 2, 1, 2})); }},
      {"conv_1d",
       [](Values x) {
         return conv(images(x, {4, 2}), reshape(x[1], {2, 2, 1}),
                     {.strides = {2}, .padding = Padding::kSame, .dilations = {2}});
       }},
      {"max_pool", [=](Values x) { return max_pool(images(x, {2, 4, 1}), overlapping); }},
      {"max_pool_1d", [](Values x) { return max_pool(images(x, {5, 2})); }},
      {"average_pool", [=](Values x) { return average_pool(images(x, {2, 4, 1}), overlapping); }},
      {"average_pool_1d", [](Values x) { return average_pool(images(x, {5, 2})); }},
  };
}

}  // namespace

const std::map<std::string, Build>& op_cases() {
  static const Cases cases = [] {
    Cases all_cases;
    for (const auto group : {registry_cases, unary_cases, complex_cases, array_cases,
                             reduction_cases, matrix_cases, image_cases, scientific_cases})
      all_cases.merge(group());
    return all_cases;
  }();
  return cases;
}

}  // namespace stitch::test
