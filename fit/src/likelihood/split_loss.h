#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fit/src/likelihood/term.h"

// A loss whose events are split between ranks. Each rank computes its own events, and the first
// rank also all that is not a sum over such events. Adding up then counts everything once.

namespace stitch::fit {

/// That of the terms whose datasets are shares. Throws DataError if there are two.
Communicator communicator_of(const std::vector<std::shared_ptr<Term>>& terms);

/// The real data of each term. It is collective if a dataset is a share.
std::vector<TermData> observed_data(const std::vector<std::shared_ptr<Term>>& terms);

/// Collective, in a single call. `compute` gives this rank's part of a value, and fills `gradient`
/// and the symmetric `matrix`, which may be empty. All three become their sums over the ranks.
/// Throws RankError unless all ranks have the same parameter `values`.
double summed_over_ranks(const Communicator& ranks, std::span<const double> values,
                         std::span<double> gradient, std::span<double> matrix,
                         const std::function<double()>& compute);

/// Collective. Of the ranks' texts, that with the lowest `priority`, and then the lowest rank.
std::string first_text(const Communicator& ranks, std::size_t priority, const std::string& text);

/// Collective. The data of all ranks; without `with_events`, only their count.
TermData unsplit(const TermData& data, bool with_events);

/// The model of `term`, with other data.
std::shared_ptr<Term> with_data(std::shared_ptr<const Term> term, TermData data, std::string kind);

}  // namespace stitch::fit
