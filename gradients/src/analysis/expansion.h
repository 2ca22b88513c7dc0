#pragma once

#include <stitch/gradients/separation.h>

#include "gradients/src/analysis/factors.h"

namespace stitch::detail {

/// A product of nodes, sorted by their ids. A bool among them makes it zero where that is false.
using Monomial = std::vector<const Node*>;

/// By ids and not by addresses, so that each run builds the same graph.
struct MonomialOrder {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return std::ranges::lexicographical_compare(a, b, {}, &Node::id, &Node::id);
  }
};

/// A sum of monomials, each with a number that is not zero.
using MonomialSum = std::map<Monomial, double, MonomialOrder>;

/// Writes nodes as polynomials in factors that are each a coefficient, a function of the inner
/// nodes, or a mixed node that cannot be taken apart.
class Expansion {
 public:
  Expansion(const Value& root, const Separation& separation);

  [[nodiscard]] const MonomialSum& result() const { return result_; }
  /// The coefficients among the factors, and then the others.
  [[nodiscard]] std::pair<Monomial, Monomial> split(const Monomial& monomial) const;
  [[nodiscard]] Factors::OuterSet outer_of(const Monomial& monomial) const;
  /// Makes its nodes. Products with the same first factors share them.
  Value built(const MonomialSum& polynomial);

 private:
  MonomialSum factor(const Value& value);
  MonomialSum operand(const Node& node);
  std::optional<MonomialSum> expand(const Node& node);
  std::optional<MonomialSum> product(const Node& a, const Node& b);
  std::optional<MonomialSum> product(MonomialSum a, MonomialSum b);
  std::optional<MonomialSum> power(const Node& base, double exponent);
  MonomialSum inverse(const Node& node);
  std::optional<MonomialSum> choice(const Node& node);
  std::optional<MonomialSum> linear_map(const Node& node);
  MonomialSum around_start(const MonomialSum& sum);
  [[nodiscard]] bool gains_nothing(const MonomialSum& polynomial) const;
  Value product_of(const Monomial& numbers);

  Value root_;
  const Separation& separation_;
  Factors factors_;
  NodeMap<std::optional<MonomialSum>> expanded_;
  std::map<Monomial, Value, MonomialOrder> products_;
  MonomialSum result_;
};

}  // namespace stitch::detail
