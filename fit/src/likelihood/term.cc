#include "fit/src/likelihood/term.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "fit/src/likelihood/density_in_range.h"
#include "fit/src/model/density_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

double TermData::typical_weight() const {
  const auto [magnitudes, squares] = weight_sums;
  return is_weighted && std::isnormal(squares / magnitudes) ? squares / magnitudes : 1;
}

double event_count_of(const LossData& data) {
  double count = 0;
  for (const TermData& term : data) count += term.event_count;
  return count;
}

bool is_weighted(const LossData& data) { return std::ranges::any_of(data, &TermData::is_weighted); }

double unit_of(const LossData& data) {
  return std::ranges::min(data | std::views::transform(&TermData::typical_weight));
}

double variance_scale_of(const LossData& data) {
  double squares = 0;
  double weights = 0;
  for (const TermData& term : data | std::views::filter(&TermData::is_weighted)) {
    squares += term.weight_sums[1];
    weights += term.event_count;
  }
  return is_weighted(data) ? squares / weights : 1;
}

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

void Term::set_data(TermDescription changed) {
  const support::StandardFloatMode float_mode;
  if (!changed.range.is_everything()) {
    // A range that does not suit the model would otherwise be blamed on the data.
    density_in_range(changed.density.value(), changed.range);
    if (changed.dataset) changed.dataset = changed.range.select(*changed.dataset);
    if (changed.histogram) changed.histogram = changed.range.select(*changed.histogram);
  }
  if (rules_.check) rules_.check(changed);
  description_ = std::move(changed);
  ++data_version_;
}

std::shared_ptr<Term> with_data(const std::shared_ptr<Term>& term, TermData data,
                                std::string kind) {
  const TermDescription& model = term->description();
  return std::make_shared<Term>(
      TermDescription{.kind = std::move(kind),
                      .type = model.type,
                      .density = model.density,
                      .quantities = model.quantities,
                      .has_replaced_data = true},
      Term::Rules{
          [term](Stitcher& stitcher, const TermDescription&) { return term->stitch(stitcher); },
          [data = std::move(data)](const TermDescription&) { return data; }});
}

void spread_over_bins(double weight, std::span<const double> means, std::vector<double>& counts) {
  const auto is_positive = [](double mean) { return mean > 0; };
  const auto bins = static_cast<double>(std::ranges::count_if(means, is_positive));
  for (std::size_t bin = 0; bin < means.size(); ++bin) {
    if (is_positive(means[bin])) counts[bin] += weight / bins;
  }
}

}  // namespace stitch::fit
