#include "fit/src/likelihood/histfactory/yields.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "support/host/float_mode.h"

namespace stitch::fit::hist {
namespace {

// Curves are evaluated on a whole grid of inputs by sums if it is this full, and has so many.
constexpr Index kMostCurvesPerEntry = 2;
constexpr Index kFewestGridEntries = 512;
// A row that ends in part of a vector costs a loop a second call.
constexpr Index kRowStep = 16;
// A sparse product takes so many rows at once if they have the same columns.
constexpr Index kFewestRowsOfBlock = 4;

/// The inputs that some entries use.
struct UsedInputs {
  UsedInputs(const std::vector<Entry>& entries, Index input_count) : positions(input_count, -1) {
    for (const Entry& entry : entries) positions[entry.input] = 0;
    for (Input input = 0; input < input_count; ++input) {
      if (positions[input] < 0) continue;
      positions[input] = std::ssize(inputs);
      inputs.push_back(input);
    }
  }
  std::vector<Input> inputs;
  std::vector<Index> positions;  ///< Of each input among them.
};

Value add_up(const Value& terms, const std::vector<Index>& indices, Index size) {
  return scatter_add(broadcast_to(terms.graph().constant(0.0), {size}),
                     constant_beside(terms, indices), terms);
}

// Logarithms of exponentials, with flat ones in the gaps. Nothing if two entries share a place.
std::optional<std::vector<CurveEnds>> as_grid(const std::vector<Entry>& entries,
                                              const UsedInputs& used, Index count) {
  const Index width = std::ssize(used.inputs);
  if (std::ssize(entries) < kFewestGridEntries ||
      count * width > kMostCurvesPerEntry * std::ssize(entries)) {
    return std::nullopt;
  }
  std::vector<CurveEnds> grid(count * width, {1, 1});
  std::vector<bool> is_taken(grid.size());
  for (const Entry& entry : entries) {
    const Index place = (used.positions[entry.input] * count) + entry.sum;
    if (is_taken[place]) return std::nullopt;
    is_taken[place] = true;
    grid[place] = entry.ends;
  }
  return grid;
}

// Sums with the same inputs, as the bins of a sample mostly are, form a dense block, which is far
// quicker to multiply than rows that differ. Other sums that have most inputs get a flat curve for
// each of the rest, and come last as one such block.
std::vector<Entry> with_gaps_filled(const std::vector<Entry>& entries, const UsedInputs& used,
                                    Index count) {
  const Index width = std::ssize(used.inputs);
  std::vector<Index> lengths(count);
  for (const Entry& entry : entries) ++lengths[entry.sum];
  std::vector<Entry> block;
  std::vector<Index> starts(count, -1);
  for (Index first = 0, end = 0; first < count; first = end) {
    while (end < count && lengths[end] == lengths[first]) ++end;
    if (end - first >= kFewestRowsOfBlock || width > kMostCurvesPerEntry * lengths[first]) continue;
    for (Index sum = first; sum < end; ++sum) {
      starts[sum] = std::ssize(block);
      for (const Input input : used.inputs) block.push_back({{0, 0}, input, sum});
    }
  }
  std::vector<Entry> filled;
  for (const Entry& entry : entries) {
    if (starts[entry.sum] < 0) {
      filled.push_back(entry);
      continue;
    }
    CurveEnds& ends = block[starts[entry.sum] + used.positions[entry.input]].ends;
    ends.low += entry.ends.low;
    ends.high += entry.ends.high;
  }
  filled.insert(filled.end(), block.begin(), block.end());
  return filled;
}

// Neighbours that add to the same sum would each wait for the last one's store. A stride within
// blocks separates them, and keeps memory accesses close.
std::vector<Entry> interleaved(const std::vector<Entry>& entries) {
  constexpr std::size_t kBlock = 4096;
  constexpr std::size_t kStride = 1565;
  std::vector<Entry> ordered;
  ordered.reserve(entries.size());
  for (std::size_t start = 0; start < entries.size(); start += kBlock) {
    for (std::size_t step = 0; step < kBlock; ++step) {
      const std::size_t i = start + (step * kStride % kBlock);
      if (i < entries.size()) ordered.push_back(entries[i]);
    }
  }
  return ordered;
}

// The corner is rounded over a hundred thousandth of the largest variation. A minimum often lies
// on it, and Newton's method would stall at a sharp one.
Value clipped_at_zero(const Sums& layout, const Value& sums) {
  constexpr double kRounding = 1e-5;
  std::vector<double> reaches(layout.offsets.size());
  for (const auto& [curve, entries] : layout.entries) {
    for (const auto& [ends, input, sum] : entries) {
      reaches[sum] =
          std::max({reaches[sum], kRounding * std::abs(ends.low), kRounding * std::abs(ends.high)});
    }
  }
  const Value reach = constant_beside(sums, reaches);
  return select(sums >= reach, sums,
                select(sums <= -reach, 0.0, square(sums + reach) / (4.0 * reach)));
}

}  // namespace

Yields::Yields(const Layout& layout, const Value& inputs) : inputs_(inputs) {
  std::vector<Value> groups;
  std::array<Index, kLinkCount + 1> starts{};
  for (std::size_t group = 0; group < kLinkCount; ++group) {
    const Sums& own = layout.sums[group];
    const Index count = std::ssize(own.offsets);
    starts[group + 1] = starts[group] + count;
    if (count == 0) continue;
    Value sums = constant_beside(inputs, own.offsets);
    for (const auto& [curve, entries] : own.entries)
      sums +=
          is_shift(curve) ? add_shifts(curve, entries, count) : add_curves(curve, entries, count);
    const auto link = static_cast<Link>(group);
    groups.push_back(link == Link::kIdentity      ? sums
                     : link == Link::kExponential ? exp(sums)
                                                  : clipped_at_zero(own, sums));
  }
  groups.push_back(inputs);
  factors = concatenate(groups);
  for (const std::vector<Factor>& layer : layout.factors) {
    const Value next = take(
        factors, transformed(layer, [&](Factor one) { return starts[one.group] + one.index; }));
    cells = cells.empty() ? next : cells * next;
  }
  bins = add_up(cells, layout.bins, layout.bin_count);
}

// Shifts are linear in the inputs and their even shapes.
Value Yields::add_shifts(Curve curve, const std::vector<Entry>& entries, Index count) {
  const UsedInputs used(entries, inputs_.shape()[0]);
  const Index width = std::ssize(used.inputs);
  std::vector<bool> is_one_sided(width);
  for (const Entry& entry : entries) {
    if (entry.ends.even() != 0) is_one_sided[used.positions[entry.input]] = true;
  }
  SparseValue matrix{.shape = {count, 2 * width}};
  std::vector<double> weights;
  const auto enter = [&](Index row, Index column, double weight) {
    matrix.rows.push_back(row);
    matrix.columns.push_back(column);
    weights.push_back(weight);
  };
  for (const auto& [ends, input, sum] : with_gaps_filled(entries, used, count)) {
    const Index column = used.positions[input];
    enter(sum, 2 * column, ends.odd());
    if (is_one_sided[column]) enter(sum, (2 * column) + 1, ends.even());
  }
  matrix.values = constant_beside(inputs_, weights);

  std::vector<Input> twice;
  Array is_even = Array::zeros({2 * width}, DType::kBool);
  EvenParts parts{.inputs = used.inputs, .rates = std::vector<double>(width, 1)};
  for (const Input input : used.inputs) {
    twice.insert(twice.end(), {input, input});
    is_even.mutable_values<bool>()[parts.elements.emplace_back(twice.size() - 1)] = true;
  }
  const Value x = take(inputs_, twice);
  parts.node = select(x.graph().constant(is_even), even_shape(curve, x), x);
  return matmul(matrix, even_parts_.emplace_back(std::move(parts)).node);
}

Value Yields::add_curves(Curve curve, const std::vector<Entry>& entries, Index count) {
  const UsedInputs used(entries, inputs_.shape()[0]);
  const Index padded = (count + kRowStep - 1) / kRowStep * kRowStep;
  const auto grid =
      curve == Curve::kLogSmoothExponential ? as_grid(entries, used, padded) : std::nullopt;
  Value sums;
  if (grid) {
    const Value x =
        broadcast_to(expand_dims(take(inputs_, used.inputs), 1), {used.inputs.size(), padded});
    sums = slice(sum(evaluate(curve, x, *grid), 0), 0, count);
  } else {
    const std::vector<Entry> ordered = interleaved(entries);
    const Value x = take(inputs_, transformed(ordered, &Entry::input));
    sums = add_up(evaluate(curve, x, transformed(ordered, &Entry::ends)),
                  transformed(ordered, &Entry::sum), count);
  }
  even_parts_.push_back(
      {sums, transformed(entries, &Entry::sum), transformed(entries, &Entry::input),
       transformed(entries, [&](const Entry& entry) { return even_part(curve, entry.ends); })});
  return sums;
}

Value Yields::even_gradient(const Value& cost) const {
  const std::vector<Value> slopes = gradients(cost, transformed(even_parts_, &EvenParts::node));
  Value total = zeros_like(inputs_);
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    const auto& [node, elements, inputs, rates] = even_parts_[i];
    total = scatter_add(total, constant_beside(node, inputs),
                        take(slopes[i], elements) * constant_beside(node, rates));
  }
  return total;
}

Value take(const Value& table, const std::vector<Index>& indices) {
  return gather(table, constant_beside(table, indices));
}

}  // namespace stitch::fit::hist

namespace stitch::fit {

std::vector<ChannelYields> channel_yields(const Loss& loss) {
  const support::StandardFloatMode float_mode;
  std::vector<ChannelYields> channels;
  for (const hist::Spec* spec : hist::specs_of(loss)) {
    const std::vector<double> values = transformed(spec->inputs, &Quantity::value);
    Graph graph;
    const hist::Yields yields(hist::Layout(*spec), graph.constant(Array::view(values)));
    const Array cells = Session(graph, {.engine = Engine::kInterpreted}).evaluate(yields.cells);
    auto next = cells.values<double>().begin();
    for (const hist::Channel& channel : spec->channels) {
      channels.push_back({channel.name, channel.observed, {}});
      for (const hist::Sample& sample : channel.samples) {
        const auto end = next + std::ssize(sample.nominal);
        channels.back().samples.push_back({sample.name, {next, end}});
        next = end;
      }
    }
  }
  return channels;
}

}  // namespace stitch::fit
