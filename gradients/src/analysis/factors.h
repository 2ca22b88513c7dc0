#pragma once

#include <bitset>
#include <map>
#include <optional>

#include "graph/src/rebuilding.h"

namespace stitch::detail {

/// The nodes of a graph as factors of products: what each depends on, which are the same
/// expression, and which differ only by a number.
class Factors {
 public:
  /// Beyond this many, outer nodes share bits. That only affects estimates of cost.
  using OuterSet = std::bitset<256>;

  struct Facts {
    bool is_inner = false;
    OuterSet outer;
    /// Whether it depends on a placeholder, or on an inner or outer node that is no variable.
    bool has_data = false;
    /// The node is `scale` times `core`, but for axes that it may have been broadcast along. The
    /// core is null for a plain number, and the same for all twins.
    double scale = 1;
    const Node* core = nullptr;

    [[nodiscard]] bool is_coefficient() const { return !is_inner && outer.any(); }
    [[nodiscard]] bool is_mixed() const { return is_inner && outer.any(); }
  };

  Factors(const Values& inner, const Values& outer);

  /// Looks at `value` and at those of its ancestors that are new.
  const Facts& of(const Value& value);
  /// For a node that has been looked at.
  [[nodiscard]] const Facts& operator[](const Node& node) const { return facts_.get(node); }
  /// The value of a scalar that is made of constants.
  [[nodiscard]] std::optional<double> number(const Node& node) const;

 private:
  void add(const Node& node);
  void fold(const Node& node);
  const Node* first_twin(const Node& node);
  void take_out_numbers(const Node& node);

  NodeMap<Facts> facts_;
  NodeMap<bool> is_seen_;
  NodeMap<std::optional<Array>> constants_;
  NodeMap<const Node*> twin_;
  std::map<std::pair<const Primitive*, std::vector<const Node*>>, std::vector<const Node*>> firsts_;
  std::map<std::pair<DType, double>, const Node*> numbers_;
};

}  // namespace stitch::detail
