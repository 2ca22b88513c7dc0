#include "fit/src/model/integration/conditions/cells.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>
#include <numeric>
#include <set>
#include <utility>

namespace stitch::fit {
namespace {

using Spot = Cells::Spot;
using Branch = Cells::Branch;
constexpr int kOrder = Cells::kOrder;

// A feature between the nodes can hide from so many events only if it affects few.
constexpr std::size_t kWitnessesOfAllCells = 2048;
constexpr std::size_t kWitnessesOfACell = 4;
// Cells are kept for longer than they would be chosen, so that they do not keep changing.
constexpr double kLeeway = 10;
constexpr std::size_t kMostCellNodes = 1U << 18U;

std::size_t nodes_in_cell(std::size_t axes) { return axes == 1 ? kOrder : kOrder * kOrder; }

void append_nodes(const Branch& cell, std::size_t axes, std::vector<Spot>& spots) {
  for (std::size_t node = 0; node < nodes_in_cell(axes); ++node) {
    Spot& spot = spots.emplace_back();
    for (std::size_t a = axes, rest = node; a-- > 0; rest /= kOrder) {
      spot[a] =
          std::lerp(cell.lower[a], cell.upper[a], 0.5 + 0.5 * Cells::unit_nodes()[rest % kOrder]);
    }
  }
}

double place_in(const Branch& cell, const Spot& spot, std::size_t axis) {
  const double length = cell.upper[axis] - cell.lower[axis];
  return length > 0 ? 2 * (spot[axis] - cell.lower[axis]) / length - 1 : 0;
}

/// A cell, and the events at which to compare its polynomial with the function.
struct CellCheck {
  const Branch* cell;
  std::span<const Spot> witnesses;
  /// These are results: the largest error over its tolerance, and the axis that most needs nodes.
  double excess = 0;
  std::size_t roughest = 0;
};

double polynomial_at(const Branch& cell, std::size_t axes, const double* values, const Spot& spot) {
  const auto first = lagrange_weights(place_in(cell, spot, 0));
  if (axes == 1) return std::inner_product(first.begin(), first.end(), values, 0.0);
  const auto second = lagrange_weights(place_in(cell, spot, 1));
  double total = 0;
  for (std::ptrdiff_t k = 0; k < kOrder; ++k) {
    total += first[k] * std::inner_product(second.begin(), second.end(), values + k * kOrder, 0.0);
  }
  return total;
}

/// The axis along which the highest Chebyshev coefficients are largest.
std::size_t roughest_axis(const double* values) {
  std::array<double, 2> roughness{};
  for (std::size_t line = 0; line < kOrder; ++line) {
    std::array<double, 2> highest{};
    for (std::size_t k = 0; k < kOrder; ++k) {
      const double weight =
          (k % 2 == 0 ? 1 : -1) * std::sqrt(1 - std::pow(Cells::unit_nodes()[k], 2));
      highest[0] += weight * values[k * kOrder + line];
      highest[1] += weight * values[line * kOrder + k];
    }
    for (const int a : {0, 1}) roughness[a] += std::abs(highest[a]);
  }
  return roughness[1] > roughness[0] ? 1 : 0;
}

void run_checks(std::vector<CellCheck>& checks, std::size_t axes, const Cells::Function& function) {
  std::vector<Spot> spots;
  for (const CellCheck& check : checks) {
    append_nodes(*check.cell, axes, spots);
    spots.insert(spots.end(), check.witnesses.begin(), check.witnesses.end());
  }
  if (spots.empty()) return;
  const auto [values, tolerances] = function(spots);
  std::size_t next = 0;
  for (CellCheck& check : checks) {
    const double* at_nodes = &values[next];
    next += nodes_in_cell(axes);
    for (const Spot& witness : check.witnesses) {
      const double error =
          std::abs(polynomial_at(*check.cell, axes, at_nodes, witness) - values[next]);
      const double excess = error == 0 ? 0 : error / tolerances[next];
      check.excess = std::isnan(excess) ? HUGE_VAL : std::max(check.excess, excess);
      ++next;
    }
    if (axes > 1) check.roughest = roughest_axis(at_nodes);
  }
}

/// Whether the events have more than `count` different keys.
template <class Key>
bool has_more_than(std::span<const Spot> events, std::size_t count, Key key) {
  std::set<std::remove_cvref_t<decltype(key(Spot()))>> seen;
  return std::ranges::any_of(events, [&](const Spot& event) {
    seen.insert(key(event));
    return seen.size() > count;
  });
}

/// Splits the events until each part suits a polynomial, or has too few to repay one.
class CellChooser {
 public:
  CellChooser(std::vector<Spot> events, std::size_t axes, const Cells::Function& function,
              const std::vector<std::vector<double>>& features)
      : events_(std::move(events)),
        function_(function),
        features_(features),
        cells_{.axes = axes} {}

  Cells run() && {
    add(0, events_);
    while (!pending_.empty() &&
           (pending_.size() + cells_.witnesses.size()) * nodes_in_cell(cells_.axes) <=
               kMostCellNodes) {
      check(std::exchange(pending_, {}));
    }
    return std::move(cells_);
  }

 private:
  struct Candidate {
    std::size_t branch;
    std::span<Spot> events;
    std::vector<Spot> witnesses;
    /// Many witnesses are for a last look, and cost too much in every round.
    bool has_passed_few = false;
  };

  void add(std::size_t branch, std::span<Spot> events) {
    if (!has_more_than(events, 2 * nodes_in_cell(cells_.axes), std::identity())) return;
    Candidate candidate{branch, events};
    for (std::size_t a = 0; a < cells_.axes; ++a) {
      const auto on_axis = [a](const Spot& spot) { return spot[a]; };
      const auto [lowest, highest] = std::ranges::minmax(events, {}, on_axis);
      cells_.tree[branch].lower[a] = lowest[a];
      cells_.tree[branch].upper[a] = highest[a];
      candidate.witnesses.insert(candidate.witnesses.end(), {lowest, highest});
    }
    for (std::size_t a = 0; a < cells_.axes; ++a) {
      // Between the values of a tag or an index the function need not mean anything.
      const Branch& cell = cells_.tree[branch];
      const auto on_axis = [a](const Spot& spot) { return spot[a]; };
      if (cell.lower[a] < cell.upper[a] && !has_more_than(events, kOrder, on_axis)) {
        return split(candidate, a);
      }
    }
    add_witnesses(candidate, kWitnessesOfACell * cells_.axes);
    add_witnesses_of_features(candidate);
    pending_.push_back(std::move(candidate));
  }

  static void add_witnesses(Candidate& candidate, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const double fraction = std::fmod(static_cast<double>(i + 1) * std::numbers::phi, 1.0);
      const auto size = static_cast<double>(candidate.events.size());
      candidate.witnesses.push_back(candidate.events[static_cast<std::size_t>(fraction * size)]);
    }
  }

  void add_witnesses_of_features(Candidate& candidate) const {
    const Branch& cell = cells_.tree[candidate.branch];
    for (std::size_t a = 0; a < cells_.axes; ++a) {
      for (const double place : features_[a]) {
        if (!(cell.lower[a] < place) || !(place < cell.upper[a])) continue;
        const auto distance = [&](const Spot& spot) { return std::abs(spot[a] - place); };
        candidate.witnesses.push_back(std::ranges::min(candidate.events, {}, distance));
      }
    }
  }

  void split(const Candidate& candidate, std::size_t axis) {
    const std::size_t first = cells_.tree.size();
    cells_.tree.resize(first + 2);
    Branch& parent = cells_.tree[candidate.branch];
    if (parent.lower[axis] == parent.upper[axis]) axis = 1 - axis;
    // Between neighbouring numbers, the middle may be either.
    const double middle = std::midpoint(parent.lower[axis], parent.upper[axis]);
    const double border = middle > parent.lower[axis] ? middle : parent.upper[axis];
    parent = {static_cast<double>(first), static_cast<double>(first + 1), static_cast<double>(axis),
              border};
    const std::span<Spot> events = candidate.events;
    const std::size_t above =
        std::ranges::partition(events, [&](const Spot& one) { return one[axis] < border; }).size();
    add(first, events.first(events.size() - above));
    add(first + 1, events.last(above));
  }

  void check(std::vector<Candidate> candidates) {
    std::vector<CellCheck> checks;
    checks.reserve(candidates.size());
    for (Candidate& candidate : candidates) {
      checks.push_back({&cells_.tree[candidate.branch], candidate.witnesses});
    }
    run_checks(checks, cells_.axes, function_);
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      Candidate& candidate = candidates[i];
      const std::size_t share = kWitnessesOfAllCells * candidate.events.size() / events_.size();
      if (checks[i].excess > 1) {
        split(candidate, checks[i].roughest);
      } else if (candidate.has_passed_few) {
        candidate.witnesses.resize(candidate.witnesses.size() - share);
        cells_.tree[candidate.branch].number = static_cast<double>(cells_.witnesses.size());
        cells_.witnesses.push_back(std::move(candidate.witnesses));
      } else {
        candidate.has_passed_few = true;
        add_witnesses(candidate, share);
        pending_.push_back(std::move(candidate));
      }
    }
  }

  std::vector<Spot> events_;
  const Cells::Function& function_;
  const std::vector<std::vector<double>>& features_;
  Cells cells_;
  std::vector<Candidate> pending_;
};

/// Null unless the spot lies in a cell with a polynomial.
const Branch* cell_of(const std::vector<Branch>& tree, const Spot& spot) {
  const Branch* branch = tree.data();
  while (branch->first > 0) {
    const bool is_below = spot[static_cast<std::size_t>(branch->axis)] < branch->border;
    branch = &tree[static_cast<std::size_t>(is_below ? branch->first : branch->second)];
  }
  for (std::size_t a = 0; a < spot.size(); ++a) {
    if (!(branch->lower[a] <= spot[a]) || !(spot[a] <= branch->upper[a])) return nullptr;
  }
  return branch->number < 0 ? nullptr : branch;
}

}  // namespace

const std::array<double, kOrder>& Cells::unit_nodes() {
  static const auto kNodes = [] {
    std::array<double, kOrder> nodes{};
    for (int k = 0; k < kOrder; ++k) nodes[k] = -std::cos(std::numbers::pi * (k + 0.5) / kOrder);
    return nodes;
  }();
  return kNodes;
}

Cells Cells::of(std::vector<Spot> events, std::size_t axes, const Function& function,
                const std::vector<std::vector<double>>& features) {
  return CellChooser(std::move(events), axes, function, features).run();
}

bool Cells::suit(const Function& function) const {
  std::vector<CellCheck> checks;
  for (const Branch& cell : tree) {
    if (cell.number >= 0)
      checks.push_back({&cell, witnesses[static_cast<std::size_t>(cell.number)]});
  }
  run_checks(checks, axes, function);
  return std::ranges::all_of(checks, [](const CellCheck& one) { return one.excess <= kLeeway; });
}

Array Cells::packed() const {
  Array array = Array::uninitialized({tree.size() * sizeof(Branch) / sizeof(double)});
  std::memcpy(array.mutable_data(), tree.data(), array.byte_count());
  return array;
}

Array array_of_spots(std::span<const Spot> spots, std::size_t axes) {
  Array array = Array::uninitialized({axes, spots.size()});
  double* next = array.mutable_values<double>().data();
  for (std::size_t a = 0; a < axes; ++a) {
    for (const Spot& spot : spots) *next++ = spot[a];
  }
  return array;
}

std::vector<Array> locate(const std::vector<Array>& inputs) {
  std::vector<Branch> tree(inputs[0].byte_count() / sizeof(Branch));
  std::memcpy(static_cast<void*>(tree.data()), inputs[0].data(), inputs[0].byte_count());
  const std::size_t axes = inputs.size() - 1;
  std::vector<Array> results = {{},
                                Array::uninitialized(inputs[1].shape(), DType::kInt64),
                                Array::uninitialized(inputs[1].shape(), DType::kInt64)};
  results.resize(results.size() + axes);
  std::array<std::span<const double>, Cells::kMostAxes> columns;
  std::array<std::span<double>, Cells::kMostAxes> places;
  for (std::size_t a = 0; a < axes; ++a) {
    columns[a] = inputs[1 + a].values<double>();
    places[a] = (results[3 + a] = Array::uninitialized(inputs[1].shape())).mutable_values<double>();
  }
  const std::span<std::int64_t> firsts = results[1].mutable_values<std::int64_t>();
  const std::span<std::int64_t> steps = results[2].mutable_values<std::int64_t>();

  std::vector<Spot> spots;
  std::vector<std::int64_t> first_of_cell(tree.size(), -1);
  std::map<Spot, std::int64_t> computed;
  for (std::size_t row = 0; row < firsts.size(); ++row) {
    Spot event{};
    for (std::size_t a = 0; a < axes; ++a) event[a] = columns[a][row];
    const Branch* cell = cell_of(tree, event);
    steps[row] = cell == nullptr ? 0 : 1;
    for (std::size_t a = 0; a < axes; ++a)
      places[a][row] = cell == nullptr ? 0 : place_in(*cell, event, a);
    std::int64_t& first = cell == nullptr ? computed.try_emplace(event, -1).first->second
                                          : first_of_cell[cell - tree.data()];
    if (first < 0) {
      first = std::ssize(spots);
      cell == nullptr ? spots.push_back(event) : append_nodes(*cell, axes, spots);
    }
    firsts[row] = first;
  }
  results[0] = array_of_spots(spots, axes);
  return results;
}

}  // namespace stitch::fit
