#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

// For those that hold large trees of the JSON library.

namespace stitch::support {

/// The library's destructor asks for memory in proportion to what it frees, and so would abort the
/// program that has just run out of it.
template <class Tree>
void take_apart(Tree& tree) {
  if (!tree.is_structured()) return;
  for (Tree& child : tree) take_apart(child);
  tree.clear();
}

/// Adds a member whose key is new. The library would search all earlier keys.
inline void append_member(nlohmann::ordered_json& object, const std::string& key,
                          nlohmann::ordered_json value) {
  object.get_ref<nlohmann::ordered_json::object_t&>().emplace_back(key, std::move(value));
}

}  // namespace stitch::support
