#include "fit/src/likelihood/density_in_range.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "fit/src/likelihood/range_integral.h"
#include "fit/src/model/arrays/components.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

Quantity integral_quantity(const Density& density, std::function<Value(Stitcher&)> stitch) {
  auto node = std::make_shared<detail::QuantityNode>();
  node->kind = QuantityKind::kFunction;
  node->arguments = variables_of(node_of(density).all_arguments());
  node->stitch = std::move(stitch);
  return detail::Access::quantity(std::move(node));
}

void check_names(const Density& density, const FitRange& range,
                 const std::vector<Observable>& known) {
  for (const auto& [name, intervals] : range.intervals()) {
    const auto x = std::ranges::find(known, name, &Observable::name);
    if (x != known.end()) {
      for (const auto& [lower, upper] : intervals) {
        if (!x->is_category() || lower != upper || x->contains(lower)) continue;
        throw node_of(density).error(fmt::format(
            "the fit range has {} = {}, which is no value of that category", name, lower));
      }
      continue;
    }
    throw node_of(density).error(
        fmt::format("the fit range names '{}', which is none of its observables: {}", name,
                    fmt::join(transformed(known, &Observable::name), ", ")));
  }
}

class InRange : public detail::DensityNode {
 public:
  InRange(DensityDescription made_by, std::shared_ptr<const RangeIntegral> integral)
      : DensityNode(std::move(made_by)), integral_(std::move(integral)) {
    if (!whole().expected_count() || !integral_->conditions().empty()) return;
    count_ = integral_quantity(description.parts[0], [own = integral_](Stitcher& stitcher) {
      return value_of(own->count(stitcher));
    });
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    return integral_->observables();
  }
  [[nodiscard]] std::optional<Quantity> expected_count() const override { return count_; }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return integral_->density(stitcher, point);
  }
  // The rate of events in the range is what it was, so an extended fit does no more for each event.
  [[nodiscard]] Height intensity(Stitcher& stitcher, const Point& point) const override {
    return count_ ? whole().intensity(stitcher, point) : density(stitcher, point);
  }
  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return whole().shape(stitcher, point);
  }
  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    return divided(whole().probability(stitcher, box, given),
                   integral_->probability(stitcher, given));
  }

 protected:
  [[nodiscard]] const RangeIntegral& integral() const { return *integral_; }
  [[nodiscard]] const DensityNode& whole() const { return node_of(description.parts[0]); }

 private:
  std::shared_ptr<const RangeIntegral> integral_;
  std::optional<Quantity> count_;
};

template <class Node, class... More>
Density wrapped(const Density& density, const FitRange& range, const More&... more) {
  auto integral = std::make_shared<const RangeIntegral>(density, range);
  if (!integral->cuts()) return density;
  if (integral->truncated()) return *integral->truncated();
  const DensityDescription& whole = describe(density);
  return make_density<Node>({.kind = whole.kind, .name = whole.name, .parts = {density}},
                            std::move(integral), more...);
}

/// It also shows the parts that it is still a sum or a product of, for samplers to draw from in
/// turn. A loss does without, as it would stitch their integrals a second time.
class PartsInRange final : public InRange {
 public:
  PartsInRange(DensityDescription made_by, std::shared_ptr<const RangeIntegral> integral,
               FitRange range)
      : InRange(std::move(made_by), std::move(integral)), range_(std::move(range)) {
    const std::vector<Density> all = whole().summands();
    const auto is_conditional = [&](const Density& summand) {
      return !RangeIntegral(summand, range_).conditions().empty();
    };
    if (whole().coordinates().size() == 1 && !is_discrete(observables()[0].name())) return;
    if (std::ranges::any_of(all, is_conditional)) return;
    coefficients_ = elements_of(whole().coefficients());
    for (std::size_t i = 0; i < all.size(); ++i) {
      summands_.push_back(drawable_in_range(all[i], range_));
      coefficients_[i] = coefficients_[i] * fraction_in(all[i], own_part(all[i]));
    }
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return integral().masked(point, InRange::density(stitcher, point));
  }
  [[nodiscard]] std::vector<Density> summands() const override { return summands_; }
  [[nodiscard]] std::vector<Quantity> coefficients() const override { return coefficients_; }

  // A cut on p(x | y) changes the distribution of y too.
  [[nodiscard]] std::vector<Density> factors() const override {
    std::vector<Density> all = whole().factors();
    for (Density& factor : all) {
      const std::vector<Observable> given = RangeIntegral(factor, range_).conditions();
      if (without(given, observables()).size() < given.size()) return {};
      factor = drawable_in_range(factor, range_);
    }
    return all;
  }

 private:
  [[nodiscard]] FitRange own_part(const Density& summand) const {
    FitRange::Intervals own = range_.intervals();
    std::erase_if(own,
                  [&](const auto& one) { return !has_name(summand.observables(), one.first); });
    return FitRange(std::move(own));
  }

  FitRange range_;
  std::vector<Density> summands_;
  std::vector<Quantity> coefficients_;
};

}  // namespace

Density density_in_range(const Density& density, const FitRange& range) {
  if (range.is_everything()) return density;
  check_names(density, range, node_of(density).coordinates());
  for (const Observable& condition : density.conditions()) {
    if (!range.ranges_of(condition).empty()) continue;
    throw node_of(density).error(fmt::format("the fit range, {}, leaves nothing of '{}'",
                                             to_string(range), condition.name()));
  }
  Density result = wrapped<InRange>(density, range);
  if (result.is_extended() == density.is_extended()) return result;
  throw node_of(density).error(fmt::format(
      "how many of its events lie in the fit range depends on the distribution of the condition "
      "'{}', which it does not give; multiply it by a density of that, or fit fractions in place "
      "of yields",
      RangeIntegral(density, range).conditions()[0].name()));
}

Density drawable_in_range(const Density& density, const FitRange& range) {
  return range.is_everything() ? density : wrapped<PartsInRange>(density, range, range);
}

FitRange range_for(const Density& density, const FitRange& range) {
  const std::vector<Observable> coordinates = node_of(density).coordinates();
  FitRange::Intervals own = range.intervals();
  std::erase_if(own, [&](const auto& one) { return !has_name(coordinates, one.first); });
  return FitRange(std::move(own));
}

Quantity fraction_in(const Density& density, const FitRange& range) {
  const support::StandardFloatMode float_mode;
  require_single(node_of(density));
  check_names(density, range, density.observables());
  const auto checked_integral = [density, range] {
    auto integral = std::make_shared<const RangeIntegral>(density, range);
    if (integral->conditions().empty()) return integral;
    throw node_of(density).error(fmt::format(
        "its fraction in the range depends on the condition '{}'; multiply it by a density of that",
        integral->conditions()[0].name()));
  };
  checked_integral();
  return integral_quantity(density, [checked_integral](Stitcher& stitcher) {
    auto integral = checked_integral();
    // The stitcher knows densities by their addresses, so it must keep those of the parts alive.
    stitcher.once({integral.get(), 0}, [&] { return integral; });
    return value_of(integral->probability(stitcher, {}));
  });
}

}  // namespace stitch::fit
