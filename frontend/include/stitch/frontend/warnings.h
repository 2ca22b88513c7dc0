#pragma once

#include <stitch/graph/export.h>

#include <functional>
#include <string_view>

namespace stitch {

using WarningHandler = std::function<void(std::string_view message)>;

/// Sends the warnings of the whole process to `handler`, which any thread may call, and returns the
/// previous one. The first writes a line to standard error; an empty one drops them.
STITCH_API WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace stitch
