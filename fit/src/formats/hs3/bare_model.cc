#include "fit/src/formats/hs3/bare_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/formats/hs3/densities/distributions.h"
#include "fit/src/formats/hs3/densities/shapes.h"
#include "support/tables/columns.h"
#include "support/text/text.h"

namespace stitch::fit::hs3 {
namespace {

using Names = std::vector<std::string>;
using Counts = std::map<std::string, std::size_t>;

Counts times_first(const Document& document, const Json& distribution) {
  Counts counts;
  for (const Json& variate : variates_of(distribution, document)) ++counts[variate.string()];
  return counts;
}

// The variables that stand first in a shape, unless they are only constrained there.
Names variate_names(const Document& document, const Json& distribution) {
  Counts constrained;
  for (const auto& [name, json] : document.distributions) {
    if (is_resolution_model(json) || !constrains_as(json, AsConstraint::kGaussian)) continue;
    if (!json.at("mean").is_string()) continue;
    const Variable* centre = document.variable(json.at("mean").string());
    if (centre != nullptr && centre->is_const.value_or(false) && json.at("x").is_string()) {
      ++constrained[json.at("x").string()];
    }
  }
  const std::vector<Json> all = variates_of(distribution, document);
  Counts unlisted = times_first(document, distribution);
  Names names;
  for (const Json& variate : all) {
    const std::string& name = variate.string();
    const Variable* variable = document.variable(name);
    const auto count = unlisted.extract(name);
    if (count.empty() || variable == nullptr || variable->is_const.value_or(false)) continue;
    if (all.size() == 1 || count.mapped() > constrained[name]) names.push_back(name);
  }
  return names;
}

Names named_like_columns(const Document& document, const Names& columns, const NameSet& variates) {
  const NameSet exact(columns.begin(), columns.end());
  const support::ColumnIndex index(columns);
  const auto is_legible = [&](std::size_t column) { return support::is_utf8(columns[column]); };
  NameSet loose;
  for (const std::string& column : columns) {
    if (document.variable(column) == nullptr) loose.insert(support::lower_case(column));
  }
  Names names;
  for (const auto& entry : document.variables) {
    const std::string& name = entry.first;
    // A parameter 'm' is not the column 'M', unless it stands where an observable does.
    const bool is_variate = variates.empty() || variates.contains(name);
    // A name in another encoding is refused when it is read. Overlooked, it would leave a
    // parameter.
    if (exact.contains(name) || !std::ranges::all_of(index.find(name), is_legible) ||
        (is_variate && loose.contains(support::lower_case(name)))) {
      names.push_back(name);
    }
  }
  return names;
}

Names arguments_of(const Json& shape) {
  Names names;
  for (const std::string& key : shape.keys()) {
    if (key == "name" || key == "type") continue;
    for (const Json& item : shape.at(key).one_or_more()) {
      if (item.is_string()) names.push_back(item.string());
    }
  }
  return names;
}

// The variables that stand first in just one shape, in which nothing else is free.
NameSet constrainable_names(const Document& document, const Json& distribution) {
  Counts in_model = times_first(document, distribution);
  NameSet names;
  for (const auto& entry : document.distributions) {
    const Json& shape = entry.second;
    if (!references_of(shape).empty()) continue;
    const Counts own = times_first(document, shape);
    const auto is_settled = [&](const std::string& other) {
      const Variable* variable = document.variable(other);
      if (variable == nullptr) return !document.is_defined(other);
      return variable->is_const.value_or(false) || own.contains(other);
    };
    if (!std::ranges::all_of(arguments_of(shape), is_settled)) continue;
    for (const auto& [name, count] : own) {
      if (in_model[name] == 1) names.insert(name);
    }
  }
  return names;
}

// The columns decide what is an observable, so a missing or a stray one changes the model.
void check_roles(Document& document, const Json& distribution, const Names& observables,
                 const Names& variates, const std::filesystem::path& table) {
  std::optional<NameSet> constrainable;
  for (const std::string& name : variates) {
    if (std::ranges::count(observables, name) > 0) continue;
    if (!constrainable) constrainable = constrainable_names(document, distribution);
    if (!constrainable->contains(name)) {
      throw FileError(fmt::format(
          "{}: no column is named like the observable {}; add or rename one, say which column "
          "holds it, or make the variable 'const' in the model",
          table.string(), in_quotes(name)));
    }
    document.note(
        "No column is named like {}, so it is a parameter, and its distribution a constraint.",
        in_quotes(name));
  }
  if (variates.empty() && observables.size() == 1) return;
  for (const std::string& name : observables) {
    if (std::ranges::count(variates, name) > 0) continue;
    document.note(
        "{} is an observable, as the data have a column for it. If it is meant to be a "
        "parameter, rename that column.",
        in_quotes(name));
  }
}

}  // namespace

Json sole_distribution(const Document& document, const std::string& wanted) {
  const Json list = document.root.at("distributions");
  if (!wanted.empty()) return list.item_named(wanted);
  NameSet used;
  for (const Json& json : list.nonempty_items()) {
    for (const std::string& name : references_of(json)) used.insert(name);
  }
  Names roots;
  for (const Json& json : list.items()) {
    // RooFit writes helper copies of a decay's resolution model.
    if (used.contains(json.name()) || is_resolution_model(json)) continue;
    roots.push_back(json.name());
  }
  if (roots.size() == 1) return list.item_named(roots[0]);
  if (roots.empty())
    list.fail("each distribution is used by another, so their definitions are circular");
  for (const Json& json : list.items()) {
    // A lost type or a misspelt member leaves the real members unused; that is the fault to report.
    std::ignore = type_of(json);
    for (const auto* key : {"summands", "factors"}) {
      for (const Json& member : json.items_at(key)) std::ignore = document.distribution(member);
    }
  }
  list.fail("there is no likelihood, and {} are used by no other; choose one by name",
            in_quotes(roots));
}

std::vector<Observable> find_observables(Document& document, const Json& distribution,
                                         const ModelOptions& options) {
  Names columns;
  if (!options.data.empty()) columns = read_column_names(options.data, options.data_options.table);
  std::erase(columns, "");
  for (const auto& [observable, source] : options.data_options.columns)
    columns.push_back(observable);

  const Names variates = variate_names(document, distribution);
  Names names = variates;
  if (columns.empty()) {
    if (names.empty() && document.variable("x") != nullptr) names = {"x"};
    if (names.empty()) {
      distribution.fail(
          "nothing says which variables are observables; give data with named columns");
    }
    check_axis_count(names.size(), distribution);
    if (names != variates || (names.size() > 1 && !options.data.empty())) {
      document.note("The observables are taken to be {}.", in_quotes(names));
    }
  } else {
    names = named_like_columns(document, columns, NameSet(variates.begin(), variates.end()));
    check_axis_count(names.size(), distribution);
    if (names.empty()) {
      throw FileError(fmt::format(
          "{}: no column is named like {} of the model; there is {}", options.data.string(),
          variates.empty() ? "a variable" : in_quotes(variates), in_quotes(columns)));
    }
    check_roles(document, distribution, names, variates, options.data);
  }
  return transformed(names,
                     [&](const std::string& name) { return observable_named(name, document); });
}

}  // namespace stitch::fit::hs3
