#include "fit/src/model/integration/conditions/conditions.h"

#include <stitch/gradients/dependence.h>
#include <stitch/gradients/separation.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/integration/conditions/cells.h"
#include "fit/src/model/integration/cuts/survey.h"

namespace stitch::fit {
namespace {

using stitch::detail::SeparatedTerm;
using Names = std::vector<std::string>;

// Each term is an integral of its own, with a rule and a table.
constexpr std::size_t kMostConditionTerms = 12;
// Fewer rows, such as the components of a mixture, take less time than a table would.
constexpr std::int64_t kFewestEvents = 256;

bool is_rows(const Value& value) { return !value.empty() && !value.shape().is_scalar(); }

bool has_array_bounds(const Integral& integral) {
  return std::ranges::any_of(integral.spans, [](const Span& span) {
    return is_rows(span.bounds.lower) || is_rows(span.bounds.upper);
  });
}

bool holds_events(const Stitcher& stitcher, const Value& condition) {
  const Shape& shape = condition.shape();
  return (!shape.is_static() || shape.element_count() >= kFewestEvents) &&
         stitcher.is_data(condition);
}

Height interpolated_if_possible(Stitcher& stitcher, const Integral& integral) {
  const Names names = names_of_arrays(integral.conditions);
  const auto is_events = [&](const std::string& name) {
    return holds_events(stitcher, integral.conditions.at(name));
  };
  const bool can = !names.empty() && names.size() <= Cells::kMostAxes &&
                   !has_array_bounds(integral) && std::ranges::all_of(names, is_events);
  return can ? interpolated_integral(stitcher, integral, names)
             : integrate_each_row(stitcher, integral);
}

/// An integrand for one event and one node, on scalar placeholders.
class ScalarIntegrand {
 public:
  ScalarIntegrand(Stitcher& stitcher, const Integral& integral)
      : stitcher_(stitcher), names_(names_of_arrays(integral.conditions)) {
    for (const Span& span : integral.spans) names_.push_back(span.name);
    point_ = integral.conditions;
    for (const std::string& name : names_) point_[name] = stitcher.placeholder(name, {});
    for (const Span& span : integral.spans) variables_.push_back(point_.at(span.name));
    height_ = integral.integrand(point_);
  }

  [[nodiscard]] bool can_separate() const {
    return height_.log.empty() && !stitch::detail::is_opaque(height_.factor, placeholders(names_));
  }

  [[nodiscard]] std::vector<SeparatedTerm> terms(const Names& conditions) const {
    return stitch::detail::separated(height_.factor, {variables_, placeholders(conditions)});
  }

  /// The coordinates that a part of it depends on.
  [[nodiscard]] Names used_by(const Value& part) const {
    const std::vector<Value> leaves = stitch::detail::leaves_of(part);
    Names used = names_;
    std::erase_if(used, [&](const std::string& name) {
      return std::ranges::none_of(leaves,
                                  [&](const Value& one) { return one.is(point_.at(name)); });
    });
    return used;
  }

  /// A part of it, for arrays of those coordinates.
  [[nodiscard]] Value at(const Value& part, const Point& point) const {
    const Names used = used_by(part);
    if (used.empty()) return part;
    const auto arrays = transformed(used, [&](const std::string& name) { return point.at(name); });
    const auto for_one = [&](const std::vector<Value>& scalars) {
      return stitch::detail::substituted(part, placeholders(used), scalars);
    };
    const Value result = for_each_event(for_one, arrays, std::vector(used.size(), 0));
    return stitcher_.context().survey != nullptr
               ? result
               : stitch::detail::with_quiet_overflow(result, arrays);
  }

 private:
  [[nodiscard]] std::vector<Value> placeholders(const Names& names) const {
    return transformed(names, [&](const std::string& name) { return point_.at(name); });
  }

  Stitcher& stitcher_;
  Names names_;
  Point point_;
  std::vector<Value> variables_;
  Height height_;
};

Height integrate_terms(Stitcher& stitcher, const Integral& integral, const ScalarIntegrand& whole,
                       const std::vector<SeparatedTerm>& terms) {
  Value total = stitcher.constant(0);
  for (const SeparatedTerm& term : terms) {
    Integral own = integral;
    own.is_normalisation = integral.is_normalisation && terms.size() == 1;
    const Names used = whole.used_by(term.function);
    std::erase_if(own.conditions,
                  [&](const auto& entry) { return std::ranges::count(used, entry.first) == 0; });
    own.integrand = [&](const Point& point) { return Height{{}, whole.at(term.function, point)}; };
    Value part = whole.at(term.coefficient, integral.conditions) *
                 value_of(interpolated_if_possible(stitcher, own));
    if (!term.is_present.empty()) {
      part = select(whole.at(term.is_present, integral.conditions), part, 0.0);
    }
    total += part;
  }
  return {{}, total};
}

std::optional<ScalarIntegrand> scalar_form(Stitcher& stitcher, const Integral& integral) {
  if (!Survey(stitcher, integral).is_plain()) return std::nullopt;
  try {
    ScalarIntegrand form(stitcher, integral);
    if (form.can_separate()) return form;
  } catch (const ShapeError&) {  // NOLINT(bugprone-empty-catch): a function may need vectors.
  }
  return std::nullopt;
}

}  // namespace

Height integrate_for_events(Stitcher& stitcher, const Integral& integral) {
  Names conditions = names_of_arrays(integral.conditions);
  std::erase_if(conditions, [&](const std::string& name) {
    return !holds_events(stitcher, integral.conditions.at(name));
  });
  if (conditions.empty()) return integrate_each_row(stitcher, integral);
  const std::optional<ScalarIntegrand> form = scalar_form(stitcher, integral);
  if (!form) return interpolated_if_possible(stitcher, integral);

  std::erase_if(conditions, [&](const std::string& name) {
    return std::ranges::any_of(form->terms({name}), &SeparatedTerm::outer_count);
  });
  if (!conditions.empty()) {
    const std::vector<SeparatedTerm> terms = form->terms(conditions);
    if (terms.size() <= kMostConditionTerms)
      return integrate_terms(stitcher, integral, *form, terms);
  }
  return interpolated_if_possible(stitcher, integral);
}

}  // namespace stitch::fit
