#include "support/json/json.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/files/file_bytes.h"
#include "support/json/json_document.h"
#include "support/text/text.h"

namespace stitch::support {

Json Json::read(const std::filesystem::path& file) {
  return read_file(file, [](FileBytes& bytes) {
    const std::string_view text = bytes.whole_text(kMaxBytes);
    bytes.check_unchanged();
    if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) bytes.fail("it is empty");
    return parse(text, bytes.name());
  });
}

Json Json::parse(std::string_view text, std::string origin) {
  auto document = std::make_shared<JsonDocument>();
  document->origin = std::move(origin);
  document->parse(text);
  return {document, &document->root};
}

bool Json::is_null() const { return node_->is<std::nullptr_t>(); }
bool Json::is_number() const {
  return node_->is<double>() || node_->is<std::uint64_t>() || node_->is<std::int64_t>();
}
bool Json::is_string() const { return node_->is<const std::string*>(); }
bool Json::is_array() const { return node_->is<const JsonNode::Items*>(); }
bool Json::is_object() const { return node_->is<const JsonNode::Members*>(); }

double Json::number() const {
  require(is_number(), "a number");
  if (node_->is<double>()) return std::get<double>(node_->value);
  if (node_->is<std::int64_t>()) return static_cast<double>(std::get<std::int64_t>(node_->value));
  return static_cast<double>(std::get<std::uint64_t>(node_->value));
}

std::uint64_t Json::natural_number() const {
  require(node_->is<std::uint64_t>(), "a whole number that is not negative");
  return std::get<std::uint64_t>(node_->value);
}

bool Json::boolean() const {
  // Early versions of ROOT wrote 0 and 1.
  if (is_number() && (number() == 0 || number() == 1)) return number() == 1;
  require(node_->is<bool>(), "true or false");
  return std::get<bool>(node_->value);
}

const std::string& Json::string() const {
  require(is_string(), "a string");
  return *std::get<const std::string*>(node_->value);
}

std::vector<double> Json::numbers() const {
  require(is_array(), "a list of numbers");
  std::vector<double> values;
  values.reserve(size());
  Json item = *this;
  for (const JsonNode& node : node_->items()) {
    item.node_ = &node;
    values.push_back(item.number());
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
  list.reserve(size());
  for (const JsonNode& item : node_->items()) list.push_back(Json(document_, &item));
  return list;
}

std::vector<Json> Json::one_or_more() const { return is_array() ? items() : std::vector(1, *this); }

std::vector<std::string> Json::strings() const {
  std::vector<std::string> texts;
  for (const Json& item : items()) texts.push_back(item.string());
  return texts;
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

std::size_t Json::size() const {
  require(is_array(), "a list");
  return node_->items().size();
}

Json Json::item(std::size_t index, std::size_t count, std::string_view each) const {
  require_size(count, each);
  if (index >= count) fail("it has no entry {}", index);
  return {document_, &node_->items()[index]};
}

const JsonNode* Json::member(std::string_view key) const {
  require(is_object(), "an object");
  const JsonNode::Members members = node_->members();
  const auto found = std::ranges::lower_bound(
      members, key, {}, [](const JsonMember& one) { return std::string_view(*one.key); });
  return found != members.end() && *found->key == key ? &found->value : nullptr;
}

Json Json::at(std::string_view key) const {
  const JsonNode* found = member(key);
  if (found == nullptr) fail("the key '{}' is missing", key);
  return {document_, found};
}

std::optional<Json> Json::find(std::string_view key) const {
  const JsonNode* found = member(key);
  if (found == nullptr || found->is<std::nullptr_t>()) return std::nullopt;
  return Json(document_, found);
}

std::vector<std::string> Json::keys() const {
  require(is_object(), "an object");
  std::vector<std::string> list;
  for (const JsonMember& one : node_->members()) list.push_back(*one.key);
  return list;
}

std::vector<Json> Json::items_at(std::string_view key) const {
  const std::optional<Json> list = find(key);
  return list ? list->items() : std::vector<Json>();
}

std::map<std::string, Json> Json::named_items_at(std::string_view key) const {
  if (has(key)) at(key).require_distinct_names();
  std::map<std::string, Json> named;
  for (const Json& item : items_at(key)) named.emplace(item.name(), item);
  return named;
}

const std::string& Json::name() const {
  const std::string& text = at("name").string();
  if (text.empty()) fail("the name is empty");
  return text;
}

void Json::allow_keys(const std::vector<std::string_view>& allowed) const {
  require(is_object(), "an object");
  for (const JsonMember& one : node_->members()) {
    if (std::ranges::find(allowed, *one.key) != allowed.end()) continue;
    fail("unknown key {}; the keys here are {}", in_quotes(*one.key), fmt::join(allowed, ", "));
  }
}

Json Json::item_named(std::string_view wanted) const {
  std::vector<std::string> names;
  for (const Json& item : items()) {
    if (names.emplace_back(item.at("name").string()) == wanted) return item;
  }
  fail("nothing here is named {}; there is {}", in_quotes(wanted), in_quotes(names));
}

void Json::require_distinct_names() const {
  std::set<std::string_view> names;
  for (const Json& item : items()) {
    if (!names.insert(item.at("name").string()).second)
      item.fail("this name is used twice; rename one");
  }
}

void Json::fail(std::string_view problem) const { document_->fail(node_, problem); }

void Json::require(bool holds, std::string_view expected) const {
  if (holds) return;
  std::string found = is_array() ? "a list" : "an object";
  if (is_string()) {
    found = "the string " + in_quotes(string());
  } else if (!is_array() && !is_object()) {
    nlohmann::json tree;
    copy_to_tree(*node_, tree);
    found = tree.dump();
  }
  fail("expected {}, but found {}", expected, found);
}

void Json::require_size(std::size_t count, std::string_view each) const {
  require(is_array(), "a list");
  if (size() == count) return;
  fail("has {} entries, but needs {}: one for each {}", size(), count, each);
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string quoted = "'";
  for (const char c : as_utf8(text.substr(0, 2 * kLongest))) {
    const auto byte = static_cast<unsigned char>(c);
    if (quoted.size() > kLongest && !continues_character(c)) return quoted + "...'";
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

std::string in_quotes(const std::set<std::string>& texts) {
  return in_quotes(std::vector(texts.begin(), texts.end()));
}

}  // namespace stitch::support
