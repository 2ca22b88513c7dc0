#include "fit/src/loss/term.h"

#include <algorithm>

#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {

std::vector<Quantity> quantities_of(const TermDescription& description) {
  std::vector<Quantity> quantities;
  if (description.density) quantities = node_of(*description.density).all_arguments();
  std::ranges::copy(description.quantities, std::back_inserter(quantities));
  return quantities;
}

std::vector<Parameter> Term::parameters() const {
  return parameters_of(quantities_of(description()));
}

void Term::set_data(const Dataset& /*data*/) {
  throw ModelError("set_data: " + description().kind + " takes no Dataset");
}

void Term::set_data(const Histogram& /*data*/) {
  throw ModelError("set_data: " + description().kind + " takes no Histogram");
}

}  // namespace stitch::fit
