#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "support/json/json_document.h"

namespace stitch::support {
namespace {

struct Bulk {
  std::size_t size = 1;
  std::size_t depth = 0;
};

Bulk bulk_of(const Node& node) {
  Bulk bulk;
  if (node.is_string()) bulk.size += node.get_ref<const std::string&>().size() / sizeof(Node);
  if (!node.is_structured()) return bulk;
  for (auto child = node.begin(); child != node.end(); ++child) {
    const Bulk part = bulk_of(*child);
    const std::size_t key_size = node.is_object() ? child.key().size() / sizeof(Node) : 0;
    bulk = {bulk.size + key_size + part.size, std::max(bulk.depth, part.depth + 1)};
  }
  return bulk;
}

// How many entries of a list move if one is put in or taken out at `place`.
std::size_t entries_after(const Node& root, const Node::json_pointer& place) {
  if (place.empty()) return 0;
  const Node& list = root.at(place.parent_pointer());
  std::size_t index = list.size();
  std::from_chars(place.back().data(), place.back().data() + place.back().size(), index);
  return list.is_array() && index < list.size() ? list.size() - index : 0;
}

void append_canonical(const Node& node, std::string& text) {
  if (node.is_number_float()) {
    const std::string digits = fmt::format("{}", node.get<double>());
    text += digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
    return;
  }
  if (!node.is_structured()) {
    text += node.dump();
    return;
  }
  text += node.is_object() ? '{' : '[';
  for (auto child = node.begin(); child != node.end(); ++child) {
    if (child != node.begin()) text += ", ";
    if (node.is_object()) text += Node(child.key()).dump() + ": ";
    append_canonical(*child, text);
  }
  text += node.is_object() ? '}' : ']';
}

}  // namespace

Json Json::patched(const Json& operations) const {
  // A few operations that copy a part into itself would otherwise fill any memory.
  constexpr std::size_t kMostCopied = 500'000;
  constexpr std::size_t kMostShifted = 200'000'000;
  auto document = std::make_shared<Document>();
  document->origin = document_->origin + " patched by " + operations.document_->origin;
  document->root = *node_;
  std::size_t copied = 0;
  std::size_t shifted = 0;
  for (const Json& operation : operations.items()) {
    const std::string& action = operation.at("op").string();
    const std::string& path = operation.at("path").string();
    try {
      const Node::json_pointer target(path);
      const bool has_source = action == "copy" || action == "move";
      const std::string from = has_source ? operation.at("from").string() : "";
      const Node::json_pointer source(from);
      const Bulk bulk = bulk_of(has_source ? document->root.at(source) : *operation.node_);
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
      if (!target.empty() && !document->root.at(target.parent_pointer()).is_structured()) {
        operation.fail("{} is not inside an object or a list", in_quotes(path));
      }
      if (action != "replace" && action != "test") shifted += entries_after(document->root, target);
      if (action == "move") shifted += entries_after(document->root, source);
      if (shifted > kMostShifted) {
        operation.fail("the patch shifts over {} entries of lists; replace a long list as a whole",
                       kMostShifted);
      }
      document->root.patch_inplace(Node::array({*operation.node_}));
    } catch (const Node::exception& error) {
      operation.fail("does not apply to {}: {}", document_->origin, without_tag(error.what()));
    }
  }
  return {document, &document->root};
}

std::string Json::canonical_text() const {
  std::string text;
  append_canonical(*node_, text);
  return text;
}

}  // namespace stitch::support
