#pragma once

#include <stitch/fit/model_file.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fit/src/formats/readers.h"

namespace stitch::fit::hs3 {

using support::in_quotes;
using support::Json;
using NameSet = std::set<std::string>;
using Objects = std::map<std::string, Json>;

/// Who wrote an HS3 file, as far as that decides what it means.
struct Origin {
  /// Whether it has RooFit's meaning, not the standard's.
  bool is_roofit = false;
  /// Whether that is the meaning of ROOT 6.28, which followed a draft of the standard.
  bool is_root_628 = false;
  /// Whether stitch wrote it.
  bool is_own = false;

  /// Whether it stands for a RooFit model, of which the export may have lost a part.
  [[nodiscard]] bool is_export() const { return is_roofit && !is_own; }
};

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

  [[nodiscard]] const Variable* variable(const std::string& name) const;
  [[nodiscard]] bool is_defined(const std::string& name) const;
  /// The one that the string `reference` names. Fails there if there is none.
  [[nodiscard]] const Json& distribution(const Json& reference) const;
  /// The limits of a variable; infinite ones if it has none, or is no variable.
  [[nodiscard]] Range limits_of(const std::string& name) const;

  /// One handle per name. Without `defaults`, the name has to be a variable.
  Parameter parameter(const std::string& name, const Json& place,
                      const std::optional<ParameterDefaults>& defaults = {});

  /// Adds a sentence to `notes` unless it is there.
  template <class... Arguments>
  void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    std::string sentence = fmt::format(format, std::forward<Arguments>(arguments)...);
    if (noted_.insert(sentence).second) notes.push_back(std::move(sentence));
  }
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
  const Objects distributions = root.named_items_at("distributions");
  const Objects functions = root.named_items_at("functions");
  const Objects data_sets = root.named_items_at("data");
  const Objects domains = root.named_items_at("domains");
  std::map<std::string, Variable> variables;
  std::optional<Json> analysis;
  std::optional<Json> likelihood;
  /// The axes of all the likelihood's data, each with its first range. None can be a parameter.
  std::map<std::string, Range> observables;
  /// The names of the parameters that the channels depend on, once those have been read.
  NameSet channel_parameters;
  /// The names of the distributions that have been read.
  NameSet read_distributions;
  /// The names of the domains in which a yield counts.
  NameSet yield_windows;
  /// The names in `ModelOptions::conditional`, and whether each has had an effect.
  std::map<std::string, bool> conditional;
  std::vector<std::string> notes;
  files::ModelSize size;

 private:
  /// Fails for a version of the standard or of ROOT whose meaning is unknown, unless `dialect` says
  /// how to read the file.
  void read_origin(Dialect dialect);
  void choose_likelihood(const std::string& wanted);
  void read_domains();
  void read_domain(const Json& domain, bool overrides);
  void read_points();
  void read_point(const Json& point);
  Variable& variable_at(const Json& place);

  bool is_taken_as_written_;
  std::map<std::string, Parameter> parameters_;
  NameSet noted_;
};

/// The object that the string `reference` names. Fails there if there is no such `kind`.
const Json& resolve(const Objects& objects, const Json& reference, std::string_view kind);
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
