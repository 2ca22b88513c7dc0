#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/likelihood/histfactory/model.h"

namespace stitch::fit::hs3 {

/// A variation with nothing but the interpolation of a normsys or histosys `modifier`, which may be
/// one of ROOT's codes, one of the standard's names, or a struct of "type", "in" and "out".
hist::Variation read_interpolation(const Json& modifier, const Json& channel);

enum class ConstraintKind : std::uint8_t { kNone, kGaussian, kPoisson };

/// Gathers all histfactory_dist of a likelihood into one model.
class HistFactoryReader {
 public:
  explicit HistFactoryReader(Document& document) : document_(document) {}

  /// Without data, the channel's bins are empty.
  void add_channel(const Json& json, const Data* data);
  /// Adds the constraints that modifiers imply, and settles what the variations of shapes mean.
  void finish();

  hist::Spec spec;
  /// The distributions that modifiers name as their constraints.
  std::vector<Json> named_constraints;

 private:
  struct Implied {
    ConstraintKind kind;
    hist::Constraint constraint;
    bool is_stated;
  };
  struct ChannelContext;

  void add_modifier(const Json& json, const ChannelContext& channel, hist::Sample& sample);
  hist::Input scalar_input(const Json& json, const std::string& prefix, ParameterDefaults defaults,
                           ConstraintKind usual);
  hist::Variation read_variation(const Json& json, const ChannelContext& channel);
  /// What the names of a modifier's unlisted per-bin parameters are made of.
  std::string stem_of(const Json& modifier);
  void add_bin_factors(const Json& json, const ChannelContext& channel, hist::Sample& sample);
  void add_custom(const Json& json, const ChannelContext& channel, hist::Sample& sample);
  /// Notes what constrains the modifier's parameter number `index`.
  void constrain(const Json& json, std::size_t index, ConstraintKind usual,
                 hist::Constraint gaussian);
  void settle_shape_variations();

  Document& document_;
  std::map<hist::Input, Implied> implied_;
  std::set<hist::Input> has_named_constraint_;
  /// The stem that each value of a per-bin modifier's "parameter" has got.
  std::map<std::string, std::string> stems_;
  NameSet taken_stems_;
  /// The inputs of the variations that state no constraint.
  std::set<hist::Input> unconstrained_;
  /// The factors of a staterror that are fixed in a bin whose yields have a negative sum.
  NameSet fixed_as_negative_;
  /// The file's place for each of the model's shape variations, in their order.
  std::vector<Json> shape_places_;
};

}  // namespace stitch::fit::hs3
