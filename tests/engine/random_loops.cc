#include "tests/engine/random_loops.h"

#include <algorithm>
#include <utility>

namespace stitch::test {
namespace {

constexpr int kMostNesting = 2;

// Around the sizes at which arrays leave the registers, rows get loops, and parts are read in
// place.
const std::vector<Shape>& state_shapes() {
  static const std::vector<Shape> shapes = {
      {2},    {3},    {7},     {13},    {40},    {70},      {131},     {2100},     {2, 2},
      {4, 4}, {3, 5}, {6, 2},  {9, 13}, {40, 3}, {3, 70},   {17, 24},  {300, 3},   {47, 45},
      {8200}, {1, 9}, {70, 1}, {9, 41}, {70, 8}, {2, 3, 4}, {5, 3, 7}, {3, 9, 10}, {20, 2, 2}};
  return shapes;
}

}  // namespace

RandomLoops::RandomLoops(unsigned seed, bool is_unrolled)
    : random_(seed),
      is_unrolled_(is_unrolled),
      shape_(state_shapes()[pick(std::ssize(state_shapes()))]) {
  const Value start = graph.variable("", random_array(shape_));
  const Value field = graph.variable("", random_array(shape_));
  for (int i = 0; i < 3; ++i) scalars_.push_back(graph.variable("", random_array({})));
  Scope scope{{start * scalars_[0], field}, graph.variable("", Array::scalar<std::int64_t>(1))};
  // Some have a part outside all loops, and some nothing else.
  const int kind = pick(6);
  if (kind < 2) scope.arrays = body(random_(), {scope.arrays, scope.counter, kMostNesting}, 2);
  const Value last = kind == 0   ? scope.arrays[0]
                     : kind == 2 ? repeated(scope.arrays[0], scope)
                                 : scanned(scope.arrays[0], scope);
  const Value cost = sum(last * graph.constant(random_array(shape_)) + 0.1 * square(last));

  const Values parameters = {scalars_[0], scalars_[1], scalars_[2], start, field};
  const int order = pick(6);
  fetches = {last, cost};
  if (order > 0) fetches.push_back(gradient(cost, parameters));
  if (order == 3) fetches.push_back(hessian(cost, scalars_));
  if (order == 4) fetches.push_back(hessian_vector_product(cost, {start}, {field})[0]);
  if (order == 5) fetches.back() = jacobian(last, scalars_);
}

Array RandomLoops::random_array(const Shape& shape) {
  Array array = Array::uninitialized(shape);
  for (double& x : array.mutable_values<double>())
    x = std::uniform_real_distribution(-1.0, 1.0)(random_);
  return array;
}

// It may be negative.
Value RandomLoops::index_in(std::int64_t size, const Scope& scope) {
  const int factor = 1 + pick(5);
  return remainder(scope.counter * factor + pick(size), 2 * size) - size;
}

std::vector<Value> RandomLoops::body(unsigned seed, Scope scope, std::size_t count) {
  const std::mt19937 outer = std::exchange(random_, std::mt19937(seed));
  Value last = scope.arrays[0];
  for (int ops = 1 + pick(scope.depth < kMostNesting ? 6 : 4); ops > 0; --ops)
    last = scope.arrays.emplace_back(any_op(pick(4) > 0 ? last : any_array(scope), scope));
  // The further results may be old values, or the same one again.
  Values results = {last};
  while (results.size() < count) results.push_back(any_array(scope));
  random_ = outer;
  return results;
}

Value RandomLoops::any_op(const Value& a, const Scope& scope) {
  const Value b = any_array(scope);
  const int kind = pick(scope.depth < kMostNesting ? 24 : 20);
  if (kind < 5) return elementwise_op(a, b);
  if (kind < 10) return moving_op(a, b);
  if (kind < 15) return indexed_op(a, b, scope);
  if (kind < 17) return reducing_op(a, b);
  if (kind < 20) return matrix_op(a, b);
  if (kind == 23) return solved(a, b);
  return kind == 20 ? branch(a, scope) : kind == 21 ? repeated(a, scope) : scanned(a, scope);
}

Value RandomLoops::elementwise_op(const Value& a, const Value& b) {
  const Value scalar = scalars_[pick(3)];
  switch (pick(8)) {
    case 0:
      return a + 0.3 * b;
    case 1:
      return tanh(a * b + scalar);
    case 2:
      return sin(a) * scalar - b / (2 + square(a));
    case 3:
      return select(b > 0.137, sqrt(b) - 0.5, a);
    case 4:
      return atan(a) * exp(-square(b));
    case 5:
      return a * cast(cast(floor(stop_gradient(b) * 2.713 + 0.0131), DType::kFloat32) / 4,
                      DType::kFloat64);
    case 6:
      return 0.5 * a + 0.2 * erf(b) * cos(scalar);
    default:
      return 0.7 * a - scalar * b * 0.3;
  }
}

Value RandomLoops::moving_op(const Value& a, const Value& b) {
  const int axis = pick(shape_.rank());
  const std::int64_t size = shape_[axis];
  const int cut = pick(size);
  switch (pick(8)) {
    case 0:
      return 0.6 * roll(a, cut, axis) + 0.3 * b;
    case 1: {
      const Value padded = pad(a, 1, 2, axis, cut % 2 == 0 ? Operand(0) : Operand(scalars_[1]));
      return 0.4 * (slice(padded, 0, size, axis) + slice(padded, 3, kEnd, axis) * b);
    }
    case 2: {
      const int last = shape_.rank() - 1;
      const Value framed = pad(pad(a, 1, 1, 0), 1, 1, last);
      const auto shifted = [&](int by) {
        return slice(slice(framed, by, by + shape_[0] + (last == 0 ? 2 : 0), 0), 2 - by,
                     2 - by + shape_[last], last);
      };
      return 0.3 * (shifted(0) + shifted(1) * b + shifted(2));
    }
    case 3: {
      if (size > 9)
        return concatenate({slice(b, cut, kEnd, axis), sin(slice(a, 0, cut, axis))}, axis);
      Values parts;
      for (std::int64_t i = 0; i < size; ++i)
        parts.push_back(at(a, i, axis) * cos(at(b, (i + cut) % size, axis)));
      return stack(parts, axis);
    }
    case 4:
      return reshape(transpose(a), extents(a));
    case 5:
      return concatenate({slice(a, 0, kEnd, axis, 2), -slice(b, 1, kEnd, axis, 2)}, axis);
    case 6:
      return 0.8 * a + 0.1 * slice(b, cut, cut + 1, axis);
    default:
      return reshape(roll(flatten(a), 1 + cut), extents(a)) * cos(b);
  }
}

Value RandomLoops::indexed_op(const Value& a, const Value& b, const Scope& scope) {
  const int axis = pick(shape_.rank());
  const std::int64_t size = shape_[axis];
  const Value i = index_in(size, scope);
  const Value j = index_in(size, scope);
  const Value fixed = graph.constant(Array::copy<std::int64_t>({pick(size), -1, pick(size)}));
  const Value several = pick(2) == 0 ? fixed : stack({i, j, i});
  switch (pick(8)) {
    case 0:
      return scatter_add(a, i, 0.3 * sin(gather(a, j, axis)), axis);
    case 1:
      return scatter_set(a, i, gather(b, j, axis) * scalars_[2], axis);
    case 2:
      return scatter_add(a, several, 0.2 * gather(b, several, axis), axis);
    case 3:
      return scatter_set(a, several, cos(gather(a, fixed, axis)), axis);
    case 4:
      return gather(a, remainder(arange(graph, size) * 3 + i, size), axis) * 0.7 + 0.2 * b;
    case 5: {
      const Value flat = flatten(a);
      const Value k = index_in(shape_.element_count(), scope);
      return reshape(scatter_set(flat, k, tanh(gather(flat, i) + gather(flatten(b), k))),
                     extents(a));
    }
    case 6: {
      const std::int64_t length = (size + 1) / 2;
      const Value part = dynamic_slice(b, remainder(i, size - length + 1), length, axis);
      return dynamic_update_slice(a, sin(part), remainder(j, size - length + 1), axis);
    }
    default:
      return a * cos(expand_dims(gather(b, i, axis), axis));
  }
}

Value RandomLoops::reducing_op(const Value& a, const Value& b) {
  const int axis = pick(shape_.rank());
  const Axes axes = pick(3) == 0 ? Axes() : Axes(axis);
  switch (pick(9)) {
    case 0:
      return a - 0.5 * mean(a * b, axes, KeepDims::kYes);
    case 1:
      return a * tanh(0.1 * sum(b, axes, KeepDims::kYes));
    case 2:
      return 0.5 * (a + (axis % 2 == 0 ? max : min)(b, axes, KeepDims::kYes));
    case 3:
      return select(any(b > 0.913, axes, KeepDims::kYes), a, -0.5 * b);
    case 4:
      return tanh(0.2 * cumsum(a, axis));
    case 5:
      return 0.5 * (a + 0.1 * tanh(fft(Complex{a, b}).real));
    case 6:
      return 0.5 * (a + sort(b + 1e-3 * graph.constant(random_array(shape_)), axis));
    case 7:
      return a * (gammainc(2 + sin(scalars_[2]), 1.5 + tanh(b)) + 0.2 * bessel_j1(b));
    default:
      return a / sqrt(1 + mean(square(a), axes, KeepDims::kYes));
  }
}

Value RandomLoops::matrix_op(const Value& a, const Value& b) {
  const std::int64_t columns = shape_[shape_.rank() - 1];
  if (columns > 200) return a * tanh(0.01 * dot(a, b));
  const Value rows = reshape(a, {-1, columns});
  const Value others = reshape(b, {-1, columns});
  const double scale = 1.0 / static_cast<double>(shape_.element_count());
  const Value weights =
      graph.constant(random_array({columns, columns})) * scalars_[1] / std::sqrt(columns);
  const Value positive = matmul(transpose(others), others) * scale + eye(graph, columns);
  const auto like_a = [&](const Value& matrix) { return tanh(reshape(matrix, extents(a))); };
  switch (pick(columns <= 13 ? 9 : 5)) {
    case 0:
      return tanh(matmul(a, weights));
    case 1:
      return like_a(matmul(rows, transpose(weights)));
    case 2:
      return like_a(matmul(matmul(rows, transpose(others)), rows) * scale);
    case 3:
      return like_a(outer(matmul(rows, at(others, 0)), matmul(at(others, 0, 1), rows)) * scale +
                    rows);
    case 4:
      return like_a(matmul(rows, positive));
    case 5:
      return like_a(transpose(triangular_solve(cholesky(positive), transpose(rows))));
    case 6:
      return like_a(transpose(solve(roll(positive, 1), transpose(rows))));
    case 7:
      return a * cos(logdet(positive));
    default:
      return like_a(matmul(rows, inv(positive + 0.1 * weights)));
  }
}

// The twin has the solutions in closed form.
Value RandomLoops::solved(const Value& a, const Value& b) {
  if (shape_.element_count() <= 16 && pick(2) == 0) {
    return is_unrolled_ ? asinh(a)
                        : find_root([&](const Value& x) { return sinh(x) - a; }, tanh(b));
  }
  const Value diagonal = 2 + sin(b);
  return is_unrolled_ ? a / diagonal
                      : linear_solve([&](const Value& x) { return diagonal * x; }, a,
                                     {.method = LinearMethod::kConjugateGradients, .rtol = 1e-14});
}

Value RandomLoops::branch(const Value& a, const Scope& scope) {
  const unsigned seed = random_();
  const Value flag = remainder(scope.counter + pick(2), 2) == 0;
  const Scope inner{{a, any_array(scope)}, scope.counter, scope.depth + 1};
  const auto first = [&] { return body(seed, inner, 1)[0]; };
  const auto second = [&] { return seed % 2 == 0 ? a : body(seed + 1, inner, 1)[0]; };
  return is_unrolled_ ? select(flag, first(), second()) : cond(flag, first, second);
}

// From no trips to two.
Value RandomLoops::repeated(const Value& a, const Scope& scope) {
  const unsigned seed = random_();
  const Value count = remainder(scope.counter + pick(3), 3);
  const Value other = any_array(scope);
  const auto step = [&](const Value& state, const Value& trip) {
    return body(seed, {{state, other}, trip + scope.counter, scope.depth + 1}, 1)[0];
  };
  const Value none = 0 * count;
  if (!is_unrolled_) {
    return while_loop(
        {a, none}, [&](const Values& state) { return state[1] < count; },
        [&](const Values& state) { return Values{step(state[0], state[1]), state[1] + 1}; })[0];
  }
  Value state = a;
  for (int trip = 0; trip < 2; ++trip)
    state = select(trip < count, step(state, none + trip), state);
  return state;
}

Value RandomLoops::scanned(const Value& a, const Scope& scope) {
  const unsigned seed = random_();
  const int trips = scope.depth == 0 ? 3 : 2;
  const bool reverse = pick(3) == 0;
  const int uses = pick(4);
  Values state = {a};
  if (pick(2) == 0) state.push_back(any_array(scope));
  const Value other = any_array(scope);
  Values entries;
  for (int trip = 0; trip < trips; ++trip) entries.push_back(other * (0.3 * trip - 0.4));
  const auto step = [&](const Values& now, const Values& entry) {
    Scope inner{now, entry[0] + scope.counter, scope.depth + 1};
    inner.arrays.insert(inner.arrays.end(), {entry[1], other});
    Values results = body(seed, inner, now.size() + 1);
    const Value output = results.back();
    results.pop_back();
    return Scanned{results, {output}};
  };
  const Value numbers = arange(graph, trips);
  Scanned all;
  if (is_unrolled_) {
    Values outputs(trips);
    for (int i = 0; i < trips; ++i) {
      const int trip = reverse ? trips - 1 - i : i;
      const Scanned next = step(state, {at(numbers, trip), entries[trip]});
      state = next.state;
      outputs[trip] = next.outputs[0];
    }
    all = {state, {stack(outputs)}};
  } else {
    all = scan(state, {numbers, stack(entries)}, step, {.reverse = reverse});
  }
  const Value from_outputs = mean(all.outputs[0], 0);
  if (uses == 0) return from_outputs + 0.1 * a;
  return uses == 1 ? 0.5 * (all.state[0] + all.state.back()) - 0.3 * from_outputs : all.state[0];
}

}  // namespace stitch::test
