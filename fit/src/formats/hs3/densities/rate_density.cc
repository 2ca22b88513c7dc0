#include "fit/src/formats/hs3/densities/rate_density.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>

#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {

namespace {

Quantity integral_quantity(const std::vector<Parameter>& parameters,
                           std::function<Value(Stitcher&)> stitch) {
  auto node = std::make_shared<detail::QuantityNode>();
  node->kind = QuantityKind::kFunction;
  node->arguments.assign(parameters.begin(), parameters.end());
  node->stitch = std::move(stitch);
  return detail::Access::quantity(std::move(node));
}

}  // namespace

Density rate_density(const Quantity& rate) {
  const auto count = [rate](Stitcher& stitcher) {
    Integral integral{.subject = fmt::format("the integral of the rate '{}'", rate.name()),
                      .integrand = [&](const Point& at) { return Height{{}, stitcher(rate, at)}; }};
    for (const Observable& x : rate.observables()) {
      integral.spans.push_back(span_of(stitcher, x.name(), x.ranges()));
    }
    return value_of(integrate(stitcher, integral));
  };
  return extended(custom(rate), integral_quantity(rate.parameters(), count));
}

Quantity fraction_within(const Density& density, const std::map<std::string, Range>& window) {
  return integral_quantity(density.parameters(), [density, window](Stitcher& stitcher) {
    Box box;
    for (const auto& [name, range] : window) box.emplace(name, bounds_of(stitcher, range));
    return value_of(node_of(density).probability(stitcher, box, {}));
  });
}

}  // namespace stitch::fit::hs3
