#pragma once

#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <functional>
#include <string>
#include <vector>

namespace stitch::fit::checks {

using Function = std::function<double(double)>;

/// By tanh-sinh quadrature between each two `cuts`, the places where `function` is not smooth.
double integral(const Function& function, Range range, std::vector<double> cuts = {});

double normal_density(double x, double mean, double width);

/// The loss has this value and these derivatives in its only free parameter, to 12, 10 and 8
/// digits.
void expect_derivatives(const Loss& loss, double value, double first, double second);
/// Compares the gradient and the Hessian with finite differences.
void expect_consistent_derivatives(const Loss& loss, double tolerance = 2e-6);
/// Counts agree with the expected ones to within five standard deviations of chi-squared.
void expect_counts(const std::vector<double>& counts, const std::vector<double>& expected);

/// Matches a call that throws an E whose message holds `text`.
template <class E>
auto Refuses(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

}  // namespace stitch::fit::checks
