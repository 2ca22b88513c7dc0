#include "fit/src/model/categories/categories.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/categories.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMostStates = 10'000;
constexpr std::size_t kMostStatesShown = 20;

template <class Field>
std::string listed_states(const Observable& category, Field State::* field) {
  const std::span<const State> all = category.states();
  const auto shown = transformed(all.first(std::min(all.size(), kMostStatesShown)),
                                 [&](const State& state) { return state.*field; });
  return fmt::format("{}{}", shown, all.size() > shown.size() ? " and more" : "");
}

}  // namespace

Category::Category(std::string name, const std::vector<double>& values,
                   std::vector<std::string> labels)
    : Observable(std::move(name)) {
  const support::StandardFloatMode float_mode;
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) throw ModelError(fmt::format("category '{}': {}", this->name(), problem));
  };
  require(!values.empty() && values.size() <= kMostStates,
          fmt::format("it needs from 1 to {} values, not {}", kMostStates, values.size()));
  require(std::ranges::all_of(values, [](double value) { return std::isfinite(value); }),
          "its values must be finite");
  if (labels.empty()) labels = transformed(values, [](double one) { return fmt::to_string(one); });
  require(labels.size() == values.size(),
          fmt::format("it has {} labels for {} values; give one each, or none", labels.size(),
                      values.size()));
  const std::set<double> sorted(values.begin(), values.end());
  require(sorted.size() == values.size(), "two states have the same value");
  require(std::set(labels.begin(), labels.end()).size() == labels.size(),
          "two states have the same label");

  detail::QuantityNode& node = detail::Access::node(*this);
  node.ranges = transformed(sorted, [](double value) { return Range{value, value}; });
  for (std::size_t i = 0; i < values.size(); ++i) node.states.push_back({values[i], labels[i]});
}

double Category::value_of(std::string_view label) const {
  return states()[place_of_state(*this, label)].value;
}

std::size_t place_of_state(const Observable& category, std::string_view label) {
  const auto found = std::ranges::find(category.states(), label, &State::label);
  if (found != category.states().end()) return found - category.states().begin();
  throw ModelError(fmt::format("the category '{}' has no state '{}'; its labels are {}",
                               category.name(), label, listed_states(category, &State::label)));
}

void check_states(const Dataset& events, const std::vector<Observable>& observables,
                  const Communicator& ranks) {
  if (std::ranges::none_of(observables, &Observable::is_category)) return;
  ranks.together([&] {
    for (const Observable& x : observables) {
      if (!x.is_category()) continue;
      const std::span<const double> column = events.column(x.name());
      const auto bad = std::ranges::find_if(column, [&](double value) {
        return !std::ranges::binary_search(x.ranges(), value, {}, &Range::lower);
      });
      if (bad == column.end()) continue;
      throw DataError(fmt::format(
          "event {} has {} = {}, but the values of that category are {}; add this one, or leave "
          "such events out with the dataset's `within`",
          bad - column.begin() + 1, x.name(), *bad, listed_states(x, &State::value)));
    }
  });
}

}  // namespace stitch::fit
