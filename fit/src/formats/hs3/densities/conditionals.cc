#include <fmt/format.h>

#include <algorithm>

#include "fit/src/formats/hs3/densities/distributions.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/product.h"
#include "fit/src/model/quantity_node.h"

// HS3 has no conditional densities. This part of DistributionReader notices where an export may
// have lost one, and restores those that the user names.

namespace stitch::fit::hs3 {
namespace {

// Whether there are conditions, and other observables would be left.
bool could_be_conditional(const Part& part, const NameSet& conditions) {
  return !conditions.empty() && conditions.size() < part.density->observables().size();
}

// The possible conditions of a factor that other factors are densities of.
struct Overlap {
  NameSet shared;
  // Those that another factor cannot have as a condition itself.
  NameSet certain;
  // Whether another factor that has one of them is to be conditional too.
  bool is_contested = false;

  // What the factor is conditional on, if it is conditional. Empty if the product does not tell.
  [[nodiscard]] NameSet conditions_of(const Part& factor) const {
    if (!certain.empty()) return could_be_conditional(factor, certain) ? certain : NameSet();
    return !is_contested && could_be_conditional(factor, shared) ? shared : NameSet();
  }
};

std::vector<Overlap> overlaps_of(const std::vector<Part>& factors,
                                 const std::vector<NameSet>& asked) {
  struct Uses {
    std::size_t all = 0;
    std::size_t certain = 0;
    std::size_t asked = 0;
  };
  std::map<std::string, Uses> uses;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (!factors[i].density) continue;
    for (const Observable& x : factors[i].density->observables()) {
      Uses& of_x = uses[x.name()];
      ++of_x.all;
      if (!factors[i].possible_conditions.contains(x.name())) ++of_x.certain;
      if (!asked[i].empty()) ++of_x.asked;
    }
  }
  std::vector<Overlap> overlaps(factors.size());
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (const std::string& name : factors[i].possible_conditions) {
      const Uses& of_x = uses[name];
      if (of_x.all < 2) continue;
      overlaps[i].shared.insert(name);
      if (of_x.certain > 0) overlaps[i].certain.insert(name);
      overlaps[i].is_contested |= of_x.asked > 1;
    }
  }
  return overlaps;
}

// The next factor to make conditional. Certain conditions come first, since restoring one link of
// a chain p(x | y) p(y | z) p(z) shows the conditions of the next.
std::optional<std::size_t> next_to_restore(const std::vector<Part>& factors,
                                           const std::vector<Overlap>& overlaps,
                                           const std::vector<NameSet>& asked) {
  std::optional<std::size_t> next;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (asked[i].empty() || overlaps[i].conditions_of(factors[i]).empty()) continue;
    if (!overlaps[i].certain.empty()) return i;
    if (!next) next = i;
  }
  return next;
}

[[noreturn]] void fail_open_condition(const Json& place, const NameSet& names,
                                      const NameSet& choices) {
  place.fail(
      "{} is named as conditional, but the file does not show on which of {}; name that observable "
      "instead (--conditional OBSERVABLE)",
      in_quotes(names), in_quotes(choices));
}

void flag_ambiguous_factor(Document& document, const Json& reference, const Part& factor,
                           const Overlap& overlap) {
  const NameSet conditions = overlap.conditions_of(factor);
  document.flag_ambiguity(
      reference,
      fmt::format("{} depends on {}, of which another factor is a distribution, and RooFit's "
                  "export does not record whether it was conditional",
                  in_quotes(reference.string()),
                  in_quotes(conditions.empty() ? overlap.shared : conditions)),
      conditions.empty()
          ? "if it was, name the observable that was its condition (--conditional OBSERVABLE)"
          : fmt::format("if it was, say so (--conditional {})", reference.string()));
}

bool overlaps_another(const Part& factor, const std::vector<Part>& factors) {
  const std::vector<Observable> own = node_of(*factor.density).coordinates();
  return std::ranges::any_of(factors, [&](const Part& other) {
    return &other != &factor && other.density &&
           without(own, node_of(*other.density).coordinates()).size() < own.size();
  });
}

}  // namespace

// What no product has settled is left to the arguments of the shapes.
const Part& DistributionReader::operator()(const Json& distribution) {
  const Part* part = &cached(distribution);
  NameSet conditions;
  for (const auto& [name, likely] : part->open_conditionals) {
    if (likely.empty()) fail_open_condition(distribution, {name}, part->possible_conditions);
    conditions.insert(likely.begin(), likely.end());
    scope_.document.conditional.at(name) = true;
  }
  if (!conditions.empty()) part = &conditional_on(distribution, conditions);
  for (const auto& [name, is_surprising] : part->conditions_as_variables) {
    if (!is_surprising || has_name(part->density->observables(), name)) continue;
    distribution.fail(
        "{} is named as conditional, but it is the variable of a shape, and no other factor is a "
        "distribution of it; name the observable that is the condition, or the conditional factors",
        in_quotes(name));
  }
  return *part;
}

void DistributionReader::open_if_named(const Json& distribution, Part& part) const {
  if (!scope_.document.conditional.contains(distribution.name())) return;
  if (part.possible_conditions.empty()) return;
  part.open_conditionals[distribution.name()] =
      could_be_conditional(part, part.likely_conditions) ? part.likely_conditions : NameSet();
}

const Part& DistributionReader::conditional_on(const Json& distribution,
                                               const NameSet& conditions) {
  const NameSet outer = conditions_;
  conditions_.insert(conditions.begin(), conditions.end());
  const Part& part = cached(distribution);
  conditions_ = outer;
  return part;
}

std::vector<Observable> DistributionReader::unconditional(std::vector<Observable> observables) {
  std::erase_if(observables, [&](const Observable& x) {
    if (!conditions_.contains(x.name())) return false;
    const auto asked = scope_.document.conditional.find(x.name());
    if (asked != scope_.document.conditional.end()) asked->second = true;
    return true;
  });
  return observables;
}

// HS3 has no conditional densities: a shape is normalised over all the observables in it, unless
// the user says otherwise. A distribution of the conditions themselves stays what it is.
Part DistributionReader::shape_part(const Density& shape, bool is_symmetric) {
  const std::vector<Observable> own = shape.observables();
  const std::vector<Observable> all = node_of(shape).coordinates();
  const auto is_condition = [&](const Observable& x) { return conditions_.contains(x.name()); };
  std::vector<Observable> over = unconditional(without(all, own));
  const bool keeps_own = over.empty() && std::ranges::all_of(own, is_condition);
  const std::vector<Observable> variables = keeps_own ? own : unconditional(own);
  over.insert(over.begin(), variables.begin(), variables.end());
  const bool is_unchanged = over.size() == own.size() && without(over, own).empty();
  Part part{.density = is_unchanged ? shape : joint_over({shape}, over)};
  if (variables.empty()) {
    for (const Observable& x : own) part.conditions_as_variables.emplace(x.name(), !is_symmetric);
  }
  if (over.size() == 1 || !node_of(shape).factors().empty()) return part;
  const bool has_variable = !is_symmetric && all.size() > own.size();
  for (const Observable& x : over) {
    part.possible_conditions.insert(x.name());
    if (!has_variable || !has_name(own, x.name())) part.likely_conditions.insert(x.name());
  }
  return part;
}

// The condition of a factor is what another factor is a density of, whichever argument holds it.
std::vector<Part> DistributionReader::read_factors(const Json& json) {
  Document& document = scope_.document;
  const std::vector<Json> references = json.at("factors").nonempty_items();
  std::vector<Part> factors;
  // For each factor, the names by which the user has called it conditional.
  std::vector<NameSet> asked;
  for (const Json& reference : references) {
    const Part& factor = factors.emplace_back(cached(document.distribution(reference)));
    NameSet& names = asked.emplace_back();
    for (const auto& entry : factor.open_conditionals) names.insert(entry.first);
    if (document.conditional.contains(json.name())) names.insert(json.name());
  }

  std::vector<Overlap> overlaps = overlaps_of(factors, asked);
  std::vector<NameSet> restored(factors.size());
  while (const std::optional<std::size_t> next = next_to_restore(factors, overlaps, asked)) {
    const std::size_t i = *next;
    restored[i].merge(overlaps[i].conditions_of(factors[i]));
    factors[i] = conditional_on(document.distribution(references[i]), restored[i]);
    factors[i].open_conditionals.clear();
    for (const Observable& x : factors[i].density->observables()) {
      if (!restored[i].contains(x.name())) continue;
      references[i].fail(
          "this cannot be conditional on {}, as a part of it is a rate or a "
          "distribution of that alone",
          in_quotes(x.name()));
    }
    for (const std::string& name : asked[i]) document.conditional.at(name) = true;
    overlaps = overlaps_of(factors, asked);
  }

  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (auto& [name, is_surprising] : factors[i].conditions_as_variables) {
      is_surprising = is_surprising || overlaps_another(factors[i], factors);
    }
    if (overlaps[i].shared.empty()) continue;
    if (!asked[i].empty())
      fail_open_condition(references[i], asked[i], factors[i].possible_conditions);
    if (document.origin.is_export())
      flag_ambiguous_factor(document, references[i], factors[i], overlaps[i]);
  }
  // A product whose factors share nothing may be conditional as a whole.
  if (std::ranges::all_of(restored, &NameSet::empty)) {
    for (Part& factor : factors) open_if_named(json, factor);
  }
  return factors;
}

}  // namespace stitch::fit::hs3
