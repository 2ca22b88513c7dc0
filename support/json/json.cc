#include "support/json/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>

#include "support/files/file_bytes.h"
#include "support/json/json_document.h"
#include "support/text/text.h"

namespace stitch::support {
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

// The library reads numbers with strtod, and copes only with decimal marks of one byte.
class PlainLocale {
 public:
  PlainLocale() : previous_(uselocale(plain())) {}
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { uselocale(previous_); }

 private:
  static locale_t plain() {
    static auto* const locale = newlocale(LC_ALL_MASK, "C", nullptr);
    return locale;
  }
  locale_t previous_;
};

std::string_view hint_for(std::string_view token) {
  if (token.ends_with('/') || token.ends_with('#')) return ", which has no comments";
  if (token.ends_with('\'')) return ", whose strings take double quotes";
  if (token.ends_with('D') || token.ends_with('d')) return ", whose exponents follow an e";
  const bool is_special =
      token.ends_with('N') || token.ends_with('I') || token.ends_with("na") || token.ends_with('i');
  return is_special ? ", whose numbers cannot be NaN or infinite" : "";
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
    fail(fmt::format("not valid JSON{}: {}", hint_for(token),
                     as_utf8(without_tag(error.what()).substr(0, kLongestMessage))));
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

}  // namespace

std::string_view without_tag(std::string_view message) {
  const std::size_t end = message.find("] ");
  return end == std::string_view::npos ? message : message.substr(end + 2);
}

Json Json::read(const std::filesystem::path& file) {
  return read_file(file, [](FileBytes& bytes) {
    const std::string_view text = bytes.whole_text(kMaxBytes);
    bytes.check_unchanged();
    if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) bytes.fail("it is empty");
    return parse(text, bytes.name());
  });
}

Json Json::parse(std::string_view text, std::string origin) {
  auto document = std::make_shared<Document>();
  document->origin = std::move(origin);
  StrictBuilder builder(document->origin, document->root);
  const PlainLocale locale;
  Node::sax_parse(text, &builder);
  return {document, &document->root};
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
  return node_->size();
}

Json Json::item(std::size_t index, std::size_t count, std::string_view each) const {
  require_size(count, each);
  return {document_, &node_->at(index)};
}

Json Json::at(std::string_view key) const {
  require(is_object(), "an object");
  const auto member = node_->find(key);
  if (member == node_->end()) fail("the key '{}' is missing", key);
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
  for (auto member = node_->begin(); member != node_->end(); ++member) {
    if (std::ranges::find(allowed, member.key()) != allowed.end()) continue;
    fail("unknown key {}; the keys here are {}", in_quotes(member.key()), fmt::join(allowed, ", "));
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
  fail("expected {}, but found {}", expected, found);
}

void Json::require_size(std::size_t count, std::string_view each) const {
  require(is_array(), "a list");
  if (node_->size() == count) return;
  fail("has {} entries, but needs {}: one for each {}", node_->size(), count, each);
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
