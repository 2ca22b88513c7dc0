#include <cmath>
#include <numeric>

#include "tests/sparse/random_model.h"

// The steps of a random model. Thresholds are irregular numbers, on which no value lands exactly.

namespace stitch::test {
namespace {

/// Keeps a sum along an axis of this length of order one.
double damping(std::int64_t length) {
  return length == kDynamic ? 0.1 : 1 / std::pow(static_cast<double>(length + 1), 0.75);
}

/// `a` with at least one axis, the last of which is static and not empty.
Value with_columns(const Value& a) {
  const int rank = a.shape().rank();
  return rank > 0 && a.shape()[rank - 1] > 0 ? a : stack({a, sin(a)}, -1);
}

}  // namespace

Value RandomModel::smooth_step(const Value& a) {
  const Value b = partner(a);
  switch (pick(12)) {
    case 0:
    case 1:
      return 0.6 * a - 0.3 * b;
    case 2:
      return a / (2 + square(b));
    case 3:
      return sin(a + 0.3);
    case 4:
      return exp(-0.5 * a * a);
    case 5:
      return log(1.5 + sin(a)) * b;
    case 6:
      return pow(2 + cos(a), tanh(b)) - 1;
    case 7:
      return a * any_scalar() + 0.2;
    case 8:
      return expand_dims(a, -1) * drawn_from(any_value(), {2 + pick(3)});
    case 9: {
      // Each element comes to depend on many parameters.
      Value many = a;
      for (std::int64_t i = 3 + pick(20); i > 0; --i) {
        many += 0.1 * (i % 3 == 0 ? sin(a * any_scalar()) : any_scalar());
      }
      return 0.5 * many;
    }
    default:
      return a * b;
  }
}

Value RandomModel::rough_step(const Value& a) {
  const Value b = partner(a);
  const Value moving_zero = a - stop_gradient(a);
  switch (pick(10)) {
    case 0:
      return select(a > 0.137, sqrt(a), b);
    case 1:
      return select(b < -0.171, 0.5 * log(-b) * a, 0);
    case 2:
      return maximum(a, 0.377 * b + 0.01);
    case 3:
      return stop_gradient(a) * b + abs(a + 0.0173);
    case 4:
      return square(abs(moving_zero)) + b;
    case 5:
      return square(sqrt(square(moving_zero) + square(b - stop_gradient(b)))) + a;
    case 6:
      return at(log(stack({1 + square(a), -1 - square(a)})), 0) * b;
    case 7:
      return sum(sqrt(pad(expand_dims(1 + square(a), 0), 1, 1)), 0) - 1;
    case 8:
      // The dead side is a sum of NaNs, and a curved op follows it.
      return select(any_scalar() < 1e3, a * b, sin(sum(sqrt(a - 1e3))));
    default: {
      const Value data = event_axis(a) == a.shape().rank() - 1 ? events_ : constant({});
      return select(data > 0.219, sin(a * sqrt(data)), a);
    }
  }
}

Value RandomModel::reshaping_step(const Value& a) {
  const int rank = a.shape().rank();
  const std::int64_t kind = pick(6);
  if (kind < 2) {
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int i = rank - 1; i > 0; --i) std::swap(order[i], order[pick(i + 1)]);
    return sin(transpose(a, order));
  }
  const int axis = static_cast<int>(pick(rank + 1));
  if (kind == 2) {
    Extents shape = extents(a);
    shape.insert(shape.begin() + axis, pick(4) + (pick(8) > 0 ? 1 : 0));
    return broadcast_to(expand_dims(a, axis), shape);
  }
  if (kind == 3) {
    const Value both = a * partner(a);
    return stack({broadcast_to(a, extents(both)), both}, axis);
  }
  if (event_axis(a) >= 0) return reshape(sin(flatten(a)), extents(a));
  const std::int64_t divisor = std::gcd(static_count(a), 1 + pick(12));
  return kind == 4 ? flatten(a) : reshape(a, {static_count(a) / divisor, divisor});
}

Value RandomModel::slicing_step(const Value& a) {
  if (a.shape().is_scalar()) return stack({a, any_scalar(), sin(a)});
  const int axis = static_cast<int>(pick(a.shape().rank()));
  const std::int64_t length = a.shape()[axis];
  if (length == kDynamic) {
    const Value shifted = slice(pad(a, 1, 0, axis, 0.5), 0, -1, axis);
    return a * reshape(shifted, extents(a));
  }
  switch (length == 0 ? 0 : pick(9)) {
    case 0:
      return pad(a, pick(3), 1, axis, any_scalar());
    case 1:
      return pad(a, pick(3), pick(3), axis, 0.5);
    case 2:
      return slice(a, pick(length / 2 + 1), kEnd, axis, 1 + pick(3));
    case 3:
      return at(a, pick(2 * length) - length, axis);
    case 4:
      return concatenate({square(a), slice(a, pick(2), pick(3), axis), a}, axis);
    case 5:
      return concatenate({drawn_from(a, {pick(5)}), drawn_from(any_value(), {20})});
    case 6:
      return slice(a, 0, kEnd, axis, 2) + sum(sin(slice(a, 1, 1, axis)), axis, KeepDims::kYes);
    default:
      return slice(a, 1, kEnd, axis) - 0.5 * square(slice(a, 0, -1, axis));
  }
}

Value RandomModel::indexing_step(const Value& a) {
  const Value x = a.shape().is_scalar() ? with_columns(a) : a;
  const int axis = static_cast<int>(pick(x.shape().rank()));
  const std::int64_t length = x.shape()[axis];
  if (length == 0) return sum(x, axis) + any_scalar();
  if (length == kDynamic && pick(4) == 0) {
    return x * gather(x, remainder(event_numbers_, size(x, axis)), axis);
  }
  if (length == kDynamic || pick(4) == 0) {
    // Sums by group.
    const std::int64_t groups = 1 + pick(25);
    Extents shape = extents(x);
    shape[axis] = groups;
    const Value labels = length == kDynamic || length == 7 ? fed_indices(length != 7, groups)
                                                           : constant_indices({length}, groups);
    const Value start = pick(2) == 0 ? graph.constant(0.0) : any_scalar();
    return 0.3 * scatter_add(broadcast_to(start, shape), labels, x, axis);
  }
  const std::vector<Shape> shapes = {{}, {0}, {2}, {length}, {2 * length}, {5, 2}};
  const std::int64_t kind = pick(4);
  const Value indices = kind < 2 ? constant_indices(dice_.one_of(shapes), length)
                                 : fed_indices(kind == 2 && event_axis(x) < 0, length);
  Value taken = gather(x, indices, axis);
  if (pick(3) > 0) return taken;
  return 0.5 * scatter_add(x, indices, 0.3 * (pick(3) == 0 ? any_scalar() : sin(taken)), axis);
}

Value RandomModel::event_step(const Value& a) {
  if (event_axis(a) >= 0) {
    Value data = events_;
    for (int axis = event_axis(a) + 1; axis < a.shape().rank(); ++axis) data = expand_dims(data, 1);
    return sin(a - data);
  }
  switch (pick(3)) {
    case 0:
      return expand_dims(a, -1) * events_;
    case 1:
      return 0.5 * matmul(features_, drawn_from(a, {3}));
    default: {
      const Value effects = flatten(with_columns(a));
      if (static_count(effects) == 0) return events_ + sum(effects);
      const Value first = gather(effects, fed_indices(true, static_count(effects)));
      return first * events_ - 0.7 * gather(effects, fed_indices(true, static_count(effects)));
    }
  }
}

Value RandomModel::sum_step(const Value& a) {
  std::vector<int> axes;
  double scale = 1;
  const std::int64_t surely = pick(std::max(a.shape().rank(), 1));
  for (int axis = 0; axis < a.shape().rank(); ++axis) {
    if (axis != surely && pick(3) > 0) continue;
    axes.push_back(axis);
    scale *= damping(a.shape()[axis]);
  }
  if (pick(3) == 0) return a / (1 + scale * sum(square(a), axes, KeepDims::kYes));
  return scale * sum(a, axes, pick(3) == 0 ? KeepDims::kYes : KeepDims::kNo);
}

Value RandomModel::product_step(const Value& a) {
  const Value x = with_columns(a);
  const int rank = x.shape().rank();
  const std::int64_t length = x.shape()[rank - 1];
  const Shape shape = pick(3) == 0 ? Shape{length} : Shape{length, 1 + pick(5)};
  switch (pick(rank == 2 || rank == 3 ? 6 : 3)) {
    case 0:
      return damping(length) * matmul(x, constant(shape));
    case 1:
      return damping(length) * matmul(x, drawn_from(any_value(), shape));
    case 2:
      return 0.3 * matmul(constant({1 + pick(40), 9}), drawn_from(a, {9}));
    case 3:
      return damping(length) * einsum("...i,...i->...", {x, cos(x)});
    default: {
      const Value few = slice(x, 0, 6, -1);
      const Value turned = rank == 2 ? transpose(few) : transpose(few, {0, 2, 1});
      return damping(x.shape()[rank - 2]) * matmul(turned, sin(few));
    }
  }
}

Value RandomModel::sparse_step(const Value& a) {
  const bool is_whole = event_axis(a) < 0 && static_count(a) > 0;
  const Value vector = is_whole ? flatten(a) : drawn_from(a, {8});
  const std::int64_t height = 1 + pick(30);
  const std::int64_t width = static_count(vector);
  SparseValue matrix{.shape = {height, width}};
  Value rows;
  Value columns;
  if (pick(3) == 0) {
    rows = remainder(event_numbers_, height);
    columns = remainder(floor_divide(event_numbers_, 31), width);
    matrix.computed = {rows, columns, graph.constant(Array::copy({height, width}))};
    matrix.values = pick(2) == 0 ? events_ : sin(events_ * any_scalar());
  } else {
    const std::int64_t count = pick(3 * height);
    for (std::int64_t k = 0; k < count; ++k) {
      matrix.rows.push_back(pick(height));
      matrix.columns.push_back(pick(width));
    }
    rows = graph.constant(Array::copy(matrix.rows));
    columns = graph.constant(Array::copy(matrix.columns));
    matrix.values = pick(2) == 0 ? constant({count}) : drawn_from(any_value(), {count});
  }
  if (!is_plain_) return 0.4 * matmul(matrix, vector);
  const Value zeros = graph.constant(Array::zeros({height}));
  return 0.4 * scatter_add(zeros, rows, matrix.values * gather(vector, columns));
}

// The log density of each event, with a component for each scalar or for each element of an array.
Value RandomModel::mixture_step(const Value& a) {
  if (scalars_.size() > 3 && pick(4) > 0) {
    Value density = 0.1 + square(drawn_from(a, {}));
    for (std::size_t k = 0; k + 1 < scalars_.size(); k += 2) {
      density += exp(scalars_[k] - square(events_ - scalars_[k + 1]));
    }
    return log(density / static_cast<double>(scalars_.size()));
  }
  const std::int64_t count = 2 + pick(28);
  const Value shares = exp(sin(drawn_from(any_value(), {count})));
  const Value peaks = exp(-square(expand_dims(events_, 1) - sin(drawn_from(a, {count}))));
  return log(pick(2) == 0 ? sum(shares * peaks, 1) : matmul(peaks, shares)) - log(sum(shares));
}

Value RandomModel::opaque_step(const Value& a) {
  const Value x = with_columns(a);
  const int axis = static_cast<int>(pick(x.shape().rank()));
  const auto positive = [&] {
    const Value root = sin(drawn_from(a, {3, 4}));
    return 0.3 * matmul(root, transpose(root)) + eye(graph, 3);
  };
  switch (pick(7)) {
    case 0:
      return damping(x.shape()[axis]) * cumsum(x, axis);
    case 1:
      return tanh(max(x, axis));
    case 2:
      return prod(1 + 0.2 * sin(slice(x, 0, 5, -1)), -1) - 1;
    case 3:
      return 0.3 * logsumexp(x, -1);
    case 4:
      return solve(positive(), drawn_from(any_value(), {3}));
    case 5:
      return cholesky(positive());
    default:
      return a * tanh(logdet(positive()));
  }
}

Value RandomModel::control_step(const Value& a) {
  const Value rate = any_scalar();
  const auto advance = [&](const Value& state) { return tanh(state * rate + a); };
  switch (pick(7)) {
    case 0:
      return cond(rate > 0.137, [&] { return advance(a); }, [&] { return cos(a); });
    case 1: {
      const auto body = [&](const Values& state, const Values& entries) {
        return Scanned{{tanh(state[0] * rate + entries[0])}, {state[0]}};
      };
      const Value sequence = drawn_from(a, {pick(6), 2});
      return scan({constant({2})}, {sequence}, body, {.reverse = pick(2) == 0}).outputs[0];
    }
    case 2:
      return checkpoint({a}, [&](const Values& inputs) { return Values{advance(inputs[0])}; })[0];
    case 3:
      return custom_jvp(tanh(a), {a}, [](const Value& result, const Values& tangents) {
        return tangents[0] * (1 - square(result));
      });
    case 4:
      return custom_vjp(sin(a), {a}, [&](const Value&, const Value& cotangent) {
        return Values{cotangent * cos(a)};
      });
    default:
      return is_plain_ ? sin(a) : cached(sin(a), [key = key] { return Key(*key); });
  }
}

}  // namespace stitch::test
