#pragma once

#include <string_view>

namespace stitch::detail {

void warn(std::string_view message);

}  // namespace stitch::detail
