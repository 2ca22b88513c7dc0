#include "fit/src/likelihood/split_loss.h"

#include <stitch/fit/error.h>

#include <algorithm>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/require.h"

namespace stitch::fit {
namespace {

// Marks `data` as one part of `events`, and makes its counts cover all parts.
void count_all_parts(TermData& data, const Dataset& events) {
  data.reducer = Reducer(events.communicator());
  std::array totals = {data.event_count, events.is_weighted() ? 1.0 : 0.0, data.weight_sums[0],
                       data.weight_sums[1]};
  data.reducer.sum(totals, {.purpose = "counting events"});
  require<DataError>(
      totals[1] == 0 || totals[1] == data.reducer.parts(),
      "the events have weights on some ranks only; give them on all, even where there are no "
      "events");
  data.part = data.reducer.rows(data.arrays[0].size());
  data.event_count = totals[0];
  data.weight_sums = {totals[2], totals[3]};
  data.is_weighted = events.is_weighted() && data.part->total > 0;
}

}  // namespace

Communicator communicator_of(const Terms& terms) {
  Communicator found;
  for (const auto& term : terms) {
    const std::optional<Dataset>& events = term->description().dataset;
    if (!events || events->communicator().size() == 1) continue;
    if (found.size() == 1) found = events->communicator();
    if (found.is(events->communicator())) continue;
    throw DataError("the data of the loss are split on two communicators; make one, and copy it");
  }
  return found;
}

LossData observed_data(const Terms& terms, std::size_t parameters) {
  LossData observed;
  Reducer(communicator_of(terms)).set_up(parameters, [&] {
    for (const auto& term : terms) observed.push_back(term->observed());
  });
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const std::optional<Dataset>& events = terms[t]->description().dataset;
    if (events && events->communicator().size() > 1) count_all_parts(observed[t], *events);
  }
  return observed;
}

std::optional<Loss> unsplit(const Loss& loss, const SessionOptions& options) {
  if (communicator_of(terms_of(loss)).size() == 1) return std::nullopt;
  const Evaluator evaluator(loss, options);
  const bool has_integrals_per_event =
      std::ranges::any_of(evaluator.stitched().quadratures(), &Quadrature::depends_on_events);
  Terms terms = terms_of(loss);
  for (std::size_t t = 0; t < terms.size(); ++t) {
    TermData whole = evaluator.observed()[t];
    if (!std::exchange(whole.part, std::nullopt)) continue;
    const Reducer reducer = std::exchange(whole.reducer, {});
    const TermDescription& term = terms[t]->description();
    const bool needs_events =
        has_integrals_per_event || !term.density || !term.density->conditions().empty();
    for (Array& array : whole.arrays) {
      if (array.shape().is_scalar()) continue;
      array =
          needs_events ? Array::copy(reducer.joined(array.values<double>())) : Array::zeros({0});
    }
    terms[t] = with_data(terms[t], std::move(whole), term.kind);
  }
  return loss_of(std::move(terms));
}

}  // namespace stitch::fit
