#pragma once

#include <stitch/fit/loss.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/scope.h"

namespace stitch::fit::hs3 {

/// What a distribution means for one data set.
struct Part {
  /// Normalised over all the observables that it depends on, but for those that the user calls
  /// conditions; empty if there are none.
  std::optional<Density> density;
  /// The observables of its shapes that have several. Any of them could be a condition.
  NameSet possible_conditions;
  /// Those that the arguments suggest: all but the variable of a shape, or all of a shape that does
  /// not single one out. They count only where no product says more.
  NameSet likely_conditions;
  /// The distributions in it that the user calls conditional, while it is open on what. Each has
  /// its likely conditions, or none if its arguments do not tell.
  std::map<std::string, NameSet> open_conditionals;
  /// The conditions that a shape in it has as its variable, and whether that is surprising. It is
  /// not for a Gaussian that stands alone, whose x and mean can be exchanged.
  std::map<std::string, bool> conditions_as_variables;
  /// In place of a density.
  std::optional<Json> histfactory;
  /// The distributions in it that depend on no observable.
  std::map<std::string, Json> constraints;

  /// Whether it is a distribution of counts in bins, and those bins if it says which.
  bool is_integrated = false;
  std::vector<Axis> axes;
  /// How many shapes it has once every reference is spelt out.
  std::size_t size = 1;
  /// How deeply products that are normalised as a whole are nested in it.
  std::size_t joint_depth = 0;
};

class DistributionReader {
 public:
  explicit DistributionReader(Scope& scope);

  const Part& operator()(const Json& distribution);

 private:
  const Part& cached(const Json& distribution);
  /// Records that `part` is to be conditional, if the user has named `distribution`.
  void open_if_named(const Json& distribution, Part& part) const;
  /// `distribution`, with `conditions` as further conditions.
  const Part& conditional_on(const Json& distribution, const NameSet& conditions);
  /// The factors of a product, with the conditions that the user has restored.
  std::vector<Part> read_factors(const Json& json);
  /// A part that is one shape, normalised over all but the conditions. It is symmetric if another
  /// argument with an observable could be exchanged with its variable.
  Part shape_part(const Density& shape, bool is_symmetric = false);
  /// `observables` without the conditions.
  std::vector<Observable> unconditional(std::vector<Observable> observables);

  Part read(const Json& json);
  Part read_mixture(const Json& json);
  Part read_product(const Json& json);
  Part read_extension(const Json& json);
  Part read_convolution(const Json& json);
  Part read_rate(const Json& json);
  Part read_function_sum(const Json& json);
  Part read_efficiency(const Json& json);
  Part read_sampled(const Json& json);
  Part read_template(const Json& json);
  /// Adds what `part`, which `reference` names, brings besides its density to `whole`.
  void add_member(const Part& part, const Json& reference, Part& whole);
  const Density& density_member(const Json& reference, Part& whole);
  std::vector<Axis> counted_axes(const Json& axes);

  Scope& scope_;
  Trail trail_;
  /// The observables that are conditions of the shapes being read.
  NameSet conditions_;
  std::map<std::pair<std::string, NameSet>, Part> known_;
  std::set<const detail::DensityNode*> named_;
};

/// The names of the distributions that `distribution` refers to, without checking any.
std::vector<std::string> references_of(const Json& distribution);
/// The values that stand where the variables of `distribution` and its members are expected.
std::vector<Json> variates_of(const Json& distribution, const Document& document);

}  // namespace stitch::fit::hs3
