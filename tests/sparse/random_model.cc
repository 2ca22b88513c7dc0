#include "tests/sparse/random_model.h"

#include <algorithm>

namespace stitch::test {
namespace {

constexpr std::int64_t kMostElements = 500;
constexpr std::int64_t kMostPerEvent = 30;
constexpr int kHighestRank = 4;

bool is_small_enough(const Value& x) {
  return x.shape().rank() <= kHighestRank &&
         static_count(x) <= (event_axis(x) < 0 ? kMostElements : kMostPerEvent);
}

int longest_static_axis(const Shape& shape) {
  int longest = 0;
  for (int axis = 1; axis < shape.rank(); ++axis) {
    if (shape[axis] > shape[longest]) longest = axis;
  }
  return longest;
}

bool broadcast_together(const Shape& a, const Shape& b) {
  int dynamic_axes = 0;
  for (int back = 1; back <= std::max(a.rank(), b.rank()); ++back) {
    const std::int64_t x = back <= a.rank() ? a[a.rank() - back] : 1;
    const std::int64_t y = back <= b.rank() ? b[b.rank() - back] : 1;
    if (x != y && x != 1 && y != 1) return false;
    dynamic_axes += x == kDynamic || y == kDynamic ? 1 : 0;
  }
  return dynamic_axes <= 1;
}

}  // namespace

int event_axis(const Value& x) {
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if (x.shape()[axis] == kDynamic) return axis;
  }
  return -1;
}

std::int64_t static_count(const Value& x) {
  std::int64_t count = 1;
  for (int axis = 0; axis < x.shape().rank(); ++axis) count *= std::abs(x.shape()[axis]);
  return count;
}

Array Dice::reals(const Shape& shape, std::int64_t events) {
  std::vector<std::int64_t> sizes(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    sizes[axis] = shape[axis] == kDynamic ? events : shape[axis];
  }
  Array array = Array::uninitialized(Shape(sizes));
  for (double& x : array.mutable_values<double>()) x = static_cast<double>(engine_()) / 0x1p31 - 1;
  return array;
}

Array Dice::integers(const Shape& shape, std::int64_t low, std::int64_t high) {
  Array array = Array::uninitialized(shape, DType::kInt64);
  for (std::int64_t& x : array.mutable_values<std::int64_t>()) x = low + pick(high - low);
  return array;
}

RandomModel::RandomModel(unsigned seed, std::set<int> skipped)
    : is_transparent(seed % 3 == 0),
      seed_(seed),
      skipped_(std::move(skipped)),
      dice_({seed}),
      events_(graph.placeholder("events", {kDynamic})),
      features_(graph.placeholder("features", {kDynamic, 3})),
      event_numbers_(graph.placeholder("event_numbers", events_.shape(), DType::kInt64)),
      few_numbers_(graph.placeholder("few_numbers", {7}, DType::kInt64)) {
  step_count = static_cast<int>(pick(5) == 0 ? 10 + pick(12) : 2 + pick(8));
  add_parameters();
}

// The engine builds derivatives in other ways for few parameters, many scalars and large arrays.
void RandomModel::add_parameters() {
  const auto add = [&](const Shape& shape) {
    const std::string name = "p" + std::to_string(parameters.size());
    parameters.push_back(graph.variable(name, dice_.reals(shape)));
  };
  const std::int64_t kind = pick(20);
  const std::int64_t scalars = kind == 0 ? 65 + pick(10) : kind < 5 ? 17 + pick(10) : pick(4);
  const std::int64_t arrays = kind < 7 ? pick(2) : 1 + pick(3);
  const std::vector<Shape> shapes = {{1},    {2},     {3},    {7},       {20},   {33}, {20},
                                     {4, 3}, {12, 3}, {5, 5}, {2, 3, 4}, {9, 1}, {0}};
  for (std::int64_t i = 0; i < scalars + arrays; ++i) {
    add(i < scalars ? Shape() : dice_.one_of(shapes));
  }
  if (kind >= 17) add(pick(2) == 0 ? Shape{100 + pick(200)} : Shape{30 + pick(40), 3});
  if (parameters.empty()) add({});
  if (pick(10) == 0) parameters.push_back(graph.placeholder("per_event", events_.shape()));
  std::ranges::rotate(parameters, parameters.begin() + pick(std::ssize(parameters)));
}

std::vector<Feed> RandomModel::random_data(Dice& dice, std::int64_t events) const {
  std::vector<Feed> data = {{events_, dice.reals({events})},
                            {features_, dice.reals({events, 3})},
                            {event_numbers_, dice.integers({events}, 0, 1 << 20)},
                            {few_numbers_, dice.integers({7}, 0, 1 << 20)}};
  for (const Value& parameter : parameters) {
    if (event_axis(parameter) >= 0) data.emplace_back(parameter, dice.reals({events}));
  }
  return data;
}

RandomModel::Built RandomModel::build(const Values& leaves, bool is_plain) {
  is_plain_ = is_plain;
  values_ = leaves;
  scalars_.clear();
  std::ranges::copy_if(leaves, std::back_inserter(scalars_),
                       [](const Value& leaf) { return leaf.shape().is_scalar(); });
  if (scalars_.size() > 3) values_.push_back(stack(scalars_));
  // The largest comes last, where the first step is likely to take it.
  values_.push_back(*std::ranges::max_element(values_, {}, static_count));

  // Each step has its own dice, so that skipping one leaves the others much as they were.
  for (int i = 0; i < step_count; ++i) {
    dice_ = Dice({seed_, 1U, static_cast<unsigned>(i)});
    const Value a = pick(4) == 0 ? any_value() : values_.back();
    Value result = skipped_.contains(i) ? a : step(a);
    while (!is_small_enough(result)) {
      const int axis = longest_static_axis(result.shape());
      result = result.shape().rank() > kHighestRank ? 0.2 * sum(result, axis)
                                                    : slice(result, 0, kEnd, axis, 2 + pick(2));
    }
    values_.push_back(result);
  }
  dice_ = Dice({seed_, 2U});
  Built built{.parameters = leaves};
  finish(built);
  return built;
}

Value RandomModel::step(const Value& a) {
  const std::int64_t kind = pick(is_transparent ? 80 : 100);
  if (kind < 26) return smooth_step(a);
  if (kind < 34) return reshaping_step(a);
  if (kind < 44) return slicing_step(a);
  if (kind < 56) return indexing_step(a);
  if (kind < 61) return event_step(a);
  if (kind < 69) return sum_step(a);
  if (kind < 75) return product_step(a);
  if (kind < 78) return sparse_step(a);
  if (kind < 80) return mixture_step(a);
  if (kind < 91) return rough_step(a);
  return kind < 95 ? opaque_step(a) : control_step(a);
}

Value RandomModel::total(const Value& terms) {
  switch (pick(5)) {
    case 0:
      return sum(terms);
    case 1:
      return sum(square(terms)) / 2;
    case 2:
      return log(1 + sum(square(terms)));
    default:
      return sum(sin(terms + 0.4));
  }
}

void RandomModel::finish(Built& built) {
  built.outputs = {values_.back()};
  if (pick(2) == 0) built.outputs.push_back(any_value());
  if (pick(2) == 0) {
    built.weights = {1.5 + sin(built.outputs[0]), graph.constant(-0.7)};
    built.weights.resize(built.outputs.size());
  }
  built.cost = total(values_.back());
  for (std::int64_t more = pick(3); more > 0; --more) built.cost += total(any_value());

  // Only the results of steps may be fed, or be parameters that depend on others.
  const auto inner = [&] {
    const Value node = values_[values_.size() - 1 - pick(step_count)];
    const auto is_it = [&](const Value& parameter) { return parameter.is(node); };
    return std::ranges::any_of(built.parameters, is_it) ? Value() : node;
  };
  const Value fed = inner();
  const Value dependent = inner();
  if (pick(4) == 0 && !is_transparent) built.fed = fed;
  if (pick(6) == 0 && !dependent.empty() &&
      static_count(dependent) <= (event_axis(dependent) < 0 ? 60 : 2)) {
    const auto place = pick(2) == 0 ? built.parameters.begin() : built.parameters.end();
    built.parameters.insert(place, dependent);
  }
}

Value RandomModel::any_value() {
  const std::int64_t reach = std::min<std::int64_t>(std::ssize(values_), pick(2) == 0 ? 5 : 1000);
  return values_[values_.size() - 1 - pick(reach)];
}

Value RandomModel::any_scalar() {
  return scalars_.empty() ? drawn_from(any_value(), {}) : dice_.one_of(scalars_);
}

Value RandomModel::constant_indices(const Shape& shape, std::int64_t length) {
  return graph.constant(dice_.integers(shape, pick(2) == 0 ? 0 : -length, length));
}

Value RandomModel::fed_indices(bool per_event, std::int64_t length) {
  const Value numbers = floor_divide(per_event ? event_numbers_ : few_numbers_, 1 + pick(50));
  return remainder(numbers, 2 * length) - length;
}

Value RandomModel::drawn_from(const Value& x, const Shape& shape) {
  const Value whole = event_axis(x) < 0 ? x : 0.1 * sum(x, event_axis(x));
  if (static_count(whole) == 0) return sum(whole) + constant(shape);
  return gather(flatten(whole), constant_indices(shape, static_count(whole)));
}

Value RandomModel::partner(const Value& a) {
  Value b = any_value();
  if (broadcast_together(a.shape(), b.shape())) return b;
  std::vector<std::int64_t> sizes(a.shape().rank());
  for (int axis = 0; axis < a.shape().rank(); ++axis) {
    sizes[axis] = a.shape()[axis] == kDynamic || pick(4) == 0 ? 1 : a.shape()[axis];
  }
  return drawn_from(b, Shape(sizes));
}

}  // namespace stitch::test
