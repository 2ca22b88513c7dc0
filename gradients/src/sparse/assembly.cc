#include "gradients/src/sparse/assembly.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <set>

#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {

std::vector<Entries> Assembly::entries(std::span<const Term> terms) {
  std::vector<Entries> parts;
  std::vector<std::int64_t> keys;
  Values scalars;
  for (const auto& [row, column, term] : terms) {
    const std::optional<std::int64_t> i = places_.number(*row);
    const std::optional<std::int64_t> j = places_.number(*column);
    if (i && j && term.value.shape().is_scalar()) {
      keys.push_back(key_of(*i, *j));
      scalars.push_back(term.value);
    } else {
      const Value own = places_.keys(*row, *column, term.value);
      // Where a feed cuts a term off, its keys go too, unless they are part of the result.
      parts.push_back({folder_ != nullptr ? folder_->folded(own)
                                          : apply_op(kSeedGate, {own + 1, term.value}) - 1,
                       term.value});
    }
  }
  if (!scalars.empty())
    parts.push_back({sibling_.graph().constant(Array::copy(keys)), stack(scalars)});
  return parts;
}

// Forward substitution. Intermediates that depend on none of each other form a level, and take one
// product together.
JacobianEntries Assembly::jacobian_for(std::span<const Term> terms, bool are_symmetric) {
  const std::map<int, std::vector<Term>>& rows = elimination_.rows();
  std::set<int, std::greater<>> needed;
  const auto need = [&](const Place* place) {
    needed.insert(place->sources.begin(), place->sources.end());
  };
  for (const Term& term : terms) {
    need(term.column);
    if (are_symmetric) need(term.row);
  }
  // The set grows only at its far end, since a block depends on earlier ones.
  for (const int block : needed) {
    for (const Term& term : rows.at(block)) need(term.column);
  }

  struct Level {
    std::vector<Term> direct;
    std::vector<Term> chained;
    std::set<std::size_t> sources;
    std::vector<Entries> parts;
  };
  std::vector<Level> levels;
  std::map<int, std::size_t> level_of;
  for (const int block : needed | std::views::reverse) {
    std::set<std::size_t> below;
    for (const Term& term : rows.at(block)) {
      for (const int source : term.column->sources) below.insert(level_of.at(source));
    }
    const std::size_t own = level_of[block] = below.empty() ? 0 : *below.rbegin() + 1;
    levels.resize(std::max(levels.size(), own + 1));
    levels[own].sources.merge(below);
    for (const Term& term : rows.at(block))
      (term.column->sources.empty() ? levels[own].direct : levels[own].chained).push_back(term);
  }

  JacobianEntries all{extent_value(sibling_, places_.parameter_count())};
  for (Level& level : levels) {
    level.parts = entries(level.direct);
    if (!level.chained.empty()) {
      JacobianEntries lower{all.parameter_count};
      for (const std::size_t source : level.sources) append(lower.parts, levels[source].parts);
      const std::vector<Entries> left = entries(level.chained);
      const Value pattern = settled(product_pattern(left, lower));
      level.parts.push_back({pattern, sparse_product(left, lower, pattern)});
    }
  }
  // Levels that only others are made from can go once those are there.
  std::set<std::size_t> used;
  for (const Term& term : terms) {
    for (const int block : term.column->sources) used.insert(level_of.at(block));
    for (const int block : are_symmetric ? term.row->sources : std::vector<int>())
      used.insert(level_of.at(block));
  }
  for (const std::size_t level : used) append(all.parts, levels[level].parts);
  return all;
}

std::optional<std::map<std::int64_t, Value>> Assembly::scalar_entries(std::span<const Term> terms) {
  const auto is_scalar = [&](const Term& term) {
    return term.row->sources.empty() && term.column->sources.empty() && places_.number(*term.row) &&
           places_.number(*term.column) && term.value.value.shape().is_scalar();
  };
  if (!std::ranges::all_of(terms, is_scalar)) return std::nullopt;
  std::map<std::int64_t, Value> entries;
  for (const auto& [row, column, term] : terms) {
    const std::int64_t i = places_.number(*row).value_or(0);
    const std::int64_t j = places_.number(*column).value_or(0);
    Value& total = entries[key_of(std::min(i, j), std::max(i, j))];
    total = plus(total, i == j ? term.value + term.value : term.value);
  }
  return entries;
}

}  // namespace stitch::detail
