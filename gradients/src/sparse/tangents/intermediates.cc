#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>
#include <numeric>

#include "gradients/src/moved_masks.h"
#include "gradients/src/sparse/tangents/separate_problems.h"
#include "gradients/src/sparse/tangents/tangents.h"
#include "gradients/src/vectorize.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/sparse/entries.h"

// Where the lists of Tangents end: at ops that mix many elements, and where they grow too long.

namespace stitch::detail {
namespace {

// Over events, products with chunks of directions cost arrays of directions by events. So a tangent
// for each parameter serves for longer there.
constexpr std::size_t kMostTangentsOverEvents = 256;
// A sum over this many positions is taken apart, with a tangent for each.
constexpr std::int64_t kLongestShortAxis = 16;
// The entries of a sum are held, unless its result is a vector.
constexpr double kMostHeldEntries = 1 << 25;
// A dynamic axis is taken to be this long.
constexpr double kPresumedEvents = 1 << 17;
// Beside the tangent of a long vector of intermediates, more than these would each cost a pass over
// that vector's Jacobian.
constexpr std::size_t kMostPartners = 4;
// With more, the sums of all pairs overflow the registers so far that a Gram product is quicker.
constexpr std::size_t kMostPairedOverEvents = 12;

double presumed_size(const Shape& shape) {
  double size = 1;
  for (const Dim dim : dims_of(shape))
    size *= is_symbol(dim) ? kPresumedEvents : static_cast<double>(dim);
  return size;
}

auto long_axes(const Shape& shape) { return shape.rank() - std::ranges::count(dims_of(shape), 1); }

bool is_longer_than_short(const Shape& shape) { return presumed_size(shape) > kLongestShortAxis; }

// The axes of its operand along which a sum or a scatter adds up, rising.
std::vector<std::int64_t> mixed_axes(const Node& node) {
  if (node.is(kSum)) return node.attributes->ints;
  std::vector<std::int64_t> axes(node.input(1).shape().rank());
  std::iota(axes.begin(), axes.end(), node.ints()[0]);
  return axes;
}

// How many variables along those axes meet in one element.
double variables_mixed(const Place& place, const Shape& shape, std::span<const std::int64_t> axes) {
  double count = 1;
  for (const std::int64_t axis : axes) {
    if (!place.varies_along(from_last(shape, axis))) continue;
    count *= presumed_size(shape_of(dims_of(shape).subspan(axis, 1)));
    // An empty axis still varies.
    if (count == 0) return kPresumedEvents;
  }
  return count;
}

}  // namespace

bool Tangents::is_too_wide(const Node& node, const Use& use) const {
  const TangentList& list = lists_.get(node);
  if (!allows_intermediates_ || stand_ins_.get(node) != nullptr) return false;
  if (use.leads_to_opaque_op) {
    if (!can_split(node)) return false;
    return !are_uniform(list) || list.size() > kMostPairedTangents;
  }
  // The Jacobian of an array with several axes would be held, where pairs are summed as they come.
  if (long_axes(node.shape()) > 1 && are_uniform(list))
    return list.size() > kMostTangentsOverEvents;
  // Where a few elements of a vector have more tangents than the others, all would pay for them.
  const auto has_holes = [](const Tangent& tangent) { return tangent.place->has_holes; };
  if (node.is(kConcatenate) && list.size() > 1 && node.shape().rank() == 1 &&
      is_longer_than_short(node.shape()) && std::ranges::any_of(list, has_holes)) {
    return true;
  }
  if (!use.feeds_curved_op) return list.size() > kMostTangents;
  const auto is_on_long_vector = [&](const Tangent& tangent) {
    const Place& place = *tangent.place;
    return place.is_formula() && !places_.is_parameter(place.block) && !place.is_uniform();
  };
  // Over events, two such vectors would need a Gram product of one with the other, which costs as
  // much as two of a vector with itself.
  if (has_events_ && long_axes(node.shape()) == 1 && !node.shape().is_static() &&
      (std::ranges::count_if(list, is_on_long_vector) > 1 || list.size() > kMostPairedOverEvents)) {
    return true;
  }
  return list.size() > kMostPairedTangents ||
         (list.size() > kMostPartners && long_axes(node.shape()) == 1 &&
          std::ranges::any_of(list, is_on_long_vector));
}

// The tangents of a node in its own block of variables. `moving` has those that depend on anything.
TangentList Tangents::seeds(int block, const Node& node, const Mask* moving, bool is_split) {
  const Value value = value_of(node);
  const auto finished = [&](const Value& seed) {
    // A parameter moves even if it is fed.
    return activity_.is_input(node) ? seed : gated(seed, node);
  };
  if (!is_split)
    return {{places_.whole(block), {conform(finished(literal(value, 1)), value), moving}}};
  TangentList list;
  for (std::int64_t i = 0; i < node.shape().element_count(); ++i) {
    const auto [unit, is_live] = unit_tangent(value, i);
    add(list, places_.single(block, i),
        {finished(unit), is_live.empty() ? moving : masks_.narrowed(moving, is_live),
         moving == nullptr});
  }
  return list;
}

TangentList Tangents::promoted(const Node& node, bool is_split) {
  const TangentList& list = lists_[node];
  Intermediate made{places_.add_block(value_of(node)), &node};
  const Place* own = places_.whole(made.block);
  const Mask* moving = list.empty() ? nullptr : list[0].derivative.mask;
  for (const auto& [place, derivative] : list) {
    made.terms.push_back({own, place, derivative});
    moving = masks_.either(moving, derivative.mask);
  }
  return seeds(intermediates_.emplace_back(std::move(made)).block, node, moving, is_split);
}

TangentList Tangents::through_reduction(const Node& node, bool keeps_uniform) {
  const Shape& shape = node.input(0).shape();
  const std::vector<std::int64_t> axes = mixed_axes(node);
  // A scatter of a few updates leaves most rows without entries, which the pattern should show.
  const bool is_thin = node.is(kScatter) && !keeps_uniform && !has_events_ &&
                       presumed_size(shape) < presumed_size(node.shape());
  TangentList list;
  TangentList mixed;
  double parts = 0;
  bool has_same_columns_in_all_rows = true;
  for (const Tangent& tangent : lists_[node.input(0)]) {
    const double count = variables_mixed(*tangent.place, shape, axes);
    if (count == 1 && !is_thin) {
      add(list, places_.of_result(*tangent.place, node), pushed_alone(node, tangent.derivative));
      continue;
    }
    mixed.push_back(tangent);
    parts += count > kLongestShortAxis ? kPresumedEvents : count;
    has_same_columns_in_all_rows &= std::ranges::all_of(
        tangent.place->varying_axes(),
        [&](int axis) { return std::ranges::binary_search(axes, from_last(shape, axis)); });
  }
  if (mixed.empty()) return list;

  // The dense Jacobian of a long vector is never held, whereas the parts of a sum are.
  const bool is_tall = has_same_columns_in_all_rows && long_axes(node.shape()) == 1 &&
                       is_longer_than_short(node.shape()) && !keeps_uniform;
  if (node.is(kSum) && parts <= kMostTangents && !is_tall) {
    for (const Tangent& tangent : mixed) add_sum_by_parts(list, node, tangent);
    return list;
  }
  // Without indices the Jacobian is about dense, so little is lost by taking it for that.
  const bool is_too_large =
      node.is(kSum) && long_axes(node.shape()) > 1 && presumed_size(shape) > kMostHeldEntries &&
      std::ranges::all_of(mixed, [](const Tangent& one) { return one.place->is_formula(); });
  if (is_too_large || !allows_intermediates_ || !is_sweeping_)
    return with_stand_in(node, node.inputs.first(1));

  // A sum in an expansion has the elements of the node that was expanded.
  const Node* owner =
      expanded_ != nullptr && expanded_->shape() == node.shape() ? expanded_ : &node;
  Intermediate made{places_.add_block(value_of(node)), owner, &node};
  const Place* rows = places_.of_terms(*places_.whole(made.block), node);
  const Mask* moving = mixed[0].derivative.mask;
  for (const auto& [place, derivative] : mixed) {
    made.terms.push_back({rows, place, derivative});
    moving = masks_.either(moving, derivative.mask);
  }
  if (moving != nullptr) {
    const std::array<Masked, 1> live = {{{mixed[0].derivative.value, moving->is_live}}};
    moving = masks_.of(mask_of_result(node, live));
  }
  const int block = intermediates_.emplace_back(std::move(made)).block;
  for (const Tangent& seed : seeds(block, node, moving, keeps_uniform && can_split(node)))
    add(list, seed.place, seed.derivative);
  return list;
}

void Tangents::add_sum_by_parts(TangentList& list, const Node& node, const Tangent& tangent) {
  struct Part {
    Value array;
    Tangent tangent;
  };
  std::vector<Part> parts = {{value_of(node.input(0)), tangent}};
  for (const std::int64_t axis : node.ints()) {
    for (Part& whole : std::exchange(parts, {})) {
      const Shape shape = whole.array.shape();
      if (!whole.tangent.place->varies_along(from_last(shape, axis))) {
        parts.push_back(std::move(whole));
        continue;
      }
      for (std::int64_t i = 0; i < shape[static_cast<int>(axis)]; ++i) {
        const Value piece = slice(whole.array, i, i + 1, static_cast<int>(axis));
        if (const Place* place = places_.moved(*whole.tangent.place, node_of(piece)))
          parts.push_back({piece, {place, pushed_alone(node_of(piece), whole.tangent.derivative)}});
      }
    }
  }
  for (const auto& [array, part] : parts) {
    std::vector<std::int64_t> kept;
    bool has_terms_left = false;
    for (int axis = 0; axis < array.shape().rank(); ++axis) {
      if (!std::ranges::binary_search(node.ints(), axis)) {
        kept.push_back(axis);
      } else {
        has_terms_left |= array.shape()[axis] != 1;
      }
    }
    const Value total =
        has_terms_left ? apply_op(kSum, {array}, node.attributes) : rearrange(array, kept);
    add(list, places_.of_result(*part.place, node),
        as_tangent_of(node, pushed_alone(node_of(total), part.derivative)));
  }
}

// The matrix is the Jacobian of the product in the vector, once that is a block of variables.
TangentList Tangents::through_sparse_matmul(const Node& node, bool keeps_uniform) {
  const Node& vector = node.input(1);
  if (!allows_intermediates_ || !is_sweeping_) return with_stand_in(node, std::array{&vector});
  const auto is_block = [&](const TangentList& list) {
    const Place& place = *list[0].place;
    const Node& seed = node_of(list[0].derivative.value);
    return list.size() == 1 && list[0].derivative.mask == nullptr && seed.is(kBroadcast) &&
           seed.input(0).shape().is_scalar() && place.is_formula();
  };
  const Tangent source =
      is_block(lists_[vector]) ? lists_[vector][0] : promoted(vector, false).front();
  const Value factor = input_of(source.derivative.value, 0);

  Intermediate made{places_.add_block(value_of(node)), &node, &node};
  const Value keys = value_of(node.input(2));
  const bool is_transposed = node.ints()[0] != 0;
  made.terms.push_back({places_.keyed(*places_.whole(made.block), keys, !is_transposed),
                        places_.keyed(*source.place, keys, is_transposed),
                        {value_of(node.input(0)) * factor}});
  const int block = intermediates_.emplace_back(std::move(made)).block;
  return seeds(block, node, nullptr, keeps_uniform && can_split(node));
}

// Any op can take a tangent along one variable.
TangentList Tangents::through_opaque(const Node& node) {
  const std::vector<const Node*> sources = tangent_sources(node, activity_);
  const std::vector<const Place*> places = places_of(sources);
  const std::size_t most = has_events_ ? kMostTangentsOverEvents : kMostTangents;
  if (!std::ranges::all_of(places, &Place::is_uniform) || (is_sweeping_ && places.size() > most))
    return with_stand_in(node, sources);

  if (node.op->tuple.repeats_bodies && places.size() > 1) {
    push_in_one_batch(node, places);
    return {};
  }
  TangentList list;
  for (const Place* place : places) {
    // A pin leads straight from the parameters, and takes their seeds.
    for (const Node* source : is_pin(node) ? sources : std::vector<const Node*>()) {
      const auto seed = std::ranges::find(seeds_[*source], place, &Tangent::place);
      forward_.set_seed(*source,
                        seed == seeds_[*source].end() ? Value() : unmasked(seed->derivative));
    }
    add(list, place, pushed(node, *place));
    if (node.type->is_tuple) tuples_[&node].emplace_back(place, forward_.take_results(node));
  }
  return list;
}

TangentList Tangents::through_element(const Node& node) {
  if (!is_floating(node.dtype())) return {};
  if (const Place* place = stand_ins_.get(node.input(0))) return on_stand_in(node, place);
  TangentList list;
  for (const auto& [place, results] : tuples_[node.inputs[0]]) {
    if (!results.empty())
      add(list, place, as_tangent_of(node, masks_.imported(results[node.ints()[0]])));
  }
  return list;
}

// One variable stands for all that the op computes, or one for each of its separate problems.
TangentList Tangents::with_stand_in(const Node& node, std::span<const Node* const> sources) {
  has_values_ = false;
  has_pattern_ &= is_sweeping_;
  std::vector<const Node*> moving(sources.begin(), sources.end());
  std::erase_if(moving, [&](const Node* source) { return lists_.get(*source).empty(); });
  const Value problems = separate_problems(node, moving);
  Intermediate made{places_.add_block(problems), nullptr};
  const Place* own = stand_ins_[node] = places_.whole(made.block);
  for (const Node* source : moving) {
    const Value entries = value_of(*source) * cast(problems, source->dtype());
    for (const Tangent& tangent : lists_[*source]) {
      made.terms.push_back({own, tangent.place, {entries}});
    }
  }
  intermediates_.push_back(std::move(made));
  return node.type->is_tuple ? TangentList() : on_stand_in(node, own);
}

TangentList Tangents::on_stand_in(const Node& node, const Place* place) {
  // An op such as logdet drops the axes of its matrices.
  const int rank = places_.array_of(place->block).shape().rank();
  if (node.shape().rank() < rank)
    place = places_.rearranged(*place, rank, axes_up_to(node.shape().rank()));
  return {{place, {ones_like(value_of(node))}}};
}

}  // namespace stitch::detail
