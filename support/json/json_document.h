#pragma once

#include <memory_resource>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <variant>

#include "support/json/json.h"

// For the sources that make up `Json`.
//
// The JSON library parses, but its tree takes seven times the size of a workspace's text, in pieces
// so small that the system does not get them back. A document here takes about twice the text's
// size, in a few large blocks, and holds each distinct string once.

namespace stitch::support {

struct JsonMember;

struct JsonNode {
  using Items = std::span<const JsonNode>;
  using Members = std::span<const JsonMember>;  ///< Sorted by key.

  template <class Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(value);
  }
  /// These are empty for a node of another kind.
  [[nodiscard]] Items items() const;
  [[nodiscard]] Members members() const;

  std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, const std::string*,
               const Items*, const Members*>
      value;
};

struct JsonMember {
  const std::string* key;
  JsonNode value;
};

inline JsonNode::Items JsonNode::items() const {
  return is<const Items*>() ? *std::get<const Items*>(value) : Items();
}
inline JsonNode::Members JsonNode::members() const {
  return is<const Members*>() ? *std::get<const Members*>(value) : Members();
}

struct JsonDocument {
  /// These throw FileError for invalid text, repeated keys and too deep nesting.
  void parse(std::string_view text);
  void copy(const nlohmann::json& tree);
  /// Throws FileError, naming the origin and the place of `node`.
  [[noreturn]] void fail(const JsonNode* node, std::string_view problem) const;

  std::string origin;
  JsonNode root;
  std::unordered_set<std::string> strings;
  std::pmr::monotonic_buffer_resource memory;
};

/// The node as a tree of the JSON library, in `tree`, which is null.
void copy_to_tree(const JsonNode& node, nlohmann::json& tree);

/// A message of the JSON library, without its number.
std::string_view without_tag(std::string_view message);

}  // namespace stitch::support
