#include "fit/src/likelihood/term.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {

std::vector<Quantity> quantities_of(const TermDescription& description) {
  std::vector<Quantity> quantities;
  if (description.density) quantities = node_of(*description.density).all_arguments();
  std::ranges::copy(description.quantities, std::back_inserter(quantities));
  return quantities;
}

void Deviance::add_pull(double pull) {
  chi_squared += pull * pull;
  ++measurements;
}

void Deviance::add_count(double count, double mean) {
  if (count == 0 && mean == 0) return;
  chi_squared += 2 * (mean - count + (count == 0 ? 0 : count * std::log(count / mean)));
  ++measurements;
}

std::optional<Deviance> StitchedTerm::deviance(Session& session, const TermData& /*data*/) const {
  if (residuals.empty()) return std::nullopt;
  Deviance result;
  const Array pulls = session.evaluate(residuals);
  for (const double pull : pulls.values<double>()) result.add_pull(pull);
  return result;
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

void spread_over_bins(double weight, std::span<const double> means, std::vector<double>& counts) {
  const auto is_positive = [](double mean) { return mean > 0; };
  const auto bins = static_cast<double>(std::ranges::count_if(means, is_positive));
  for (std::size_t bin = 0; bin < means.size(); ++bin) {
    if (is_positive(means[bin])) counts[bin] += weight / bins;
  }
}

}  // namespace stitch::fit
