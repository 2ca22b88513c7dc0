#include <algorithm>
#include <map>
#include <numeric>

#include "executor/src/routine/builder.h"

// From the statements as they were made to a Routine: what is dead goes, and buffers get their
// places.

namespace stitch::detail::routine {
namespace {

constexpr std::int64_t kLineBytes = 64;

struct Span {
  std::size_t first = ~std::size_t{0};
  std::size_t last = 0;
};

bool has_effect(Statement::Code code) {
  return code == Statement::Code::kStore || code > Statement::Code::kPinned;
}

}  // namespace

std::vector<Id> Builder::live_statements() const {
  const std::vector<Id>& all = open_[0].statements;
  std::vector<std::vector<Id>> sets(variable_count_);
  std::vector<bool> is_live(entries_.size());
  std::vector<Id> pending;
  for (const Id id : all) {
    const auto& [made, depth, block, buffer] = entries_[id];
    if (made.code == Statement::Code::kSet) sets[made.numbers[0]].push_back(id);
    const bool keeps_buffer = made.code == Statement::Code::kPinned && buffer != Memory::kForeign;
    if (has_effect(made.code) || keeps_buffer) pending.push_back(id);
  }
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    if (is_live[id]) continue;
    is_live[id] = true;
    const Statement& made = entries_[id].made;
    pending.insert(pending.end(), made.operands.begin(), made.operands.end());
    if (made.code == Statement::Code::kGet)
      std::ranges::copy(std::exchange(sets[made.numbers[0]], {}), std::back_inserter(pending));
  }
  std::vector<Id> live;
  std::ranges::copy_if(all, std::back_inserter(live), [&](Id id) { return is_live[id]; });
  return live;
}

int Builder::tied_root(int buffer) const {
  while (buffers_[buffer].tied_to != buffer) buffer = buffers_[buffer].tied_to;
  return buffer;
}

// A buffer lives from its first use to its last, and all through a loop that holds only one of
// them.
std::size_t Builder::place_buffers(std::span<const Id> order) {
  std::vector<Span> uses(buffers_.size());
  std::vector<Span> loops;
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Entry& entry = entries_[order[i]];
    if (entry.made.code == Statement::Code::kStartLoop) starts.push_back(i);
    if (entry.made.code == Statement::Code::kRepeatIf) {
      loops.push_back({starts.back(), i});
      starts.pop_back();
    }
    if (entry.buffer == Memory::kForeign) continue;
    Span& span = uses[tied_root(entry.buffer)];
    span = {std::min(span.first, i), i};
  }
  for (Span& span : uses) {
    const auto holds = [](const Span& loop, std::size_t i) {
      return loop.first < i && i < loop.last;
    };
    for (const Span& loop : loops) {
      if (holds(loop, span.first) != holds(loop, span.last))
        span = {std::min(span.first, loop.first), std::max(span.last, loop.last)};
    }
  }

  std::vector<int> numbers(buffers_.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::stable_sort(numbers, {}, [&](int number) { return uses[tied_root(number)].first; });
  // By their offsets: the end of each buffer that is in use, and its last statement.
  std::map<std::int64_t, std::pair<std::int64_t, std::size_t>> taken;
  std::int64_t total = 0;
  for (const int number : numbers) {
    const Span& span = uses[tied_root(number)];
    if (span.first > span.last) continue;
    std::erase_if(taken, [&](const auto& other) { return other.second.second < span.first; });
    // An odd number of lines keeps buffers from competing for the same cache sets.
    const std::int64_t bytes =
        ((buffers_[number].bytes + kLineBytes - 1) / kLineBytes | 1) * kLineBytes;
    std::int64_t offset = 0;
    for (const auto& [start, other] : taken) {
      if (start - offset >= bytes) break;
      offset = other.first;
    }
    taken[offset] = {offset + bytes, span.last};
    entries_[buffers_[number].address].made.numbers[0] = offset;
    total = std::max(total, offset + bytes);
  }
  return total;
}

Routine Builder::finish() && {
  const std::vector<Id> order = live_statements();
  Routine routine{.scratch_bytes = place_buffers(order)};
  std::vector<Id> new_ids(entries_.size());
  for (const Id id : order) {
    new_ids[id] = routine.statements.size();
    for (Id& operand : routine.statements.emplace_back(std::move(entries_[id].made)).operands)
      operand = new_ids[operand];
  }
  return routine;
}

}  // namespace stitch::detail::routine
