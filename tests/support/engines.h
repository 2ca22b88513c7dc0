#pragma once

#include <gmock/gmock.h>
#include <stitch/stitch.h>

#include <array>
#include <functional>

namespace stitch::test {

inline constexpr std::array kEngines = {Engine::kReference, Engine::kInterpreted,
                                        Engine::kCompiled};

/// Calls `check` with a new session on each engine, and names the engine in failures.
void on_each_engine(const Graph& graph, const std::function<void(Session&)>& check);

/// The elements of an array of any type.
std::vector<double> to_doubles(const Array& array);

/// Expects each element within `tolerance` times the larger of `scale` and its expected size. NaN
/// and infinities must match.
void expect_close(const Array& actual, const std::vector<double>& expected, double tolerance,
                  double scale = 0);

/// Expects that a scalar function has this value, slope and curvature on every engine, to 1e-12,
/// 1e-10 and 1e-8, by every combination of forward and reverse mode.
void expect_taylor(const Value& function, const Value& parameter, const std::vector<Feed>& feeds,
                   const std::array<double, 3>& expected);

/// Matches a callable that throws `E` with all `parts` in its message.
template <class E, class... Parts>
auto throws_with(const Parts&... parts) {
  return testing::ThrowsMessage<E>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace stitch::test
