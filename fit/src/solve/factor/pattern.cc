#include "fit/src/solve/factor/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "fit/src/solve/factor/elimination.h"

namespace stitch::fit::numeric {
namespace {

// A full matrix of this size is factored in about 30 microseconds.
constexpr std::size_t kAlwaysFull = 100;

void require_countable(std::size_t size, std::size_t entries) {
  constexpr std::size_t kMost = std::numeric_limits<Index>::max();
  if (entries > kMost) throw TooManyEntries("the Hessian", size, kMost);
}

}  // namespace

TooManyEntries::TooManyEntries(const char* subject, std::size_t rows, std::size_t most)
    : ModelError(fmt::format("{} in these {} parameters would have over {} million entries; fit "
                             "with the method L-BFGS and no errors, or with fewer parameters",
                             subject, rows, most / 1'000'000)) {}

std::string TooManyEntries::cause() const {
  const std::string message = what();
  return message.substr(0, message.find(';'));
}

std::shared_ptr<const Pattern> Pattern::full(std::size_t size) {
  require_countable(size, size * (size + 1) / 2);
  auto pattern = std::make_shared<Pattern>();
  pattern->columns_.reserve(size * (size + 1) / 2);
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column <= row; ++column) pattern->columns_.push_back(column);
    pattern->starts_.push_back(pattern->columns_.size());
  }
  return pattern;
}

std::shared_ptr<const Pattern> Pattern::of(std::size_t size, std::span<const Entry> entries) {
  if (size <= kAlwaysFull) return full(size);
  std::vector<std::size_t> ends(size + 1);
  for (const auto [i, j] : entries) ++ends[std::max(i, j) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Index> by_row(entries.size());
  for (const auto [i, j] : entries) by_row[ends[std::max(i, j)]++] = std::min(i, j);

  auto pattern = std::make_shared<Pattern>();
  std::vector<Index>& columns = pattern->columns_;
  columns.reserve(entries.size() + size);
  for (Index row = 0; row < size; ++row) {
    const std::size_t first = row == 0 ? 0 : ends[row - 1];
    const std::span own = std::span(by_row).subspan(first, ends[row] - first);
    if (!std::ranges::is_sorted(own)) std::ranges::sort(own);
    std::ranges::unique_copy(own, std::back_inserter(columns));
    if (own.empty() || own.back() != row) columns.push_back(row);
    pattern->starts_.push_back(columns.size());
  }
  require_countable(size, columns.size());
  // With three quarters of all entries, no order leaves much of the factor empty.
  if (8 * columns.size() > 3 * size * size) return full(size);
  return pattern;
}

std::size_t Pattern::find(Entry entry, std::size_t guess) const {
  const auto [column, row] = std::minmax(entry.row, entry.column);
  if (guess >= starts_[row] && guess < starts_[row + 1] && columns_[guess] == column) return guess;
  const Index* all = columns_.data();
  return std::lower_bound(all + starts_[row], all + starts_[row + 1], column) - all;
}

const Elimination& Pattern::elimination() const {
  const std::scoped_lock lock(mutex_);
  if (elimination_ == nullptr) elimination_ = std::make_shared<const Elimination>(*this);
  return *elimination_;
}

}  // namespace stitch::fit::numeric
