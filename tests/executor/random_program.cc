#include "tests/executor/random_program.h"

#include <utility>

namespace stitch::test {
namespace {

constexpr int kTrips = 2;
constexpr int kMaxDepth = 2;

bool stretches_to(const Shape& from, const Shape& to) {
  const int added = to.rank() - from.rank();
  for (int axis = 0; added >= 0 && axis < from.rank(); ++axis) {
    if (from[axis] != 1 && from[axis] != to[added + axis]) return false;
  }
  return added >= 0;
}

}  // namespace

RandomProgram::RandomProgram(unsigned seed, bool is_plain_twin)
    : RandomGraph(seed, 0, false), first_computed(values.size()), is_plain_twin_(is_plain_twin) {
  const int size_class = pick(1000);
  is_large = size_class < 20;
  const Value data = placeholders[pick(4) > 0 ? 0 : 2 + pick(2)];
  values.push_back(pick(2) == 0 ? data * variables[0] : data - variables[0]);
  add_ops(is_large ? 15 + pick(25) : size_class < 200 ? 5 + pick(6) : 2 + pick(2));
  cost = total_of(values.back());
  for (int i = 0; is_large && i < 3; ++i) cost += total_of(any_value());
  if (pick(2000) == 0) {
    add_many_parameters();
  } else {
    choose_fetches();
  }
}

void RandomProgram::add_ops(int count) {
  for (int i = 0; i < count; ++i) {
    const Value a = is_large && depth_ == 0 && pick(3) == 0 ? any_value() : values.back();
    values.push_back(any_op(a));
  }
}

Value RandomProgram::any_op(const Value& a) {
  const int kind = pick(is_large ? 55 : 100);
  if (kind < 8 && !has_arguments_) {
    return is_plain_twin_ ? 1 * a : cached(a, [key = key] { return Key(*key); });
  }
  if (kind >= 8 && kind < 12 && depth_ < kMaxDepth) return nested_op(a);
  if (kind == 12) {
    suits_many_events = false;
    return control_op(a);
  }
  // Under vmap, the condition of a compress may not vary.
  if (kind == 13 && !is_batched_) return array_op(a);
  if (kind == 14 || kind == 15) return special_op(a);
  if (kind >= 46 && kind < 49) return scientific_op(a);
  if (kind >= 16 && kind < 19) return reduction_op(a);
  if (kind >= 19 && kind < 26) return layout_op(a);
  if (kind >= 26 && kind < 36) return rough_op(a);
  return kind >= 36 && kind < 46 ? smooth_op(a) : arithmetic_op(a);
}

// These compile quickly, and meet the planner's algebraic rules.
Value RandomProgram::arithmetic_op(const Value& a) {
  const Value b = pick(3) == 0 ? variables[pick(2)] : partner(a);
  const auto narrow = [](const Value& x) { return cast(stop_gradient(x), DType::kFloat32); };
  switch (pick(14)) {
    case 0:
      return a + b;
    case 1:
      return b - a;
    case 2:
      return -a * b;
    case 3:
      return square(a);
    case 4:
      return b / (1 + a * a);
    case 5:
      return pow(a, 2 + pick(2));
    case 6:
      return select(b > 0.219, a, a * b);
    case 7:
      return abs(a + 0.0173) - b;
    case 8:
      return clip(a, -0.613, 0.411) * b;
    case 9:
      return (a + zeros_like(b)) / 1;
    case 10:
      return a * cast(narrow(a) * narrow(b), DType::kFloat64);
    case 11:
      return a * cast(b < 0.291, DType::kFloat64);
    default:
      return a * b;
  }
}

Value RandomProgram::body(unsigned seed, const Value& a) {
  const std::mt19937 outer = std::exchange(random_, std::mt19937(seed));
  const std::size_t known = values.size();
  ++depth_;
  values.push_back(a);
  add_ops(1 + pick(2));
  const Value last = values.back();
  --depth_;
  values.resize(known);
  random_ = outer;
  if (last.shape().is_scalar()) return a * last;
  return stretches_to(last.shape(), a.shape()) ? 0.5 * (a + last) : a * tanh(0.1 * sum(last));
}

Value RandomProgram::nested_op(const Value& a) {
  const unsigned seed = random_();
  const Value flag = (pick(3) == 0 ? sum(a) : variables[pick(2)]) > 0.137;
  const int kind = pick(10);
  if (kind < 4) {
    const auto first = [&] { return body(seed, a); };
    const auto second = [&] { return kind == 0 ? body(seed + 1, a) : -a; };
    return is_plain_twin_ ? select(flag, first(), second()) : cond(flag, first, second);
  }
  const auto step = [&](const Value& x) {
    const bool had_arguments = std::exchange(has_arguments_, true);
    const bool was_batched = std::exchange(is_batched_, is_batched_ || kind == 9);
    Value result = body(seed, x);
    has_arguments_ = had_arguments;
    is_batched_ = was_batched;
    return result;
  };
  const auto listed = [&](const Values& x) { return Values{step(x[0])}; };
  if (kind < 6) return repeated(a, select(flag, graph.constant(double{kTrips}), seed % 2), step);
  if (kind == 6) return scanned(a, step, seed % 2 == 0);
  if (kind == 9) {
    return is_plain_twin_ ? (step(a) + step(-a)) / 2
                          : sum(vmap({stack({a, -a})}, listed)[0], 0) / 2;
  }
  if (is_plain_twin_) return step(a);
  return kind == 7 ? checkpoint({a}, listed)[0] : Function(listed)({a})[0];
}

Value RandomProgram::repeated(const Value& a, const Value& count,
                              const std::function<Value(const Value&)>& step) {
  if (!is_plain_twin_) {
    return while_loop(
        {a, count}, [](const Values& state) { return state[1] > 0; },
        [&](const Values& state) { return Values{step(state[0]), state[1] - 1}; })[0];
  }
  Value state = a;
  for (int trip = 0; trip < kTrips; ++trip) state = select(trip < count, step(state), state);
  return state;
}

Value RandomProgram::scanned(const Value& a, const std::function<Value(const Value&)>& step,
                             bool reverse) {
  const Value entries = stack({variables[0], variables[1]});
  const auto advance = [&](const Values& state, const Values& entry) {
    return Scanned{{step(state[0]) * entry[0]}, {state[0]}};
  };
  if (!is_plain_twin_) {
    const Scanned result = scan({a}, {entries}, advance, {.reverse = reverse});
    return result.state[0] + at(result.outputs[0], 0);
  }
  const Value middle = advance({a}, {at(entries, reverse ? 1 : 0)}).state[0];
  return advance({middle}, {at(entries, reverse ? 0 : 1)}).state[0] + (reverse ? middle : a);
}

Value RandomProgram::total_of(const Value& terms) {
  const int kind = pick(20);
  if (kind == 0) return -sum(log(1 + square(terms)));
  return sum(kind < 6 ? terms * variables[1] : kind < 12 ? square(terms) : terms);
}

void RandomProgram::choose_fetches() {
  const Values scalars = {variables[0], variables[1]};
  const Values all(variables.begin(), variables.end());
  const Values& parameters = is_large || pick(10) == 0 ? all : scalars;
  const Value slopes = gradient(cost, parameters);
  const int kind = is_large ? 0 : pick(40);
  has_second_derivatives = kind < 30;
  fetches = {cost, slopes};
  if (kind < 20) {
    fetches.push_back(hessian(cost, parameters));
  } else if (kind < 23) {
    fetches.push_back(hessian_diagonal(cost, parameters));
  } else if (kind < 26) {
    fetches.push_back(stack(hessian_vector_product(cost, scalars, {placeholders[4], scalars[0]})));
  } else if (kind < 29) {
    fetches.push_back(gradient(sum(slopes), parameters));
  } else if (kind < 30) {
    suits_many_events = false;
    fetches.push_back(hessian(cost, {variables[0], placeholders[pick(2) == 0 ? 0 : 3]}));
  } else if (kind < 33) {
    fetches.push_back(jacobian(values.back(), scalars));
  }
  if (is_large || pick(10) == 0) fetches.push_back(any_value());
  if (is_large || pick(10) == 0) fetches.push_back(gradient(cost, any_value()));
}

// Such a Hessian has enough sums to be multiplied in tiles.
void RandomProgram::add_many_parameters() {
  const Value& x = placeholders[0];
  const Value shape = 1 + square(body(random_(), x));
  Values parameters = {variables[0]};
  Value density = shape;
  for (int count = 17 + pick(6); count > 0; --count) {
    variables.push_back(graph.variable("", random_array({}, 0)));
    parameters.push_back(variables.back());
    density += square(x - variables.back()) * (count % 3 == 0 ? shape : square(placeholders[1]));
  }
  cost -= sum(log(density));
  fetches = {cost, gradient(cost, parameters), hessian(cost, parameters)};
  has_second_derivatives = true;
}

}  // namespace stitch::test
