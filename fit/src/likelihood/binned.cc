#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/data/bins.h"
#include "fit/src/likelihood/density_in_range.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/model/arrays/components.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/quadrature.h"

namespace stitch::fit {
namespace {

/// The arrays of the data, with an element per bin in range. The lower and the upper edges on each
/// of the model's observables follow.
enum Input : std::uint8_t { kCounts, kVariances, kNumbers, kEdges };

double total_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

TermData with_counts(TermData data, const std::vector<double>& counts) {
  data.arrays[kCounts] = data.arrays[kVariances] = Array::copy(counts);
  data.event_count = total_of(counts);
  data.is_weighted = false;
  return data;
}

std::vector<double> multinomial(const std::vector<double>& means, Random& random) {
  std::vector<double> mean_from(means.size());
  std::partial_sum(means.rbegin(), means.rend(), mean_from.rbegin());
  std::vector<double> counts(means.size());
  double left = std::round(total_of(means));
  for (std::size_t bin = 0; bin < means.size() && left > 0; ++bin) {
    counts[bin] = random.binomial(left, means[bin] / mean_from[bin]);
    left -= counts[bin];
  }
  return counts;
}

class StitchedBinned final : public StitchedTerm {
 public:
  StitchedBinned(Stitcher& stitcher, const TermDescription& term)
      // Integrals over bins add up to that over the fit range by themselves.
      : model_(term.rule == BinRule::kCentre ? density_in_range(*term.density, term.range)
                                             : *term.density),
        observables_(model_.observables()) {
    const Value counts = inputs.emplace_back(stitcher.placeholder("counts", {kDynamic}));
    const auto add_input = [&](const std::string& name) {
      return inputs.emplace_back(stitcher.placeholder(name, counts.shape()));
    };
    variances = add_input("variances");
    add_input("bin numbers");
    Box box;
    Point centres;
    Value volumes = ones_like(counts);
    for (const Observable& x : observables_) {
      const Bounds& bin = box[x.name()] = {add_input("lower edges"), add_input("upper edges")};
      centres[x.name()] = 0.5 * (bin.lower + bin.upper);
      if (!x.is_category()) volumes *= bin.upper - bin.lower;
    }

    const detail::DensityNode& node = node_of(model_);
    const bool at_centres = term.rule == BinRule::kCentre;
    const Height height =
        at_centres ? node.intensity(stitcher, centres) : node.count_in(stitcher, box);
    rates_ = value_of(height) * (at_centres ? volumes : ones_like(counts));
    // The bins may cover only a part of the ranges.
    total_ = at_centres ? stitcher(node.expected_count().value_or(1.0)) : sum(rates_);
    const Value log_height = model_.is_extended() ? log_of(height) : log_of(height) - log(total_);
    scores = select(variances == 0.0, 0.0, log_height);

    Value terms = select(counts == 0.0, 0.0, counts * log_height);
    // An empty bin would otherwise reward a negative expectation.
    terms += select(rates_ < 0.0, std::nan(""), 0.0);
    nll = model_.is_extended() ? total_ - sum(terms) : -sum(terms);
    // Toys scale the rates to the total, which those at the bins' centres do not quite add up to.
    if (at_centres)
      toy_correction = select(sum(counts) == 0.0, 0.0, sum(counts) * log(sum(rates_) / total_));
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    return [observed, means = expected(session, observed),
            is_extended = model_.is_extended()](Random& random) {
      if (!is_extended) return with_counts(observed, multinomial(means, random));
      std::vector<double> counts = means;
      for (double& count : counts) count = random.poisson(count);
      return with_counts(observed, counts);
    };
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    return with_counts(observed, expected(session, observed));
  }

  [[nodiscard]] EventRates event_rates(Session& session, const TermData& data) const override {
    EventRates result{to_vector(data.arrays[kCounts]), to_vector(session.evaluate(rates_)), {}};
    const double total = session.evaluate(total_).item();
    if (model_.is_extended()) {
      result.total = total;
    } else {
      for (double& rate : result.rates) rate /= total;
    }
    return result;
  }

  [[nodiscard]] std::optional<TermData> with_barrier(Session& session, const TermData& data,
                                                     double weight) const override {
    std::vector<double> counts = to_vector(data.arrays[kCounts]);
    spread_over_bins(weight, to_vector(session.evaluate(rates_)), counts);
    return with_counts(data, counts);
  }

  [[nodiscard]] std::optional<Deviance> deviance(Session& session,
                                                 const TermData& data) const override {
    const std::vector<double> means = expected(session, data);
    const std::span<const double> counts = data.arrays[kCounts].values<double>();
    const std::span<const double> squares = data.arrays[kVariances].values<double>();
    // An empty bin of weighted events counts them at their typical weight.
    const double weight = data.is_weighted ? total_of(squares) / data.event_count : 1;
    Deviance result{.measurements = model_.is_extended() ? 0 : -1};
    for (std::size_t bin = 0; bin < means.size(); ++bin) {
      if (data.is_weighted && squares[bin] > 0) {
        result.add_pull((counts[bin] - means[bin]) / std::sqrt(squares[bin]));
      } else {
        result.add_count(counts[bin] / weight, means[bin] / weight);
      }
    }
    return result;
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& data) const override {
    const std::vector<double> rates = to_vector(session.evaluate(rates_));
    for (std::size_t bin = 0; bin < rates.size(); ++bin) {
      const double count = data.arrays[kCounts].values<double>()[bin];
      if (std::isfinite(rates[bin]) && (rates[bin] > 0 || (rates[bin] == 0 && count == 0)))
        continue;
      return fmt::format("{} has a count of {}, but '{}' expects {:.6g}", describe_bin(data, bin),
                         count, model_.name(), rates[bin]);
    }
    return fmt::format("'{}' expects {} events", model_.name(), session.evaluate(total_).item());
  }

 private:
  [[nodiscard]] std::string describe_bin(const TermData& data, std::size_t bin) const {
    const auto entry = [&](std::size_t input) { return data.arrays[input].values<double>()[bin]; };
    std::string text = fmt::format("bin {} (", entry(kNumbers));
    for (std::size_t a = 0; a < observables_.size(); ++a) {
      text += fmt::format("{}{} from {:.8g} to {:.8g}", a == 0 ? "" : ", ", observables_[a].name(),
                          entry(kEdges + 2 * a), entry(kEdges + 2 * a + 1));
    }
    return text + ")";
  }

  [[nodiscard]] std::vector<double> expected(Session& session, const TermData& observed) const {
    std::vector<double> means = to_vector(session.evaluate(rates_));
    const double total =
        model_.is_extended() ? session.evaluate(total_).item() : observed.event_count;
    const double scale = total == 0 ? 0 : total / total_of(means);
    for (std::size_t bin = 0; bin < means.size(); ++bin) {
      if (!(means[bin] >= 0)) {
        throw node_of(model_).error(
            fmt::format("it expects {:.6g} events in {}", means[bin], describe_bin(observed, bin)));
      }
      means[bin] *= scale;
    }
    return means;
  }

  Density model_;
  std::vector<Observable> observables_;
  Value rates_;  // Proportional to the expected counts.
  Value total_;
};

/// Edges that were computed or printed may miss the end of a range by rounding.
constexpr double kEdgeTolerance = 1e-6;

/// The state of a category that is at the centre of `bin`, if any.
std::optional<double> state_in(Range bin, const Observable& x) {
  const double centre = std::midpoint(bin.lower, bin.upper);
  const double slack = kEdgeTolerance * (bin.upper - bin.lower);
  const auto found = std::ranges::lower_bound(x.ranges(), centre - slack, {}, &Range::lower);
  if (found == x.ranges().end() || found->lower > centre + slack) return std::nullopt;
  return found->lower;
}

void check_category_axis(const Axis& axis, const Observable& x) {
  const std::vector<double>& edges = axis.edges();
  for (const State& state : x.states()) {
    const auto above = std::ranges::upper_bound(edges, state.value);
    if (above != edges.begin() && above != edges.end() &&
        state_in({*std::prev(above), *above}, x) == state.value) {
      continue;
    }
    throw DataError(fmt::format(
        "the category '{}' needs a bin for each of its values, with that at its centre, but {} has "
        "none",
        x.name(), state.value));
  }
}

void check_edges(const Axis& axis, const Observable& x, BinRule rule) {
  if (x.is_category()) return check_category_axis(axis, x);
  double covered = 0;
  for (std::size_t i = 0; i < axis.bin_count(); ++i) {
    const Range bin{axis.edges()[i], axis.edges()[i + 1]};
    const double fraction = length_in_range(bin, x) / (bin.upper - bin.lower);
    if (fraction > kEdgeTolerance && fraction < 1 - kEdgeTolerance) {
      throw DataError(
          fmt::format("the range of '{}' ends inside its bin [{}, {}]; move it to an edge",
                      x.name(), bin.lower, bin.upper));
    }
    covered += length_in_range(bin, x);
  }
  if (covered == 0 ||
      (rule == BinRule::kCentre && covered < (1 - kEdgeTolerance) * length_in_range({}, x))) {
    throw DataError(fmt::format("the bins of '{}' run from {} to {}, but its range from {} to {}",
                                x.name(), axis.edges().front(), axis.edges().back(), x.lower(),
                                x.upper()));
  }
}

TermData bins_in_range(const TermDescription& term) {
  const Density& model = *term.density;
  const Histogram& histogram = *term.histogram;
  require_single(node_of(model));
  if (!model.conditions().empty()) {
    throw node_of(model).error(fmt::format(
        "to bin it, multiply it by a density of its condition '{}'", model.conditions()[0].name()));
  }
  const std::vector<Axis>& axes = histogram.axes();
  const std::vector<Observable> observables = density_in_range(model, term.range).observables();
  const std::vector<Observable> on_axes = observables_of_axes(axes, observables);
  std::vector<std::size_t> axis_of;
  for (const Observable& x : observables) {
    axis_of.push_back(std::ranges::find(axes, x.name(), &Axis::name) - axes.begin());
    check_edges(axes[axis_of.back()], x, term.rule);
  }
  const bool is_weighted = !histogram.variances().empty();
  std::vector<std::vector<double>> columns(kEdges + 2 * axes.size());
  for (std::size_t bin = 0; bin < histogram.counts().size(); ++bin) {
    std::vector<Range> ranges = bin_ranges(axes, bin);
    for (std::size_t a = 0; a < axes.size(); ++a) {
      if (!on_axes[a].is_category()) continue;
      if (const auto state = state_in(ranges[a], on_axes[a])) ranges[a] = {*state, *state};
    }
    const auto is_in = [](Range r, const Observable& x) {
      return x.contains(0.5 * (r.lower + r.upper));
    };
    if (!std::ranges::equal(ranges, on_axes, is_in)) continue;
    columns[kCounts].push_back(histogram.counts()[bin]);
    columns[kVariances].push_back((is_weighted ? histogram.variances() : histogram.counts())[bin]);
    columns[kNumbers].push_back(static_cast<double>(bin + 1));
    for (std::size_t a = 0; a < axes.size(); ++a) {
      columns[kEdges + 2 * a].push_back(ranges[axis_of[a]].lower);
      columns[kEdges + 2 * a + 1].push_back(ranges[axis_of[a]].upper);
    }
  }
  TermData data{.event_count = total_of(columns[kCounts]), .is_weighted = is_weighted};
  for (const double count : columns[kCounts]) data.weight_sums[0] += std::abs(count);
  data.weight_sums[1] = total_of(columns[kVariances]);
  for (const std::vector<double>& column : columns) data.arrays.push_back(Array::copy(column));
  return data;
}

}  // namespace

Loss binned_nll(const Density& model, const Histogram& data, BinRule rule) {
  return binned_nll(model, data, {}, rule);
}

Loss binned_nll(const Density& model, const Histogram& data, const FitRange& range, BinRule rule) {
  return make_loss<StitchedBinned>(
      {.kind = "binned_nll", .density = model, .histogram = data, .rule = rule, .range = range},
      bins_in_range, bins_in_range);
}

}  // namespace stitch::fit
