#include "tests/ops/cases.h"

namespace stitch::test {
namespace {

Value all_elements(const std::vector<Value>& results) {
  std::vector<Value> flat;
  flat.reserve(results.size());
  for (const Value& result : results) flat.push_back(flatten(result));
  return concatenate(flat);
}

Value both_parts(const Complex& number) { return stack({number.real, number.imag}); }

std::map<std::string, Build> indexing_cases() {
  return {
      {"gather_nd", [](Values x) { return gather_nd(x[0], {x[1], x[2]}, 1); }},
      {"scatter_set_nd", [](Values x) { return scatter_set_nd(x[0], {x[1], x[2]}, x[3], 1); }},
      {"scatter_add_nd", [](Values x) { return scatter_add_nd(x[0], {x[1], x[2]}, x[3], 1); }},
      {"take_along_axis", [](Values x) { return take_along_axis(x[0], x[1], 1); }},
      {"dynamic_slice", [](Values x) { return dynamic_slice(x[0], at(x[1], 0), 2, 1); }},
      {"dynamic_update_slice",
       [](Values x) { return dynamic_update_slice(x[0], x[1], at(x[2], 0), 1); }},
      {"roll", [](Values x) { return roll(x[0], -4, 1); }},
      {"roll_computed", [](Values x) { return roll(x[0], at(x[1], 0)); }},
      {"diff", [](Values x) { return diff(x[0], 2); }},
      {"tile", [](Values x) { return tile(x[0], {2, 1, 2}); }},
      {"sort", [](Values x) { return sort(x[0], 0); }},
      {"argsort", [](Values x) { return argsort(x[0]); }},
  };
}

std::map<std::string, Build> algebra_cases() {
  return {
      {"outer", [](Values x) { return outer(x[0], x[1]); }},
      {"dot", [](Values x) { return dot(x[0], x[1]); }},
      {"cross", [](Values x) { return cross(x[0], x[1]); }},
      {"diag", [](Values x) { return diag(x[0]); }},
      {"diag_above", [](Values x) { return diag(x[0], 1); }},
      {"diag_below", [](Values x) { return diag(x[0], -2); }},
      {"trace", [](Values x) { return trace(x[0], 1); }},
      {"inv", [](Values x) { return inv(x[0]); }},
      {"pinv", [](Values x) { return pinv(x[0]); }},
      {"lstsq", [](Values x) { return lstsq(x[0], x[1]); }},
      {"eigvalsh", [](Values x) { return eigvalsh(x[0]); }},
      {"svdvals", [](Values x) { return svdvals(x[0]); }},
      {"eigh",
       [](Values x) {
         const auto [values, vectors] = eigh(x[0]);
         return all_elements({values, vectors});
       }},
      {"svd",
       [](Values x) {
         const auto [u, s, vt] = svd(x[0]);
         return all_elements({u, s, vt});
       }},
      {"qr",
       [](Values x) {
         const auto [q, r] = qr(x[0]);
         return all_elements({q, r});
       }},
  };
}

std::map<std::string, Build> complex_array_cases() {
  const auto first = [](Values x) { return Complex{x[0], x[1]}; };
  const auto second = [](Values x) { return Complex{x[2], x[3]}; };
  return {
      {"complex_matmul", [=](Values x) { return both_parts(matmul(first(x), second(x))); }},
      {"complex_solve", [=](Values x) { return both_parts(solve(first(x), second(x))); }},
      {"complex_inv", [=](Values x) { return both_parts(inv(first(x))); }},
      {"complex_shapes",
       [=](Values x) {
         const Complex tall = conj_transpose(first(x));
         const Complex rows = stack({at(tall, 0), mean(tall, 0)});
         return both_parts(reshape(concatenate({rows, slice(tall, 1, kEnd)}), {-1}));
       }},
      {"fft", [=](Values x) { return both_parts(fft(first(x))); }},
      {"ifft", [=](Values x) { return both_parts(ifft(first(x), {.axis = 0, .length = 4})); }},
      {"rfft", [](Values x) { return both_parts(rfft(x[0], {.norm = FftNorm::kOrtho})); }},
      {"irfft", [=](Values x) { return irfft(first(x)); }},
      {"irfft_odd", [=](Values x) { return irfft(first(x), {.length = 5}); }},
      {"fftn", [=](Values x) { return both_parts(fftn(first(x), {.norm = FftNorm::kForward})); }},
      {"rfftn", [](Values x) { return both_parts(rfftn(x[0], {.axes = {1, 0}})); }},
  };
}

std::map<std::string, Build> polynomial_cases() {
  return {
      {"bessel_jn", [](Values x) { return bessel_jn(-3, x[0]); }},
      {"legendre", [](Values x) { return legendre(5, x[0]); }},
      // The scale keeps the derivatives of order one, for finite differences.
      {"legendre_high", [](Values x) { return legendre(20, x[0] / 8); }},
      {"assoc_legendre", [](Values x) { return assoc_legendre(3, 1, x[0]); }},
      {"assoc_legendre_negative", [](Values x) { return assoc_legendre(18, -2, x[0] / 8); }},
  };
}

}  // namespace

std::map<std::string, Build> scientific_cases() {
  std::map<std::string, Build> cases;
  for (const auto group : {indexing_cases, algebra_cases, complex_array_cases, polynomial_cases})
    cases.merge(group());
  return cases;
}

}  // namespace stitch::test
