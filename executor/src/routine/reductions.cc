#include <algorithm>
#include <bit>

#include "executor/src/kernel/accumulator.h"
#include "executor/src/routine/body.h"
#include "graph/src/arrays/array_access.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"

// Sums, maxima, minima and matrix products. Their totals stay in registers while the terms go by.

namespace stitch::detail::routine {
namespace {

// In packs of terms: the most for a reduction without a loop, and those of one trip of its loop.
constexpr std::int64_t kMostUnrolledTerms = 64;
constexpr std::int64_t kTermsPerTrip = 8;
// As in kernels: with more sums than this, only those of many terms are compensated.
constexpr std::ptrdiff_t kMostCompensatedSums = 2;

struct Total {
  Lanes value;
  Lanes error;  ///< Empty for none.
};

class Reducer {
 public:
  /// The terms at a position in the result, and one along the axes that go.
  using Term = std::function<Lanes(const Position& kept, const Position& reduced)>;

  Reducer(Tensors& tensors, const Node& node, Dims reduced, Term term)
      : tensors_(tensors), b_(tensors.b), reduced_(std::move(reduced)), term_(std::move(term)) {
    const bool is_bool = node.dtype() == DType::kBool;
    Code code = Code::kReduceSum;
    if (node.is(kMax)) {
      op_ = is_bool ? &kOr : &kMaximum;
      code = Code::kReduceMax;
    } else if (node.is(kMin)) {
      op_ = is_bool ? &kAnd : &kMinimum;
      code = Code::kReduceMin;
    }
    std::int64_t bits = 0;
    dispatch(node.dtype(), [&]<class T>(T) {
      const T identity = reduction_identity<T>(code);
      std::memcpy(&bits, &identity, sizeof identity);
    });
    identity_ = {b_.constant(node.dtype(), bits)};
  }

  /// Whether lanes hold the terms of one element, rather than one term of several elements.
  bool is_across_lanes = false;
  bool compensates = false;

  std::vector<Lanes> operator()(std::span<const Position> packs) {
    if (!is_across_lanes)
      return transformed(totals_at(packs), [&](const Total& one) { return result(one); });
    return transformed(packs, [&](const Position& pack) {
      std::vector<Position> elements;
      elements.reserve(pack.lanes);
      for (int lane = 0; lane < pack.lanes; ++lane) elements.push_back(pack.with_lanes({lane}));
      return result(fold(totals_at(elements)));
    });
  }

 private:
  [[nodiscard]] Lanes padded(Lanes lanes, std::size_t count) const {
    lanes.resize(count, identity_);
    return lanes;
  }

  Total merged(const Total& a, const Total& c) {
    if (a.value.empty()) return c;
    Total total{b_.apply(*op_, {a.value, c.value})};
    if (!compensates) return total;
    // Knuth's two-sum.
    const Lanes added = b_.apply(kSubtract, {total.value, a.value});
    total.error =
        b_.apply(kAdd, {b_.apply(kSubtract, {a.value, b_.apply(kSubtract, {total.value, added})}),
                        b_.apply(kSubtract, {c.value, added})});
    for (const Lanes& error : {a.error, c.error}) {
      if (!error.empty()) total.error = b_.apply(kAdd, {total.error, error});
    }
    return total;
  }

  // The error of an infinite total is NaN.
  Lanes result(const Total& total) {
    if (total.error.empty()) return total.value;
    return b_.apply(kSelect, {b_.apply(kEqual, {total.error, total.error}, DType::kBool),
                              b_.apply(kAdd, {total.value, total.error}), total.value});
  }

  std::vector<Total> totals_at(std::span<const Position> kept) {
    const Dims pack = leading_tile(reduced_, is_across_lanes ? b_.width() : 1);
    const std::int64_t per_pack = product_of(pack);
    const bool has_loop = product_of(reduced_) / per_pack * std::ssize(kept) > kMostUnrolledTerms;
    const auto lanes_of = [&](std::size_t i) { return is_across_lanes ? per_pack : kept[i].lanes; };
    const auto add_tile = [&](const Tile& tile) {
      std::vector<Total> totals(kept.size());
      for (const Position& terms : packs_of(tile, pack)) {
        for (std::size_t i = 0; i < kept.size(); ++i) {
          const Lanes term = is_across_lanes
                                 ? term_(kept[i].with_lanes(PerLane<int>(terms.lanes)), terms)
                                 : term_(kept[i], terms.with_lanes(PerLane<int>(kept[i].lanes)));
          totals[i] = merged(totals[i], {padded(term, lanes_of(i))});
        }
      }
      return totals;
    };
    if (!has_loop) return add_tile(whole_tile(reduced_));

    std::vector<std::array<Register, 2>> running;
    for (std::size_t i = 0; i < kept.size(); ++i) {
      const Id start = b_.pack(padded({}, lanes_of(i)));
      running.push_back({b_.variable(start), b_.variable(start)});
    }
    const auto so_far = [&](const std::array<Register, 2>& total) {
      return Total{b_.lanes_of(b_.get(total[0])),
                   compensates ? b_.lanes_of(b_.get(total[1])) : Lanes()};
    };
    const std::int64_t packs = std::max<std::int64_t>(1, kTermsPerTrip / std::ssize(kept));
    tensors_.tiles.walk(reduced_, leading_tile(reduced_, packs * per_pack), [&](const Tile& tile) {
      const std::vector<Total> parts = add_tile(tile);
      for (std::size_t i = 0; i < kept.size(); ++i) {
        const Total total = merged(so_far(running[i]), parts[i]);
        b_.set(running[i][0], b_.pack(total.value));
        if (compensates) b_.set(running[i][1], b_.pack(total.error));
      }
    });
    return transformed(running, so_far);
  }

  // One lane for each total. Each step merges the halves of all of them, in full registers.
  Total fold(std::span<const Total> totals) {
    std::size_t count = std::bit_ceil(totals[0].value.size());
    std::vector<std::array<Lane, 2>> lanes;
    for (const Total& total : totals) {
      const Lanes errors = padded(total.error, count);
      const Lanes values = padded(total.value, count);
      for (std::size_t i = 0; i < count; ++i) lanes.push_back({values[i], errors[i]});
    }
    const auto gathered = [&](std::size_t first, std::size_t end, std::size_t shift) {
      Total total;
      for (std::size_t i = first; i < end; ++i) {
        const auto& [value, error] = lanes[i / count * 2 * count + i % count + shift];
        total.value.push_back(value);
        if (compensates) total.error.push_back(error);
      }
      return total;
    };
    while ((count /= 2) > 0) {
      std::vector<std::array<Lane, 2>> halved;
      for (std::size_t first = 0; first < lanes.size() / 2; first += b_.width()) {
        const std::size_t end = std::min<std::size_t>(first + b_.width(), lanes.size() / 2);
        const Total total = merged(gathered(first, end, 0), gathered(first, end, count));
        for (std::size_t i = 0; i < end - first; ++i)
          halved.push_back({total.value[i], compensates ? total.error[i] : identity_});
      }
      lanes = std::move(halved);
    }
    Total total;
    for (const auto& [value, error] : lanes) {
      total.value.push_back(value);
      if (compensates) total.error.push_back(error);
    }
    return total;
  }

  Tensors& tensors_;
  Builder& b_;
  Dims reduced_;
  Term term_;
  const Primitive* op_ = &kAdd;
  Lane identity_;
};

// Where the element at `position` of a matrix is once its columns are cut into panels of `width`.
Position in_panels(Position position, std::int64_t width) {
  Coordinate panel = position.axes.back();
  Coordinate& column = position.axes.back() = {panel.at};
  for (std::int64_t& at : panel.at) at /= width;
  for (std::int64_t& at : column.at) at %= width;
  panel.scale /= width;
  position.axes.insert(position.axes.end() - 2, panel);
  return position;
}

}  // namespace

Tensor BodyWriter::reduction(const Node& node) {
  const Shape& shape = node.input(0).shape();
  Dims reduced;
  std::int64_t last_run = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool goes = std::ranges::binary_search(node.ints(), axis);
    if (goes) reduced.push_back(shape[axis]);
    if (shape[axis] > 1) last_run = goes ? last_run * shape[axis] : 1;
  }
  Reducer reducer(tensors_, node, reduced, [&](const Position& kept, const Position& along) {
    Position whole{kept.lanes};
    std::array next = {kept.axes.begin(), along.axes.begin()};
    for (int axis = 0; axis < shape.rank(); ++axis)
      whole.axes.push_back(*next[std::ranges::binary_search(node.ints(), axis) ? 1 : 0]++);
    return fetch(node.input(0), whole);
  });
  const bool has_columns_apart = packing_.layout_of(shape).pack != tensors_.layout_of(shape).pack;
  reducer.is_across_lanes =
      !has_columns_apart && last_run >= (node.shape().element_count() == 1 ? 4 : b_.width());
  reducer.compensates =
      node.is(kSum) && is_floating(node.dtype()) && product_of(reduced) > 2 &&
      (sum_count_ <= kMostCompensatedSums || product_of(reduced) > kMaxElementsPerCall);
  Tensors::Layout layout = packing_.layout_of(node.shape());
  if (reducer.is_across_lanes && shape.element_count() > kMostUnrolledTerms * b_.width())
    layout.tile = layout.pack;
  return tensors_.make(*node.type, layout, places_[node], reducer);
}

Tensor BodyWriter::product(const Node& node) {
  const Shape& shape = node.shape();
  const auto [rows, depth] = matrix_dims(node.input(0).shape(), node.ints()[0]);
  const std::int64_t columns = dims_of(shape).back();
  const std::int64_t width = b_.width();
  const auto fetch_factor = [&](std::size_t operand, Position position) {
    if (node.ints()[operand] != 0) std::swap(position.axes.back(), position.axes.end()[-2]);
    return fetch(node.input(operand), position.in_operand(node.input(operand).shape()));
  };
  std::function<Lanes(const Position&)> right = [&](const Position& at) {
    return fetch_factor(1, at);
  };
  Reducer reducer(tensors_, node, {depth}, [&](const Position& kept, const Position& along) {
    Position in_left = kept;
    Position in_right = kept;
    in_left.axes.back() = in_right.axes.end()[-2] = along.axes[0];
    return b_.apply(kMultiply, {fetch_factor(0, in_left), right(in_right)});
  });
  // A matrix times a vector goes along the rows that the matrix is stored in.
  reducer.is_across_lanes =
      depth >= width &&
      ((columns == 1 && (node.ints()[0] == 0 || rows == 1)) || (rows == 1 && node.ints()[1] != 0));
  Tensors::Layout layout = tensors_.layout_of(shape);
  if (reducer.is_across_lanes) {
    if (shape.element_count() * depth > kMostUnrolledTerms * width) layout.tile = layout.pack;
  } else if (!tensors_.is_small(shape) && (columns >= width || depth >= width)) {
    // As many totals as leave registers for the factors, so that each load serves several.
    const std::int64_t totals = width == kMostLanes ? 24 : 12;
    const std::int64_t packs = std::min<std::int64_t>(
        (columns + width - 1) / width, rows == 1 ? 8 : (width == kMostLanes ? 4 : 3));
    layout.tile.back() = std::min(columns, packs * width);
    const std::int64_t most_rows = (columns == 1 ? 4 : totals / packs) * layout.pack.end()[-2];
    const std::int64_t tiles = (rows + most_rows - 1) / most_rows;
    layout.tile.end()[-2] =
        columns >= width ? (rows + tiles - 1) / tiles : std::min(rows, most_rows);
  }

  // Panels of the right factor are contiguous, whether it is transposed or has long rows.
  const Node& factor = node.input(1);
  const std::int64_t panel = layout.tile.back();
  if (reducer.is_across_lanes || columns < width || tensors_.is_small(factor.shape()) ||
      (node.ints()[1] == 0 && (panel == columns || rows == 1))) {
    return tensors_.make(*node.type, layout, places_[node], reducer);
  }
  Dims dims = copy_dims(factor.shape());
  dims.resize(dims.size() - 2);
  Dims tile(dims.size(), 1);
  Dims panel_dims = dims;
  dims.insert(dims.end(), {depth, columns});
  tile.insert(tile.end(), {1, panel});
  panel_dims.insert(panel_dims.end(), {(columns + panel - 1) / panel, depth, panel});
  const Type type{node.dtype(), shape_of(panel_dims)};
  Memory panels = tensors_.allocate(type);
  b_.at_depth(std::max(placement_.depth(factor), b_.least_depth()), [&] {
    tensors_.tiles.walk(dims, tile, [&](const Tile& part) {
      for (const Position& pack : packs_of(part, leading_tile(tile, width)))
        tensors_.write(panels, type.shape, in_panels(pack, panel), fetch_factor(1, pack));
    });
    panels = b_.written(panels);
  });
  right = [&](const Position& at) {
    return tensors_.read(panels, type, in_panels(at.in_operand(shape_of(dims)), panel));
  };
  return tensors_.make(*node.type, layout, places_[node], reducer);
}

}  // namespace stitch::detail::routine
