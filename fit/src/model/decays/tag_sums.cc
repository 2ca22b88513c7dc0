#include "fit/src/model/decays/tag_sums.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMostCombinations = 4096;
// A part that would have more terms is left whole.
constexpr std::size_t kMostTerms = 256;

/// A part of a quantity that is not multiplied out.
struct Unexpanded {
  /// Its place among all parts.
  std::size_t part;
  /// The combination at which it is taken, if it depends on the categories.
  std::optional<std::size_t> combination;
  bool is_divisor = false;

  auto operator<=>(const Unexpanded&) const = default;
};

/// A sum of numbers times sorted lists of factors.
using Expansion = std::map<std::vector<Unexpanded>, double>;

void add_term(Expansion& sum, const std::vector<Unexpanded>& factors, double number) {
  double& total = sum[factors];
  total += number;
  // What is left at this level comes from the order of the additions.
  if (std::isfinite(number) && std::abs(total) <= 1e-15 * std::abs(number)) sum.erase(factors);
}

Expansion added(Expansion sum, double factor, const Expansion& more) {
  for (const auto& [factors, number] : more) add_term(sum, factors, factor * number);
  return sum;
}

Expansion multiplied_out(const Expansion& a, const Expansion& b) {
  Expansion product;
  for (const auto& [left, left_number] : a) {
    for (const auto& [right, right_number] : b) {
      std::vector<Unexpanded> factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      add_term(product, factors, left_number * right_number);
    }
  }
  return product;
}

/// The last of `parts`, each of which follows its arguments, at one combination.
Expansion expanded(const std::vector<Quantity>& parts, const TagValues& tags, std::size_t number) {
  struct Known {
    std::size_t place;
    bool has_tags;
    Expansion terms;
  };
  std::unordered_map<const detail::QuantityNode*, Known> known;
  const auto whole = [&](const Known& one, bool is_divisor) {
    const auto combination = one.has_tags ? std::optional(number) : std::nullopt;
    return Expansion{{{{one.place, combination, is_divisor}}, 1.0}};
  };
  const auto constant = [](double value) { return added({}, value, {{{}, 1.0}}); };
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const detail::QuantityNode& node = node_of(parts[i]);
    const auto of = [&](std::size_t k) -> const Known& {
      return known.at(&node_of(node.arguments[k]));
    };
    const bool is_tag = is_observable(parts[i]) && tags.contains(node.name);
    Known own{i, is_tag, {}};
    for (std::size_t k = 0; k < node.arguments.size(); ++k) own.has_tags |= of(k).has_tags;
    const bool is_sum = node.kind == QuantityKind::kSum || node.kind == QuantityKind::kDifference;
    const bool is_product = node.kind == QuantityKind::kProduct;
    if (is_tag || is_number(parts[i])) {
      own.terms = constant(is_tag ? tags.at(node.name) : node.value);
    } else if (is_product && (of(0).terms.empty() || of(1).terms.empty())) {
      own.terms = {};
    } else if (own.has_tags && is_sum) {
      own.terms = added(of(0).terms, node.kind == QuantityKind::kSum ? 1 : -1, of(1).terms);
    } else if (own.has_tags && is_product) {
      own.terms = multiplied_out(of(0).terms, of(1).terms);
    } else if (own.has_tags && node.kind == QuantityKind::kQuotient) {
      own.terms = multiplied_out(of(0).terms, whole(of(1), true));
    } else {
      own.terms = whole(own, false);
    }
    if (own.terms.size() > kMostTerms) own.terms = whole(own, false);
    known.emplace(&node, std::move(own));
  }
  return known.at(&node_of(parts.back())).terms;
}

}  // namespace

std::vector<TagValues> combinations_of(const std::vector<Observable>& categories) {
  std::vector<TagValues> all(1);
  for (const Observable& category : categories) {
    if (all.size() * category.states().size() > kMostCombinations) {
      throw ModelError(fmt::format(
          "with '{}', a decay's categories have over {} combinations; make some of them conditions",
          category.name(), kMostCombinations));
    }
    std::vector<TagValues> more;
    for (TagValues& tags : all) {
      for (const State& state : category.states()) {
        tags[category.name()] = state.value;
        more.push_back(tags);
      }
    }
    all = std::move(more);
  }
  return all;
}

Value sum_over_tags(Stitcher& stitcher, const Quantity& quantity, const Point& point,
                    const std::vector<TagValues>& combinations) {
  const std::vector<Quantity> parts = in_dependency_order({quantity});
  Expansion terms;
  for (std::size_t i = 0; i < combinations.size(); ++i) {
    terms = added(std::move(terms), 1, expanded(parts, combinations[i], i));
  }
  const auto node_for = [&](const Unexpanded& factor) {
    Point at = point;
    if (factor.combination) {
      for (const auto& [name, value] : combinations[*factor.combination]) {
        at[name] = stitcher.constant(value);
      }
    }
    return stitcher(parts[factor.part], at);
  };
  Value total;
  for (const auto& [factors, number] : terms) {
    Value term = stitcher.constant(number);
    for (const Unexpanded& factor : factors) {
      term = factor.is_divisor ? term / node_for(factor) : term * node_for(factor);
    }
    total = total.empty() ? term : total + term;
  }
  return total;
}

}  // namespace stitch::fit
