#pragma once

#include <functional>
#include <ranges>
#include <type_traits>
#include <vector>

namespace stitch::support {

/// `function` of each item, called in their order.
template <class Items, class Function>
auto transformed(const Items& items, Function&& function) {
  std::vector<std::remove_cvref_t<std::invoke_result_t<Function, decltype(*items.begin())>>> all;
  all.reserve(std::ranges::size(items));
  for (const auto& item : items) all.push_back(std::invoke(function, item));
  return all;
}

}  // namespace stitch::support
