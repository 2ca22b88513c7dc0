#include "fit/src/solve/matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace stitch::fit::numeric {
namespace {

// A small part of a pattern with more entries is quicker to factor as a full matrix of its own.
constexpr std::size_t kFewestEntriesToShrink = 10'000;

bool is_full_of_size(const std::shared_ptr<const Pattern>& pattern, std::size_t size) {
  return pattern != nullptr && pattern->size() == size && pattern->is_full();
}

}  // namespace

bool SymmetricMatrix::is_finite(std::span<const std::size_t> indices) const {
  if (std::ranges::all_of(values_, [](double value) { return std::isfinite(value); })) return true;
  std::vector<bool> counts(size());
  for (const std::size_t i : indices) counts[i] = true;
  bool is_all_finite = true;
  for_each_entry([&](std::size_t i, std::size_t j, double value) {
    if (!std::isfinite(value) && counts[i] && counts[j]) is_all_finite = false;
  });
  return is_all_finite;
}

void SymmetricMatrix::multiply(std::span<const double> vector, std::span<double> result) const {
  double sum = 0;
  for_each_entry([&](std::size_t i, std::size_t j, double value) {
    if (vector[j] != 0) sum += value * vector[j];
    if (j == i) {
      result[i] = sum;
      sum = 0;
    } else if (vector[i] != 0) {
      result[j] += value * vector[i];
    }
  });
}

void SymmetricMatrix::write_dense(std::span<double> elements) const {
  std::ranges::fill(elements, 0.0);
  for_each_entry([&, n = size()](std::size_t i, std::size_t j, double value) {
    elements[i * n + j] = elements[j * n + i] = value;
  });
}

void SymmetricMatrix::number_rows(std::size_t pattern_size) {
  numbers_.assign(pattern_size, kHidden);
  for (Index i = 0; i < rows_.size(); ++i) numbers_[rows_[i]] = i;
}

void SymmetricMatrix::show_all() {
  rows_.resize(pattern_->size());
  std::iota(rows_.begin(), rows_.end(), Index{0});
  numbers_ = rows_;
}

void SymmetricMatrix::assign(const std::shared_ptr<const Pattern>& pattern) {
  pattern_ = pattern;
  values_.assign(pattern->entry_count(), 0);
  show_all();
}

void SymmetricMatrix::assign_dense(std::span<const double> elements, std::size_t size) {
  assign(is_full_of_size(pattern_, size) ? pattern_ : Pattern::full(size));
  auto next = values_.begin();
  for (std::size_t i = 0; i < size; ++i) next = std::copy_n(&elements[i * size], i + 1, next);
}

void SymmetricMatrix::assign_on(const std::shared_ptr<const Pattern>& pattern,
                                const SymmetricMatrix& other) {
  assign(pattern);
  std::size_t e = 0;
  other.for_each_entry([&](std::size_t i, std::size_t j, double value) {
    e = std::max(e, pattern->start(i));
    while (pattern->columns()[e] != j) ++e;
    values_[e] = value;
  });
}

void SymmetricMatrix::assign_part(const SymmetricMatrix& whole,
                                  std::span<const std::size_t> indices,
                                  std::span<const double> factors) {
  const std::size_t size = indices.size();
  rows_.resize(size);
  if (size == 0) return;
  const Pattern& from = *whole.pattern_;
  for (std::size_t k = 0; k < size; ++k) rows_[k] = whole.rows_[indices[k]];
  number_rows(from.size());
  const auto scaled = [&](std::size_t i, std::size_t j, std::size_t e) {
    return factors.empty() ? whole.values_[e] : whole.values_[e] * factors[i] * factors[j];
  };
  if (from.entry_count() < std::max(size * size, kFewestEntriesToShrink)) {
    pattern_ = whole.pattern_;
    values_.resize(from.entry_count());
    walk(from, [&](std::size_t i, std::size_t j, std::size_t e) { values_[e] = scaled(i, j, e); });
    return;
  }
  if (!is_full_of_size(pattern_, size)) pattern_ = Pattern::full(size);
  values_.assign(pattern_->entry_count(), 0);
  walk(from, [&](std::size_t i, std::size_t j, std::size_t e) {
    values_[pattern_->start(i) + j] = scaled(i, j, e);
  });
  show_all();
}

void SymmetricMatrix::keep(std::span<const std::size_t> indices) {
  if (indices.size() == size()) return;
  for (std::size_t k = 0; k < indices.size(); ++k) rows_[k] = rows_[indices[k]];
  rows_.resize(indices.size());
  number_rows(pattern_->size());
}

void share_pattern(SymmetricMatrix& a, SymmetricMatrix& b) {
  if (a.empty() || (a.pattern_ == b.pattern_ && a.rows_ == b.rows_)) return;
  std::vector<Entry> entries;
  const auto add = [&](std::size_t i, std::size_t j, double /*value*/) {
    entries.push_back({static_cast<Index>(i), static_cast<Index>(j)});
  };
  a.for_each_entry(add);
  b.for_each_entry(add);
  const std::shared_ptr<const Pattern> pattern = Pattern::of(a.size(), entries);
  for (SymmetricMatrix* matrix : {&a, &b}) {
    const SymmetricMatrix before = std::exchange(*matrix, {});
    matrix->assign_on(pattern, before);
  }
}

}  // namespace stitch::fit::numeric
