#pragma once

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::support {

struct JsonDocument;
struct JsonNode;

/// A place in a JSON file. Whatever is not as asked throws FileError, naming the file and the
/// place.
class Json {
 public:
  static constexpr std::size_t kMaxDepth = 64;
  static constexpr std::uintmax_t kMaxBytes = std::uintmax_t{1} << 30U;

  /// Refuses repeated keys, and files past the limits above.
  static Json read(const std::filesystem::path& file);
  /// `origin` stands for the file in messages.
  static Json parse(std::string_view text, std::string origin);

  /// A copy of the document, changed by a list of RFC 6902 operations.
  [[nodiscard]] Json patched(const Json& operations) const;
  /// The text that Python's `json.dumps` gives with sorted keys, of which pyhf takes digests.
  [[nodiscard]] std::string canonical_text() const;

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;

  [[nodiscard]] double number() const;
  /// A whole number that is not negative, with all its digits.
  [[nodiscard]] std::uint64_t natural_number() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::vector<double> numbers() const;
  /// Exactly `count` numbers; `each` says what one stands for, as in "bin".
  [[nodiscard]] std::vector<double> numbers(std::size_t count, std::string_view each) const;
  [[nodiscard]] std::vector<std::string> strings() const;
  [[nodiscard]] std::vector<Json> items() const;
  /// The items of a list, or else the value alone.
  [[nodiscard]] std::vector<Json> one_or_more() const;
  [[nodiscard]] std::vector<Json> items(std::size_t count, std::string_view each) const;
  [[nodiscard]] std::vector<Json> nonempty_items() const;
  /// The length of a list.
  [[nodiscard]] std::size_t size() const;
  /// One item of a list that has to have `count`.
  [[nodiscard]] Json item(std::size_t index, std::size_t count, std::string_view each) const;

  [[nodiscard]] Json at(std::string_view key) const;
  /// A member that is null counts as absent.
  [[nodiscard]] std::optional<Json> find(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const { return find(key).has_value(); }
  [[nodiscard]] std::vector<std::string> keys() const;
  /// The items of a list that may be absent.
  [[nodiscard]] std::vector<Json> items_at(std::string_view key) const;
  /// The same by their names, which must differ.
  [[nodiscard]] std::map<std::string, Json> named_items_at(std::string_view key) const;
  /// The member "name", which must not be empty.
  [[nodiscard]] const std::string& name() const;
  /// Refuses any other key.
  void allow_keys(const std::vector<std::string_view>& allowed) const;

  /// The item of this list with that name. Refuses others with a list of the choices.
  [[nodiscard]] Json item_named(std::string_view wanted) const;
  /// Refuses two items of this list with one name.
  void require_distinct_names() const;

  [[noreturn]] void fail(std::string_view problem) const;
  template <class First, class... Rest>
  [[noreturn]] void fail(fmt::format_string<First, Rest...> problem, First&& first,
                         Rest&&... rest) const {
    fail(fmt::format(problem, std::forward<First>(first), std::forward<Rest>(rest)...));
  }
  /// Runs `work`, and blames this place for what the library throws in it.
  template <class Work>
  auto blame(Work work) const {
    try {
      return work();
    } catch (const FileError&) {
      throw;
    } catch (const Error& error) {
      fail(error.what());
    }
  }

 private:
  Json(std::shared_ptr<const JsonDocument> document, const JsonNode* node)
      : document_(std::move(document)), node_(node) {}
  [[nodiscard]] const JsonNode* member(std::string_view key) const;
  void require(bool holds, std::string_view expected) const;
  void require_size(std::size_t count, std::string_view each) const;

  std::shared_ptr<const JsonDocument> document_;
  const JsonNode* node_;
};

/// 'text' for a message: shortened, and with control characters escaped.
std::string in_quotes(std::string_view text);
/// 'a', 'b', 'c', ... for a message.
std::string in_quotes(const std::vector<std::string>& texts);
std::string in_quotes(const std::set<std::string>& texts);

}  // namespace stitch::support
