#pragma once

#include "tests/support/derivatives.h"
#include "tests/support/paths.h"

namespace stitch::test {

using Unknowns = std::vector<Value>;

inline double number_of(const Value& value) {
  return Session(value.graph()).evaluate(value).item();
}

template <class... Parts>
void expect_run_fails(const Value& value, const Parts&... parts) {
  EXPECT_THAT([&] { std::ignore = Session(value.graph()).evaluate(value); },
              throws_with<SolverError>(parts...));
}

}  // namespace stitch::test
