#include "tests/support/derivatives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gradients/src/vectorize.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::test {
namespace {

using Numbers = std::vector<double>;

constexpr double kStep = 0x1p-12;
constexpr double kDifferenceTolerance = 1e-8;
constexpr double kRoundingTolerance = 1e-11;
constexpr std::int64_t kBatchSize = 3;

// Numbers of order 1, with no pattern that could hide a swap.
Numbers scattered(std::size_t count, double phase) {
  Numbers numbers(count);
  for (double& number : numbers) number = std::sin(phase += 2.4);
  return numbers;
}

double dot(const Numbers& a, const Numbers& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void append(Numbers& numbers, const Numbers& more) {
  numbers.insert(numbers.end(), more.begin(), more.end());
}

void expect_near(const char* what, const Array& actual, const Numbers& expected, double tolerance) {
  SCOPED_TRACE(what);
  double scale = 1;
  for (const double number : expected) scale = std::max(scale, std::abs(number));
  expect_close(actual, expected, tolerance, scale);
}

// Runs of the reference evaluator around the inputs. Directions run over all float64 elements.
class Neighbourhood {
 public:
  explicit Neighbourhood(const std::vector<Input>& inputs)
      : inputs_(inputs), session_(inputs[0].node.graph(), {.engine = Engine::kReference}) {}

  Numbers at(const Value& function, const Numbers& direction, double distance) {
    std::vector<Input> moved = inputs_;
    auto component = direction.begin();
    for (Input& input : moved) {
      if (input.value.dtype() != DType::kFloat64) continue;
      for (double& x : input.value.mutable_values<double>()) x += distance * *component++;
    }
    return to_doubles(session_.evaluate(function, feeds_of(moved)));
  }

  Numbers slope(const Value& function, const Numbers& direction) {
    Numbers total;
    for (const auto& [steps, weight] : {std::pair{1, 8}, {-1, -8}, {2, -1}, {-2, 1}}) {
      const Numbers values = at(function, direction, steps * kStep);
      total.resize(values.size());
      for (std::size_t i = 0; i < values.size(); ++i) total[i] += weight * values[i] / (12 * kStep);
    }
    return total;
  }

  Numbers slopes_along_axes(const Value& function, std::size_t count) {
    Numbers rows;
    for (std::size_t i = 0; i < count; ++i) {
      Numbers axis(count);
      axis[i] = 1;
      append(rows, slope(function, axis));
    }
    return rows;
  }

 private:
  std::vector<Input> inputs_;
  Session session_;
};

Value shaped_like(const Value& like, const Numbers& numbers) {
  return reshape(like.graph().constant(Array::view(numbers)), extents(like));
}

Array batch_entry(const Array& value, std::int64_t entry) {
  Array varied = value;
  detail::dispatch(value.dtype(), [&]<class T>(T) {
    const std::span<T> elements = varied.mutable_values<T>();
    if constexpr (std::is_floating_point_v<T>) {
      for (T& x : elements) x *= T(1 - 0.03 * static_cast<double>(entry));
    } else if (!elements.empty()) {
      std::ranges::rotate(elements, elements.begin() + entry % std::ssize(elements));
    }
  });
  return varied;
}

// `output`, batched over the `chosen` inputs. Appends the results of a loop to `expected`.
Value batched_over(const Value& output, const std::vector<Input>& inputs,
                   const std::vector<std::size_t>& chosen, Numbers& expected) {
  Graph graph = output.graph();
  Session session(graph, {.engine = Engine::kReference});
  std::vector<std::vector<Value>> entries(inputs.size());
  for (std::int64_t entry = 0; entry < kBatchSize; ++entry) {
    std::vector<Input> varied = inputs;
    for (const std::size_t i : chosen) {
      varied[i].value = batch_entry(inputs[i].value, entry);
      entries[i].push_back(reshape(graph.constant(varied[i].value), extents(inputs[i].node)));
    }
    append(expected, to_doubles(session.evaluate(output, feeds_of(varied))));
  }
  std::vector<Value> nodes;
  std::vector<Value> batches;
  for (const std::size_t i : chosen) {
    nodes.push_back(inputs[i].node);
    batches.push_back(stack(entries[i]));
  }
  return detail::vectorize(std::array{output}, nodes, batches, kBatchSize)[0];
}

}  // namespace

std::vector<Feed> feeds_of(const std::vector<Input>& inputs) {
  std::vector<Feed> feeds;
  feeds.reserve(inputs.size());
  for (const Input& input : inputs) feeds.emplace_back(input.node, input.value);
  return feeds;
}

void expect_right_derivatives(const Value& output, const std::vector<Input>& inputs) {
  std::vector<Value> nodes;
  std::vector<Value> tangents;
  Numbers direction;
  for (const Input& input : inputs) {
    if (input.value.dtype() != DType::kFloat64) continue;
    const Numbers part = scattered(input.value.size(), static_cast<double>(nodes.size()));
    nodes.push_back(input.node);
    tangents.push_back(shaped_like(input.node, part));
    append(direction, part);
  }
  ASSERT_FALSE(nodes.empty());

  Neighbourhood near(inputs);
  const Numbers change = near.slope(output, direction);
  const Numbers weights = scattered(change.size(), 0.5);
  const Value cotangent = shaped_like(output, weights);
  // The square gives even a linear op a Hessian.
  const Value cost = sum(cotangent * output * (1 + 0.25 * output));
  const Value slope = gradient(cost, nodes);
  const auto forward = [&](const Value& f) { return jvp({f}, nodes, tangents)[0]; };

  const Numbers expected_slope = near.slopes_along_axes(cost, direction.size());
  const Numbers expected_hessian = near.slopes_along_axes(slope, direction.size());
  const Numbers expected_turn = near.slope(slope, direction);
  const std::vector<Value> fetches = {
      forward(output),
      detail::flatten_all(vjp({output}, nodes, {cotangent})),
      slope,
      hessian(cost, nodes),
      forward(slope),
      gradient(sum(slope * shaped_like(slope, direction)), nodes),
      gradient(forward(cost), nodes),
      forward(forward(cost)),
  };
  on_each_engine(output.graph(), [&](Session& session) {
    const std::vector<Array> got = session.run(fetches, feeds_of(inputs));
    expect_near("forward", got[0], change, kDifferenceTolerance);
    expect_near("transpose", dot(to_doubles(got[1]), direction), {dot(to_doubles(got[0]), weights)},
                kRoundingTolerance);
    expect_near("reverse", got[2], expected_slope, kDifferenceTolerance);
    expect_near("hessian", got[3], expected_hessian, kDifferenceTolerance);
    expect_near("forward over reverse", got[4], expected_turn, kDifferenceTolerance);
    expect_near("reverse over reverse", got[5], expected_turn, kDifferenceTolerance);
    expect_near("reverse over forward", got[6], expected_turn, kDifferenceTolerance);
    expect_near("forward over forward", got[7], {dot(expected_turn, direction)},
                kDifferenceTolerance);
  });
}

void expect_right_batches(const Value& output, const std::vector<Input>& inputs) {
  std::vector<std::vector<std::size_t>> choices(inputs.size() > 1 ? inputs.size() + 1 : 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    choices[i] = {i};
    if (inputs.size() > 1) choices.back().push_back(i);
  }
  std::vector<Numbers> expected(choices.size());
  std::vector<Value> fetches(choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i)
    fetches[i] = batched_over(output, inputs, choices[i], expected[i]);
  on_each_engine(output.graph(), [&](Session& session) {
    const std::vector<Array> got = session.run(fetches, feeds_of(inputs));
    for (std::size_t i = 0; i < got.size(); ++i) {
      SCOPED_TRACE("batched inputs " + testing::PrintToString(choices[i]));
      expect_close(got[i], expected[i], kRoundingTolerance, 1);
    }
  });
}

}  // namespace stitch::test
