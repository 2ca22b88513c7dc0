#include <fmt/format.h>

#include <clocale>

#include "support/files/file_bytes.h"
#include "support/json/json_document.h"
#include "support/text/text.h"

namespace stitch::support {
namespace {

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

}  // namespace stitch::support
