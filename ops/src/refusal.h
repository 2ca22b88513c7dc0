#pragma once

#include <stitch/graph/value.h>

namespace stitch::detail {

/// As `assert_that`, for a check that the user did not write. The error is `message` alone.
Value refuse_unless(const Value& condition, std::string_view message);

}  // namespace stitch::detail
