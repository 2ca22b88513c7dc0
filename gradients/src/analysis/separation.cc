#include <stitch/ops/logic.h>

#include "gradients/src/analysis/expansion.h"

// The monomials form a matrix of numbers, with a row for each coefficient and a column for each
// function. Rows that are multiples of each other make one term, and so do such columns. That is
// how the real and imaginary parts of an interference come to share their integrals.

namespace stitch::detail {
namespace {

using Lines = std::map<Monomial, MonomialSum, MonomialOrder>;

/// The product of two polynomials.
struct RankOne {
  MonomialSum keys;
  MonomialSum line;
};

struct PolynomialOrder {
  bool operator()(const MonomialSum& a, const MonomialSum& b) const {
    return std::ranges::lexicographical_compare(a, b, [](const auto& x, const auto& y) {
      return x.first == y.first ? x.second < y.second : MonomialOrder()(x.first, y.first);
    });
  }
};

std::vector<RankOne> merged_lines(const Lines& lines) {
  std::map<MonomialSum, MonomialSum, PolynomialOrder> keys_of;
  for (auto [key, line] : lines) {
    const double first = line.begin()->second;
    for (auto& [monomial, number] : line) number /= first;
    keys_of[std::move(line)][key] = first;
  }
  return transformed(keys_of, [](const auto& entry) { return RankOne{entry.second, entry.first}; });
}

/// Monomials that can share a term.
struct TermKind {
  /// The conditions among the coefficients.
  Monomial conditions;
  /// Which outer nodes the function depends on.
  std::string outer;

  bool operator<(const TermKind& other) const {
    return outer != other.outer ? outer < other.outer
                                : MonomialOrder()(conditions, other.conditions);
  }
};

bool has_condition(const MonomialSum& polynomial) {
  return std::ranges::any_of(polynomial, [](const auto& entry) {
    return std::ranges::count(entry.first, DType::kBool, &Node::dtype) > 0;
  });
}

}  // namespace

std::vector<SeparatedTerm> separated(const Value& value, const Separation& separation) {
  Expansion expansion(value, separation);
  std::map<TermKind, std::pair<Lines, Lines>> kinds;
  for (const auto& [monomial, number] : expansion.result()) {
    auto [coefficient, function] = expansion.split(monomial);
    TermKind kind{coefficient, expansion.outer_of(function).to_string()};
    std::erase_if(kind.conditions, [](const Node* one) { return one->dtype() != DType::kBool; });
    std::erase_if(coefficient, [](const Node* one) { return one->dtype() == DType::kBool; });
    auto& [rows, columns] = kinds[kind];
    rows[coefficient][function] += number;
    columns[function][coefficient] += number;
  }

  std::vector<SeparatedTerm> terms;
  for (const auto& [kind, lines] : kinds) {
    Value is_present;
    for (const Node* condition : kind.conditions) {
      is_present = is_present.empty() ? value_of(*condition) : is_present && value_of(*condition);
    }
    const std::vector<RankOne> by_rows = merged_lines(lines.first);
    const std::vector<RankOne> by_columns = merged_lines(lines.second);
    const bool takes_rows = by_rows.size() <= by_columns.size();
    for (const auto& [keys, line] : takes_rows ? by_rows : by_columns) {
      const MonomialSum& function = takes_rows ? line : keys;
      terms.push_back(
          {.coefficient = expansion.built(takes_rows ? keys : line),
           .function = expansion.built(function),
           .is_present = is_present,
           .is_piecewise = has_condition(function),
           .outer_count = static_cast<std::size_t>(std::ranges::count(kind.outer, '1'))});
    }
  }
  return terms;
}

}  // namespace stitch::detail
