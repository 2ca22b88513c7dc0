#include "executor/src/routine/builder.h"

#include <algorithm>

#include "ops/src/primitives.h"

namespace stitch::detail::routine {
namespace {

using Kind = Statement::Code;

// Bounds the time to find out that a body is too large. Most statements never reach the compiler.
constexpr std::size_t kMostStatementsMade = 400'000;

bool are_equal(const Lanes& lanes) {
  return std::ranges::count(lanes, lanes[0]) == std::ssize(lanes);
}

}  // namespace

std::size_t Builder::StatementHash::operator()(const Statement& statement) const {
  std::size_t hash = std::hash<const Primitive*>()(statement.op) + statement.lanes;
  for (const Id operand : statement.operands) hash = hash_combine(hash, operand);
  for (const std::int64_t number : statement.numbers) hash = hash_combine(hash, number);
  return hash;
}

Builder::Builder(int width) : width_(width), open_{{block_count_++, true}} {}

Id Builder::append(Statement statement, int depth, int buffer) {
  if (entries_.size() == kMostStatementsMade) throw Unsuited();
  entries_.push_back({std::move(statement), depth, open_[depth].serial, buffer});
  return open_[depth].statements.emplace_back(entries_.size() - 1);
}

bool Builder::is_visible(Id value) const {
  const Entry& entry = entries_[value];
  return entry.depth <= depth() && open_[entry.depth].serial == entry.block;
}

Id Builder::pure(Statement statement, int least, int buffer) {
  const auto [found, is_new] = known_.try_emplace(statement);
  if (!is_new && is_visible(found->second)) return found->second;
  for (const Id operand : statement.operands) least = std::max(least, entries_[operand].depth);
  return found->second = append(std::move(statement), least, buffer);
}

Id Builder::constant(DType dtype, std::int64_t bits) {
  return pure({.code = Kind::kLiteral, .dtype = dtype, .numbers = {bits}});
}

std::optional<std::int64_t> Builder::bits_of(const Lane& lane) const {
  const Statement& made = entries_[lane.value].made;
  return made.code == Kind::kLiteral ? std::optional(made.numbers[lane.index]) : std::nullopt;
}

Lanes Builder::lanes_of(Id value) const {
  Lanes lanes;
  for (int i = 0; i < entries_[value].made.lanes; ++i) lanes.push_back({value, i});
  return lanes;
}

Id Builder::pack(const Lanes& lanes) {
  if (lanes == lanes_of(lanes[0].value)) return lanes[0].value;
  Statement packed{Kind::kPack, dtype_of(lanes[0]), static_cast<int>(lanes.size())};
  // The constant lanes come from one vector.
  Statement constants{Kind::kLiteral, packed.dtype, packed.lanes};
  for (const Lane& lane : lanes) constants.numbers.push_back(bits_of(lane).value_or(0));
  const auto is_constant = [&](const Lane& lane) { return bits_of(lane).has_value(); };
  if (std::ranges::all_of(lanes, is_constant)) return pure(constants);
  for (int i = 0; i < packed.lanes; ++i) {
    packed.operands.push_back(is_constant(lanes[i]) ? pure(constants) : lanes[i].value);
    packed.numbers.push_back(is_constant(lanes[i]) ? i : lanes[i].index);
  }
  return pure(std::move(packed));
}

Lanes Builder::apply(const Primitive& op, DType dtype, std::span<const Lanes> operands) {
  const auto is_known = [&](const Lane& lane) { return bits_of(lane).has_value(); };
  const auto is_zero = [&](const Lane& lane) { return bits_of(lane) == 0; };
  if (&op == &kAdd && std::ranges::all_of(operands[0], is_zero)) return operands[1];
  if ((&op == &kAdd || &op == &kSubtract) && std::ranges::all_of(operands[1], is_zero))
    return operands[0];
  if (&op == &kSelect && std::ranges::all_of(operands[0], is_known)) {
    Lanes chosen;
    for (std::size_t i = 0; i < operands[0].size(); ++i)
      chosen.push_back(operands[is_zero(operands[0][i]) ? 2 : 1][i]);
    return chosen;
  }
  const bool is_uniform = std::ranges::all_of(operands, are_equal);
  Statement made{Kind::kApply, dtype, is_uniform ? 1 : static_cast<int>(operands[0].size())};
  made.op = &op;
  for (const Lanes& operand : operands)
    made.operands.push_back(pack(is_uniform ? Lanes{operand[0]} : operand));
  const Id value = pure(std::move(made), is_costly(op) ? least_depth() : 0);
  return is_uniform ? Lanes(operands[0].size(), Lane{value}) : lanes_of(value);
}

Lanes Builder::apply(const Primitive& op, std::initializer_list<Lanes> operands,
                     std::optional<DType> dtype) {
  return apply(op, dtype.value_or(dtype_of(operands.end()[-1][0])), operands);
}

Id Builder::scalar(const Primitive& op, std::initializer_list<Id> operands,
                   std::optional<DType> dtype) {
  std::vector<Lanes> lanes;
  for (const Id operand : operands) lanes.push_back({{operand}});
  return pack(apply(op, dtype.value_or(dtype_of(lanes.back()[0])), lanes));
}

Id Builder::plus(Id a, Id b) {
  const auto first = bits_of({a});
  const auto second = bits_of({b});
  return first && second ? integer(*first + *second) : scalar(kAdd, {a, b});
}

Id Builder::times(Id a, std::int64_t factor) {
  if (const auto known = bits_of({a})) return integer(*known * factor);
  return factor == 1 ? a : scalar(kMultiply, {a, integer(factor)});
}

Id Builder::pinned(Id value) {
  const Statement& made = entries_[value].made;
  return append({Kind::kPinned, made.dtype, made.lanes, {value}});
}

Memory Builder::allocate(std::int64_t bytes) {
  const auto number = static_cast<int>(buffers_.size());
  const Id address = append({.code = Kind::kScratch, .numbers = {0}}, 0);
  buffers_.push_back({bytes, address, number});
  return {address, address, number};
}

Memory Builder::words(std::int64_t count) {
  return foreign(pure({.code = Kind::kScratch, .numbers = {-count * 8}}));
}

Memory Builder::written(Memory memory) {
  memory.version = append({.code = Kind::kPinned});
  return memory;
}

void Builder::keep(const Memory& memory) {
  append({.code = Kind::kPinned}, depth(), memory.buffer);
}

void Builder::tie(const Memory& a, const Memory& b) {
  if (a.buffer != Memory::kForeign && b.buffer != Memory::kForeign)
    buffers_[tied_root(a.buffer)].tied_to = tied_root(b.buffer);
}

Id Builder::load(const Memory& memory, Id index, std::int64_t offset, DType dtype, int lanes) {
  return pure({Kind::kLoad, dtype, lanes, {memory.address, index, memory.version}, {offset}}, 0,
              memory.buffer);
}

void Builder::store(const Memory& memory, Id index, std::int64_t offset, Id value) {
  const Statement& stored = entries_[value].made;
  append({Kind::kStore, stored.dtype, stored.lanes, {memory.address, index, value}, {offset}},
         depth(), memory.buffer);
}

Register Builder::variable(Id initial) {
  const Register made = variable(entries_[initial].made.dtype, entries_[initial].made.lanes);
  set(made, initial);
  return made;
}

Id Builder::get(const Register& variable) {
  return append({Kind::kGet, variable.dtype, variable.lanes, {}, {variable.number}});
}

void Builder::set(const Register& variable, Id value) {
  append({Kind::kSet, variable.dtype, variable.lanes, {value}, {variable.number}});
}

std::vector<Id> Builder::block(bool is_branch, const std::function<void()>& make) {
  struct Closer {
    std::vector<Block>& open;
    ~Closer() { open.pop_back(); }
  };
  open_.push_back({block_count_++, is_branch});
  const Closer closer{open_};
  make();
  return std::move(open_.back().statements);
}

void Builder::splice(Statement start, std::span<const Id> statements) {
  append(std::move(start));
  std::ranges::copy(statements, std::back_inserter(open_.back().statements));
}

void Builder::loop(const std::function<Id()>& body) {
  const std::vector<Id> statements =
      block(false, [&] { append({.code = Kind::kRepeatIf, .operands = {body()}}); });
  splice({.code = Kind::kStartLoop}, statements);
}

void Builder::branch(Statement start, const std::function<void()>& if_true,
                     const std::function<void()>& if_false) {
  const std::vector<Id> first = block(true, if_true);
  const std::vector<Id> second = block(true, if_false);
  splice(std::move(start), first);
  splice({.code = Kind::kElse}, second);
  append({.code = Kind::kEndIf});
}

void Builder::branch(Id condition, const std::function<void()>& if_true,
                     const std::function<void()>& if_false) {
  branch({.code = Kind::kIf, .operands = {condition}}, if_true, if_false);
}

void Builder::seldom(Id condition, const std::function<void()>& if_true) {
  branch({.code = Kind::kIf, .operands = {condition}, .numbers = {1}}, if_true, [] {});
}

void Builder::call_host(std::int64_t request) {
  append({.code = Kind::kCallHost, .numbers = {request}});
}

int Builder::least_depth() const {
  int least = depth();
  while (!open_[least].is_branch) --least;
  return least;
}

void Builder::at_depth(int depth, const std::function<void()>& make) {
  struct Reopener {
    std::vector<Block>& open;
    std::vector<Block> inner;
    ~Reopener() { std::ranges::move(inner, std::back_inserter(open)); }
  } reopener{open_};
  std::move(open_.begin() + depth + 1, open_.end(), std::back_inserter(reopener.inner));
  open_.resize(depth + 1);
  make();
}

}  // namespace stitch::detail::routine
