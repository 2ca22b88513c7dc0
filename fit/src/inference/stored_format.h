#pragma once

#include <stitch/fit/result.h>

#include <array>
#include <string_view>

// What the writer and the reader of results and toy studies share.
//
// JSON has no NaN or infinity. A NaN is null, and an infinity is "inf" or "-inf"; but a parameter's
// error, limits and interval are null whenever they are not finite, with flags to tell why.

namespace stitch::fit::stored {

inline constexpr int kVersion = 1;
inline constexpr std::string_view kResultFormat = "stitch fit result";
inline constexpr std::string_view kStudyFormat = "stitch toy study";

/// By the value of the ErrorMethod.
inline constexpr std::array<std::string_view, 6> kErrorNames = {"auto",     "none",    "hesse",
                                                                "sandwich", "scatter", "profile"};

}  // namespace stitch::fit::stored
