#include <fmt/core.h>
#include <stitch/nn/measures.h>
#include <stitch/stitch.h>

#include "nn/src/checks.h"

namespace stitch::nn {
namespace {

std::int64_t last_size(const Value& x) { return x.shape()[x.shape().rank() - 1]; }

// A model's first output and its target.
struct Pair {
  Pair(std::string_view measure_name, const Values& outputs, const Values& targets)
      : name(measure_name) {
    if (outputs.empty() || targets.empty() || outputs[0].shape().is_scalar() ||
        targets[0].shape().is_scalar()) {
      throw ShapeError(fmt::format("{}: it needs an output and a target, with a batch axis", name));
    }
    output = outputs[0];
    target = targets[0];
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    throw ShapeError(fmt::format("{}: the output has shape {} and the target {}; give {}", name,
                                 to_string(output.shape()), to_string(target.shape()), wanted));
  }

  std::string_view name;
  Value output;
  Value target;
};

Value without_unit_axis(const Value& x) {
  return x.shape().rank() > 1 && last_size(x) == 1 ? squeeze(x, -1) : x;
}

// Gives the target the type and the shape of the output. It must not broadcast: [n, 1] against [n]
// would give [n, n].
void match_elements(Pair& pair, std::string_view wanted) {
  const int extra = pair.output.shape().rank() - pair.target.shape().rank();
  const Value output = extra > 0 ? without_unit_axis(pair.output) : pair.output;
  const Value target = extra < 0 ? without_unit_axis(pair.target) : pair.target;
  const bool has_rank = target.shape().rank() == output.shape().rank();
  if (!has_rank || !detail::sizes_agree(output.shape(), target.shape())) pair.refuse(wanted);
  pair.output = output;
  pair.target = cast(target, output.dtype());
}

// If the model gives a single logit, matches the target to it and returns true.
bool match_binary(Pair& pair) {
  if (pair.output.shape().rank() > 1 && last_size(pair.output) != 1) return false;
  match_elements(pair, "one target for each logit");
  const Value is_valid = assert_that(
      pair.target >= 0 && pair.target <= 1,
      fmt::format("{}: a target is outside [0, 1], but the model gives a single logit; give it an "
                  "output for each class",
                  pair.name));
  pair.output = without_unit_axis(pair.output);
  pair.target = without_unit_axis(after(pair.target, {is_valid}));
  return true;
}

constexpr std::string_view kClassesWanted = "a class for each row of logits, or its probabilities";

// Likewise if the target holds a probability for each class.
bool match_probabilities(Pair& pair) {
  if (pair.target.shape().rank() != pair.output.shape().rank() || last_size(pair.target) == 1) {
    return false;
  }
  match_elements(pair, kClassesWanted);
  return true;
}

Value classes_of(const Pair& pair) {
  const int rank = pair.output.shape().rank() - 1;
  Value target = pair.target.shape().rank() > rank ? without_unit_axis(pair.target) : pair.target;
  if (target.shape().rank() != rank || !detail::sizes_agree(pair.output.shape(), target.shape())) {
    pair.refuse(kClassesWanted);
  }
  const Value classes = cast(target, DType::kInt64);
  const Value is_valid = assert_that(
      classes >= 0 && classes < size(pair.output, -1) && cast(classes, target.dtype()) == target,
      fmt::format("{}: a target is no class of an output of shape {}; classes are whole numbers "
                  "from 0, also where the weight is 0",
                  pair.name, to_string(pair.output.shape())));
  return after(classes, {is_valid});
}

}  // namespace

Value cross_entropy(const Values& outputs, const Values& targets) {
  Pair pair("cross_entropy", outputs, targets);
  if (match_binary(pair)) return softplus(pair.output) - pair.target * pair.output;
  const Value logits = pair.output;
  if (match_probabilities(pair)) {
    const Value minus_log_p = logsumexp(logits, -1, KeepDims::kYes) - logits;
    return sum(select(pair.target != 0, pair.target * minus_log_p, 0), -1);
  }
  const Value is_target =
      expand_dims(classes_of(pair), -1) == arange(logits.graph(), extents(logits).back());
  return logsumexp(logits, -1) - sum(select(is_target, logits, 0), -1);
}

Value accuracy(const Values& outputs, const Values& targets) {
  Pair pair("accuracy", outputs, targets);
  const DType dtype = pair.output.dtype();
  if (match_binary(pair)) return cast((pair.output > 0) == (pair.target > 0.5), dtype);
  const Value classes = match_probabilities(pair) ? argmax(pair.target, -1) : classes_of(pair);
  return cast(argmax(pair.output, -1) == classes, dtype);
}

Value squared_error(const Values& outputs, const Values& targets) {
  Pair pair("squared_error", outputs, targets);
  match_elements(pair, "one target for each element of the output");
  return square(pair.output - pair.target);
}

}  // namespace stitch::nn
