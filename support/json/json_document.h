#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/json/json.h"

// For the sources that make up `Json`.

namespace stitch::fit::files {

using Node = nlohmann::json;

struct Json::Document {
  ~Document();

  std::string origin;
  Node root;
};

/// Throws FileError with the place of `node` in `root`.
[[noreturn]] void fail_at(const std::string& origin, const Node& root, const Node* node,
                          std::string_view problem);
/// A message of the JSON library, without its number.
std::string_view without_tag(std::string_view message);

}  // namespace stitch::fit::files
