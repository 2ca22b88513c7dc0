#include <fmt/format.h>
#include <stitch/fit/constraints.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/density_in_range.h"
#include "fit/src/likelihood/sign_check.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/arrays/components.h"
#include "fit/src/model/integration/quadrature.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/expected_events.h"
#include "fit/src/model/sampling/sampler.h"

// The arrays of the data are a column per coordinate, then the weights, which may be empty, then
// the factor by which a subsample is scaled up.

namespace stitch::fit {
namespace {

constexpr std::size_t kSmallestSubsample = 8192;

std::span<const double> weights_of(const TermData& data) {
  return data.arrays[data.arrays.size() - 2].values<double>();
}

TermData pack(const std::vector<std::span<const double>>& columns, std::span<const double> weights,
              std::shared_ptr<const void> owner) {
  TermData data{.owner = std::move(owner)};
  for (const std::span<const double> column : columns) data.arrays.push_back(Array::view(column));
  data.arrays.push_back(Array::view(weights));
  data.arrays.emplace_back(1.0);
  return data;
}

/// Of the logarithms, without and with weights.
std::pair<Value, Value> sums_over(const Partition& split, const Value& weights,
                                  const Value& scale) {
  std::vector<Value> plain;
  std::vector<Value> weighted;
  for (const auto& [rows, logs] : split.parts) {
    const Value own = gather(weights, rows);
    plain.push_back(sum(logs));
    weighted.push_back(sum(own * select(own == 0.0, 0.0, logs)));
  }
  const auto total = [&](const std::vector<Value>& sums) {
    return scale * std::accumulate(sums.begin() + 1, sums.end(), sums[0]);
  };
  return {total(plain), total(weighted)};
}

class StitchedUnbinned final : public StitchedTerm {
 public:
  StitchedUnbinned(Stitcher& stitcher, const TermDescription& term)
      : whole_model_(*term.density),
        range_(term.range),
        model_(density_in_range(whole_model_, range_)),
        coordinates_(node_of(model_).coordinates()),
        is_constraint_(term.type == TermType::kConstraint) {
    Point point;
    inputs = stitcher.columns(coordinates_, point);
    const Value weights = inputs.emplace_back(stitcher.placeholder("weights", {kDynamic}));
    const Value scale = inputs.emplace_back(stitcher.placeholder("scale", {}));

    const std::optional<Partition> split = node_of(model_).partition(stitcher, point);
    const Height height = split ? split->whole : node_of(model_).intensity(stitcher, point);
    log_heights_ = broadcast_to(log_of(height), extents(inputs[0]));
    heights_ = broadcast_to(value_of(height), extents(inputs[0]));
    if (!is_constraint_) {
      sign_check_.emplace(stitcher, model_, std::vector(inputs.begin(), inputs.end() - 2),
                          heights_);
    }
    scores = select(weights == 0.0, 0.0, log_heights_);
    variances = square(weights);
    is_conditional = !model_.conditions().empty();
    count_ = stitcher(node_of(model_).expected_count().value_or(0.0));
    const auto [plain_sum, weighted_sum] =
        split ? sums_over(*split, weights, scale)
              : std::pair(scale * sum(log_heights_), scale * sum(weights * scores));
    nll = count_ - plain_sum;
    with_count_ = {count_, nll, count_ - weighted_sum};
    without_count_ = {{}, -plain_sum, -weighted_sum};
    for (const Quantity& one : variables_of(node_of(model_).all_arguments())) {
      variables_.push_back({stitcher.variable_of(one), one.parameters()});
    }
  }

  // Events without weights have a form of their own, which spends no time or memory on weights.
  [[nodiscard]] const Value& nll_for(const TermData& data) const override {
    const Forms& forms = data.reducer.is_first() ? with_count_ : without_count_;
    if (data.arrays[0].size() == 0) return forms.no_events;
    return weights_of(data).empty() ? forms.plain : forms.weighted;
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    const ShowBlinded true_values;
    const std::shared_ptr<const WeightedEvents> given = conditions_in(observed);
    const double mean = mean_count(session, observed);
    const Sampler sampler =
        mean > 0 ? make_sampler(drawable_in_range(whole_model_, range_), values_in(session))
                 : nullptr;
    return [this, given, mean, sampler, is_extended = model_.is_extended()](Random& random) {
      const ShowBlinded true_values_in_toy;
      const auto count =
          static_cast<std::size_t>(is_extended ? random.poisson(mean) : std::round(mean));
      WeightedEvents events{resampled(*given, count, random), {}};
      if (count > 0) sampler(count, events.columns, random);
      return data_of(std::move(events), static_cast<double>(count));
    };
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    const ShowBlinded true_values;
    const double count = mean_count(session, observed);
    if (count == 0) return data_of({}, 0);
    WeightedEvents events = expected_events(drawable_in_range(whole_model_, range_),
                                            values_in(session), *conditions_in(observed));
    const double total = std::accumulate(events.weights.begin(), events.weights.end(), 0.0);
    for (double& weight : events.weights) weight *= count / total;
    return data_of(std::move(events), count);
  }

  [[nodiscard]] EventRates event_rates(Session& session, const TermData& data) const override {
    if (is_constraint_) return {};
    EventRates result{.counts = {weights_of(data).begin(), weights_of(data).end()}};
    if (!result.counts.empty()) result.rates = to_vector(session.evaluate(heights_));
    if (model_.is_extended()) result.total = session.evaluate(count_).item();
    return result;
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& data) const override {
    const std::vector<Array> results = session.run({log_heights_, heights_, count_});
    const std::span<const double> weights = weights_of(data);
    for (std::size_t row = 0; row < results[0].size(); ++row) {
      if (std::isfinite(results[0].values<double>()[row])) continue;
      if (!weights.empty() && weights[row] == 0) continue;
      const double height = results[1].values<double>()[row];
      return fmt::format("'{}' is {} at {} ({})", model_.name(),
                         height == 0  ? "zero"
                         : height < 0 ? "negative"
                                      : "undefined",
                         is_constraint_ ? "the measured value"
                                        : fmt::format("event {}", data.rows().first + row + 1),
                         describe_row(coordinates_, columns_of(data), row));
    }
    return fmt::format("'{}' expects {} events", model_.name(), results[2].item());
  }

  [[nodiscard]] std::optional<NegativePart> negative_part(Session& session,
                                                          const TermData& data) const override {
    return sign_check_ ? sign_check_->negative_part(session, columns_of(data)) : std::nullopt;
  }

  [[nodiscard]] std::optional<TermData> with_barrier(Session& session, const TermData& data,
                                                     double weight) const override {
    if (!sign_check_) return std::nullopt;
    const std::vector<std::span<const double>> events = columns_of(data);
    std::vector<std::vector<double>> columns = sign_check_->positive_points(session, events);
    const std::size_t added = columns[0].size();
    if (added == 0) return std::nullopt;
    for (std::size_t a = 0; a < events.size(); ++a) {
      columns[a].insert(columns[a].begin(), events[a].begin(), events[a].end());
    }
    std::vector<double>& weights = columns.emplace_back(events[0].size(), 1.0);
    std::ranges::copy(weights_of(data), weights.begin());
    weights.insert(weights.end(), added,
                   weight / static_cast<double>(added) / data.reducer.parts());
    TermData guarded = data;
    for (std::size_t a = 0; a < columns.size(); ++a) guarded.arrays[a] = Array::copy(columns[a]);
    return guarded;
  }

  [[nodiscard]] std::optional<TermData> subsample(const TermData& data,
                                                  std::size_t stride) const override {
    const detail::Run rows = data.rows();
    stride = std::min(stride, rows.total / kSmallestSubsample);
    // The weights of Asimov data differ so much that a few points do not stand for all.
    if (stride < 2 || (!data.is_weighted && !weights_of(data).empty())) return std::nullopt;
    // Events are chosen by their place among all, so the choice is the same however they are split.
    const auto kept_before = [&](std::size_t row) {
      return std::min((row + stride - 1 - stride / 2) / stride, rows.total / stride);
    };
    TermData thinned = data;
    for (std::size_t i = 0; i + 1 < data.arrays.size(); ++i) {
      const std::span<const double> all = data.arrays[i].values<double>();
      if (all.empty()) continue;
      thinned.arrays[i] = Array::uninitialized({kept_before(rows.end) - kept_before(rows.first)});
      std::size_t row = kept_before(rows.first) * stride + stride / 2 - rows.first;
      for (double& kept : thinned.arrays[i].mutable_values<double>()) {
        kept = all[std::exchange(row, row + stride)];
      }
    }
    thinned.arrays.back() =
        static_cast<double>(rows.total) / static_cast<double>(kept_before(rows.total));
    return thinned;
  }

 private:
  struct Forms {
    Value no_events;
    Value plain;
    Value weighted;
  };

  [[nodiscard]] std::vector<std::span<const double>> columns_of(const TermData& data) const {
    return transformed(std::span(data.arrays).first(coordinates_.size()),
                       [](const Array& column) { return column.values<double>(); });
  }

  [[nodiscard]] TermData data_of(WeightedEvents events, double count) const {
    const auto memory = std::make_shared<WeightedEvents>(std::move(events));
    const auto column_of = [&](const Observable& x) -> std::span<const double> {
      return memory->columns[x.name()];
    };
    TermData data = pack(transformed(coordinates_, column_of), memory->weights, memory);
    data.event_count = is_constraint_ ? 0 : count;
    return data;
  }

  [[nodiscard]] ParameterValues values_in(const Session& session) const {
    ParameterValues values;
    for (const auto& [variable, parameters] : variables_) {
      const std::vector<double> held = to_vector(session.get(variable));
      for (std::size_t i = 0; i < held.size(); ++i) values[&node_of(parameters[i])] = held[i];
    }
    return values;
  }

  [[nodiscard]] double mean_count(Session& session, const TermData& observed) const {
    if (is_constraint_) return 1;
    const double mean =
        model_.is_extended() ? session.evaluate(count_).item() : observed.event_count;
    if (!(mean >= 0)) throw node_of(model_).error(fmt::format("cannot simulate {} events", mean));
    return mean;
  }

  /// The model does not predict its conditions, so simulations take those of the real events.
  [[nodiscard]] std::shared_ptr<const WeightedEvents> conditions_in(
      const TermData& observed) const {
    auto given = std::make_shared<WeightedEvents>();
    const auto columns = columns_of(observed);
    for (std::size_t a = model_.observables().size(); a < columns.size(); ++a) {
      given->columns[coordinates_[a].name()].assign(columns[a].begin(), columns[a].end());
    }
    if (given->columns.empty()) return given;
    if (!(observed.event_count > 0)) throw DataError("there are no events to take conditions from");
    given->weights.assign(columns[0].size(), 1.0);
    std::ranges::transform(weights_of(observed), given->weights.begin(),
                           [](double weight) { return std::max(weight, 0.0); });
    return given;
  }

  static Columns resampled(const WeightedEvents& given, std::size_t count, Random& random) {
    if (given.columns.empty()) return {};
    const Chooser chooser(given.weights);
    std::vector<std::size_t> rows(count);
    for (std::size_t& row : rows) row = chooser(random.uniform()).index;
    return rows_of(given.columns, rows);
  }

  Density whole_model_;
  FitRange range_;
  Density model_;  // In the range.
  std::vector<Observable> coordinates_;
  bool is_constraint_;
  Value log_heights_;
  Value heights_;
  Value count_;
  std::optional<SignCheck> sign_check_;
  Forms with_count_;
  Forms without_count_;  // For all parts of the events but the first.
  std::vector<Stitcher::Block> variables_;
};

// A constraint by a density is the likelihood of one event, the measured value.
Dataset checked_events(const TermDescription& term) {
  const detail::DensityNode& node = node_of(*term.density);
  require_single(node);
  if (term.dataset) {
    for (const Observable& x : node.coordinates())
      static_cast<void>(term.dataset->column(x.name()));
    return *term.dataset;
  }
  if (node.coordinates().size() != 1 || node.expected_count()) {
    throw node.error("a constraint must be a density of one observable, and not extended");
  }
  const Observable x = node.coordinates()[0];
  if (!x.contains(term.measured[0])) {
    throw node.error(fmt::format("the measured value {} is outside the range of '{}'",
                                 term.measured[0], x.name()));
  }
  return {x, term.measured};
}

void check_events(const TermDescription& term) {
  const detail::DensityNode& node = node_of(*term.density);
  const Dataset events = checked_events(term);
  check_indices(node.all_arguments(), events, node.coordinates(), events.communicator());
}

TermData events_in_range(const TermDescription& term) {
  const std::vector<Observable> coordinates = node_of(*term.density).coordinates();
  const auto events = std::make_shared<const Dataset>(checked_events(term).within(coordinates));
  const auto column_of = [&](const Observable& x) { return events->column(x.name()); };
  TermData data = pack(transformed(coordinates, column_of), events->weights(), events);
  data.event_count = term.dataset ? events->sum_of_weights() : 0;
  data.is_weighted = events->is_weighted() && events->size() > 0;
  for (const double weight : events->weights()) {
    data.weight_sums[0] += std::abs(weight);
    data.weight_sums[1] += weight * weight;
  }
  return data;
}

}  // namespace

Loss unbinned_nll(const Density& model, const Dataset& data) {
  return unbinned_nll(model, data, {});
}

Loss unbinned_nll(const Density& model, const Dataset& data, const FitRange& range) {
  return make_loss<StitchedUnbinned>(
      {.kind = "unbinned_nll", .density = model, .dataset = data, .range = range}, events_in_range,
      check_events);
}

Loss constraint(const Density& density, double measured) {
  return make_loss<StitchedUnbinned>({.kind = "constraint",
                                      .type = TermType::kConstraint,
                                      .density = density,
                                      .measured = {measured}},
                                     events_in_range, checked_events);
}

}  // namespace stitch::fit
