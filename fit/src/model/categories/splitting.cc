#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <unordered_map>
#include <unordered_set>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/categories/categories.h"
#include "fit/src/model/density_node.h"

namespace stitch::fit {
namespace {

using detail::Access;
using detail::QuantityNode;

/// Copies those parts of a model that depend on some parameters, and shares the rest.
class Splitter {
 public:
  explicit Splitter(std::string_view label) : label_(label) {}

  /// "u[3]" becomes "u_label[3]".
  void split(const Quantity& parameter) {
    auto node = std::make_shared<QuantityNode>(node_of(parameter));
    const bool is_element = node->kind == QuantityKind::kParameter && node->name.ends_with(']');
    const std::size_t end = is_element ? node->name.find('[') : node->name.size();
    node->name.insert(std::min(end, node->name.size()), fmt::format("_{}", label_));
    node->split_into.clear();
    Access::node(parameter).split_into.insert(node->name);
    for (Quantity& element : node->arguments) {
      split(element);
      element = quantities_.at(&node_of(element));
    }
    quantities_.try_emplace(&node_of(parameter), Access::quantity(std::move(node)));
  }

  Quantity copy(const Quantity& root) {
    const auto is_new = [&](const QuantityNode& node) { return !quantities_.contains(&node); };
    for (const Quantity& part : in_dependency_order({root}, is_new)) {
      if (is_new(node_of(part))) quantities_.emplace(&node_of(part), from_arguments(part));
    }
    return quantities_.at(&node_of(root));
  }

  Density copy(const Density& density) {
    if (const auto known = densities_.find(&node_of(density)); known != densities_.end()) {
      return known->second;
    }
    const DensityDescription& old = describe(density);
    DensityDescription description = old;
    for (Quantity& argument : description.arguments) argument = copy(argument);
    for (Density& part : description.parts) part = copy(part);
    const bool is_same = std::ranges::equal(old.arguments, description.arguments, &Quantity::is) &&
                         std::ranges::equal(old.parts, description.parts, &Density::is);
    const Density made = is_same ? density : node_of(density).remake(std::move(description));
    return densities_.emplace(&node_of(density), made).first->second;
  }

 private:
  Quantity from_arguments(const Quantity& quantity) {
    const QuantityNode& old = node_of(quantity);
    const auto arguments = transformed(
        old.arguments, [&](const Quantity& one) { return quantities_.at(&node_of(one)); });
    if (std::ranges::equal(arguments, old.arguments, &Quantity::is)) return quantity;
    if (old.remake) return old.remake([&](const Quantity& one) { return copy(one); });
    if (old.stitch || old.kind == QuantityKind::kParameters) {
      throw ModelError(fmt::format(
          "simultaneous: {} cannot be split in part; make a density for each state instead",
          label_of(quantity)));
    }
    auto node = std::make_shared<QuantityNode>(old);
    node->arguments = arguments;
    // Its text has the old names.
    node->formula.clear();
    if (!node->name.empty()) node->name += fmt::format("_{}", label_);
    return Access::quantity(std::move(node));
  }

  std::string_view label_;
  std::unordered_map<const QuantityNode*, Quantity> quantities_;
  std::unordered_map<const detail::DensityNode*, Density> densities_;
};

}  // namespace

Density with_own_parameters(const Density& model, const std::vector<Quantity>& split,
                            std::string_view label) {
  std::unordered_set<const QuantityNode*> used;
  for (const Parameter& parameter : model.parameters()) used.insert(&node_of(parameter));
  Splitter splitter(label);
  for (const Quantity& one : split) {
    const QuantityKind kind = node_of(one).kind;
    if (kind != QuantityKind::kParameter && kind != QuantityKind::kParameters) {
      throw ModelError(
          fmt::format("simultaneous: only parameters can be split, and {} is none; of a blinded "
                      "one, give its `blinded`",
                      label_of(one)));
    }
    if (std::ranges::none_of(one.parameters(),
                             [&](const auto& p) { return used.contains(&node_of(p)); })) {
      throw ModelError(
          fmt::format("simultaneous: '{}' does not depend on '{}', which is to be split",
                      model.name(), one.name()));
    }
    splitter.split(one);
  }
  return splitter.copy(model);
}

}  // namespace stitch::fit
