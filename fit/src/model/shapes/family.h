#pragma once

#include <stitch/fit/density_families.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "fit/src/model/sampling/sampler.h"
#include "fit/src/model/shapes/curve.h"

// The registry of densities whose arguments are all quantities. Each has one Family, in its own
// file. Python's functions and HS3's reader and writer are made from these.

namespace stitch::fit {

class Family;

/// A family, and a value for each of its HS3 keys, with a list spread out. `Hs3Form::write` sets
/// the family only to have another's form written.
struct Hs3Shape {
  const Family* family = nullptr;
  std::vector<Quantity> values;

  /// Observables beyond those of the first value are its conditions.
  [[nodiscard]] Density density() const;
};

/// What a shape in a model file means if it depends on no observable.
enum class AsConstraint : std::uint8_t {
  kDensity,       ///< The density of its constant variable, or else its `cost`.
  kUnnormalised,  ///< The same, but `cost` lacks the normalisation even on the whole line.
  kLocation,      ///< It depends on x - mean alone, so that either can be the measured one.
  kGaussian,      ///< A gaussian_constraint. It is also symmetric in x and its mean.
  kPoisson,       ///< A poisson_constraint.
  kNothing,
};

/// Without `types` or a `formula`, a density can be neither read nor written.
struct Hs3Form {
  /// All are read, and the first is written.
  std::vector<std::string_view> types;
  /// One for each argument. The key "expression" holds a formula.
  std::vector<std::string_view> keys;
  /// A further key that may be given, and is written as true.
  std::string_view flag;
  /// The shape in the names of the arguments. If given, it is written in place of a type.
  std::string_view formula;
  /// Minus the log density on the whole line, in the names of the keys and up to a constant. It
  /// serves where a constraint has a free parameter in place of the measured value.
  std::string_view cost;
  AsConstraint constraint = AsConstraint::kDensity;
  /// From the keys' values to the density and back, if they are not simply its arguments.
  Density (*read)(const std::vector<Quantity>& values) = nullptr;
  Hs3Shape (*write)(std::vector<Quantity> arguments) = nullptr;
};

struct FamilyDefinition {
  detail::DensitySignature signature;
  Curve curve;
  /// For a density that is no Curve.
  Density (*make)(DensityDescription) = nullptr;
  /// For one that the general samplers cannot draw from.
  Sampler (*sampler)(const Density&, const ParameterValues&) = nullptr;
  Hs3Form hs3;
};

/// A constant of this class at namespace scope registers itself.
class Family : public FamilyDefinition {
 public:
  explicit Family(FamilyDefinition definition);
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;

  static const std::map<std::string_view, const Family*>& by_name();
  static const std::map<std::string_view, const Family*>& by_hs3_type();

  /// These take all the arguments, with a list spread out.
  Density operator()(const std::vector<Quantity>& arguments) const;
  [[nodiscard]] DensityDescription description(const std::vector<Quantity>& arguments) const;

  [[nodiscard]] bool has_list() const { return signature.arguments.back().is_list(); }
  /// How many arguments come before the list, or all if it has none.
  [[nodiscard]] std::size_t single_count() const {
    return signature.arguments.size() - (has_list() ? 1 : 0);
  }
};

using Argument = detail::DensityArgument;

}  // namespace stitch::fit
