#include "executor/src/assignments.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "graph/src/arrays/array_access.h"

namespace stitch::detail {
namespace {

// The rows that `indices` stand for.
std::vector<std::int64_t> checked_rows(const Node& variable, const Array& indices,
                                       const Array& rows) {
  if (static_cast<std::int64_t>(indices.size()) != rows.shape()[0] ||
      !std::ranges::equal(dims_of(rows.shape()).subspan(1), dims_of(variable.shape()).subspan(1))) {
    throw ShapeError(fmt::format("assign_rows: {} cannot take rows of shape {} at {} indices",
                                 describe(variable), to_string(rows.shape()), indices.size()));
  }
  const std::int64_t size = variable.shape()[0];
  std::vector<std::int64_t> positions;
  positions.reserve(indices.size());
  for (const std::int64_t index : indices.values<std::int64_t>()) {
    if (index < -size || index >= size) {
      throw RunError(fmt::format("assign_rows: index {} is outside the {} rows of {}", index, size,
                                 describe(variable)));
    }
    positions.push_back(index < 0 ? index + size : index);
  }
  return positions;
}

// Gives the entry memory of its own, where the session computes. Its value stays the same.
void make_writable(StoredValues::Entry& entry, RunContext& context) {
  Accelerator* accelerator = context.accelerator.get();
  if (accelerator == nullptr || entry.value.size() == 0) {
    std::ignore = entry.value.mutable_data();
    return;
  }
  if (!entry.value.is_on_device())
    entry.value = entry.mirror.of(entry.value, entry.version, *accelerator);
  entry.mirror.clear();
  if (ArrayAccess::is_exclusive(entry.value)) return;
  const Array& shared = entry.value;
  entry.value =
      accelerator->owned(Array::device_view(shared.data(), shared.dtype(), shared.shape()));
}

void write_rows(StoredValues::Entry& entry, std::span<const std::int64_t> positions,
                const Array& rows, RunContext& context) {
  if (rows.size() == 0) return;
  make_writable(entry, context);
  entry.version = context.new_version();
  if (context.accelerator != nullptr)
    return context.accelerator->write_rows(entry.value, positions, rows);
  const std::size_t bytes = rows.byte_count() / positions.size();
  auto* table = static_cast<std::byte*>(entry.value.mutable_data());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    std::memcpy(table + positions[i] * bytes,
                static_cast<const std::byte*>(rows.data()) + i * bytes, bytes);
  }
}

}  // namespace

void commit(std::span<const Lowered::Assignment> assignments, std::span<const Array> results,
            StoredValues& stored, RunContext& context) {
  context.finish_queued_work();
  std::vector<std::vector<std::int64_t>> positions;
  for (const Lowered::Assignment& assignment : assignments) {
    const Array& value = results[assignment.output];
    if (assignment.is_of_rows) {
      positions.push_back(checked_rows(*assignment.variable,
                                       context.on_host(results[assignment.output + 1]), value));
      make_writable(stored.entry(*assignment.variable), context);
    } else {
      Array unused;
      fitted("assign", *assignment.variable, value, unused);
    }
  }
  auto next_positions = positions.begin();
  for (const Lowered::Assignment& assignment : assignments) {
    StoredValues::Entry& entry = stored.entry(*assignment.variable);
    const Array& value = results[assignment.output];
    if (assignment.is_of_rows) {
      write_rows(entry, *next_positions++, value, context);
    } else if (results[assignment.output + 1].values<bool>()[0]) {
      stored.store(entry, value);
    }
  }
}

}  // namespace stitch::detail
