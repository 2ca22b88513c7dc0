#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "control/src/loops/loop.h"
#include "executor/src/routine/body.h"
#include "graph/src/stop_check.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail::routine {
namespace {

// In cheap ops on single elements. A trip with more work is worth sharing between threads, and the
// steps around it cost nothing in comparison.
constexpr double kMostWorkPerTrip = 1 << 22;
constexpr std::int64_t kWorkBetweenChecks = 1 << 20;

double work_per_trip(const Lowered& body) {
  constexpr double kCostlyOp = 8;
  constexpr double kProductsPerOp = 32;
  double work = 1;
  for (const Node* node : body.nodes) {
    const auto count = [](const Node& array) {
      return static_cast<double>(array.shape().element_count());
    };
    const Method method = method_of(*node);
    if (method == Method::kEach) work += count(*node) * (is_costly(*node->op) ? kCostlyOp : 1);
    if (method == Method::kReduction) work += count(node->input(0));
    if (method == Method::kUpdate) work += count(node->input(node->is(kScatter) ? 0 : 2));
    if (method == Method::kProduct) {
      work += count(*node) / kProductsPerOp *
              static_cast<double>(matrix_dims(node->input(0).shape(), node->ints()[0])[1]);
    }
  }
  return work;
}

// An array may be copied as well, and the host's kernels may take any time.
std::int64_t fuel_per_trip(const Lowered& body, double work) {
  constexpr double kShare = 1.0 / 16;
  for (const Node* node : body.nodes) {
    work += kShare * static_cast<double>(method_of(*node) == Method::kHost
                                             ? kWorkBetweenChecks
                                             : std::abs(node->shape().element_count()));
  }
  return static_cast<std::int64_t>(std::min<double>(work, kWorkBetweenChecks));
}

/// One value of a loop's state: in registers, or in memory that alternates with a second buffer
/// unless the step changes it in place.
class State {
 public:
  State(Tensors& tensors, Tensor initial, const Tensors::Layout& layout)
      : tensors_(tensors), b_(tensors.b), type_(initial.type) {
    if (tensors.is_small(type_.shape)) {
      small_.emplace(tensors, type_, layout).set(initial);
      return;
    }
    buffers_ = {initial.is_owned ? tensors.memory_of(initial) : tensors.allocate(type_),
                tensors.allocate(type_)};
    if (!initial.is_owned) tensors.copy(initial, buffers_[0]);
    for (const Memory& buffer : buffers_) addresses_.push_back(b_.variable(buffer.address));
  }

  /// At the start of a trip.
  Tensor begin() {
    now_ = buffers_;
    for (std::size_t i = 0; i < now_.size(); ++i) now_[i].address = b_.get(addresses_[i]);
    return is_in_memory() ? in(now_[0]) : current();
  }
  [[nodiscard]] bool is_in_memory() const { return !small_; }
  [[nodiscard]] const Memory& place(bool is_in_place) const { return now_[is_in_place ? 0 : 1]; }

  void end(Tensor next) {
    if (small_) return small_->set(next);
    if (next.memory && next.memory->address == now_[0].address) return;
    if (!next.memory || next.memory->address != now_[1].address) tensors_.copy(next, now_[1]);
    b_.set(addresses_[0], now_[1].address);
    b_.set(addresses_[1], now_[0].address);
    b_.tie(buffers_[0], buffers_[1]);
    alternates_ = true;
  }

  /// Before the loop, after `end`, or after the loop.
  Tensor current() {
    if (small_) return small_->get();
    Memory memory = buffers_[0];
    if (alternates_) memory.address = b_.get(addresses_[0]);
    return in(memory);
  }

 private:
  Tensor in(const Memory& memory) {
    return {.type = type_, .depth = b_.depth(), .memory = b_.written(memory), .is_owned = true};
  }

  Tensors& tensors_;
  Builder& b_;
  Type type_;
  std::optional<SmallVariable> small_;
  std::vector<Register> addresses_;
  std::vector<Memory> buffers_;
  std::vector<Memory> now_;
  bool alternates_ = false;
};

/// The stacked outputs of a loop with a condition, which double in length when they are full.
class GrowingStacks {
 public:
  GrowingStacks(Tensors& tensors, std::vector<Type> entries)
      : tensors_(tensors),
        b_(tensors.b),
        entries_(std::move(entries)),
        capacity_(b_.variable(b_.integer(0))) {
    for (std::size_t i = 0; i < entries_.size(); ++i)
      addresses_.push_back(b_.variable(b_.integer(0)));
  }

  /// Where they start, with room for that trip.
  std::vector<Memory> with_room(Id trip) {
    constexpr std::int64_t kFirstCapacity = 32;
    b_.seldom(b_.scalar(kEqual, {trip, b_.get(capacity_)}, DType::kBool), [&] {
      Tensor filled = tensors_.scalar(trip);
      const auto grow = [stacks = stacks_, entries = entries_](
                            Host&, std::span<const Array> operands, std::span<Array> results) {
        const std::int64_t count = operands[0].values<std::int64_t>()[0];
        for (std::size_t i = 0; i < results.size(); ++i) {
          Array larger = Array::uninitialized(
              with_leading_axis(2 * count + kFirstCapacity, dims_of(entries[i].shape)),
              entries[i].dtype);
          std::memcpy(larger.mutable_data(), results[i].data(), count * bytes_of(entries[i]));
          results[i] = std::move(larger);
        }
        *stacks = results;
      };
      std::vector<Tensor> grown = tensors_.call_host(std::array{&filled}, entries_, grow);
      for (std::size_t i = 0; i < grown.size(); ++i)
        b_.set(addresses_[i], tensors_.memory_of(grown[i]).address);
      b_.set(capacity_, b_.plus(b_.times(trip, 2), b_.integer(kFirstCapacity)));
    });
    return transformed(addresses_,
                       [&](const Register& address) { return b_.foreign(b_.get(address)); });
  }

  std::vector<Tensor> finish(Tensor& trips, std::span<const Type> types) {
    const auto trim = [stacks = stacks_, entries = entries_](Host&, std::span<const Array> operands,
                                                             std::span<Array> results) {
      const std::int64_t count = operands[0].values<std::int64_t>()[0];
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Shape shape = with_leading_axis(count, dims_of(entries[i].shape));
        const auto whole = std::make_shared<const Array>(
            count == 0 ? Array::zeros(shape, entries[i].dtype) : std::exchange((*stacks)[i], {}));
        results[i] = Array::share(whole->data(), whole->dtype(), shape, whole);
      }
    };
    return tensors_.call_host(std::array{&trips}, types, trim);
  }

 private:
  Tensors& tensors_;
  Builder& b_;
  std::vector<Type> entries_;
  Register capacity_;
  std::vector<Register> addresses_;
  /// The results of the request that grows them.
  std::shared_ptr<std::span<Array>> stacks_ = std::make_shared<std::span<Array>>();
};

class LoopWriter {
 public:
  LoopWriter(Compilation& compilation, const Node& node, Operands operands)
      : compilation_(compilation),
        tensors_(compilation.tensors),
        b_(compilation.b),
        node_(node),
        parts_(*node.attributes),
        length_(std::move(operands[0])),
        arguments_(operands.begin() + 1, operands.end()) {}

  bool lower(const std::map<std::size_t, std::int64_t>& sizes) {
    std::vector<KnownFeed> known;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Shape shape =
          (is_sequence(i) ? entry_type(arguments_[i].type) : arguments_[i].type).shape;
      if (i < parts_.first_constant() && shape.element_count() <= 0) return false;
      known.push_back({shape});
      if (sizes.contains(1 + i)) known.back().value = sizes.at(1 + i);
    }
    step_ = lower_body(compilation_, parts_.step, known);
    if (parts_.condition != nullptr)
      condition_ = lower_body(compilation_, *parts_.condition, known);
    if (step_ == nullptr || (parts_.condition != nullptr && condition_ == nullptr)) return false;
    for (std::size_t i = 0; i < parts_.step.results.size(); ++i) {
      const Type& type = *step_->outputs[i]->type;
      if (type.shape.element_count() <= 0 ||
          (i < parts_.state_count && type.shape != known[i].shape))
        return false;
      if (i >= parts_.state_count) entries_.push_back(type);
    }
    const double work =
        work_per_trip(*step_) + (condition_ != nullptr ? work_per_trip(*condition_) : 0);
    if (work > kMostWorkPerTrip) throw Unsuited();
    fuel_ = fuel_per_trip(*step_, work);
    return true;
  }

  std::vector<Tensor> write(std::span<const Type> types) {
    const std::span<const Type> stack_types = types.subspan(parts_.state_count, entries_.size());
    const Id length = tensors_.value_of(length_);
    check_lengths(length);
    const Packing packing(*step_, tensors_);
    for (const Tensor& initial : std::span(arguments_).first(parts_.state_count))
      states_.emplace_back(tensors_, initial, packing.layout_of(initial.type.shape));
    if (condition_ == nullptr) {
      make_stacks(stack_types);
    } else if (!entries_.empty()) {
      growing_.emplace(tensors_, entries_);
    }

    const Register trips = b_.variable(b_.integer(0));
    const auto all_trips = [&] {
      b_.loop([&] {
        const Id trip = b_.get(trips);
        write_trip(trip, parts_.is_reverse
                             ? b_.scalar(kSubtract, {b_.plus(length, b_.integer(-1)), trip})
                             : trip);
        b_.set(trips, b_.plus(trip, b_.integer(1)));
        return goes_on(b_.get(trips), length, "condition");
      });
    };
    // Inside this branch, what is the same on all trips can come first even if it may fail.
    const bool always_runs = condition_ == nullptr && b_.bits_of({length}).value_or(0) > 0;
    always_runs ? all_trips() : b_.branch(goes_on(b_.integer(0), length, ""), all_trips);

    std::vector<Tensor> results;
    results.reserve(types.size());
    for (State& state : states_) results.push_back(state.current());
    Tensor count = tensors_.scalar(b_.get(trips));
    if (growing_) stacks_ = growing_->finish(count, stack_types);
    for (Tensor& stack : stacks_) stack.memory = b_.written(tensors_.memory_of(stack));
    append(results, stacks_);
    results.push_back(count);
    return results;
  }

 private:
  [[nodiscard]] bool is_sequence(std::size_t i) const {
    return i >= parts_.state_count && i < parts_.first_constant();
  }

  void check_lengths(Id length) {
    const Node& node = node_;
    if (b_.bits_of({length}).value_or(-1) < 0) {
      tensors_.fail_if(b_.scalar(kLess, {length, b_.integer(0)}, DType::kBool), length,
                       [&node](std::int64_t size) {
                         throw RunError(fmt::format("{}: a size is {}", describe(node), size));
                       });
    }
    for (Tensor& sequence :
         std::span(arguments_).subspan(parts_.state_count, parts_.sequence_count)) {
      if (sequence.type.shape.is_static() && b_.bits_of({length}) == sequence.type.shape[0])
        continue;
      const auto check = [&node](Host&, std::span<const Array> operands, auto) {
        const std::int64_t count = operands[1].values<std::int64_t>()[0];
        if (operands[0].shape()[0] == count) return;
        throw ShapeError(fmt::format(
            "{}: each sequence must have {} entries, one per step, but one has the shape {}",
            describe(node), count, to_string(operands[0].shape())));
      };
      tensors_.call_host(std::array{&sequence, &length_}, {}, check);
    }
  }

  void make_stacks(std::span<const Type> types) {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (types[i].shape.is_static()) {
        stacks_.push_back(
            {.type = types[i], .memory = tensors_.allocate(types[i]), .is_owned = true});
        continue;
      }
      const auto allocate = [entry = entries_[i]](Host&, std::span<const Array> operands,
                                                  std::span<Array> results) {
        results[0] = Array();
        results[0] = Array::uninitialized(
            with_leading_axis(operands[0].values<std::int64_t>()[0], dims_of(entry.shape)),
            entry.dtype);
      };
      append(stacks_, tensors_.call_host(std::array{&length_}, types.subspan(i, 1), allocate));
    }
  }

  // The arguments of a body that may not write to them.
  std::vector<Tensor> arguments_with(const std::function<Tensor(State&)>& value_of) {
    std::vector<Tensor> arguments = arguments_;
    for (Tensor& argument : arguments) argument.is_owned = false;
    for (std::size_t i = 0; i < states_.size(); ++i) arguments[i] = value_of(states_[i]);
    return arguments;
  }

  Id goes_on(Id trips, Id length, std::string_view title) {
    const Id has_trips_left = b_.scalar(kLess, {trips, length}, DType::kBool);
    if (condition_ == nullptr) return has_trips_left;
    const Outline::Section section(compilation_.outline, title);
    const std::vector<Tensor> arguments = arguments_with([](State& state) {
      Tensor value = state.current();
      value.is_owned = false;
      return value;
    });
    Tensor holds = BodyWriter(compilation_, *condition_, arguments).write()[0];
    return b_.scalar(kAnd, {has_trips_left, tensors_.value_of(holds)});
  }

  Memory entry_in(Memory stack, const Type& entry, Id position) {
    stack.address = b_.plus(stack.address, b_.times(position, bytes_of(entry)));
    return stack;
  }

  void write_trip(Id trip, Id position) {
    const Outline::Section section(compilation_.outline, "each trip");
    check_for_stop();
    std::vector<Tensor> arguments = arguments_with(&State::begin);
    for (std::size_t i = parts_.state_count; i < parts_.first_constant(); ++i) {
      const Type entry = entry_type(arguments_[i].type);
      arguments[i] = {.type = entry,
                      .depth = b_.depth(),
                      .memory = entry_in(tensors_.memory_of(arguments_[i]), entry, position)};
    }
    std::vector<Memory> places = growing_ ? growing_->with_room(trip) : std::vector<Memory>();
    for (Tensor& stack : stacks_) places.push_back(tensors_.memory_of(stack));

    BodyWriter body(compilation_, *step_, arguments);
    for (std::size_t i = 0; i < states_.size(); ++i) {
      if (states_[i].is_in_memory())
        body.suggest_place(i, states_[i].place(body.may_overwrite(i, static_cast<int>(i))));
    }
    for (std::size_t i = 0; i < places.size(); ++i) {
      places[i] = entry_in(places[i], entries_[i], position);
      body.suggest_place(states_.size() + i, places[i]);
    }
    std::vector<Tensor> results = body.write();
    for (std::size_t i = 0; i < places.size(); ++i) {
      Tensor& entry = results[states_.size() + i];
      if (!entry.memory || entry.memory->address != places[i].address)
        tensors_.copy(entry, places[i]);
    }
    for (std::size_t i = 0; i < states_.size(); ++i) states_[i].end(results[i]);
  }

  void check_for_stop() {
    const Id left = b_.plus(b_.get(compilation_.fuel), b_.integer(-fuel_));
    b_.set(compilation_.fuel, left);
    b_.seldom(b_.scalar(kLess, {left, b_.integer(0)}, DType::kBool), [&] {
      tensors_.call_host({}, {}, [](Host& host, auto, auto) {
        host.evaluation->runtime.check_cancelled();
        throw_if_asked_to_stop();
      });
      b_.set(compilation_.fuel, b_.integer(kWorkBetweenChecks));
    });
  }

  Compilation& compilation_;
  Tensors& tensors_;
  Builder& b_;
  const Node& node_;
  LoopParts parts_;
  Tensor length_;
  std::vector<Tensor> arguments_;
  const Lowered* step_ = nullptr;
  const Lowered* condition_ = nullptr;
  std::vector<Type> entries_;
  std::int64_t fuel_ = 0;
  std::deque<State> states_;
  std::vector<Tensor> stacks_;
  std::optional<GrowingStacks> growing_;
};

}  // namespace

std::optional<std::vector<Tensor>> write_loop(Compilation& compilation, const Node& loop,
                                              Operands operands, std::span<const Type> results,
                                              const std::map<std::size_t, std::int64_t>& sizes) {
  LoopWriter writer(compilation, loop, std::move(operands));
  if (!writer.lower(sizes)) return {};
  return writer.write(results);
}

}  // namespace stitch::detail::routine
