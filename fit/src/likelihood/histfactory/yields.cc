#include "fit/src/likelihood/histfactory/yields.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "support/host/float_mode.h"

namespace stitch::fit::hist {
namespace {

// The corner is rounded over a hundred thousandth of the largest variation. A minimum often lies
// on it, and Newton's method would stall at a sharp one.
Value clipped_at_zero(const Layout& layout, const Value& sums) {
  constexpr double kRounding = 1e-5;
  std::vector<double> reaches(layout.factors.size());
  for (const Entry& entry : layout.entries) {
    double& reach = reaches[entry.factor];
    reach = std::max(
        {reach, kRounding * std::abs(entry.ends.low), kRounding * std::abs(entry.ends.high)});
  }
  const Value reach = constant_beside(sums, reaches);
  return select(sums >= reach, sums,
                select(sums <= -reach, 0.0, square(sums + reach) / (4.0 * reach)));
}

Value linked(const Layout& layout, const Value& sums) {
  const std::vector<Factor>& factors = layout.factors;
  Value result = sums;
  for (const Link link : {Link::kExponential, Link::kClippedAtZero}) {
    if (std::ranges::find(factors, link, &Factor::link) == factors.end()) continue;
    Array mask = Array::uninitialized({factors.size()}, DType::kBool);
    std::ranges::transform(factors, mask.mutable_values<bool>().begin(),
                           [link](const Factor& factor) { return factor.link == link; });
    result = select(sums.graph().constant(mask),
                    link == Link::kExponential ? exp(sums) : clipped_at_zero(layout, sums), result);
  }
  return result;
}

}  // namespace

Yields::Yields(const Layout& layout, const Value& inputs)
    : sums(constant_beside(inputs, transformed(layout.factors, &Factor::offset))) {
  for (auto first = layout.entries.begin(); first != layout.entries.end();) {
    const Curve curve = first->curve;
    const auto last = std::find_if(first, layout.entries.end(),
                                   [curve](const Entry& entry) { return entry.curve != curve; });
    const std::span<const Entry> group(first, last);
    entry_inputs.push_back(take(inputs, transformed(group, &Entry::input)));
    entry_values.push_back(evaluate(curve, entry_inputs.back(), transformed(group, &Entry::ends)));
    groups.push_back(
        add_up_entries(layout, group, inputs, entry_inputs.back(), entry_values.back()));
    sums += groups.back().sums;
    first = last;
  }
  factors = linked(layout, sums);

  Products products;
  for (const Cell& cell : layout.cells) products.add(cell.factors);
  cells = products.of(factors);
  bins = add_up(cells, transformed(layout.cells, &Cell::bin), layout.bin_count);
}

// The seed is a plain value, so no mask of the cost's dead branches has to follow it.
Value Yields::pull_back(const Value& bin_gradient, Value other_gradient) const {
  const Value sum_gradient = vjp({bins}, {sums}, {bin_gradient}).front();
  for (const EntrySums& group : groups) other_gradient += group.pull_back(sum_gradient);
  return other_gradient;
}

Index Products::add(std::span<const Index> elements) {
  while (layers_.size() < elements.size()) layers_.emplace_back(size_, Layout::kOne);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    layers_[i].push_back(i < elements.size() ? elements[i] : Layout::kOne);
  }
  return size_++;
}

Value Products::of(const Value& table) const {
  Value product = take(table, layers_.front());
  for (std::size_t i = 1; i < layers_.size(); ++i) product *= take(table, layers_[i]);
  return product;
}

Value elementwise_derivative(const Value& y, const Value& x) {
  return jvp({y}, {x}, {ones_like(x)}).front();
}

Value take(const Value& table, const std::vector<Index>& indices) {
  return gather(table, constant_beside(table, indices));
}

Value add_up(const Value& terms, const std::vector<Index>& indices, Index size) {
  return scatter_add(broadcast_to(terms.graph().constant(0.0), {size}),
                     constant_beside(terms, indices), terms);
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
