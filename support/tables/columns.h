#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/files/file_bytes.h"

namespace stitch::support {

inline constexpr std::size_t kMaxColumns = 100'000;

/// Finds columns by name.
class ColumnIndex {
 public:
  explicit ColumnIndex(std::span<const std::string> names);

  /// The indices of the names that spell `wanted`, or failing that, spell it in another letter
  /// case. A name that is not UTF-8 is among them if it could spell `wanted` in some encoding, so
  /// that its column is refused and not overlooked.
  [[nodiscard]] std::vector<std::size_t> find(const std::string& wanted) const;

 private:
  struct Entry {
    std::string key;  // The name in lower case, without blanks around it.
    std::string name;
    std::size_t index = 0;

    auto operator<=>(const Entry&) const = default;
  };
  std::vector<Entry> entries_;  // Sorted.
};

/// The index in `names` of each wanted column. If all names are empty, columns go by their order.
std::vector<std::size_t> find_columns(const FileBytes& file, std::span<const std::string> names,
                                      std::span<const std::string> wanted);

/// The first names, in quotes.
std::string list_of(std::span<const std::string> names);
/// For example "column 21 (M)".
std::string describe_column(std::span<const std::string> names, std::size_t index);

/// As `column.reserve(rows)`, in huge pages where the system has them, which fill several times as
/// fast. Room that is never used costs no memory.
void reserve_column(std::vector<double>& column, std::size_t rows);

/// Ends a message about a value that `drop_missing` would have dropped.
inline constexpr std::string_view kMissingAdvice =
    "; correct it, or have such rows dropped (the library's drop_missing, the stitch command's "
    "--drop-missing)";
/// Ends a message about a cell in another encoding.
inline constexpr std::string_view kNotUtf8 =
    "is not UTF-8 (perhaps Windows-1252); save the file as UTF-8, which Excel calls \"CSV UTF-8\"";

}  // namespace stitch::support
