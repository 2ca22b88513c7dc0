#pragma once

#include <boost/math/policies/policy.hpp>

namespace stitch::detail::scalar {

namespace policies = boost::math::policies;

/// Boost.Math neither throws nor computes in long double.
inline constexpr policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>
    kQuiet;

}  // namespace stitch::detail::scalar
