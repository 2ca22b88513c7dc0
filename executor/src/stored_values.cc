#include "executor/src/stored_values.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cmath>

#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

bool can_hold(DType dtype, double number) {
  if (dtype == DType::kBool) return number == 0 || number == 1;
  return dtype != DType::kInt64 || (std::abs(number) <= 0x1p53 && std::trunc(number) == number);
}

// Memory that an array owns never changes while another array shares it.
bool is_same_memory(const Array& a, const Array& b) {
  return !a.is_view() && !b.is_view() && a.data() == b.data() && a.dtype() == b.dtype() &&
         a.shape() == b.shape();
}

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

const Array* fitted(std::string_view call, const Node& node, const Array& value, Array& converted) {
  if (!compatible(node.shape(), value.shape())) {
    throw ShapeError(fmt::format("{}: {} cannot take an array of shape {}; give it the shape {}",
                                 call, describe(node), to_string(value.shape()),
                                 to_string(node.shape())));
  }
  if (value.dtype() == node.dtype()) return &value;
  const support::StandardFloatMode float_mode;
  const bool is_plain_number =
      value.dtype() == DType::kFloat64 && value.shape().is_scalar() && !value.is_on_device();
  if (!is_plain_number || !can_hold(node.dtype(), value.item())) {
    throw TypeError(fmt::format("{}: {} cannot take {} values; give it the type {}", call,
                                describe(node), to_string(value.dtype()), to_string(node.dtype())));
  }
  converted = dispatch(node.dtype(), [&]<class T>(T) { return Array::scalar(T(value.item())); });
  return &converted;
}

StoredValues::Entry& StoredValues::entry(const Node& node) {
  Entry& found = entries_[&node];
  if (!found.has_value && node.is(kVariable)) store(found, node.attributes->array);
  return found;
}

void StoredValues::store(Entry& entry, const Array& value) {
  if (!entry.mirror.empty() && is_same_memory(entry.value, value)) return;
  entry.mirror.clear();
  entry.value = value;
  entry.version = context_.new_version();
  entry.has_value = true;
}

void StoredValues::commit(std::span<const Lowered::Assignment> assignments,
                          std::span<const Array> results) {
  context_.finish_queued_work();
  std::vector<std::vector<std::int64_t>> positions;
  for (const Lowered::Assignment& assignment : assignments) {
    const Array& value = results[assignment.output];
    if (assignment.is_of_rows) {
      positions.push_back(checked_rows(*assignment.variable,
                                       context_.on_host(results[assignment.output + 1]), value));
      make_writable(entry(*assignment.variable), context_);
    } else {
      Array unused;
      fitted("assign", *assignment.variable, value, unused);
    }
  }
  auto next_positions = positions.begin();
  for (const Lowered::Assignment& assignment : assignments) {
    Entry& target = entry(*assignment.variable);
    const Array& value = results[assignment.output];
    if (assignment.is_of_rows) {
      write_rows(target, *next_positions++, value, context_);
    } else if (results[assignment.output + 1].values<bool>()[0]) {
      store(target, value);
    }
  }
}

}  // namespace stitch::detail
