#pragma once

#include <stitch/stitch.h>

#include <random>
#include <set>

namespace stitch::test {

/// Seeded choices that are the same on every platform.
class Dice {
 public:
  explicit Dice(std::seed_seq&& seeds) : engine_(seeds) {}

  std::int64_t pick(std::int64_t count) { return static_cast<std::int64_t>(engine_() % count); }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[pick(std::ssize(choices))];
  }
  /// Numbers between -1 and 1, with `events` as the dynamic size.
  Array reals(const Shape& shape, std::int64_t events = 0);
  /// Integers in [low, high).
  Array integers(const Shape& shape, std::int64_t low, std::int64_t high);

 private:
  std::mt19937 engine_;
};

/// A seeded graph in a few to a few hundred parameters, most of whose ops keep derivatives sparse.
/// Its values stay of order one, and its only dynamic size is the number of events.
class RandomModel {
 public:
  using Values = std::vector<Value>;

  /// The nodes of one build.
  struct Built {
    Values parameters;
    Values outputs;
    Values weights;  ///< For `sparse_gauss_newton`; there may be none.
    Value cost;
    Value fed;  ///< An inner node that runs feed or reuse, if there is one.
  };

  /// The steps in `skipped` are left out, to make a failing graph smaller.
  explicit RandomModel(unsigned seed, std::set<int> skipped = {});

  /// Makes the nodes from `leaves`, which stand for `parameters`. A plain build computes the same
  /// without `cached` and without the sparse product.
  Built build(const Values& leaves, bool is_plain);
  /// New values for all placeholders.
  std::vector<Feed> random_data(Dice& dice, std::int64_t events) const;

  Graph graph;
  /// Variables, and sometimes a placeholder of dynamic size.
  Values parameters;
  int step_count = 0;
  /// It has no opaque op, dead branch or cancellation, so the true pattern can be found.
  bool is_transparent;
  /// The key of what it pins with `cached`.
  std::shared_ptr<int> key = std::make_shared<int>(0);

 private:
  void add_parameters();
  Value step(const Value& a);
  Value total(const Value& terms);
  void finish(Built& built);

  // Sources of operands, in random_model.cc.
  std::int64_t pick(std::int64_t count) { return dice_.pick(count); }
  Value any_value();
  Value any_scalar();
  Value constant(const Shape& shape) { return graph.constant(dice_.reals(shape)); }
  /// Into an axis of `length`. Some are negative or repeated.
  Value constant_indices(const Shape& shape, std::int64_t length);
  Value fed_indices(bool per_event, std::int64_t length);
  /// Some elements of `x`, in a static shape.
  Value drawn_from(const Value& x, const Shape& shape);
  /// A value that broadcasts with `a`.
  Value partner(const Value& a);

  // The steps, in random_steps.cc.
  Value smooth_step(const Value& a);
  Value rough_step(const Value& a);
  Value reshaping_step(const Value& a);
  Value slicing_step(const Value& a);
  Value indexing_step(const Value& a);
  Value event_step(const Value& a);
  Value sum_step(const Value& a);
  Value product_step(const Value& a);
  Value sparse_step(const Value& a);
  Value mixture_step(const Value& a);
  Value opaque_step(const Value& a);
  Value control_step(const Value& a);

  unsigned seed_;
  std::set<int> skipped_;
  Dice dice_;
  Value events_;         // [?]
  Value features_;       // [?, 3]
  Value event_numbers_;  // int64[?]
  Value few_numbers_;    // int64[7]

  // Of the build in progress. The values start with the leaves.
  Values values_;
  Values scalars_;
  bool is_plain_ = false;
};

/// The axis of dynamic size, or -1.
int event_axis(const Value& x);
/// The product of the static sizes.
std::int64_t static_count(const Value& x);

}  // namespace stitch::test
