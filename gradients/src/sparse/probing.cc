#include "gradients/src/sparse/probing.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/vectorize.h"
#include "graph/src/rebuilding.h"
#include "ops/src/batch_chunks.h"
#include "ops/src/colouring/compression.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

/// One product with a direction that stands for any, and batches of such products. Direction i is 1
/// in the columns of colour i.
class Probe {
 public:
  /// Without `colours`, column i has colour i.
  Probe(const LinearMap& map, std::span<const Value> parameters, Value colours = {})
      : parameters_(parameters), colours_(std::move(colours)) {
    const AttributesPtr mark = colours_.empty() ? with_ints({1}) : nullptr;
    std::vector<Masked> direction;
    for (const Value& parameter : parameters) {
      const Value& stand_in = stand_ins_.emplace_back(apply_op(kStopGradient, {parameter}, mark));
      direction.push_back({stand_in, stand_in != 0});
    }
    product_ = map(direction);
  }

  using Reader = std::function<Value(const Value& products, const Value& ids)>;

  /// What `read` makes of the products with `count` directions. It gets those of consecutive ids,
  /// and its results are joined along `axis`, which then has that length.
  [[nodiscard]] Value read_all(const Extent& count, int axis, const Extent& length,
                               const Reader& read) const {
    if (fits_one_chunk(count)) {
      const Value ids = arange(product_.graph(), count);
      return read(products(ids), ids);
    }
    const Value ids = apply_op(kChunkIds, {extent_value(product_, count)});
    const Value whole =
        apply_op(kInChunks, {read(products(ids), ids), ids, extent_value(product_, length)},
                 with_ints({axis}));
    Extents sizes = extents(whole);
    sizes[axis] = length;
    return reshape(whole, sizes);
  }

 private:
  [[nodiscard]] bool fits_one_chunk(const Extent& count) const {
    if (!count.computed.empty()) return false;
    NodeMap<bool> is_batched;
    for (const Value& stand_in : stand_ins_) is_batched[node_of(stand_in)] = true;
    std::vector<const Node*> batched;
    for (const Node* node : ancestors_since(stand_ins_, {product_})) {
      for (const Node* input : node->inputs) is_batched[*node] |= is_batched.get(*input);
      if (is_batched[*node] || node == &node_of(product_)) batched.push_back(node);
    }
    Footprint footprint;
    const double elements = footprint.elements(batched) * static_cast<double>(count.fixed);
    return !footprint.has_guessed() && elements <= kMaxChunkElements;
  }

  [[nodiscard]] Value products(const Value& ids) const {
    Values directions;
    const Values columns = element_numbers(parameters_);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Value own_ids = ids;
      for (int axis = 0; axis < columns[i].shape().rank(); ++axis) {
        own_ids = expand_dims(own_ids, 1);
      }
      const Value colours = colours_.empty() ? columns[i] : gather(colours_, columns[i]);
      directions.push_back(cast(own_ids == colours, parameters_[i].dtype()));
    }
    return vectorize({&product_, 1}, stand_ins_, directions, extents(ids)[0])[0];
  }

  std::span<const Value> parameters_;
  Value colours_;
  Values stand_ins_;
  Value product_;
};

}  // namespace

Value probe_columns(const LinearMap& map, std::span<const Value> parameters, int axis) {
  const InternalNodes internal;
  const Extent count = total_size(parameters);
  const auto read = [&](const Value& products, const Value& /*ids*/) {
    return axis == 0 ? products : move_axis(products, 0, axis);
  };
  return Probe(map, parameters).read_all(count, axis, count, read);
}

Value probe_diagonal(const LinearMap& map, std::span<const Value> parameters) {
  const InternalNodes internal;
  const Extent count = total_size(parameters);
  // Unlike a gather, this sum fuses with the products.
  const auto read = [](const Value& products, const Value& ids) {
    const Value rows = arange(ids.graph(), extents(products)[1]);
    return sum(select(expand_dims(ids, 1) == rows, products, 0), 1);
  };
  return Probe(map, parameters).read_all(count, 0, count, read);
}

Value probe_entries(const LinearMap& map, std::span<const Value> parameters, const Value& pattern,
                    const Value& wanted, bool is_symmetric) {
  const InternalNodes internal;
  const Compression plan = compression_of(pattern, wanted, total_size(parameters), is_symmetric);
  const auto read = [&](const Value& products, const Value& ids) {
    const Value first_id = min(ids);
    const Value reads = gather(plan.first_reads, first_id) +
                        arange(ids.graph(), sum(gather(plan.read_counts, ids)));
    const Value rows = gather(plan.read_rows, reads);
    const Value positions =
        (gather(plan.read_colours, reads) - first_id) * size(products, 1) + rows;
    return select(rows < 0, 0, gather(flatten(products), positions));
  };
  const Probe probe(map, parameters, plan.column_colours);
  return gather(probe.read_all(extents(plan.read_counts)[0], 0, extents(wanted)[0], read),
                plan.places);
}

bool is_unit_direction(const Value& tangent, const Value& parameter) {
  if (tangent.empty()) return false;
  const Node& node = node_of(tangent);
  return node.is(kStopGradient) && node.attributes != nullptr && node.is_internal &&
         node.inputs[0] == &node_of(parameter);
}

}  // namespace stitch::detail
