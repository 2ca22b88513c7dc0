#include "support/tables/columns.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <unordered_set>

#include "support/text/text.h"

namespace stitch::support {
namespace {

// What is known of a name in any encoding: its ASCII, with 0xFF for each run of other bytes.
// Windows-1252 pads with 0xA0.
std::string ascii_outline(std::string_view name) {
  const std::size_t first = std::min(name.find_first_not_of(" \t\xA0"), name.size());
  std::string outline;
  for (const char c : name.substr(first, name.find_last_not_of(" \t\xA0") + 1 - first)) {
    if (is_ascii(c) || !outline.ends_with('\xFF')) outline += is_ascii(c) ? c : '\xFF';
  }
  return lower_case(outline);
}

std::string key_of(std::string_view name) {
  return is_utf8(name) ? lower_case(trimmed(name)) : ascii_outline(name);
}

std::size_t only_match(const FileBytes& file, std::span<const std::string> names,
                       const std::string& name, const std::vector<std::size_t>& matches) {
  if (matches.empty()) {
    const bool is_legible = std::ranges::all_of(names, is_utf8);
    file.fail(fmt::format("there is no column {}; the columns are {}{}", excerpt(name),
                          list_of(names),
                          is_legible ? "" : fmt::format("; the header {}", kNotUtf8)));
  }
  for (const std::size_t match : matches) {
    if (names[match] == name || is_utf8(names[match])) continue;
    file.fail(fmt::format("{} could be {}, but that name {}", excerpt(name),
                          describe_column(names, match), kNotUtf8));
  }
  if (matches.size() > 1) {
    file.fail(fmt::format("{} could be {} or {}; rename one of them", excerpt(name),
                          describe_column(names, matches[0]), describe_column(names, matches[1])));
  }
  return matches[0];
}

}  // namespace

ColumnIndex::ColumnIndex(std::span<const std::string> names) {
  entries_.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!trimmed(names[i]).empty()) entries_.push_back({key_of(names[i]), names[i], i});
  }
  std::ranges::sort(entries_);
}

std::vector<std::size_t> ColumnIndex::find(const std::string& wanted) const {
  auto loose = std::ranges::equal_range(entries_, key_of(wanted), {}, &Entry::key);
  if (loose.empty()) {
    loose = std::ranges::equal_range(entries_, ascii_outline(trimmed(wanted)), {}, &Entry::key);
  }
  const auto exact = std::ranges::equal_range(loose, wanted, {}, &Entry::name);
  std::vector<std::size_t> indices;
  std::ranges::transform(exact.empty() ? loose : exact, std::back_inserter(indices), &Entry::index);
  std::ranges::sort(indices);
  return indices;
}

std::vector<std::size_t> find_columns(const FileBytes& file, std::span<const std::string> names,
                                      std::span<const std::string> wanted) {
  std::vector<std::size_t> indices(wanted.size());
  if (std::ranges::all_of(names, &std::string::empty)) {
    if (names.size() != wanted.size()) {
      file.fail(fmt::format(
          "its {} columns have no names, so it is unclear where to find {}; name them (--names)",
          names.size(), list_of(wanted)));
    }
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }
  const ColumnIndex columns(names);
  const std::unordered_set<std::string_view> all_wanted(wanted.begin(), wanted.end());
  std::ranges::transform(wanted, indices.begin(), [&](const std::string& name) {
    std::vector<std::size_t> matches = columns.find(name);
    // The only column "E" cannot stand for "e" if "E" is wanted too.
    std::erase_if(matches, [&](std::size_t index) {
      return names[index] != name && all_wanted.contains(names[index]);
    });
    return only_match(file, names, name, matches);
  });
  return indices;
}

std::string list_of(std::span<const std::string> names) {
  constexpr std::size_t kMostShown = 40;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMostShown))) {
    list += (list.empty() ? "" : ", ") + excerpt(name);
  }
  if (names.size() > kMostShown) list += fmt::format(" and {} more", names.size() - kMostShown);
  return list;
}

std::string describe_column(std::span<const std::string> names, std::size_t index) {
  if (names[index].empty()) return fmt::format("column {}", index + 1);
  return fmt::format("column {} ({})", index + 1, excerpt(names[index]));
}

void reserve_column(std::vector<double>& column, std::size_t rows) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  column.reserve(rows);
  void* start = column.data();
  std::size_t bytes = column.capacity() * sizeof(double);
  if (std::align(kHugePage, kHugePage, start, bytes) == nullptr) return;
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace stitch::support
