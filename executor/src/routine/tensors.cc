#include "executor/src/routine/tensors.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <bit>

#include "graph/src/lists.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail::routine {
namespace {

// In registers. More would be spilled anyway, and take long to compile.
constexpr std::int64_t kMostSmallPacks = 8;
// A row of up to this many registers has no loop of its own.
constexpr std::int64_t kMostUnrolledPacks = 4;

// How many of the offsets, from `first` on, follow each other.
int run_length(const PerLane<std::int64_t>& offsets, int first) {
  int length = 1;
  while (first + length < std::ssize(offsets) && offsets[first + length] == offsets[first] + length)
    ++length;
  return length;
}

// The furthest that the counters move a position.
std::int64_t travel_of(const Position& position, const Shape& shape) {
  const Strides strides = row_major_strides(shape);
  std::int64_t distance = 0;
  for (std::size_t i = 0; i < position.axes.size(); ++i)
    distance += (position.axes[i].on_last_trip(0) - position.axes[i].at[0]) * strides[i];
  return distance;
}

}  // namespace

bool Tensors::is_small(const Shape& shape) const {
  const std::int64_t count = shape.element_count();
  return count != kDynamic && count <= kMostSmallPacks * b.width() &&
         (count <= b.width() || !table_sizes.contains(count));
}

Tensors::Layout Tensors::layout_of(const Shape& shape) const {
  Layout layout{leading_tile(dims_of(shape), b.width())};
  layout.pack = layout.tile;
  if (is_small(shape)) {
    layout.tile = copy_dims(shape);
  } else if (dims_of(shape).back() <= kMostUnrolledPacks * b.width()) {
    layout.tile.back() = dims_of(shape).back();
  }
  return layout;
}

Tensor Tensors::scalar(Id value) const { return {{b.dtype_of({value})}, b.depth(), {{value}}}; }

Memory Tensors::allocate(const Type& type) { return b.allocate(bytes_of(type)); }

Lanes Tensors::read(Tensor& tensor, const Position& position) {
  if (!position.is_static() || (tensor.elements.empty() && !tensor.constant))
    return read(memory_of(tensor), tensor.type, position);
  Lanes lanes;
  for (const std::int64_t offset : position.offsets(tensor.type.shape)) {
    if (!tensor.constant) {
      lanes.push_back(tensor.elements[offset]);
      continue;
    }
    const std::size_t bytes = size_of(tensor.type.dtype);
    std::int64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(tensor.constant->data()) + offset * bytes,
                bytes);
    lanes.push_back({b.constant(tensor.type.dtype, bits)});
  }
  return lanes;
}

Id Tensors::index_of(const Shape& shape, const Position& position, std::optional<Id> shift) {
  const Strides strides = row_major_strides(shape);
  Id index = shift.value_or(b.integer(0));
  for (std::size_t i = 0; i < position.axes.size(); ++i) {
    const Coordinate& axis = position.axes[i];
    if (axis.counter != nullptr)
      index = b.plus(index, b.times(axis.counter->value, axis.scale * strides[i]));
  }
  return index;
}

// Lanes that are no one run are picked from as few loads as can hold them.
Lanes Tensors::read(const Memory& memory, const Type& type, const Position& position,
                    std::optional<Id> shift) {
  const Id index = index_of(type.shape, position, shift);
  const PerLane<std::int64_t> offsets = position.offsets(type.shape);
  if (run_length(offsets, 0) == position.lanes)
    return b.lanes_of(b.load(memory, index, offsets[0], type.dtype, position.lanes));

  const std::int64_t room = type.shape.element_count() - travel_of(position, type.shape);
  PerLane<std::int64_t> rising = offsets;
  std::ranges::sort(rising);
  Lanes lanes(offsets.size());
  for (auto next = rising.begin(); next != rising.end();) {
    const std::int64_t first = *next;
    next = std::lower_bound(next, rising.end(), first + b.width());
    std::int64_t count = *std::prev(next) - first + 1;
    // A whole register is one instruction, and a part of one may be several.
    const auto whole = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
    if (!shift && first + whole <= room) count = whole;
    const Id window = b.load(memory, index, first, type.dtype, static_cast<int>(count));
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      if (offsets[i] >= first && offsets[i] < first + count)
        lanes[i] = {window, static_cast<int>(offsets[i] - first)};
    }
  }
  return lanes;
}

void Tensors::write(const Memory& memory, const Shape& shape, const Position& position,
                    const Lanes& lanes, std::optional<Id> shift) {
  const Id index = index_of(shape, position, shift);
  const PerLane<std::int64_t> offsets = position.offsets(shape);
  for (int first = 0, count = 0; first < position.lanes; first += count) {
    count = run_length(offsets, first);
    b.store(memory, index, offsets[first],
            b.pack({lanes.begin() + first, lanes.begin() + first + count}));
  }
}

const Memory& Tensors::memory_of(Tensor& tensor) {
  if (tensor.memory) return *tensor.memory;
  Memory memory{};
  b.at_depth(tensor.depth, [&] {
    if (tensor.constant) {
      const auto give = [array = *tensor.constant](Host&, auto, std::span<Array> results) {
        results[0] = array;
      };
      memory = memory_of(call_host({}, {&tensor.type, 1}, give)[0]);
    } else {
      memory = allocate(tensor.type);
      if (!tensor.elements.empty()) copy(tensor, memory);
      memory = b.written(memory);
    }
  });
  return tensor.memory.emplace(memory);
}

void Tensors::copy(Tensor& tensor, const Memory& to) {
  Tensor flat = tensor;
  if (tensor.elements.empty()) flat.type.shape = {tensor.type.shape.element_count()};
  Layout layout = layout_of(flat.type.shape);
  if (!is_small(flat.type.shape)) layout.tile.back() = kMostUnrolledPacks * b.width();
  if (!tensor.elements.empty()) layout.tile = copy_dims(flat.type.shape);
  make(flat.type, layout, to, [&](std::span<const Position> packs) {
    return transformed(packs, [&](const Position& pack) { return read(flat, pack); });
  });
}

std::vector<Tensor> Tensors::make(std::span<const Type> types, const Layout& layout,
                                  std::vector<std::optional<Memory>> places,
                                  const Compute& compute) {
  const Shape& shape = types[0].shape;
  const bool is_in_registers = is_small(shape) && std::ranges::equal(layout.tile, dims_of(shape));
  std::vector<Tensor> made;
  for (std::size_t i = 0; i < types.size(); ++i) {
    Tensor& tensor = made.emplace_back(Tensor{types[i], b.depth()});
    if (is_in_registers) tensor.elements.resize(shape.element_count());
    tensor.is_owned = !places[i] && !is_in_registers;
    tensor.memory = tensor.is_owned ? allocate(types[i]) : places[i];
  }
  tiles.walk(dims_of(shape), layout.tile, [&](const Tile& tile) {
    const std::vector<Position> packs = packs_of(tile, layout.pack);
    const std::vector<Lanes> computed = compute(packs);
    for (std::size_t i = 0; i < computed.size(); ++i) {
      Tensor& tensor = made[i / packs.size()];
      const Position& pack = packs[i % packs.size()];
      if (tensor.memory) write(*tensor.memory, shape, pack, computed[i]);
      if (!is_in_registers) continue;
      const PerLane<std::int64_t> offsets = pack.offsets(shape);
      for (int lane = 0; lane < pack.lanes; ++lane)
        tensor.elements[offsets[lane]] = computed[i][lane];
    }
  });
  for (Tensor& tensor : made) {
    if (tensor.memory) tensor.memory = b.written(*tensor.memory);
  }
  return made;
}

std::vector<Tensor> Tensors::call_host(std::span<Tensor* const> operands,
                                       std::span<const Type> results, Host::Service serve) {
  Host::Request request{.serve = std::move(serve), .results = std::vector<Array>(results.size())};
  // Making these may call the host too, so they come before any word is set.
  for (Tensor* operand : operands) {
    request.operands.push_back({operand->type, operand->held});
    if (operand->held == nullptr) memory_of(*operand);
  }
  const Memory words = b.words(request.word_count());
  const Id zero = b.integer(0);
  std::int64_t word = 0;
  for (Tensor* operand : operands)
    b.store(words, zero, word++, operand->held == nullptr ? memory_of(*operand).address : zero);
  b.call_host(host_.request_count());
  for (Tensor* operand : operands) {
    if (operand->held == nullptr) b.keep(memory_of(*operand));
  }
  const Memory answers = b.written(words);
  std::vector<Tensor> tensors;
  for (const Array& held : host_.add(std::move(request)).results) {
    const Memory memory = b.foreign(b.load(answers, zero, word++, DType::kInt64, 1));
    tensors.push_back(
        {.type = results[tensors.size()], .depth = b.depth(), .memory = memory, .held = &held});
  }
  return tensors;
}

void Tensors::fail_if(Id condition, Id detail, std::function<void(std::int64_t)> fail) {
  b.seldom(condition, [&] {
    Tensor number = scalar(detail);
    call_host(std::array{&number}, {}, [fail](Host&, std::span<const Array> operands, auto) {
      fail(operands[0].values<std::int64_t>()[0]);
    });
  });
}

Id Tensors::checked_index(Id index, const Node& table, int axis, std::string_view op) {
  const std::int64_t size = table.shape()[axis];
  if (const auto known = b.bits_of({index}); known && *known >= -size && *known < size)
    return b.integer(*known < 0 ? *known + size : *known);
  const auto [found, is_new] = checked_.try_emplace({index, size});
  if (!is_new && b.is_visible(found->second)) return found->second;

  const auto is_less = [&](Id a, Id c) { return b.scalar(kLess, {a, c}, DType::kBool); };
  const Id zero = b.integer(0);
  const Id wrapped =
      b.scalar(kSelect, {is_less(index, zero), b.plus(index, b.integer(size)), index});
  fail_if(b.scalar(kOr, {is_less(wrapped, zero), is_less(b.integer(size - 1), wrapped)}), index,
          [&table, size, op](std::int64_t bad) {
            throw RunError(fmt::format("{} {}: index {} is outside an axis of size {}", op,
                                       describe(table), bad, size));
          });
  return found->second = b.pinned(wrapped);
}

SmallVariable::SmallVariable(Tensors& tensors, Type type, Tensors::Layout layout)
    : tensors_(tensors),
      type_(std::move(type)),
      layout_(std::move(layout)),
      packs_(packs_of(whole_tile(dims_of(type_.shape)), layout_.pack)) {
  for (const Position& pack : packs_)
    registers_.push_back(tensors.b.variable(type_.dtype, pack.lanes));
}

void SmallVariable::set(Tensor& value) {
  for (std::size_t i = 0; i < packs_.size(); ++i)
    tensors_.b.set(registers_[i], tensors_.b.pack(tensors_.read(value, packs_[i])));
}

Tensor SmallVariable::get() {
  Builder& b = tensors_.b;
  return tensors_.make(type_, layout_, {}, [&](auto /*packs*/) {
    return transformed(registers_, [&](const Register& one) { return b.lanes_of(b.get(one)); });
  });
}

}  // namespace stitch::detail::routine
