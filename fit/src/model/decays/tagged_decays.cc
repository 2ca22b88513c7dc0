#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/decays/oscillating_decay.h"
#include "fit/src/model/decays/tag_sums.h"

// Decays of mesons whose first flavour f is known through tags.

namespace stitch::fit {
namespace {

// These keep the number 0 a number, so that a term that is absent costs nothing.
Quantity times_unless_zero(const Quantity& a, const Quantity& b) {
  if (is_number(a, 0) || is_number(b, 1)) return a;
  return is_number(b, 0) || is_number(a, 1) ? b : a * b;
}
Quantity plus_unless_zero(const Quantity& a, const Quantity& b) {
  return is_number(b, 0) ? a : is_number(a, 0) ? b : a + b;
}

/// A probability that is in proportion to even + f * odd.
struct ByFlavour {
  Quantity even;
  Quantity odd;

  ByFlavour operator*(const ByFlavour& other) const {
    const auto both = [&](const Quantity& of_even, const Quantity& of_odd) {
      return plus_unless_zero(times_unless_zero(even, of_even), times_unless_zero(odd, of_odd));
    };
    return {both(other.even, other.odd), both(other.odd, other.even)};
  }
};

/// Whether it can be 0. Throws ModelError unless it is a function of categories that gives only -1,
/// 0 and +1.
bool can_be_zero(std::string_view subject, const Quantity& sign) {
  require_scalar(sign, subject, "give one element");
  const std::vector<Observable> categories = sign.observables();
  if (!sign.parameters().empty() || !std::ranges::all_of(categories, &Observable::is_category)) {
    throw ModelError(fmt::format("{} must be a Category, or a function of categories", subject));
  }
  Stitcher stitcher;
  const auto nodes = transformed(combinations_of(categories), [&](const TagValues& values) {
    const Value node = sum_over_tags(stitcher, sign, {}, {values});
    return node.empty() ? stitcher.constant(0) : node;
  });
  bool has_zero = false;
  for (const Array& result : run_once(stitcher, nodes)) {
    const double value = result.item();
    if (value != 0 && std::abs(value) != 1) {
      throw ModelError(fmt::format("{} can be {}, but must be -1, 0 or +1", subject, value));
    }
    has_zero = has_zero || value == 0;
  }
  return has_zero;
}

ByFlavour of_tagger(const std::string& kind, const Tagger& tagger,
                    const std::vector<Observable>& conditions) {
  const Quantity& q = tagger.tag;
  const std::string subject = fmt::format("{}: the tag {}", kind, label_of(q));
  const bool needs_efficiency =
      can_be_zero(subject, q) && !without(q.observables(), conditions).empty();
  if (needs_efficiency && !tagger.efficiency) {
    throw ModelError(subject + " can be 0; give its efficiency, or make it a condition");
  }
  if (!needs_efficiency && tagger.efficiency) {
    throw ModelError(subject + " is a condition or never 0, so its efficiency would cancel");
  }
  ByFlavour result{plus_unless_zero(1.0, times_unless_zero(-q, tagger.mistag_difference)),
                   q * (1.0 - 2.0 * tagger.mistag)};
  if (!tagger.efficiency) return result;
  const Quantity& efficiency = *tagger.efficiency;
  return result * ByFlavour{q * q * (0.5 * efficiency) + (1.0 - q * q) * (1.0 - efficiency), 0.0};
}

/// The probability of f and all the tags.
ByFlavour of_tagging(const std::string& kind, const Tagging& tagging, const Quantity& lifetime,
                     const DecayOptions& options) {
  if (tagging.taggers.empty()) {
    throw ModelError(kind + ": there is no tagger; oscillating_decay has decays without tags");
  }
  if (is_number(options.delta_m, 0)) throw ModelError(kind + ": give delta_m");
  // A category that the decay law depends on is a condition too.
  std::vector<Quantity> given = {lifetime, options.delta_m, options.delta_gamma};
  const auto& [widths, fractions, biases] = options.resolution;
  for (const auto& list : {widths, fractions, biases}) {
    given.insert(given.end(), list.begin(), list.end());
  }
  given.insert(given.end(), options.conditions.begin(), options.conditions.end());
  if (options.acceptance) given.push_back(*options.acceptance);

  ByFlavour total{1.0, tagging.production_asymmetry};
  std::vector<Observable> used;
  for (const Tagger& tagger : tagging.taggers) {
    for (const Observable& category : tagger.tag.observables()) {
      if (has_name(used, category.name())) {
        throw ModelError(fmt::format("{}: two taggers use '{}'; give each a Category of its own",
                                     kind, category.name()));
      }
      used.push_back(category);
    }
    total = total * of_tagger(kind, tagger, observables_of(given));
  }
  return total;
}

}  // namespace

Density cp_decay(const Observable& t, const Quantity& lifetime, const CpCoefficients& coefficients,
                 const Tagging& tagging, const DecayOptions& options) {
  const auto [even, odd] = of_tagging("cp_decay", tagging, lifetime, options);
  return make_decay("cp_decay", t, lifetime,
                    {.cosh = even,
                     .sinh = even * coefficients.a_delta_gamma,
                     .cos = -odd * coefficients.c,
                     .sin = odd * coefficients.s},
                    options);
}

Density mixing_decay(const Observable& t, const Quantity& lifetime, const Quantity& flavour,
                     const Tagging& tagging, const DecayOptions& options) {
  if (can_be_zero("mixing_decay: the flavour", flavour)) {
    throw ModelError("mixing_decay: the flavour can be 0, but must be -1 or +1");
  }
  const auto [even, odd] = of_tagging("mixing_decay", tagging, lifetime, options);
  return make_decay("mixing_decay", t, lifetime, {.cosh = even, .cos = odd * flavour}, options);
}

}  // namespace stitch::fit
