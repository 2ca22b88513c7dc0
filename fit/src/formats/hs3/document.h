#pragma once

#include <stitch/fit/model_file.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/origin.h"
#include "fit/src/formats/size_limits.h"
#include "support/json/json.h"

namespace stitch::fit::hs3 {

using support::in_quotes;
using support::Json;

/// What the domains and parameter points say of a name.
struct Variable {
  Json place;
  std::optional<double> value;
  std::optional<Range> limits;
  std::optional<bool> is_const;
  /// Whether ROOT lists it as a global observable, over which constraints are normalised.
  bool is_global = false;
};

/// What HistFactory gives a parameter of which the file says nothing.
struct ParameterDefaults {
  double value = 0;
  Range limits;
  bool is_const = false;
};

/// The named objects of an HS3 file, as the chosen analysis sees them.
class Document {
 public:
  Document(const Json& json, const ModelOptions& options);

  [[nodiscard]] const Json* function(const std::string& name) const;
  [[nodiscard]] const Variable* variable(const std::string& name) const;
  [[nodiscard]] bool is_defined(const std::string& name) const;
  /// What the string `reference` names. These fail there if nothing of the kind has that name.
  [[nodiscard]] const Json& distribution(const Json& reference) const;
  [[nodiscard]] const Json& data(const Json& reference) const;

  [[nodiscard]] const std::map<std::string, Json>& distributions() const { return distributions_; }
  [[nodiscard]] const std::map<std::string, Json>& data_sets() const { return data_; }
  [[nodiscard]] const std::map<std::string, Variable>& variables() const { return variables_; }

  /// One handle per name. Without `defaults`, the name has to be a variable.
  Parameter parameter(const std::string& name, const Json& place,
                      const std::optional<ParameterDefaults>& defaults = {});

  /// Adds a sentence to `notes` unless it is there.
  void note(std::string sentence);
  /// Fails at `place`, which may not say what its author meant, unless the file is to be taken as
  /// written. `problem` is a sentence without its full stop, and `remedy` an imperative clause.
  void flag_ambiguity(const Json& place, std::string_view problem, std::string_view remedy);

  [[nodiscard]] bool is_parameter(const std::string& name) const {
    return parameters_.contains(name);
  }
  /// Whether it can be replaced by its value: a fit leaves it alone, and it holds no parameter of
  /// the channels, which the user may still move or release.
  [[nodiscard]] bool is_settled(const Quantity& quantity) const;

  Json root;
  Origin origin;
  std::optional<Json> analysis;
  std::optional<Json> likelihood;
  /// The axes of all the likelihood's data. None of them can be a parameter.
  std::set<std::string> observables;
  /// The names of the parameters that the channels depend on, once those have been read.
  std::set<std::string> channel_parameters;
  /// The names of the distributions that have been read.
  std::set<std::string> read_distributions;
  /// The names of the domains in which a yield counts.
  std::set<std::string> yield_windows;
  /// The names in `ModelOptions::conditional`, and whether each has had an effect.
  std::map<std::string, bool> conditional;
  std::vector<std::string> notes;
  files::ModelSize size;

 private:
  void index_objects();
  void choose_likelihood(const std::string& wanted);
  void read_domains();
  void read_domain(const Json& domain, bool overrides);
  void read_points();
  void read_point(const Json& point);
  Variable& variable_at(const Json& place);

  bool is_taken_as_written_;
  std::map<std::string, Json> distributions_;
  std::map<std::string, Json> functions_;
  std::map<std::string, Json> data_;
  std::map<std::string, Variable> variables_;
  std::map<std::string, Parameter> parameters_;
  std::set<std::string> noted_;
};

/// Refuses any key but these, "name", "type" and those that only hold remarks.
void allow_fields(const Json& object, std::vector<std::string_view> keys);
const std::string& type_of(const Json& object);
/// The same, but empty for an object without one, which may be one that nothing uses.
std::string_view type_or_none(const Json& object);
/// The domains that an analysis refers to.
std::vector<Json> domain_references(const Json& analysis);
/// The "min" and "max" of an axis, with those of `otherwise` for any that it lacks.
Range range_of(const Json& axis, Range otherwise = {});

}  // namespace stitch::fit::hs3
