#pragma once

#include <functional>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

namespace stitch::fit {

/// `function` of each item, called in their order.
template <class Items, class Function>
auto transformed(const Items& items, Function&& function) {
  std::vector<std::remove_cvref_t<std::invoke_result_t<Function, decltype(*items.begin())>>> all;
  all.reserve(std::ranges::size(items));
  for (const auto& item : items) all.push_back(std::invoke(function, item));
  return all;
}

/// Combines at least one term in a balanced tree, so that a long list does not become a deep one.
template <class T, class Operation>
T reduced(std::span<const T> terms, Operation operation) {
  if (terms.size() == 1) return terms[0];
  const std::size_t half = terms.size() / 2;
  return operation(reduced(terms.first(half), operation), reduced(terms.subspan(half), operation));
}

}  // namespace stitch::fit
