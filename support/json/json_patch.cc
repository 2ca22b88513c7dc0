#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "support/json/json_document.h"
#include "support/json/json_trees.h"

namespace stitch::support {
namespace {

using Tree = nlohmann::json;

// A node as a tree of the library, which can patch it.
struct CopiedTree {
  CopiedTree() = default;
  CopiedTree(const CopiedTree&) = delete;
  CopiedTree& operator=(const CopiedTree&) = delete;
  ~CopiedTree() { take_apart(root); }
  Tree root;
};

struct Bulk {
  std::size_t size = 1;
  std::size_t depth = 0;
};

Bulk bulk_of(const Tree& node) {
  Bulk bulk;
  if (node.is_string()) bulk.size += node.get_ref<const std::string&>().size() / sizeof(Tree);
  if (!node.is_structured()) return bulk;
  for (auto child = node.begin(); child != node.end(); ++child) {
    const Bulk part = bulk_of(*child);
    const std::size_t key_size = node.is_object() ? child.key().size() / sizeof(Tree) : 0;
    bulk = {bulk.size + key_size + part.size, std::max(bulk.depth, part.depth + 1)};
  }
  return bulk;
}

// How many entries of a list move if one is put in or taken out at `place`.
std::size_t entries_after(const Tree& root, const Tree::json_pointer& place) {
  if (place.empty()) return 0;
  const Tree& list = root.at(place.parent_pointer());
  std::size_t index = list.size();
  std::from_chars(place.back().data(), place.back().data() + place.back().size(), index);
  return list.is_array() && index < list.size() ? list.size() - index : 0;
}

void append_canonical(const JsonNode& node, std::string& text) {
  std::string_view separator;
  if (node.is<const JsonNode::Items*>()) {
    text += '[';
    for (const JsonNode& item : node.items()) {
      append_canonical(item, text.append(std::exchange(separator, ", ")));
    }
    text += ']';
  } else if (node.is<const JsonNode::Members*>()) {
    text += '{';
    for (const auto& [key, member] : node.members()) {
      text.append(std::exchange(separator, ", ")).append(Tree(*key).dump()).append(": ");
      append_canonical(member, text);
    }
    text += '}';
  } else if (node.is<double>()) {
    const std::string digits = fmt::format("{}", std::get<double>(node.value));
    text += digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  } else {
    Tree scalar;
    copy_to_tree(node, scalar);
    text += scalar.dump();
  }
}

}  // namespace

Json Json::patched(const Json& operations) const {
  // A few operations that copy a part into itself would otherwise fill any memory.
  constexpr std::size_t kMostCopied = 500'000;
  constexpr std::size_t kMostShifted = 200'000'000;
  CopiedTree copy;
  Tree& root = copy.root;
  copy_to_tree(*node_, root);
  std::size_t copied = 0;
  std::size_t shifted = 0;
  for (const Json& operation : operations.items()) {
    const std::string& action = operation.at("op").string();
    const std::string& path = operation.at("path").string();
    CopiedTree patch;
    copy_to_tree(*operation.node_, patch.root.emplace_back());
    try {
      const Tree::json_pointer target(path);
      const bool has_source = action == "copy" || action == "move";
      const std::string from = has_source ? operation.at("from").string() : "";
      const Tree::json_pointer source(from);
      const Bulk bulk = bulk_of(has_source ? root.at(source) : patch.root[0]);
      copied += has_source ? bulk.size : 0;
      if (copied > kMostCopied || std::ranges::count(path, '/') + bulk.depth > kMaxDepth) {
        operation.fail(
            "the patch makes the workspace too large or too deep: it may copy or move "
            "{} values, and nest {} levels",
            kMostCopied, kMaxDepth);
      }
      if (action == "move" && path.starts_with(from + "/")) {
        operation.fail("moves a part into itself");
      }
      if (!target.empty() && !root.at(target.parent_pointer()).is_structured()) {
        operation.fail("{} is not inside an object or a list", in_quotes(path));
      }
      if (action != "replace" && action != "test") shifted += entries_after(root, target);
      if (action == "move") shifted += entries_after(root, source);
      if (shifted > kMostShifted) {
        operation.fail("the patch shifts over {} entries of lists; replace a long list as a whole",
                       kMostShifted);
      }
      root.patch_inplace(patch.root);
    } catch (const Tree::exception& error) {
      operation.fail("does not apply to {}: {}", document_->origin, without_tag(error.what()));
    }
  }
  auto document = std::make_shared<JsonDocument>();
  document->origin = document_->origin + " patched by " + operations.document_->origin;
  document->copy(root);
  return {document, &document->root};
}

std::string Json::canonical_text() const {
  std::string text;
  append_canonical(*node_, text);
  return text;
}

}  // namespace stitch::support
