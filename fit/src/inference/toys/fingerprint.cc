#include "fit/src/inference/toys/fingerprint.h"

#include <fmt/format.h>
#include <stitch/cache/portable_digest.h>

#include <array>

#include "fit/src/formats/results/stored_format.h"
#include "fit/src/likelihood/evaluator.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

using Digest = stitch::detail::PortableDigest;

constexpr std::string_view kModel = "model";
constexpr std::string_view kData = "data";

std::string model_digest(const Loss& loss, const StitchedLoss& stitched) {
  Digest digest;
  digest.add_graph(transformed(stitched.terms(), &StitchedTerm::nll));
  for (const StitchedLoss::Slot& slot : stitched.slots()) {
    for (const std::size_t place : slot.places) digest.add(stitched.parameters()[place].name());
  }
  // The range of a numeric integral is not in the graph.
  for (const auto& term : terms_of(loss)) {
    for (const Quantity& quantity : in_dependency_order(quantities_of(term->description()))) {
      for (const Range& range : node_of(quantity).ranges) {
        digest.add(std::array{range.lower, range.upper});
      }
    }
    const FitRange& fit_range = term->description().range;
    if (!fit_range.is_everything()) digest.add(to_string(fit_range));
  }
  for (const auto& quadrature : stitched.quadratures()) {
    if (!quadrature->is_simulation) continue;
    for (const Array& column : quadrature->first_rule) digest.add(column.values<double>());
  }
  return digest.text();
}

// Toys keep what the model does not predict: the number of events of a density without a yield, its
// conditions, the edges of bins, and all columns of least squares but the measured one.
void add_kept_data(Digest& digest, const TermDescription& term, const TermData& observed) {
  if (term.density && !term.density->is_extended()) digest.add(std::array{observed.event_count});
  if (term.histogram) {
    for (const Axis& axis : term.histogram->axes()) digest.add(axis.edges());
  }
  if (!term.dataset) return;
  std::vector<Observable> columns;
  std::vector<Observable> kept;
  if (term.density) {
    columns = node_of(*term.density).coordinates();
    kept = term.density->conditions();
  } else {
    columns = observables_of(term.quantities);
    kept = observables_of({term.quantities.front(), term.quantities.back()});
  }
  if (kept.empty() && term.density) return;
  const Dataset events = term.dataset->within(columns).gathered();
  digest.add(events.size());
  for (const Observable& column : kept) digest.add(events.column(column.name()));
  digest.add(events.weights());
}

constexpr std::array kMethodNames = {"auto", "newton", "levenberg_marquardt", "lbfgs"};

}  // namespace

Fingerprint fingerprint_of(const Loss& loss, const FitOptions& options) {
  const Evaluator evaluator(loss, options.session);
  Fingerprint fingerprint;
  fingerprint.emplace(kModel, model_digest(loss, evaluator.stitched()));
  Digest data;
  for (std::size_t t = 0; t < terms_of(loss).size(); ++t) {
    add_kept_data(data, terms_of(loss)[t]->description(), evaluator.observed()[t]);
  }
  fingerprint.emplace(kData, data.text());
  for (const Parameter& parameter : evaluator.parameters()) {
    if (parameter.is_fixed()) {
      fingerprint[fmt::format("value of '{}'", parameter.name())] =
          fmt::to_string(parameter.value());
    } else {
      fingerprint[fmt::format("limits of '{}'", parameter.name())] = fmt::format(
          "[{}, {}]", node_of(parameter).hard_limits.lower, node_of(parameter).hard_limits.upper);
    }
  }
  fingerprint["option 'method'"] = kMethodNames.at(static_cast<std::size_t>(options.method));
  fingerprint["option 'errors'"] = stored::name_of(options.errors);
  fingerprint["option 'tolerance'"] = fmt::to_string(options.tolerance);
  fingerprint["option 'max_evaluations'"] = fmt::to_string(options.max_evaluations);
  fingerprint["option 'starts'"] = fmt::to_string(options.starts);
  fingerprint["option 'start_seed'"] = fmt::to_string(options.start_seed);
  return fingerprint;
}

std::optional<std::string> difference_between(const Fingerprint& a, const Fingerprint& b) {
  const auto entry = [](const Fingerprint& of, std::string_view subject) -> std::string {
    const auto found = of.find(std::string(subject));
    return found == of.end() ? "none" : found->second;
  };
  if (entry(a, kModel) != entry(b, kModel)) {
    return "their models differ, or the releases of stitch that built them";
  }
  if (entry(a, kData) != entry(b, kData)) {
    return "their data differ in what toys keep: the number of events, bins or other columns";
  }
  for (const Fingerprint* either : {&a, &b}) {
    for (const auto& [subject, value] : *either) {
      if (entry(a, subject) == entry(b, subject)) continue;
      return fmt::format("they differ in the {}: {} and {}", subject, entry(a, subject),
                         entry(b, subject));
    }
  }
  return std::nullopt;
}

}  // namespace stitch::fit
