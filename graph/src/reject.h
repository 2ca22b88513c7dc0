#pragma once

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "graph/src/build_context.h"

namespace stitch::detail {

/// Throws an error of that class, whose message ends with the line of the user's call.
template <class ErrorClass, class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw ErrorClass(fmt::format(format, std::forward<Arguments>(arguments)...) + CallSite::suffix());
}

}  // namespace stitch::detail
