#include "fit/src/likelihood/assembly.h"

#include <algorithm>

#include "fit/src/model/lists.h"

namespace stitch::fit {

std::vector<Value> Assembly::Plan::fetches() const {
  std::vector<Value> all = transformed(parts, &SparseValue::values);
  for (const SparseValue& part : parts) {
    if (!part.has_fixed_pattern())
      all.insert(all.end(), {part.computed.rows, part.computed.columns});
  }
  return all;
}

Assembly::Assembly(const Plan& plan, std::span<const Array> results, bool is_full)
    : is_full_(is_full),
      parts_(plan.parts.size()),
      computed_(results.begin() + std::ssize(parts_), results.end()) {
  std::vector<numeric::Entry> entries;
  auto computed = computed_.begin();
  for (std::size_t p = 0; p < parts_.size(); ++p) {
    std::span<const std::int64_t> rows = plan.parts[p].rows;
    std::span<const std::int64_t> columns = plan.parts[p].columns;
    if (!plan.parts[p].has_fixed_pattern()) {
      rows = (computed++)->values<std::int64_t>();
      columns = (computed++)->values<std::int64_t>();
    }
    entries.reserve(entries.size() + rows.size());
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const auto row = static_cast<numeric::Index>(plan.places[rows[k]]);
      const auto column = static_cast<numeric::Index>(plan.places[columns[k]]);
      if (row == column && rows[k] != columns[k]) parts_[p].doubled.push_back(k);
      entries.push_back({row, column});
    }
    parts_[p].entries.resize(rows.size());
  }
  pattern_ = is_full ? numeric::Pattern::full(plan.size) : numeric::Pattern::of(plan.size, entries);
  auto next = entries.begin();
  std::size_t last = 0;
  for (Part& part : parts_) {
    for (numeric::Index& entry : part.entries) {
      last = pattern_->find(*next++, last + 1);
      entry = static_cast<numeric::Index>(last);
    }
  }
}

// An array that is held here is never written to, so the same memory means the same elements.
bool Assembly::suits(std::span<const Array> results, bool is_full) const {
  const auto is_same = [](const Array& a, const Array& b) {
    return (a.data() == b.data() && a.size() == b.size()) ||
           std::ranges::equal(a.values<std::int64_t>(), b.values<std::int64_t>());
  };
  return is_full == is_full_ &&
         std::ranges::equal(results.subspan(parts_.size()), computed_, is_same);
}

void Assembly::add_up(std::span<const Array> results, numeric::SymmetricMatrix& matrix) const {
  matrix.assign(pattern_);
  const std::span<double> sums = matrix.values();
  for (std::size_t p = 0; p < parts_.size(); ++p) {
    const auto& [entries, doubled] = parts_[p];
    const std::span<const double> values = results[p].values<double>();
    for (std::size_t k = 0; k < entries.size(); ++k) sums[entries[k]] += values[k];
    for (const std::size_t k : doubled) sums[entries[k]] += values[k];
  }
}

}  // namespace stitch::fit
