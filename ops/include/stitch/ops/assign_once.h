#pragma once

#include <stitch/graph/value.h>

#include <string_view>

namespace stitch::detail {

/// As `assign`, but a run with two such assignments to the variable throws GraphError(`message`).
Value assign_once(const Variable& variable, const Value& value, std::string_view message);

}  // namespace stitch::detail
