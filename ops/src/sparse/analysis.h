#pragma once

#include <limits>
#include <memory>

#include "ops/src/sparse/entries.h"

// A sparse op has its values first, and then int64 operands: keys and sizes. Its work is split
// likewise, into an analysis of the keys and a run on the values, so that a plan can keep the
// first.
//
// Under vmap any of the values may have one more leading axis, which the result then has too.

namespace stitch::detail::sparse {

/// The derivative of `sum A_ij B_jk C_ik` in the values of one of the three matrices. For C that is
/// the product A B at the keys of C, and the other two are its transposes. Operands: the values of
/// the other two matrices, and the keys of all three, as vectors. ints: 0, 1 or 2 for A, B or C.
extern const Primitive kSampledProduct;
/// As kSparseMatmul without its values, for a vector of zeros and ones: the result is 1 at least
/// where an entry meets a 1, and otherwise 0.
extern const Primitive kSparseReach;
/// Operands: the values of all parts, their keys, the parameter count and, for the first two, the
/// pattern. ints: how many of the parts come before those of the Jacobian.
extern const Primitive kSparseProduct, kSparseGram, kDenseGram, kGramDiagonal;

/// The key of an entry that is outside its matrix.
inline constexpr std::int64_t kKeyOutside = std::numeric_limits<std::int64_t>::max();

/// The first elements of some arrays of one floating-point type.
using Parts = std::span<const void* const>;

/// What an op has worked out from its keys, and its scratch memory. It serves one run at a time.
class Analysis {
 public:
  virtual ~Analysis() = default;

  /// The op's result. The operands of `op` start with its values, and no others are read.
  Array evaluate(const Evaluation& op);

 protected:
  /// For one example of a batch. It writes all of the result.
  virtual void run(Runtime& runtime, Parts values, double* result) = 0;
  virtual void run(Runtime& runtime, Parts values, float* result) = 0;
  /// For what `value_shapes_` leaves open.
  virtual void check(const Evaluation& /*op*/) const {}

  std::vector<Shape> value_shapes_;
  Shape result_shape_;

 private:
  std::vector<const void*> values_;
};

/// Gives both forms of `run` to a class with the template `compute`.
template <class Kernel>
class AnalysisOf : public Analysis {
  friend Kernel;
  AnalysisOf() = default;

  void run(Runtime& runtime, Parts values, double* result) final {
    static_cast<Kernel&>(*this).compute(runtime, values, result);
  }
  void run(Runtime& runtime, Parts values, float* result) final {
    static_cast<Kernel&>(*this).compute(runtime, values, result);
  }
};

/// How many of the node's operands are values.
std::size_t value_count(const Node& node);
/// The operands of `keys` are those of its node that follow the values. Throws RunError if a key
/// or a size is out of range.
std::unique_ptr<Analysis> analyse(const Evaluation& keys);

// What `analyse` chooses from, and the kernels of the ops that find patterns.
std::unique_ptr<Analysis> analyse_matmul(const Evaluation& keys);
std::unique_ptr<Analysis> analyse_sampled_product(const Evaluation& keys);
std::unique_ptr<Analysis> analyse_product(const Evaluation& keys);
std::unique_ptr<Analysis> analyse_gram(const Evaluation& keys);
std::unique_ptr<Analysis> analyse_diagonal(const Evaluation& keys);
Array find_product_pattern(const Evaluation& op);
Array find_gram_pattern(const Evaluation& op);

// The rules that the ops share.
Array analyse_and_run(const Evaluation& op);
Value batch_values(const BatchContext& op);
/// Checks that the first operands are values of those shapes, and gives the type of the result.
Type infer_from_values(const Application& op, std::span<const Shape> value_shapes,
                       const Shape& result);
void require_keys(const Application& op, std::size_t operand);
/// The shape of keys that must be a vector.
const Shape& key_vector_shape(const Application& op, std::size_t operand);
/// The cotangent of `operand`, which may lack the batch axis that `term` has.
Value summed_over_batch(const Value& term, const Value& operand);

// See derivatives.cc.
Value product_jvp(const JvpContext& op);
Value gram_jvp(const JvpContext& op);

}  // namespace stitch::detail::sparse
