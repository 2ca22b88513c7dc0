#pragma once

#include <stitch/fit/density.h>

#include <string_view>
#include <vector>

#include "fit/src/formats/hs3/scope.h"

namespace stitch::fit::hs3 {

/// A type of distribution that is made of no others.
struct ShapeType {
  std::string_view type;
  /// The function of ours that makes it, whose arguments come in the order of the keys.
  std::string_view kind;
  std::vector<std::string_view> keys;
  /// The key of a list of further arguments, if it has one.
  std::string_view list_key;
  Density (*make)(const std::vector<Quantity>& arguments);
  /// Minus the log density on an unbounded range, as a formula in the keys, up to a constant. It
  /// serves where a constraint has a free parameter in place of the measured value.
  std::string_view cost;
};

/// Where two types mean one kind, the one that RooFit knows comes first.
const std::vector<ShapeType>& shape_types();
/// Null if `distribution` is not of such a type.
const ShapeType* shape_type(const Json& distribution);

struct Shape {
  const ShapeType* type = nullptr;
  std::vector<Quantity> arguments;

  [[nodiscard]] bool has_observables() const;
  /// Whether it is a Gaussian with observables in both its x and its mean.
  [[nodiscard]] bool is_symmetric() const;
  /// Observables beyond those of the first argument are its conditions.
  [[nodiscard]] Density density() const;
};

/// Fails if the type is unknown.
Shape read_shape(const Json& distribution, Scope& scope);

/// A formula whose `names` stand for `arguments`, in their order.
Quantity formula_in(std::string_view text, const std::vector<std::string_view>& names,
                    const std::vector<Quantity>& arguments);

}  // namespace stitch::fit::hs3
