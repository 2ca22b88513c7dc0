#pragma once

#include <stitch/graph/value.h>

#include <span>
#include <string>
#include <vector>

namespace stitch::detail {

/// The notation of `einsum`, with one label per axis. The axes that "..." stands for get digits.
struct Subscripts {
  /// Throws ShapeError unless `text` is well formed and fits the ranks of `values`.
  Subscripts(std::string_view text, std::span<const Value> values);

  std::vector<std::string> operands;
  std::string result;
};

[[noreturn]] void fail_subscripts(std::string_view text, std::string_view problem);

}  // namespace stitch::detail
