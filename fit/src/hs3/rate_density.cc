#include "fit/src/hs3/rate_density.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>

#include "fit/src/integration/integral.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {

Density rate_density(const Quantity& rate) {
  auto count = std::make_shared<detail::QuantityNode>();
  count->kind = QuantityKind::kFunction;
  std::ranges::copy(rate.parameters(), std::back_inserter(count->arguments));
  count->stitch = [rate](Stitcher& stitcher) {
    Integral integral{.subject = fmt::format("the integral of the rate '{}'", rate.name()),
                      .integrand = [&](const Point& at) { return Height{{}, stitcher(rate, at)}; }};
    for (const Observable& x : rate.observables()) {
      integral.spans.push_back(span_of(stitcher, x.name(), x.ranges()));
    }
    return value_of(integrate(stitcher, integral));
  };
  return extended(custom(rate), detail::Access::quantity(std::move(count)));
}

Quantity fraction_within(const Density& density, const std::map<std::string, Range>& window) {
  auto fraction = std::make_shared<detail::QuantityNode>();
  fraction->kind = QuantityKind::kFunction;
  std::ranges::copy(density.parameters(), std::back_inserter(fraction->arguments));
  fraction->stitch = [density, window](Stitcher& stitcher) {
    Box box;
    for (const auto& [name, range] : window) box.emplace(name, bounds_of(stitcher, range));
    return value_of(node_of(density).probability(stitcher, box, {}));
  };
  return detail::Access::quantity(std::move(fraction));
}

}  // namespace stitch::fit::hs3
