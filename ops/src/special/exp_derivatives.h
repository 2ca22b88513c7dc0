#pragma once

namespace stitch::detail {

/// The derivative of exp(L(a, b)), `in_a` times in a and `in_b` times in b, divided by exp(L). At
/// least one order is positive. `of_log(i, j)` gives that derivative of L, as a number or a Value.
template <class OfLog>
auto relative_derivative(int in_a, int in_b, const OfLog& of_log) -> decltype(of_log(0, 0)) {
  // One derivative gives L' exp(L), and Leibniz's rule takes the others.
  const int first_a = in_a > 0 ? 1 : 0;
  const int rest_a = in_a - first_a;
  const int rest_b = in_b - (1 - first_a);
  auto total = of_log(in_a, in_b);
  for (int i = 0, ways_a = 1; i <= rest_a; ways_a = ways_a * (rest_a - i) / (i + 1), ++i) {
    for (int j = 0, ways_b = 1; j <= rest_b; ways_b = ways_b * (rest_b - j) / (j + 1), ++j) {
      if (i + j == 0) continue;
      total += ways_a * ways_b * of_log(in_a - i, in_b - j) * relative_derivative(i, j, of_log);
    }
  }
  return total;
}

}  // namespace stitch::detail
