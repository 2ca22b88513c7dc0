#pragma once

#include <stitch/fit/error.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fit/src/model/access.h"
#include "fit/src/model/description.h"
#include "fit/src/model/height.h"
#include "fit/src/model/hints.h"
#include "fit/src/model/integration/span.h"
#include "fit/src/model/lists.h"
#include "fit/src/model/stitcher.h"

namespace stitch::fit {

struct Integral;

/// An interval per observable, by name.
using Box = std::unordered_map<std::string, Bounds>;

/// An intensity at columns of events, which has been made for parts of them.
struct Partition {
  struct Part {
    /// The indices of its events.
    Value rows;
    Value log_heights;
  };
  std::vector<Part> parts;
  Height whole;
};

/// How a density depends on one of its arguments, before it is normalised.
enum class ArgumentUse : std::uint8_t {
  kShape,
  kLinear,
  kEdge,  ///< It moves a place where the density has a step or a kink.
};

/// What a Density handle holds: the recipe for its nodes.
///
/// A `point` has a coordinate for each observable and condition. None of the functions that make
/// nodes looks at whether it lies in range.
class detail::DensityNode {
 public:
  explicit DensityNode(DensityDescription made_by) : description(std::move(made_by)) {}
  virtual ~DensityNode() = default;

  /// Throws ModelError if the arguments and parts do not fit together.
  virtual void check() const {}
  /// By default those of the parts.
  [[nodiscard]] virtual std::vector<Observable> observables() const;
  /// Empty unless it is extended.
  [[nodiscard]] virtual std::optional<Quantity> expected_count() const { return std::nullopt; }

  /// Integrates to 1.
  [[nodiscard]] virtual Height density(Stitcher& stitcher, const Point& point) const = 0;
  /// Integrates to the expected count, or to 1 if there is none.
  [[nodiscard]] virtual Height intensity(Stitcher& stitcher, const Point& point) const;
  /// Empty unless a sum over the events takes less work part by part.
  [[nodiscard]] virtual std::optional<Partition> partition(Stitcher& /*stitcher*/,
                                                           const Point& /*point*/) const {
    return std::nullopt;
  }
  /// Proportional to the density.
  [[nodiscard]] virtual Height shape(Stitcher& stitcher, const Point& point) const {
    return density(stitcher, point);
  }
  /// Empty unless `density` is `shape` over this, at the conditions of `point`.
  [[nodiscard]] virtual std::optional<Height> normalisation(Stitcher& /*stitcher*/,
                                                            const Point& /*point*/) const {
    return std::nullopt;
  }
  /// The integral of the density over a box. By default it is numeric.
  [[nodiscard]] virtual Height probability(Stitcher& stitcher, const Box& box,
                                           const Point& conditions) const;
  /// The integral of the intensity over a box.
  [[nodiscard]] virtual Height count_in(Stitcher& stitcher, const Box& box) const;
  /// The density of the observable `kept` alone. By default the others are integrated numerically.
  [[nodiscard]] virtual Height marginal(Stitcher& stitcher, const std::string& kept,
                                        const Point& point) const;

  /// By default those of the parts.
  [[nodiscard]] virtual std::vector<ShapeHint> hints(const std::string& observable) const;
  /// Whether the observable takes whole numbers only.
  [[nodiscard]] virtual bool is_discrete(const std::string& observable) const;

  /// The simulated events relative to which it is a density of that observable, or null. By
  /// default those of the parts.
  [[nodiscard]] virtual std::shared_ptr<const Simulation> simulation(
      const std::string& observable) const;

  [[nodiscard]] virtual ArgumentUse use_of(std::size_t /*argument*/) const {
    return ArgumentUse::kShape;
  }
  /// Whether it can be negative though its parts and coefficients are not.
  [[nodiscard]] virtual bool has_signed_shape() const { return false; }
  /// Whether its shape is the user's own expression, of which only the graph tells.
  [[nodiscard]] virtual bool is_custom() const { return false; }
  /// Whether it has formulas that hold only for observables that run over a range.
  [[nodiscard]] virtual bool needs_ranges() const { return false; }
  /// Whether it is flat, or flat in each of its own bins.
  [[nodiscard]] virtual bool is_piecewise_constant() const { return false; }
  /// Whether it only gives its one part a yield.
  [[nodiscard]] virtual bool is_extension() const { return false; }
  /// Whether its shape is the product of those of its parts.
  [[nodiscard]] virtual bool multiplies_parts() const { return false; }

  /// If it has a part for each state of a category, that category.
  [[nodiscard]] virtual std::optional<Observable> selector() const { return std::nullopt; }

  /// Whether it adds up the components that its parts stand for; see arrays/components.h.
  [[nodiscard]] virtual bool sums_components() const { return false; }

  /// Of a sum: single densities of all its observables, and their fractions or yields. An array
  /// among those stands for its elements.
  [[nodiscard]] virtual std::vector<Density> summands() const { return {}; }
  [[nodiscard]] virtual std::vector<Quantity> coefficients() const { return {}; }
  /// Of a product of separately normalised factors: those, each after those that give its
  /// conditions.
  [[nodiscard]] virtual std::vector<Density> factors() const { return {}; }

  [[nodiscard]] const std::string& name() const {
    return description.name.empty() ? description.kind : description.name;
  }
  /// This node and all below it, each once.
  [[nodiscard]] std::vector<const DensityNode*> tree() const;
  /// The arguments of the whole tree.
  [[nodiscard]] std::vector<Quantity> all_arguments() const;
  [[nodiscard]] std::vector<Observable> conditions() const;
  /// The observables, then the conditions.
  [[nodiscard]] std::vector<Observable> coordinates() const;
  /// Checks the whole tree, and that it is a single density.
  void check_tree() const;
  /// Checks only these nodes of it, and that all its observables of one name agree.
  void check_nodes(const std::vector<const DensityNode*>& nodes) const;

  /// These throw ModelError for a discrete observable.
  [[nodiscard]] Span span(Stitcher& stitcher, const Observable& observable) const;
  [[nodiscard]] HintGrid grid(Stitcher& stitcher, const Observable& observable) const;
  /// An unknown shape is most likely to have a peak or a kink at the value of a parameter.
  [[nodiscard]] std::vector<ShapeHint> hints_at_parameters(const std::string& observable) const;
  /// The integral of `shape` over all observables, at the conditions of `point`.
  [[nodiscard]] Integral shape_integral(Stitcher& stitcher, const Point& point) const;
  /// `shape` over that.
  [[nodiscard]] Height normalised_shape(Stitcher& stitcher, const Point& point) const;
  [[nodiscard]] ModelError error(std::string_view problem) const;

  DensityDescription description;
  /// Makes a density of the same kind from another description.
  std::function<Density(DensityDescription)> remake;
  std::uint64_t version = 0;  ///< Rises when an argument is replaced.

 private:
  /// Takes an integral without its integrand, which is the density.
  [[nodiscard]] Height integrate_density(Stitcher& stitcher, Integral integral) const;
  void refuse_discrete(const std::string& observable) const;
};

inline const detail::DensityNode& node_of(const Density& density) {
  return detail::Access::node(density);
}

/// Checks the new node, whose parts were checked when they were made.
template <class Node, class... More>
Density make_density(DensityDescription description, More... more) {
  auto node = std::make_shared<Node>(std::move(description), more...);
  node->remake = [... more = std::move(more)](DensityDescription other) {
    return make_density<Node>(std::move(other), more...);
  };
  node->check_nodes({node.get()});
  return detail::Access::density(std::move(node));
}

/// Adds `quantities` as the arguments "name[0]", "name[1]" and so on.
void append_arguments(DensityDescription& description, std::string_view name,
                      std::vector<Quantity> quantities);

}  // namespace stitch::fit
