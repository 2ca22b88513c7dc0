#pragma once

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <utility>

namespace stitch::fit {

/// Throws the formatted `message` unless the condition holds. Its arguments are evaluated either
/// way.
template <class Exception = ModelError, class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!holds) throw Exception(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace stitch::fit
