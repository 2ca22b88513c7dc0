#pragma once

#include <stitch/nn/train.h>

#include <string>
#include <vector>

namespace stitch::nn::detail {

/// `examples` with float64 weights. Throws Error, naming them as `what`, unless they are as their
/// type says and there is at least one.
Examples checked(Examples examples, std::string_view what);
/// The same for a whole data set, in which some weight must not be 0.
Examples checked_set(const Examples& examples, std::string_view what);

// These take checked examples.
std::int64_t count_of(const Examples& examples);
/// The inputs, the targets and the weights.
std::vector<Array> arrays_of(const Examples& examples);
/// Views of the examples from `first` to before `end`.
Examples part_of(const Examples& examples, std::int64_t first, std::int64_t end);
Examples copy_of(Examples examples);
/// Without the examples whose weights are all 0, which BatchNorm would count. If fewer than `least`
/// remain, the first is repeated with no weight. If none does, they are returned as they are.
Examples without_weightless(const Examples& examples, std::int64_t least);
/// Their number and a hash of their content.
std::string fingerprint_of(const Examples& examples);

/// The shape of `count` examples like those of `array`.
Shape with_rows(const Array& array, std::int64_t count, bool has_dynamic_length = false);
bool is_finite(const Array& array);

/// The training examples of each step. They depend on the seed and the step alone.
class Batches {
 public:
  Batches(const TrainInputs& inputs, const TrainOptions& options);

  /// Checked, and valid until the next call.
  Examples at(std::int64_t step);

  /// Nothing if batches come from a function, or lose their weightless examples.
  [[nodiscard]] std::optional<std::int64_t> fixed_size() const;
  /// Of all the examples, or else of the first batch.
  std::string fingerprint();

 private:
  std::int64_t example_at(std::int64_t position);

  std::uint64_t seed_;
  BatchFunction function_;
  Examples all_;
  std::int64_t size_ = 0;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;  // Of epoch_.
};

}  // namespace stitch::nn::detail
