#include "tests/executor/random_graph.h"

// The ops of a random graph that index, sort, decompose or transform arrays.

namespace stitch::test {

Value RandomGraph::scientific_op(const Value& a) {
  const Value row = flatten(a);
  const Value& vector = variables[2];
  const auto like_a = [&](const Value& flat) { return reshape(flat, extents(a)); };
  const auto indices = [&](const std::vector<std::int64_t>& list) {
    return graph.constant(Array::copy(list));
  };
  // `row` may be empty, which this never is.
  const Value longer = concatenate({vector, row});
  const auto shortened = [&](const Value& x) { return like_a(slice(x, 3, kEnd)); };
  // Its eigenvalues and singular values stay near 1, 2 and 3, and its vectors near the axes.
  const Value spread = diag(graph.constant(Array::copy({1.0, 2.0, 3.0}))) +
                       0.1 * sin(outer(vector, roll(vector, 1)) + mean(longer));
  const Value tall = concatenate({spread, 0.1 * expand_dims(vector, 0)});
  const Value either = pick(2) == 0 ? tall : transpose(tall);
  const Value unit = 0.5 + 0.3 * sin(a);
  switch (pick(is_smooth_ ? 13 : 15)) {
    case 0:
      return shortened(scatter_set(longer, indices({-1, pick(3), -1}), sin(vector)));
    case 1: {
      const Value start = size(row, 0) * pick(2);
      return shortened(dynamic_update_slice(longer, cos(dynamic_slice(longer, 1, 2)), start));
    }
    case 2:
      return gather_nd(scatter_set_nd(spread, {indices({0, 2}), indices({1})}, variables[0]),
                       {indices({0, 1, -1}), indices({1, pick(3), 0})}) /
             3;
    case 3:
      return like_a(diff(slice(roll(longer, pick(5) - 2), 2, kEnd))) / 2;
    case 4:
      return cross(vector, dot(spread, slice(tile(vector, {2}), 1, 4))) / trace(spread);
    case 5: {
      const auto [levels, vectors] = eigh(spread);
      return matmul(vectors, log(levels)) * at(eigvalsh(spread), 0);
    }
    case 6: {
      const auto [u, s, vt] = svd(either);
      return sum(u, 0) * sum(vt, 1) * log(s + svdvals(either)) / 2;
    }
    case 7: {
      const auto [q, r] = qr(either);
      return sum(q, 0) * sum(r, 1) / 3;
    }
    case 8:
      return dot(inv(spread), lstsq(tall, pad(vector, 0, 1))) + sum(pinv(tall), 1) / 2;
    case 9:
      return shortened(irfft(rfft(longer) * polar(1, variables[0]), {.length = size(longer, 0)}));
    case 10: {
      const Complex spectrum = fft({longer, square(longer)}, {.norm = FftNorm::kOrtho});
      return shortened(ifft(conj(spectrum), {.norm = FftNorm::kOrtho}).imag);
    }
    case 11: {
      const Complex matrix{spread, 0.1 * outer(vector, vector)};
      return matmul(conj_transpose(matrix), solve(matrix, Complex{vector, variables[1]})).imag;
    }
    case 12:
      return betainc(1 + unit, 2 + sin(variables[0]), unit) * bessel_jn(2, a) +
             legendre(pick(2) == 0 ? 3 : 18, unit / 4) * assoc_legendre(2, 1, unit) / 2;
    // Equal elements could come in either order, so a ramp parts them.
    case 13:
      return like_a(sort(row + 0.0137 * sin(cast(arange(graph, size(row, 0)), DType::kFloat64))));
    default:
      return gather(vector, argsort(sin(7.13 * vector)));
  }
}

}  // namespace stitch::test
