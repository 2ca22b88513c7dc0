#include "fit/src/model_files/json.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>

namespace stitch::fit::files {

using Node = nlohmann::json;

struct Json::Document {
  std::string origin;
  Node root;
};

namespace {

// Places are searched for only when there is an error, so reading pays nothing for them.
bool find_place(const Node& from, const Node* target, std::string& place) {
  if (&from == target) return true;
  if (!from.is_structured()) return false;
  std::size_t index = 0;
  for (auto child = from.begin(); child != from.end(); ++child, ++index) {
    if (!find_place(*child, target, place)) continue;
    std::string step = from.is_object() ? "." + child.key() : fmt::format("[{}]", index);
    const auto name = child->find("name");
    if (from.is_array() && name != child->end() && name->is_string()) {
      step += fmt::format("({})", in_quotes(name->get_ref<const std::string&>()));
    }
    place.insert(0, step);
    return true;
  }
  return false;
}

[[noreturn]] void fail_at(const std::string& origin, const Node& root, const Node* node,
                          std::string_view problem) {
  std::string place;
  find_place(root, node, place);
  if (place.starts_with('.')) place.erase(0, 1);
  throw FileError(fmt::format("{}: {}{}{}", origin, place, place.empty() ? "" : ": ", problem));
}

std::string_view without_tag(std::string_view message) {
  const std::size_t end = message.find("] ");
  return end == std::string_view::npos ? message : message.substr(end + 2);
}

// The library's own builder lets the last of two equal keys win, and nests without limit.
class StrictBuilder {
 public:
  StrictBuilder(const std::string& origin, Node& root) : origin_(origin), root_(root) {}

  bool null() { return add(nullptr) != nullptr; }
  bool boolean(bool value) { return add(value) != nullptr; }
  bool number_integer(std::int64_t value) { return add(value) != nullptr; }
  bool number_unsigned(std::uint64_t value) { return add(value) != nullptr; }
  bool number_float(double value, const std::string& /*text*/) { return add(value) != nullptr; }
  bool string(std::string& value) { return add(std::move(value)) != nullptr; }
  static bool binary(Node::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Node::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Node::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const auto [member, is_new] = open_.back()->get_ref<Node::object_t&>().try_emplace(name);
    if (!is_new) fail(fmt::format("the key {} appears twice; remove one", in_quotes(name)));
    member_ = &member->second;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const Node::exception& error) {
    constexpr std::size_t kLongestMessage = 300;
    const bool is_special = token.ends_with('N') || token.ends_with('I') || token.ends_with("na") ||
                            token.ends_with('i');
    fail(fmt::format("not valid JSON{}: {}",
                     is_special ? ", whose numbers cannot be NaN or infinite" : "",
                     without_tag(error.what()).substr(0, kLongestMessage)));
  }

 private:
  Node* add(Node value) {
    if (open_.empty()) return &(root_ = std::move(value));
    if (open_.back()->is_object()) return &(*member_ = std::move(value));
    return &open_.back()->get_ref<Node::array_t&>().emplace_back(std::move(value));
  }
  bool open(Node::value_t type) {
    if (open_.size() == Json::kMaxDepth) {
      fail(fmt::format("nested more than {} levels deep", Json::kMaxDepth));
    }
    open_.push_back(add(type));
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }
  [[noreturn]] void fail(std::string_view problem) const {
    fail_at(origin_, root_, open_.empty() ? &root_ : open_.back(), problem);
  }

  const std::string& origin_;
  Node& root_;
  std::vector<Node*> open_;
  Node* member_ = nullptr;
};

std::string read_text(const std::filesystem::path& file) {
  const auto fail = [&](std::string_view problem) {
    throw FileError(fmt::format("{}: {}", file.string(), problem));
  };
  std::error_code no_size;
  if (std::filesystem::is_directory(file, no_size)) fail("is a folder, not a file");
  const std::string too_large = fmt::format("larger than {} MiB", Json::kMaxBytes >> 20U);
  if (std::filesystem::file_size(file, no_size) > Json::kMaxBytes && !no_size) fail(too_large);
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail("cannot be opened: " + std::generic_category().message(errno));

  std::string text;
  std::string block(std::size_t{1} << 16U, '\0');
  while (stream.read(block.data(), std::ssize(block)).gcount() > 0) {
    const std::string_view piece(block.data(), stream.gcount());
    // The parser would take a zero byte for the end of the text.
    if (piece.find('\0') != std::string_view::npos) {
      fail("not UTF-8 text; unpack it if it is an archive, or save it as UTF-8");
    }
    text += piece;
    if (text.size() > Json::kMaxBytes) fail(too_large);
  }
  if (stream.bad()) fail("cannot be read");
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) fail("is empty");
  return text;
}

struct Bulk {
  std::size_t size = 1;
  std::size_t depth = 0;
};

Bulk bulk_of(const Node& node) {
  Bulk bulk;
  if (node.is_string()) bulk.size += node.get_ref<const std::string&>().size() / sizeof(Node);
  if (!node.is_structured()) return bulk;
  for (const Node& child : node) {
    const Bulk part = bulk_of(child);
    bulk = {bulk.size + part.size, std::max(bulk.depth, part.depth + 1)};
  }
  return bulk;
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

Json Json::read(const std::filesystem::path& file) { return parse(read_text(file), file.string()); }

Json Json::parse(std::string_view text, std::string origin) {
  auto document = std::make_shared<Document>();
  document->origin = std::move(origin);
  StrictBuilder builder(document->origin, document->root);
  Node::sax_parse(text, &builder);
  return {document, &document->root};
}

Json Json::patched(const Json& operations) const {
  // A few operations that copy a part into itself would otherwise fill any memory.
  constexpr std::size_t kMostCopied = 500'000;
  auto document = std::make_shared<Document>(
      Document{document_->origin + " patched by " + operations.document_->origin, *node_});
  std::size_t copied = 0;
  for (const Json& operation : operations.items()) {
    const std::string& action = operation.at("op").string();
    const std::string& path = operation.at("path").string();
    try {
      const Node::json_pointer target(path);
      const bool has_source = action == "copy" || action == "move";
      const Bulk bulk =
          bulk_of(has_source ? document->root.at(Node::json_pointer(operation.at("from").string()))
                             : *operation.node_);
      copied += has_source ? bulk.size : 0;
      if (copied > kMostCopied || std::ranges::count(path, '/') + bulk.depth > kMaxDepth) {
        operation.fail("the patch makes the workspace too large or too deeply nested");
      }
      if (action == "move" && path.starts_with(operation.at("from").string() + "/")) {
        operation.fail("moves a part into itself");
      }
      if (!target.empty() && !document->root.at(target.parent_pointer()).is_structured()) {
        operation.fail(fmt::format("{} is not inside an object or a list", in_quotes(path)));
      }
      document->root.patch_inplace(Node::array({*operation.node_}));
    } catch (const Node::exception& error) {
      operation.fail(
          fmt::format("does not apply to {}: {}", document_->origin, without_tag(error.what())));
    }
  }
  return {document, &document->root};
}

std::string Json::canonical_text() const {
  std::string text;
  append_canonical(*node_, text);
  return text;
}

bool Json::is_null() const { return node_->is_null(); }
bool Json::is_number() const { return node_->is_number(); }
bool Json::is_string() const { return node_->is_string(); }
bool Json::is_array() const { return node_->is_array(); }
bool Json::is_object() const { return node_->is_object(); }

double Json::number() const {
  require(is_number(), "a number");
  return node_->get<double>();
}

std::uint64_t Json::natural_number() const {
  require(node_->is_number_unsigned(), "a whole number that is not negative");
  return node_->get<std::uint64_t>();
}

bool Json::boolean() const {
  // Early versions of ROOT wrote 0 and 1.
  if (is_number() && (number() == 0 || number() == 1)) return number() == 1;
  require(node_->is_boolean(), "true or false");
  return node_->get<bool>();
}

const std::string& Json::string() const {
  require(is_string(), "a string");
  return node_->get_ref<const std::string&>();
}

std::vector<double> Json::numbers() const {
  require(is_array(), "a list of numbers");
  std::vector<double> values;
  values.reserve(node_->size());
  for (const Node& item : *node_) {
    values.push_back(item.is_number() ? item.get<double>() : Json(document_, &item).number());
  }
  return values;
}

std::vector<double> Json::numbers(std::size_t count, std::string_view each) const {
  require_size(count, each);
  return numbers();
}

std::vector<Json> Json::items() const {
  require(is_array(), "a list");
  std::vector<Json> list;
  list.reserve(node_->size());
  for (const Node& item : *node_) list.push_back(Json(document_, &item));
  return list;
}

std::vector<Json> Json::items(std::size_t count, std::string_view each) const {
  require_size(count, each);
  return items();
}

std::vector<Json> Json::nonempty_items() const {
  std::vector<Json> list = items();
  if (list.empty()) fail("the list is empty; it needs at least one entry");
  return list;
}

Json Json::at(std::string_view key) const {
  require(is_object(), "an object");
  const auto member = node_->find(key);
  if (member == node_->end()) fail(fmt::format("the key '{}' is missing", key));
  return {document_, &*member};
}

std::optional<Json> Json::find(std::string_view key) const {
  require(is_object(), "an object");
  const auto member = node_->find(key);
  if (member == node_->end() || member->is_null()) return std::nullopt;
  return Json(document_, &*member);
}

std::vector<std::string> Json::keys() const {
  require(is_object(), "an object");
  std::vector<std::string> list;
  for (auto member = node_->begin(); member != node_->end(); ++member) list.push_back(member.key());
  return list;
}

std::vector<Json> Json::items_at(std::string_view key) const {
  const std::optional<Json> list = find(key);
  return list ? list->items() : std::vector<Json>();
}

const std::string& Json::name() const {
  const std::string& text = at("name").string();
  if (text.empty()) fail("the name is empty");
  return text;
}

void Json::allow_keys(const std::vector<std::string_view>& allowed) const {
  require(is_object(), "an object");
  for (auto member = node_->begin(); member != node_->end(); ++member) {
    if (std::ranges::find(allowed, member.key()) != allowed.end()) continue;
    fail(fmt::format("unknown key {}; the keys here are {}", in_quotes(member.key()),
                     fmt::join(allowed, ", ")));
  }
}

Json Json::item_named(std::string_view wanted) const {
  std::vector<std::string> names;
  for (const Json& item : items()) {
    if (item.name() == wanted) return item;
    names.push_back(item.name());
  }
  fail(fmt::format("nothing here is named {}; there is {}", in_quotes(wanted), in_quotes(names)));
}

void Json::require_distinct_names() const {
  std::set<std::string_view> names;
  for (const Json& item : items()) {
    if (!names.insert(item.name()).second) item.fail("this name is used twice; rename one");
  }
}

void Json::fail(std::string_view problem) const {
  fail_at(document_->origin, document_->root, node_, problem);
}

void Json::require(bool holds, std::string_view expected) const {
  if (holds) return;
  std::string found = is_array() ? "a list" : "an object";
  if (is_string()) {
    found = "the string " + in_quotes(node_->get_ref<const std::string&>());
  } else if (!node_->is_structured()) {
    found = node_->dump();
  }
  fail(fmt::format("expected {}, but found {}", expected, found));
}

void Json::require_size(std::size_t count, std::string_view each) const {
  require(is_array(), "a list");
  if (node_->size() == count) return;
  fail(fmt::format("has {} entries, but needs {}: one for each {}", node_->size(), count, each));
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string quoted = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool continues_character = (byte & 0xC0U) == 0x80U;
    if (quoted.size() > kLongest && !continues_character) return quoted + "...'";
    quoted += byte < ' ' ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return quoted + "'";
}

std::string in_quotes(const std::vector<std::string>& texts) {
  constexpr std::size_t kMostListed = 12;
  std::string list;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (i == kMostListed) return fmt::format("{} and {} more", list, texts.size() - i);
    list += (i == 0 ? "" : ", ") + in_quotes(texts[i]);
  }
  return texts.empty() ? "none" : list;
}

}  // namespace stitch::fit::files
