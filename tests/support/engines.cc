#include "tests/support/engines.h"

#include <cmath>

#include "graph/src/arrays/array_access.h"

namespace stitch::test {

void on_each_engine(const Graph& graph, const std::function<void(Session&)>& check) {
  constexpr std::array kNames = {"reference", "interpreted", "compiled"};
  for (std::size_t i = 0; i < kEngines.size(); ++i) {
    SCOPED_TRACE(kNames[i]);
    Session session(graph, {.engine = kEngines[i]});
    check(session);
  }
}

std::vector<double> to_doubles(const Array& array) {
  return detail::dispatch(array.dtype(), [&]<class T>(T) {
    return std::vector<double>(array.values<T>().begin(), array.values<T>().end());
  });
}

void expect_close(const Array& actual, const std::vector<double>& expected, double tolerance,
                  double scale) {
  const std::vector<double> values = to_doubles(actual);
  ASSERT_EQ(values.size(), expected.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(expected[i])) {
      ASSERT_NEAR(values[i], expected[i], tolerance * std::max(scale, std::abs(expected[i])))
          << "at element " << i;
    } else {
      ASSERT_THAT(values[i], testing::NanSensitiveDoubleEq(expected[i])) << "at element " << i;
    }
  }
}

void expect_taylor(const Value& function, const Value& parameter, const std::vector<Feed>& feeds,
                   const std::array<double, 3>& expected) {
  const auto forward = [&](const Value& f) {
    return jvp({f}, {parameter}, {ones_like(parameter)})[0];
  };
  const auto reverse = [&](const Value& f) { return gradient(f, parameter); };
  const std::vector<Value> fetches = {
      function,
      reverse(function),
      forward(function),
      hessian(function, parameter),
      reverse(reverse(function)),
      forward(reverse(function)),
      reverse(forward(function)),
      forward(forward(function)),
  };
  constexpr std::array kOrders = {0, 1, 1, 2, 2, 2, 2, 2};
  constexpr std::array kTolerances = {1e-12, 1e-10, 1e-8};
  on_each_engine(function.graph(), [&](Session& session) {
    const std::vector<Array> results = session.run(fetches, feeds);
    for (std::size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE("fetch " + std::to_string(i));
      expect_close(results[i], {expected[kOrders[i]]}, kTolerances[kOrders[i]]);
    }
  });
}

}  // namespace stitch::test
