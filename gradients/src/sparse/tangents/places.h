#pragma once

#include <stitch/ops/shapes.h>

#include <array>
#include <bitset>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <tuple>

#include "graph/src/lists.h"

// Sparse derivatives are taken in numbered variables: first the elements of the parameters, then
// those of some intermediate nodes. The variables of one node form a block. A place says, for each
// element of an array, which one variable it depends on.
//
// Places are formulas where they can be. They then cost nothing for large or dynamic arrays, and
// equal ones are recognised however they came about. Their axes count from the last, so a broadcast
// changes nothing.

namespace stitch::detail {

/// The variable of an element is
///
///     start of `block` + offset + sum of stride * position + scale * index[positions],
///
/// unless `cases` says it. A place never varies along an axis of size 1.
struct Place {
  static constexpr int kNone = -1;

  struct Axis {
    std::int64_t stride = 0;
    int index_axis = kNone;  ///< The axis of `index` that runs along it.
    auto operator<=>(const Axis&) const = default;
  };

  int block = kNone;
  std::int64_t offset = 0;
  std::array<Axis, Shape::kMaxRank> axes{};
  Value index;
  std::int64_t scale = 1;
  /// For a stack: the place at each position along `case_axis`, or null.
  std::vector<const Place*> cases;
  int case_axis = kNone;
  /// Whether some elements depend on nothing. Their number is negative.
  bool has_holes = false;
  /// The rising blocks that it may point into, apart from those of parameters.
  std::vector<int> sources;
  std::size_t id = 0;
  std::bitset<Shape::kMaxRank> varies;

  [[nodiscard]] bool varies_along(int axis) const { return varies[axis]; }
  /// The axes along which it varies, rising.
  [[nodiscard]] std::vector<int> varying_axes() const;
  /// Whether all elements depend on the same variable.
  [[nodiscard]] bool is_uniform() const { return varies.none(); }
  [[nodiscard]] bool is_formula() const { return index.empty() && cases.empty(); }
};

/// The number of an axis of `shape` in a place, and back.
inline int from_last(const Shape& shape, std::int64_t axis) {
  return shape.rank() - 1 - static_cast<int>(axis);
}

/// For each axis of a result, the axis that it comes from, as `rearrange` takes them.
using Sources = std::vector<std::int64_t>;
Sources axes_up_to(int rank);
/// A vector as an array of that rank, in which it runs along `axis`.
Value along_axis(const Value& vector, int rank, int axis);
/// The sizes of `like` along the axes for which `is_kept` holds, and 1 elsewhere.
Extents extents_where(const Value& like, const std::function<bool(int)>& is_kept);
/// Some of `places` may be null.
bool any_varies(std::span<const Place* const> places, int axis);
/// Gives `place` the sources and the holes of those that it is made from.
void inherit(Place& place, std::span<const Place* const> origins);

/// The rows and the columns of entries, from their keys.
std::array<Value, 2> split_keys(const Value& keys);

/// Numbers the variables, and owns places. It makes each only once, so equal ones have one address.
class Places {
 public:
  explicit Places(std::span<const Value> parameters);

  [[nodiscard]] const Extent& parameter_count() const { return parameter_count_; }
  [[nodiscard]] bool is_parameter(int block) const { return block < parameter_blocks_; }
  /// Whether all elements depend on one element of the parameters, which no other place names.
  [[nodiscard]] bool is_one_parameter(const Place& place) const {
    return place.is_formula() && place.is_uniform() && is_parameter(place.block);
  }
  /// A new block, with a variable for each element of `like`.
  int add_block(const Value& like, std::optional<Extent> start = {});
  [[nodiscard]] const Value& array_of(int block) const { return blocks_[block].like; }
  /// The number of its first variable. A block that is never asked for it takes no numbers.
  Extent start(int block);

  /// Each element of a block's array on its own variable, and all elements on one.
  const Place* whole(int block);
  const Place* single(int block, std::int64_t element);
  /// The vector `numbers`, which come from `origins`, along `axis`.
  const Place* listed(const Value& numbers, int axis, std::span<const Place* const> origins);
  /// Of the entries of a sparse matrix: the place of a vector at their rows, or at their columns.
  const Place* keyed(const Place& place, const Value& keys, bool is_at_rows);

  /// The place of the result of a node that picks elements: a slice, an unslice, a gather, a
  /// rearrangement or a reshape. Null if no element is left.
  const Place* moved(const Place& place, const Node& node);
  /// The place of the terms of a sum or a scatter, given that of its result, and the other way for
  /// one that is the same in all terms.
  const Place* of_terms(const Place& place, const Node& node);
  const Place* of_result(const Place& place, const Node& node);
  /// The place of a concatenation, from one of each part or null.
  const Place* joined(std::span<const Place* const> parts, const Node& node);
  /// As for `rearrange`, on an array of that rank. The place must not vary along a dropped axis.
  const Place* rearranged(const Place& place, int rank, std::span<const std::int64_t> sources);

  /// The variables of an array like `like`: an int64 value that broadcasts to it.
  Value numbers(const Place& place, const Value& like);
  /// The variable of all elements, if there is one and it is known now.
  std::optional<std::int64_t> number(const Place& place);
  /// The keys of the entries that an array like `like` holds, in its shape.
  Value keys(const Place& row, const Place& column, const Value& like);

 private:
  struct Block {
    Value like;
    std::optional<Extent> start;
  };
  using Key = std::tuple<int, std::int64_t, std::array<Place::Axis, Shape::kMaxRank>, const Node*,
                         std::int64_t, std::vector<const Place*>, int>;

  const Place* intern(Place place);
  /// `numbers`, which has the rank of the array, as an index.
  const Place* indexed(const Value& numbers, std::span<const Place* const> origins);
  /// The place of `apply(numbers)`, where those are spelt out along `axes` of `like`.
  template <class Apply>
  const Place* spelt_out(const Place& place, const Value& like, std::span<const int> axes,
                         const Apply& apply);
  const Place* sliced(const Place& place, const Node& node);
  const Place* gathered(const Place& place, const Value& table, int axis, const Value& indices);
  const Place* reshaped(const Place& place, const Node& node);
  Value numbers_of_cases(const Place& place, const Value& like);
  /// `apply_op`, but the same node for the same operands.
  Value shared(const Primitive& op, const Values& operands, std::vector<std::int64_t> settings);

  Value sibling_;
  int parameter_blocks_;
  Extent parameter_count_ = 0;
  Extent next_start_ = 0;
  std::vector<Block> blocks_;
  std::deque<Place> places_;
  std::map<Key, const Place*> known_;
  std::map<std::tuple<const Primitive*, std::vector<const Node*>, std::vector<std::int64_t>>, Value>
      nodes_;
  std::map<std::pair<const Place*, std::vector<Dim>>, Value> numbers_;
  std::map<Dim, Value> positions_;
  /// The rows and the columns of some keys.
  std::map<const Node*, std::array<Value, 2>> halves_;
};

}  // namespace stitch::detail
