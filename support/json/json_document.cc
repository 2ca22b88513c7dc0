#include "support/json/json_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <memory>

#include "support/text/text.h"

namespace stitch::support {
namespace {

std::string name_in_brackets(const JsonNode& node) {
  for (const auto& [key, member] : node.members()) {
    const auto* const name = std::get_if<const std::string*>(&member.value);
    if (*key == "name" && name != nullptr) return fmt::format("({})", in_quotes(**name));
  }
  return {};
}

// Places are searched for only when there is an error, so reading pays nothing for them.
bool find_place(const JsonNode& from, const JsonNode* target, std::string& place) {
  if (&from == target) return true;
  for (const auto& [key, member] : from.members()) {
    if (!find_place(member, target, place)) continue;
    place.insert(0, "." + *key);
    return true;
  }
  const JsonNode::Items items = from.items();
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (!find_place(items[index], target, place)) continue;
    place.insert(0, fmt::format("[{}]{}", index, name_in_brackets(items[index])));
    return true;
  }
  return false;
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

// Takes the events of the library's parser. The children of open lists and objects wait on a stack,
// and move to the document once their number is known.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(JsonDocument& document) : document_(document) {}

  bool null() { return add({nullptr}); }
  bool boolean(bool value) { return add({value}); }
  bool number_integer(std::int64_t value) { return add({value}); }
  bool number_unsigned(std::uint64_t value) { return add({value}); }
  bool number_float(double value, const std::string& /*text*/) { return add({value}); }
  bool string(const std::string& value) { return add({kept(value)}); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(true); }
  bool start_array(std::size_t /*size*/) { return open(false); }
  bool key(const std::string& name) {
    keys_.push_back(kept(name));
    return true;
  }
  bool end_array() { return add(close_list()); }
  bool end_object() {
    const auto key_of = [](const JsonMember& member) -> const std::string& { return *member.key; };
    const std::span<JsonMember> members = close_members();
    std::ranges::sort(members, {}, key_of);
    add(node_for(members));
    const auto twice = std::ranges::adjacent_find(members, {}, &JsonMember::key);
    if (twice == members.end()) return true;
    fail(fmt::format("the key {} appears twice; remove one", in_quotes(*twice->key)), open_.size());
  }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const nlohmann::json::exception& error) {
    constexpr std::size_t kLongestMessage = 300;
    fail(fmt::format("not valid JSON{}: {}", hint_for(token),
                     as_utf8(without_tag(error.what()).substr(0, kLongestMessage))),
         open_.empty() ? 0 : open_.size() - 1);
  }

  /// Goes through the events that the text of `tree` would give.
  void replay(const nlohmann::json& tree) {
    if (tree.is_structured()) {
      open(tree.is_object());
      for (auto child = tree.begin(); child != tree.end(); ++child) {
        if (tree.is_object()) key(child.key());
        replay(*child);
      }
      tree.is_object() ? end_object() : end_array();
    } else if (tree.is_number_float()) {
      add({tree.get<double>()});
    } else if (tree.is_number_unsigned()) {
      add({tree.get<std::uint64_t>()});
    } else if (tree.is_number_integer()) {
      add({tree.get<std::int64_t>()});
    } else if (tree.is_string()) {
      string(tree.get_ref<const std::string&>());
    } else {
      tree.is_boolean() ? boolean(tree.get<bool>()) : null();
    }
  }

 private:
  struct Open {
    bool is_object;
    std::size_t first_value;
    std::size_t first_key;
  };

  const std::string* kept(const std::string& text) {
    return &*document_.strings.insert(text).first;
  }
  bool add(JsonNode node) {
    (open_.empty() ? document_.root : values_.emplace_back()) = node;
    return true;
  }
  bool open(bool is_object) {
    if (open_.size() == Json::kMaxDepth) {
      fail(fmt::format("nested more than {} levels deep", Json::kMaxDepth), open_.size() - 1);
    }
    open_.push_back({is_object, values_.size(), keys_.size()});
    return true;
  }

  template <class Child>
  std::span<Child> room_for(std::size_t count) {
    if (count == 0) return {};
    return {allocator_.allocate_object<Child>(count), count};
  }
  template <class Child>
  JsonNode node_for(std::span<Child> children) {
    const auto* const kept_span = allocator_.new_object<std::span<const Child>>(children);
    return {kept_span};
  }
  JsonNode close_list() {
    const std::size_t first = open_.back().first_value;
    const std::span<JsonNode> items = room_for<JsonNode>(values_.size() - first);
    std::ranges::uninitialized_copy(std::span(values_).subspan(first), items);
    values_.resize(first);
    open_.pop_back();
    return node_for(items);
  }
  // After an error, the last key may have no value. It is left out.
  std::span<JsonMember> close_members() {
    const Open object = open_.back();
    const std::span<JsonMember> members = room_for<JsonMember>(values_.size() - object.first_value);
    for (std::size_t i = 0; i < members.size(); ++i) {
      std::construct_at(&members[i],
                        JsonMember{keys_[object.first_key + i], values_[object.first_value + i]});
    }
    values_.resize(object.first_value);
    keys_.resize(object.first_key);
    open_.pop_back();
    return members;
  }

  // Closes all that is open, and blames the last node that is `depth` levels down.
  [[noreturn]] void fail(std::string_view problem, std::size_t depth) {
    while (!open_.empty()) add(open_.back().is_object ? node_for(close_members()) : close_list());
    const JsonNode* node = &document_.root;
    for (; depth > 0; --depth) {
      node = node->items().empty() ? &node->members().back().value : &node->items().back();
    }
    document_.fail(node, problem);
  }

  JsonDocument& document_;
  std::pmr::polymorphic_allocator<> allocator_{&document_.memory};
  std::vector<Open> open_;
  std::vector<JsonNode> values_;
  std::vector<const std::string*> keys_;
};

}  // namespace

void JsonDocument::parse(std::string_view text) {
  DocumentBuilder builder(*this);
  const PlainLocale locale;
  nlohmann::json::sax_parse(text, &builder);
}

void JsonDocument::copy(const nlohmann::json& tree) { DocumentBuilder(*this).replay(tree); }

void JsonDocument::fail(const JsonNode* node, std::string_view problem) const {
  std::string place;
  find_place(root, node, place);
  if (place.starts_with('.')) place.erase(0, 1);
  throw FileError(fmt::format("{}: {}{}{}", origin, place, place.empty() ? "" : ": ", problem));
}

void copy_to_tree(const JsonNode& node, nlohmann::json& tree) {
  const auto copy = [&]<class Kind>(Kind value) {
    if constexpr (std::is_same_v<Kind, const JsonNode::Items*>) {
      tree = nlohmann::json::array_t(value->size());
      for (std::size_t i = 0; i < value->size(); ++i) copy_to_tree((*value)[i], tree[i]);
    } else if constexpr (std::is_same_v<Kind, const JsonNode::Members*>) {
      tree = nlohmann::json::object();
      for (const auto& [key, member] : *value) copy_to_tree(member, tree[*key]);
    } else if constexpr (std::is_same_v<Kind, const std::string*>) {
      tree = *value;
    } else {
      tree = value;
    }
  };
  std::visit(copy, node.value);
}

std::string_view without_tag(std::string_view message) {
  const std::size_t end = message.find("] ");
  return end == std::string_view::npos ? message : message.substr(end + 2);
}

}  // namespace stitch::support
