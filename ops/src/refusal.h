#pragma once

#include <stitch/graph/value.h>

namespace stitch::detail {

/// Stored graphs hold the numbers.
enum class Refusal : std::uint8_t { kMisuse = 1, kNoSolution = 2 };

/// As `assert_that`, for a check that the user did not write. The error is `message` alone.
Value refuse_unless(const Value& condition, std::string_view message,
                    Refusal kind = Refusal::kMisuse);

}  // namespace stitch::detail
