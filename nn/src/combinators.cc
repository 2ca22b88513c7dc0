#include <fmt/format.h>
#include <stitch/control/reversible.h>
#include <stitch/graph/error.h>
#include <stitch/nn/combinators.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <utility>

#include "nn/src/checks.h"
#include "nn/src/network.h"

namespace stitch::nn {
namespace {

struct Counts {
  std::size_t inputs = 0;
  std::size_t outputs = 0;
};

// A layer that takes more values than those before it have given adds inputs to the whole series.
Counts in_series(const std::vector<Layer>& layers, Counts counts) {
  for (const Layer& layer : layers) {
    const std::size_t missing = layer.input_count() - std::min(layer.input_count(), counts.outputs);
    counts.inputs += missing;
    counts.outputs += missing + layer.output_count() - layer.input_count();
  }
  return counts;
}

Values apply_in_series(Context& context, const std::vector<Layer>& layers, Values values) {
  for (const Layer& layer : layers) values = context.apply(layer, values);
  return values;
}

Values part(const Values& values, std::size_t first, std::size_t count) {
  const std::span<const Value> taken = std::span(values).subspan(first, count);
  return {taken.begin(), taken.end()};
}

void extend(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

enum class Inputs : std::uint8_t { kOwn, kShared };

Layer side_by_side(std::string name, std::vector<Layer> layers, Inputs kind) {
  detail::require_at_least(name, "the number of layers", std::ssize(layers), 1);
  Counts counts;
  for (const Layer& layer : layers) {
    counts.inputs = kind == Inputs::kOwn ? counts.inputs + layer.input_count()
                                         : std::max(counts.inputs, layer.input_count());
    counts.outputs += layer.output_count();
  }
  const auto build = [kind, layers = std::move(layers)](Context& context, const Values& inputs) {
    Values outputs;
    std::size_t first = 0;
    for (const Layer& layer : layers) {
      extend(outputs, context.apply(layer, part(inputs, first, layer.input_count())));
      if (kind == Inputs::kOwn) first += layer.input_count();
    }
    return outputs;
  };
  return {std::move(name), counts.inputs, counts.outputs, build};
}

// A residual sum must not broadcast: it would hide a layer of the wrong width.
void require_one_shape(const Value& shortcut, const Value& result) {
  bool fits = shortcut.shape().rank() == result.shape().rank();
  for (int axis = 0; fits && axis < result.shape().rank(); ++axis) {
    const std::int64_t a = shortcut.shape()[axis];
    const std::int64_t b = result.shape()[axis];
    fits = a == b || (std::min(a, b) == kDynamic && std::max(a, b) != 1);
  }
  if (fits) return;
  throw ShapeError(fmt::format("its layers give {}, which cannot be added to {}",
                               to_string(result.shape()), to_string(shortcut.shape())));
}

// A step's body is a graph of its own, so it must return its layer's updates of state as extra
// results.
Values apply_reversibly(Context& context, const std::vector<Layer>& layers, const Values& inputs) {
  Values& updates = detail::updates_so_far(context);
  const Values earlier = std::exchange(updates, {});
  const Values below = part(inputs, 2, inputs.size() - 2);
  std::vector<ReversibleStep> steps;
  steps.reserve(layers.size());
  for (const Layer& layer : layers) {
    steps.emplace_back([&](const Value& x) {
      Values arguments = {x};
      extend(arguments, below);
      Values results = {context.apply(layer, arguments)[0]};
      extend(results, std::exchange(updates, {}));
      return results;
    });
  }
  const Values results = reversible(inputs[0], inputs[1], steps);
  updates = earlier;
  extend(updates, part(results, 2, results.size() - 2));
  Values outputs = part(results, 0, 2);
  extend(outputs, below);
  return outputs;
}

}  // namespace

Layer Serial(std::vector<Layer> layers) {
  const Counts counts = layers.empty() ? Counts{1, 1} : in_series(layers, {});
  return {"Serial", counts.inputs, counts.outputs,
          [layers = std::move(layers)](Context& context, const Values& inputs) {
            return apply_in_series(context, layers, inputs);
          }};
}

Layer Parallel(std::vector<Layer> layers) {
  return side_by_side("Parallel", std::move(layers), Inputs::kOwn);
}

Layer Branch(std::vector<Layer> layers) {
  return side_by_side("Branch", std::move(layers), Inputs::kShared);
}

Layer Map(const Layer& layer, std::size_t count) {
  detail::require_at_least("Map", "count", static_cast<std::int64_t>(count), 1);
  return side_by_side("Map", std::vector(count, layer), Inputs::kOwn);
}

Layer Residual(std::vector<Layer> layers, const ResidualOptions& options) {
  const Counts counts = in_series(layers, {1, 1});
  const Layer shortcut = options.shortcut.value_or(Serial({})).named("shortcut");
  if (counts.outputs == 0 || shortcut.input_count() != 1 || shortcut.output_count() != 1) {
    throw ShapeError("Residual: its layers must give a value, and its shortcut take and give one");
  }
  return {"Residual", counts.inputs, counts.outputs,
          [shortcut, layers = std::move(layers)](Context& context, const Values& inputs) {
            Values outputs = apply_in_series(context, layers, inputs);
            const Value skipped = context.apply(shortcut, inputs)[0];
            require_one_shape(skipped, outputs[0]);
            outputs[0] = skipped + outputs[0];
            return outputs;
          }};
}

Layer Reversible(std::vector<Layer> layers) {
  std::size_t count = 2;
  for (const Layer& layer : layers) {
    if (layer.output_count() == 0) {
      throw ShapeError(fmt::format("Reversible: '{}' must give a value", layer.name()));
    }
    count = std::max(count, layer.input_count() + 1);
  }
  return {"Reversible", count, count,
          [layers = std::move(layers)](Context& context, const Values& inputs) {
            return apply_reversibly(context, layers, inputs);
          }};
}

Layer Select(std::vector<std::size_t> indices, std::optional<std::size_t> input_count) {
  std::size_t needed = 0;
  for (const std::size_t index : indices) {
    detail::require_at_least("Select", "an index", static_cast<std::int64_t>(index), 0);
    needed = std::max(needed, index + 1);
  }
  const std::size_t taken = input_count.value_or(needed);
  detail::require_at_least("Select", "input_count", static_cast<std::int64_t>(taken),
                           static_cast<std::int64_t>(needed));
  const std::size_t given = indices.size();
  return Fn("Select", taken, given, [indices = std::move(indices)](const Values& inputs) {
    Values outputs;
    for (const std::size_t index : indices) outputs.push_back(inputs[index]);
    return outputs;
  });
}

Layer Dup() { return Select({0, 0}).named("Dup"); }
Layer Swap() { return Select({1, 0}).named("Swap"); }
Layer Drop() { return Select({}, 1).named("Drop"); }

Layer Concatenate(std::size_t count, int axis) {
  detail::require_at_least("Concatenate", "count", static_cast<std::int64_t>(count), 1);
  return Fn("Concatenate", count, 1,
            [=](const Values& inputs) { return Values{concatenate(inputs, axis)}; });
}

Layer Add() {
  return Fn("Add", 2, 1, [](const Values& inputs) { return Values{inputs[0] + inputs[1]}; });
}

}  // namespace stitch::nn
