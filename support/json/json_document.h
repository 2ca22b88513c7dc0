#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/json/json.h"

// For the sources that make up `Json`, and those that hold large trees of the JSON library.

namespace stitch::support {

using Node = nlohmann::json;

/// The library's destructor asks for memory in proportion to what it frees, and so would abort the
/// program that has just run out of it.
template <class Tree>
void take_apart(Tree& tree) {
  if (!tree.is_structured()) return;
  for (Tree& child : tree) take_apart(child);
  tree.clear();
}

struct Json::Document {
  ~Document() { take_apart(root); }

  std::string origin;
  Node root;
};

/// A message of the JSON library, without its number.
std::string_view without_tag(std::string_view message);

}  // namespace stitch::support
