#include "nn/src/train/examples.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace stitch::nn::detail {
namespace {

template <class Change>
Examples with_each_array(Examples examples, const Change& change) {
  for (Array& array : examples.inputs) array = change(array);
  for (Array& array : examples.targets) array = change(array);
  examples.weights = change(*examples.weights);
  return examples;
}

std::size_t row_bytes(const Array& array) { return array.byte_count() / array.shape()[0]; }

const std::byte* row_of(const Array& array, std::int64_t row) {
  return static_cast<const std::byte*>(array.data()) + row * row_bytes(array);
}

Examples rows_of(const Examples& examples, const std::vector<std::int64_t>& rows) {
  return with_each_array(examples, [&](const Array& array) {
    Array chosen = Array::uninitialized(with_rows(array, std::ssize(rows)), array.dtype());
    auto* into = static_cast<std::byte*>(chosen.mutable_data());
    for (const std::int64_t row : rows)
      into = std::copy_n(row_of(array, row), row_bytes(array), into);
    return chosen;
  });
}

std::vector<std::int64_t> weighted_rows(const Examples& examples) {
  const std::span<const double> weights = examples.weights->values<double>();
  const std::size_t width = weights.size() / count_of(examples);
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < count_of(examples); ++row) {
    const auto is_weighted = [](double weight) { return weight != 0; };
    if (std::ranges::any_of(weights.subspan(row * width, width), is_weighted)) rows.push_back(row);
  }
  return rows;
}

Array as_float64(const Array& array) {
  if (array.dtype() == DType::kFloat64) return array;
  Array wide = Array::uninitialized(array.shape());
  const auto into = wide.mutable_values<double>().begin();
  if (array.dtype() == DType::kFloat32) std::ranges::copy(array.values<float>(), into);
  if (array.dtype() == DType::kInt64) std::ranges::copy(array.values<std::int64_t>(), into);
  if (array.dtype() == DType::kBool) std::ranges::copy(array.values<bool>(), into);
  return wide;
}

// The standard fixes this generator's numbers, though not those of its distributions or shuffle.
std::mt19937_64 generator(std::uint64_t seed, std::uint64_t index) {
  std::seed_seq words = {seed, seed >> 32U, index, index >> 32U};
  return std::mt19937_64(words);
}

}  // namespace

Shape with_rows(const Array& array, std::int64_t count, bool has_dynamic_length) {
  std::vector<std::int64_t> sizes = {count};
  for (int axis = 1; axis < array.shape().rank(); ++axis) {
    sizes.push_back(axis == 1 && has_dynamic_length ? kDynamic : array.shape()[axis]);
  }
  return Shape(sizes);
}

bool is_finite(const Array& array) {
  const auto finite = [](auto value) { return std::isfinite(value); };
  if (array.dtype() == DType::kFloat32) return std::ranges::all_of(array.values<float>(), finite);
  return array.dtype() != DType::kFloat64 || std::ranges::all_of(array.values<double>(), finite);
}

Examples checked(Examples examples, std::string_view what) {
  if (examples.inputs.empty()) throw Error(fmt::format("train: {}: there are no inputs", what));
  const Shape first = examples.inputs[0].shape();
  const auto check = [&](const Array& array, std::string_view kind) {
    if (array.is_on_device()) {
      throw Error(fmt::format("train: {}: {} are on a GPU; give the host's memory", what, kind));
    }
    if (array.shape().is_scalar() || array.size() == 0) {
      throw ShapeError(fmt::format("train: {}: {} have shape {}; give at least one example", what,
                                   kind, to_string(array.shape())));
    }
    if (array.shape()[0] == first[0]) return;
    throw ShapeError(
        fmt::format("train: {}: the first input has {} examples, but {} have shape {}; the first "
                    "axes must be equal",
                    what, first[0], kind, to_string(array.shape())));
  };
  for (const Array& array : examples.inputs) check(array, "inputs");
  for (const Array& array : examples.targets) check(array, "targets");
  if (!examples.weights) examples.weights = Array::copy(std::vector<double>(first[0], 1));
  check(*examples.weights, "the weights");
  examples.weights = as_float64(*examples.weights);
  if (is_finite(*examples.weights)) return examples;
  throw Error(fmt::format("train: {}: a weight is infinite or NaN; give 0 to leave one out", what));
}

Examples checked_set(const Examples& examples, std::string_view what) {
  Examples set = checked(examples, what);
  if (std::ranges::any_of(set.weights->values<double>(), [](double w) { return w != 0; }))
    return set;
  throw Error(fmt::format("train: {}: all weights are 0, so their loss has no mean", what));
}

std::int64_t count_of(const Examples& examples) { return examples.inputs[0].shape()[0]; }

std::vector<Array> arrays_of(const Examples& examples) {
  std::vector<Array> arrays = examples.inputs;
  arrays.insert(arrays.end(), examples.targets.begin(), examples.targets.end());
  arrays.push_back(*examples.weights);
  return arrays;
}

Examples part_of(const Examples& examples, std::int64_t first, std::int64_t end) {
  if (first == 0 && end >= count_of(examples)) return examples;
  const std::int64_t count = std::min(end, count_of(examples)) - first;
  return with_each_array(examples, [&](const Array& array) {
    return Array::view(row_of(array, first), array.dtype(), with_rows(array, count));
  });
}

Examples copy_of(Examples examples) {
  return with_each_array(std::move(examples), [](const Array& array) { return array.owned(); });
}

Examples without_weightless(const Examples& examples, std::int64_t least) {
  std::vector<std::int64_t> rows = weighted_rows(examples);
  const std::int64_t count = std::ssize(rows);
  if (count == 0 || count == count_of(examples)) return examples;
  rows.resize(std::max(count, std::min(least, count_of(examples))), rows[0]);
  Examples kept = rows_of(examples, rows);
  const std::span<double> weights = kept.weights->mutable_values<double>();
  std::ranges::fill(weights.subspan(weights.size() / rows.size() * count), 0);
  return kept;
}

// Checkpoints hold this text, so neither the hash nor the wording may change.
std::string fingerprint_of(const Examples& examples) {
  std::uint64_t hash = 0;
  for (const Array& array : arrays_of(examples)) {
    hash = XXH3_64bits_withSeed(array.data(), array.byte_count(), hash);
  }
  return fmt::format("{} with the hash {:016x}", count_of(examples), hash);
}

Batches::Batches(const TrainInputs& inputs, const TrainOptions& options) : seed_(options.seed) {
  if (const auto* function = std::get_if<BatchFunction>(&inputs.train)) {
    if (!*function) throw Error("train: the function for batches is empty; give one");
    function_ = *function;
    return;
  }
  all_ = checked_set(std::get<Examples>(inputs.train), "the training examples");
  size_ = std::min(options.batch_size, count_of(all_));
}

Examples Batches::at(std::int64_t step) {
  if (function_) {
    return checked(function_(step, generator(seed_, step)()),
                   fmt::format("the batch of step {}", step));
  }
  std::vector<std::int64_t> rows(size_);
  for (std::int64_t i = 0; i < size_; ++i) rows[i] = example_at(step * size_ + i);
  return rows_of(all_, rows);
}

std::optional<std::int64_t> Batches::fixed_size() const {
  if (function_ || std::ssize(weighted_rows(all_)) < count_of(all_)) return std::nullopt;
  return size_;
}

std::string Batches::fingerprint() { return fingerprint_of(function_ ? at(0) : all_); }

// Epochs follow each other without a gap, so a batch may hold the end of one and the next's start.
std::int64_t Batches::example_at(std::int64_t position) {
  const std::int64_t count = count_of(all_);
  if (position / count != epoch_) {
    epoch_ = position / count;
    order_.resize(count);
    std::iota(order_.begin(), order_.end(), 0);
    std::mt19937_64 random = generator(seed_, epoch_);
    for (std::uint64_t i = count; i > 1; --i) std::swap(order_[i - 1], order_[random() % i]);
  }
  return order_[position % count];
}

}  // namespace stitch::nn::detail
