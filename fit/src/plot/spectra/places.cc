#include "fit/src/plot/spectra/places.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

/// Some rows, and the column along which they spread most.
struct Cell {
  std::span<std::size_t> rows;
  std::vector<double> means;
  std::size_t widest = 0;
  /// The weighted sum of squares along it. It is 0 if the rows are equal.
  double spread = 0;
  double threshold = 0;
};

class CellMaker {
 public:
  explicit CellMaker(const Places& places) : weights_(places.weights) {
    for (const auto& [name, column] : places.columns) {
      const auto [least, most] = std::ranges::minmax(column);
      if (least == most) continue;
      columns_.emplace_back(column);
      units_.push_back(1 / (most - least));
    }
  }

  [[nodiscard]] Cell cell_of(std::span<std::size_t> rows) const {
    Cell cell{rows};
    for (std::size_t c = 0; c < columns_.size(); ++c) {
      const double origin = columns_[c][rows[0]];
      double total = 0;
      double first = 0;
      double second = 0;
      Range ends{origin, origin};
      for (const std::size_t row : rows) {
        const double weight = std::abs(weights_[row]);
        const double offset = (columns_[c][row] - origin) * units_[c];
        total += weight;
        first += weight * offset;
        second += weight * offset * offset;
        ends = {std::min(ends.lower, columns_[c][row]), std::max(ends.upper, columns_[c][row])};
      }
      const double mean = cell.means.emplace_back(origin + first / total / units_[c]);
      const double spread = std::fmax(second - first * first / total, 1e-300);
      if (ends.lower == ends.upper || spread <= cell.spread) continue;
      cell.widest = c;
      cell.spread = spread;
      cell.threshold = ends.lower <= mean && mean < ends.upper ? mean : ends.lower;
    }
    return cell;
  }

  [[nodiscard]] std::array<Cell, 2> halves_of(const Cell& cell) const {
    const auto upper = std::ranges::partition(
        cell.rows, [&](std::size_t row) { return columns_[cell.widest][row] <= cell.threshold; });
    return {cell_of(cell.rows.first(cell.rows.size() - upper.size())),
            cell_of(cell.rows.last(upper.size()))};
  }

  /// A real row stands for the cell, since a condition may be an index.
  [[nodiscard]] std::size_t central_row(const Cell& cell) const {
    return std::ranges::min(cell.rows, {}, [&](std::size_t row) {
      double distance = 0;
      for (std::size_t c = 0; c < columns_.size(); ++c) {
        const double offset = (columns_[c][row] - cell.means[c]) * units_[c];
        distance += offset * offset;
      }
      return distance;
    });
  }

 private:
  std::span<const double> weights_;
  std::vector<std::span<const double>> columns_;
  std::vector<double> units_;
};

}  // namespace

Places Places::chosen(const std::vector<std::size_t>& rows) const {
  return {rows_of(columns, rows), transformed(rows, [&](std::size_t row) { return weights[row]; }),
          transformed(rows, [&](std::size_t row) { return bins[row]; })};
}

Places crossed_part(const Places& a, const Places& b, std::size_t first, std::size_t end) {
  std::vector<std::size_t> slow;
  std::vector<std::size_t> fast;
  for (std::size_t i = first; i < end; ++i) {
    slow.push_back(i / b.size());
    fast.push_back(i % b.size());
  }
  Places both = a.chosen(slow);
  both.columns.merge(rows_of(b.columns, fast));
  for (std::size_t i = 0; i < fast.size(); ++i) {
    both.weights[i] *= b.weights[fast[i]];
    both.bins[i] += b.bins[fast[i]];
  }
  return both;
}

Summary summary_of(const Places& rows, std::size_t count,
                   const std::vector<Observable>& categories) {
  const std::vector<std::span<const double>> states = spans_of(rows.columns, categories);
  std::map<std::vector<double>, std::vector<std::size_t>> groups;
  std::vector<double> key;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (rows.weights[row] == 0) continue;
    key = {static_cast<double>(rows.bins[row]), std::copysign(1.0, rows.weights[row])};
    for (const std::span<const double> column : states) key.push_back(column[row]);
    groups[key].push_back(row);
  }
  if (groups.empty()) return {{}, true};

  const CellMaker maker(rows);
  std::vector<Cell> cells;
  const auto add = [&](Cell cell) {
    cells.push_back(std::move(cell));
    std::ranges::push_heap(cells, {}, &Cell::spread);
  };
  for (auto& [shared, members] : groups) add(maker.cell_of(members));
  // However many groups there are, a larger count must give finer cells.
  const std::size_t most = count * (1 + groups.size() / 64);
  while (cells.size() < most && cells.front().spread > 0) {
    std::ranges::pop_heap(cells, {}, &Cell::spread);
    std::array<Cell, 2> halves = maker.halves_of(cells.back());
    cells.pop_back();
    for (Cell& half : halves) add(std::move(half));
  }

  Summary summary{
      rows.chosen(transformed(cells, [&](const Cell& cell) { return maker.central_row(cell); })),
      cells.front().spread == 0};
  for (std::size_t i = 0; i < cells.size(); ++i) {
    summary.rows.weights[i] = 0;
    for (const std::size_t row : cells[i].rows) summary.rows.weights[i] += rows.weights[row];
  }
  return summary;
}

}  // namespace stitch::fit
