#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/dataset.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/reducer.h"
#include "support/host/float_mode.h"
#include "support/tables/table_reader.h"

namespace stitch::fit {
namespace {

void check_finite(std::span<const double> values, std::string_view what) {
  const support::StandardFloatMode float_mode;
  const auto bad = std::ranges::find_if(values, [](double v) { return !std::isfinite(v); });
  if (bad != values.end()) {
    throw DataError(
        fmt::format("row {} of {} is {}; remove that event", bad - values.begin() + 1, what, *bad));
  }
}

// The weights count as a column.
template <class Change>
Dataset with_each_column(const Dataset& events, Change change) {
  std::vector<Dataset::Column> columns;
  for (const std::string& name : events.names())
    columns.emplace_back(name, change(events.column(name)));
  const Dataset result(std::move(columns));
  return events.is_weighted() ? result.with_weights(change(events.weights())) : result;
}

}  // namespace

Dataset::Column::Column(std::string column_name, std::vector<double> column_values)
    : name(std::move(column_name)) {
  const auto memory = std::make_shared<const std::vector<double>>(std::move(column_values));
  values = Array::share(memory->data(), DType::kFloat64, {memory->size()}, memory);
}

Dataset::Column::Column(const Observable& observable, std::vector<double> column_values)
    : Column(observable.name(), std::move(column_values)) {}

Dataset::Column Dataset::Column::of(std::string column_name, const Array& column_values) {
  Column column(std::move(column_name), {});
  column.values = column_values;
  return column;
}

Dataset::Dataset(std::vector<Column> columns) : columns_(std::move(columns)) {
  if (!columns_.empty()) size_ = columns_.front().values.size();
  for (const Column& column : columns_) {
    if (column.values.dtype() != DType::kFloat64 || column.values.shape().rank() != 1) {
      throw DataError(fmt::format("column '{}' must be a float64 vector, but is {} of shape {}",
                                  column.name, to_string(column.values.dtype()),
                                  to_string(column.values.shape())));
    }
    if (column.values.size() != size_) {
      throw DataError(fmt::format("column '{}' has {} rows, but column '{}' has {}", column.name,
                                  column.values.size(), columns_.front().name, size_));
    }
    if (std::ranges::count(columns_, column.name, &Column::name) > 1) {
      throw DataError(fmt::format("two columns are named '{}'", column.name));
    }
    check_finite(column.values.values<double>(), fmt::format("column '{}'", column.name));
  }
}

Dataset::Dataset(const Observable& observable, std::vector<double> values)
    : Dataset(std::vector{Column(observable, std::move(values))}) {}

Dataset Dataset::with_weights(std::vector<double> weights) const {
  if (weights.size() != size_) {
    throw DataError(fmt::format("there are {} weights for {} events", weights.size(), size_));
  }
  check_finite(weights, "the weights");
  Dataset result = *this;
  result.weights_ = std::make_shared<const std::vector<double>>(std::move(weights));
  return result;
}

Dataset Dataset::within(const std::vector<Observable>& observables) const {
  const support::StandardFloatMode float_mode;
  std::vector<bool> keep(size_, true);
  std::size_t count = size_;
  for (const Observable& observable : observables) {
    const std::span<const double> values = column(observable.name());
    const Range first = observable.ranges().front();
    for (std::size_t row = 0; row < size_; ++row) {
      const double x = values[row];
      if ((first.lower <= x && x <= first.upper) || observable.contains(x) || !keep[row]) continue;
      keep[row] = false;
      --count;
    }
  }
  if (count == size_) return *this;
  const auto kept_rows = [&](std::span<const double> all) {
    std::vector<double> kept;
    kept.reserve(count);
    for (std::size_t row = 0; row < size_; ++row) {
      if (keep[row]) kept.push_back(all[row]);
    }
    return kept;
  };
  return with_each_column(*this, kept_rows).as_share(communicator_);
}

Dataset Dataset::as_share(const Communicator& ranks) const {
  Dataset share = *this;
  share.communicator_ = ranks;
  return share;
}

Dataset Dataset::split(const Communicator& ranks) const {
  if (communicator_.size() > 1) throw DataError("split: these events are a share already");
  if (ranks.size() == 1) return *this;
  const support::Extent rows = support::Part(ranks.rank(), ranks.size()).of(size_);
  const auto own_rows = [&](std::span<const double> all) {
    const std::span<const double> own = all.subspan(rows.first, rows.size());
    return std::vector<double>(own.begin(), own.end());
  };
  return with_each_column(*this, own_rows).as_share(ranks);
}

Dataset Dataset::gathered() const {
  if (communicator_.size() == 1) return *this;
  const std::string layout = fmt::format("{} {}", names(), is_weighted());
  const Reducer reducer(communicator_);
  reducer.sum({}, {.purpose = "gathering events, which need the same columns everywhere",
                   .agreed = std::as_bytes(std::span(layout))});
  return with_each_column(*this, [&](std::span<const double> own) { return reducer.joined(own); });
}

std::vector<std::string> Dataset::names() const {
  std::vector<std::string> names;
  names.reserve(columns_.size());
  for (const Column& column : columns_) names.push_back(column.name);
  return names;
}

bool Dataset::has_column(std::string_view name) const {
  return std::ranges::find(columns_, name, &Column::name) != columns_.end();
}

std::span<const double> Dataset::column(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  if (found == columns_.end()) {
    throw DataError(fmt::format("the data have no column '{}'; their columns are [{}]", name,
                                fmt::join(names(), ", ")));
  }
  return found->values.values<double>();
}

std::span<const double> Dataset::weights() const {
  return is_weighted() ? std::span<const double>(*weights_) : std::span<const double>();
}

double Dataset::sum_of_weights() const {
  const support::StandardFloatMode float_mode;
  if (!is_weighted()) return static_cast<double>(size_);
  return static_cast<double>(std::accumulate(weights_->begin(), weights_->end(), 0.0L));
}

}  // namespace stitch::fit
