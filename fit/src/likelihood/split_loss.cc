#include "fit/src/likelihood/split_loss.h"

#include <stitch/fit/error.h>

#include <algorithm>

#include "fit/src/likelihood/stitched_loss.h"

namespace stitch::fit {
namespace {

// Every message is padded to the room that is reserved. This many parameters make it 1 MB.
constexpr std::size_t kMostParametersInOneCall = 500;

std::size_t packed_size(std::size_t slopes, bool has_matrix) {
  return 1 + slopes + (has_matrix ? slopes * (slopes + 1) / 2 : 0);
}

void join(TermData& data, const Dataset& events) {
  const Communicator& ranks = events.communicator();
  std::array totals = {data.event_count, events.is_weighted() ? 1.0 : 0.0, data.weight_sums[0],
                       data.weight_sums[1]};
  ranks.sum(totals, {.purpose = "counting events"});
  if (totals[1] != 0 && totals[1] != ranks.size()) {
    throw DataError(
        "the events have weights on some ranks only; give them on all, even where there are no "
        "events");
  }
  data.share = {ranks, detail::run_of(data.arrays[0].size(), ranks)};
  data.event_count = totals[0];
  data.weight_sums = {totals[2], totals[3]};
  data.is_weighted = events.is_weighted() && data.share->rows.total > 0;
}

class TermWithData final : public Term {
 public:
  TermWithData(std::shared_ptr<const Term> model, TermData data, std::string kind)
      : model_(std::move(model)),
        data_(std::move(data)),
        description_{.kind = std::move(kind),
                     .density = model_->description().density,
                     .quantities = model_->description().quantities} {}

  [[nodiscard]] const TermDescription& description() const override { return description_; }
  [[nodiscard]] std::vector<Parameter> parameters() const override { return model_->parameters(); }
  [[nodiscard]] std::unique_ptr<StitchedTerm> stitch(Stitcher& stitcher) const override {
    return model_->stitch(stitcher);
  }
  [[nodiscard]] TermData observed() const override { return data_; }

 private:
  std::shared_ptr<const Term> model_;
  TermData data_;
  TermDescription description_;
};

}  // namespace

Communicator communicator_of(const std::vector<std::shared_ptr<Term>>& terms) {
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

std::vector<TermData> observed_data(const std::vector<std::shared_ptr<Term>>& terms) {
  const Communicator ranks = communicator_of(terms);
  std::vector<TermData> observed;
  const auto observe = [&] {
    for (const auto& term : terms) observed.push_back(term->observed());
  };
  const std::size_t n = ranks.size() == 1 ? 0 : parameters_of(terms).size();
  ranks.sum({}, {.purpose = "setting up the loss",
                 .fill = observe,
                 .reserve = packed_size(n, n <= kMostParametersInOneCall)});
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const std::optional<Dataset>& events = terms[t]->description().dataset;
    if (events && events->communicator().size() > 1) join(observed[t], *events);
  }
  return observed;
}

double summed_over_ranks(const Communicator& ranks, std::span<const double> values,
                         std::span<double> gradient, std::span<double> matrix,
                         const std::function<double()>& compute) {
  if (ranks.size() == 1) return compute();
  const std::size_t n = gradient.size();
  const std::size_t rows = matrix.empty() ? 0 : n;
  std::vector<double> packed(packed_size(n, rows > 0));
  const auto fill = [&] {
    packed[0] = compute();
    auto next = std::ranges::copy(gradient, packed.begin() + 1).out;
    for (std::size_t i = 0; i < rows; ++i) next = std::copy_n(&matrix[i * n], i + 1, next);
  };
  ranks.sum(packed,
            {.purpose = "evaluating the loss", .agreed = std::as_bytes(values), .fill = fill});
  auto next = packed.begin() + 1;
  for (double& slope : gradient) slope = *next++;
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j <= i; ++j) matrix[i * n + j] = matrix[j * n + i] = *next++;
  }
  return packed[0];
}

std::string first_text(const Communicator& ranks, std::size_t priority, const std::string& text) {
  std::vector<double> own = {static_cast<double>(priority)};
  own.insert(own.end(), text.begin(), text.end());
  const std::vector<double> first = std::ranges::min(
      ranks.gather(own), {}, [](const std::vector<double>& entry) { return entry[0]; });
  return {first.begin() + 1, first.end()};
}

TermData unsplit(const TermData& data, bool with_events) {
  TermData whole = data;
  whole.share.reset();
  for (Array& array : whole.arrays) {
    if (array.shape().is_scalar()) continue;
    array = with_events ? Array::copy(detail::joined(array.values<double>(), data.share->ranks))
                        : Array::zeros({0});
  }
  return whole;
}

std::shared_ptr<Term> with_data(std::shared_ptr<const Term> term, TermData data, std::string kind) {
  return std::make_shared<TermWithData>(std::move(term), std::move(data), std::move(kind));
}

}  // namespace stitch::fit
