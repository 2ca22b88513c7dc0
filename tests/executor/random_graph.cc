#include "tests/executor/random_graph.h"

namespace stitch::test {
namespace {

// All dynamic sizes here are the number of events.
bool broadcasts(const Shape& a, const Shape& b) {
  std::int64_t fixed = 1;
  int dynamic_axes = 0;
  for (int back = 1; back <= std::max(a.rank(), b.rank()); ++back) {
    const std::int64_t x = back <= a.rank() ? a[a.rank() - back] : 1;
    const std::int64_t y = back <= b.rank() ? b[b.rank() - back] : 1;
    if (x != y && x != 1 && y != 1) return false;
    const std::int64_t size = x == 1 ? y : x;
    size == kDynamic ? ++dynamic_axes : fixed *= size;
  }
  return dynamic_axes <= 1 && fixed <= 200;
}

}  // namespace

RandomGraph::RandomGraph(unsigned seed, int op_count, bool smooth, bool pins)
    : random_(seed), is_smooth_(smooth) {
  for (const Shape& shape :
       {Shape{kDynamic}, Shape{kDynamic}, Shape{kDynamic, 3}, Shape{19}, Shape{}}) {
    placeholders.push_back(graph.placeholder("", shape));
  }
  for (const Shape& shape : {Shape{}, Shape{}, Shape{3}}) {
    variables.push_back(graph.variable("", random_array(shape, 0)));
  }
  values = placeholders;
  values.push_back(graph.constant(random_array({2, 19}, 0)));
  values.insert(values.end(), variables.begin(), variables.end());

  for (int i = 0; i < op_count; ++i) {
    const Value a = any_value();
    // Half of the graphs keep to the ops that fuse, which makes their loops long.
    const int kind = pick(seed % 2 == 0 ? 10 : 17);
    if (pins && pick(12) == 0) {
      values.push_back(cached(a, [key = key] { return Key(*key); }));
    } else if (kind >= 15) {
      values.push_back(scientific_op(a));
    } else if (kind >= 10) {
      values.push_back(kind < 12 ? special_op(a) : kind < 14 ? array_op(a) : control_op(a));
    } else if (kind < 2) {
      values.push_back(layout_op(a));
    } else if (kind < 3) {
      values.push_back(reduction_op(a));
    } else {
      values.push_back(kind < 5 && !smooth ? rough_op(a) : smooth_op(a));
    }
  }
  cost = sum(sin(values.back()));
  for (int i = 0; i < 4; ++i) cost += sum(any_value() * variables[pick(2)]);
}

Array RandomGraph::random_array(const Shape& shape, std::int64_t events) {
  std::vector<std::int64_t> sizes(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis)
    sizes[axis] = shape[axis] == kDynamic ? events : shape[axis];
  Array array = Array::uninitialized(Shape(sizes));
  for (double& x : array.mutable_values<double>())
    x = std::uniform_real_distribution(-1.0, 1.0)(random_);
  return array;
}

std::vector<Feed> RandomGraph::random_feeds(std::int64_t events) {
  std::vector<Feed> feeds;
  feeds.reserve(placeholders.size());
  for (const Value& input : placeholders)
    feeds.emplace_back(input, random_array(input.shape(), events));
  return feeds;
}

Value RandomGraph::partner(const Value& a) {
  for (;;) {
    Value b = values[pick(static_cast<int>(values.size()))];
    if (broadcasts(a.shape(), b.shape())) return b;
  }
}

Value RandomGraph::smooth_op(const Value& a) {
  const Value b = partner(a);
  switch (pick(14)) {
    case 0:
      return 0.5 * (a + b);
    case 1:
      return (a - b) / 2;
    case 2:
      return a / (2 + square(b));
    case 3:
      return exp(-square(a));
    case 4:
      return log(1.5 + sin(a));
    case 5:
      return sqrt(1 + square(a)) - 1;
    case 6:
      return erf(a) * cos(b);
    case 7:
      return log1p(square(a)) * tanh(b);
    case 8:
      return pow(1 + square(a), -pick(3)) * b;
    case 9:
      return pow(2 + cos(a), tanh(b)) - 1;
    case 10:
      return log(exp(a)) * -1;
    case 11:
      return 0.5 * (a + ones_like(b));
    default:
      return tanh(a * b);
  }
}

// Thresholds are irregular numbers, on which no value lands exactly.
Value RandomGraph::rough_op(const Value& a) {
  const Value b = partner(a);
  switch (pick(9)) {
    case 0:
      return select(a > 0.137, sqrt(a), b);
    case 1:
      return select(a < 0.291 && !(b < -0.313), -b, log(2 + square(a)));
    case 2:
      return maximum(a, 0.377 * b + 0.01);
    case 3:
      return minimum(abs(a + 0.0173), 0.411);
    case 4:
      return cast(cast(a * 2.713 + 0.0131, DType::kInt64) * 3 - 1, DType::kFloat64) / 7 * b;
    case 5:
      return stop_gradient(a) * b;
    case 6:
      return select(any(a > 0.713) || all(b < 0.559), a, 0);
    case 7:
      return sign(a - 0.0317) * floor(b * 1.317 + 0.0219) / 3;
    default:
      return select(b > 0.219, select(b > 0.219, a, 1), select(a < -0.171, log(-a), 0));
  }
}

Value RandomGraph::layout_op(const Value& a) {
  const int rank = a.shape().rank();
  if (rank == 0) return pick(2) != 0 ? stack({a, sum(variables[2]), -a}) : broadcast_to(a, {3});
  const int axis = pick(rank);
  const std::int64_t length = a.shape()[axis];
  const int kind = pick(9);
  if (kind == 0) return transpose(a);
  if (kind == 1 && rank < 3) return expand_dims(a, pick(rank + 1));
  if (kind == 2) return reshape(flatten(a), extents(a));
  if (length == kDynamic) {
    const Value position = arange(graph, size(a, axis));
    if (kind < 6) return gather(a, -1 - position, axis);
    return kind < 8 ? gather(concatenate({a, -a}, axis), 2 * position, axis)
                    : sum(slice(a, 1, kEnd, axis, 2)) / 50 * a;
  }
  const Value indices =
      graph.constant(Array::copy<std::int64_t>({pick(static_cast<int>(length)), -1, 0}));
  switch (kind) {
    case 3:
      return slice(a, pick(static_cast<int>(length)), kEnd, axis, 1 + pick(2));
    case 4:
      return slice(concatenate({a, square(a)}, axis), 1, length + 1, axis);
    case 5:
      return length > 1 ? gather(a, indices, axis) : squeeze(a, axis);
    case 6:
      return 0.5 * scatter_add(a, indices, variables[0], axis);
    default:
      return at(a, pick(static_cast<int>(length)), axis);
  }
}

Value RandomGraph::reduction_op(const Value& a) {
  const Axes axes = a.shape().is_scalar() || pick(3) == 0 ? Axes() : Axes(pick(a.shape().rank()));
  const KeepDims keep = pick(3) == 0 ? KeepDims::kYes : KeepDims::kNo;
  const int kind = pick(is_smooth_ ? 2 : 4);
  if (kind < 2) return tanh(0.1 * sum(a, axes, keep));
  return tanh(kind == 2 ? max(a, axes, keep) : min(a, axes, keep));
}

}  // namespace stitch::test
