#pragma once

#include "tests/support/engines.h"

// Checks that need no expected values: they compare the transforms with plain runs of the function.

namespace stitch::test {

/// A placeholder or a variable, and the value to check at.
struct Input {
  Value node;
  Array value;
};

std::vector<Feed> feeds_of(const std::vector<Input>& inputs);

/// Expects on each engine that the derivatives of the float64 `output` in all float64 `inputs`
/// agree with finite differences: first and second ones by every combination of forward and reverse
/// mode, and by `hessian`. Also expects that `vjp` is the transpose of `jvp`.
///
/// The function must be smooth within 0.001 of the inputs, which should be few and of order 1.
void expect_right_derivatives(const Value& output, const std::vector<Input>& inputs);

/// Expects on each engine that `output`, batched over each input and over all at once, is what a
/// loop gives. The batch scales floating-point inputs by a few percent, and rotates the elements of
/// others.
void expect_right_batches(const Value& output, const std::vector<Input>& inputs);

}  // namespace stitch::test
