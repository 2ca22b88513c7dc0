#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "executor/src/plan/rewrite.h"
#include "graph/src/lists.h"
#include "graph/src/node_store.h"
#include "graph/src/traversal.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/sparse/analysis.h"

namespace stitch::detail {
namespace {

// Whether it puts the last axis of its operand before the one that precedes it.
bool transposes_matrices(const Node& node) {
  if (!node.is(kRearrange)) return false;
  const std::span<const std::int64_t> last = node.ints().last(2);
  return last[1] != kNewAxis && last[0] > last[1];
}

// matmul(transpose(a), b) reads a as it is stored. Not bit-exact: BLAS may add in another order.
Value absorb_transpose(const Value& product) {
  std::vector<Value> operands = inputs_of(node_of(product));
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!transposes_matrices(node_of(operands[i]))) continue;
    operands[i] = matrix_transpose(operands[i]);
    if (transposes_matrices(node_of(operands[i]))) return {};
    std::vector<std::int64_t> flags = node_of(product).attributes->ints;
    flags[i] = flags[i] == 0 ? 1 : 0;
    return apply_op(kMatmul, operands, with_ints(std::move(flags)));
  }
  return {};
}

// An outer product is element-wise, and so fuses with what it is added to.
Value multiply_outer(const Value& product) {
  const Node& node = node_of(product);
  const auto factor = [&](std::size_t i) {
    return node.ints()[i] != 0 ? matrix_transpose(input_of(product, i)) : input_of(product, i);
  };
  const bool is_outer = matrix_dims(node.input(0).shape(), node.ints()[0])[1] == 1 &&
                        matrix_dims(node.input(1).shape(), node.ints()[1])[0] == 1;
  return is_outer ? factor(0) * factor(1) : Value();
}

// Once derivatives are taken, these are spelled in ops that machine code inlines.
Value vanishing_with_first(const Value& value, const Value& elsewhere) {
  return select(input_of(value, 0) == 0 && !isnan(input_of(value, 1)), 0, elsewhere);
}

Value expand_xlogy(const Value& value) {
  return vanishing_with_first(value, input_of(value, 0) * log(input_of(value, 1)));
}

Value expand_xdivy(const Value& value) {
  return vanishing_with_first(value, input_of(value, 0) / input_of(value, 1));
}

// What the two halves of a sparse op share. It belongs to one plan, which runs on one thread at a
// time.
struct KeptAnalysis final : Extension {
  explicit KeptAnalysis(const Node& sparse_op) : whole(sparse_op) {}

  const Node& whole;
  mutable std::unique_ptr<sparse::Analysis> analysis;
  mutable std::int64_t version = 0;
};

const KeptAnalysis& kept_analysis(const Application& op) {
  const auto* kept = dynamic_cast<const KeptAnalysis*>(op.attributes().extension.get());
  if (kept == nullptr) op.fail("only a session makes this op");
  return *kept;
}

const KeptAnalysis& kept_analysis(const Evaluation& op) {
  return static_cast<const KeptAnalysis&>(*op.node.attributes->extension);
}

// Operands: the keys. The result changes whenever it has run again.
const Primitive kAnalyseKeys({
    .name = "analyse_keys",
    .infer =
        [](const Application& op) {
          kept_analysis(op);
          return Type{DType::kInt64, {}};
        },
    .evaluate =
        [](const Evaluation& op) {
          const KeptAnalysis& kept = kept_analysis(op);
          kept.analysis.reset();
          kept.analysis = sparse::analyse({kept.whole, op.inputs, op.runtime});
          return Array::scalar(++kept.version);
        },
});

// Operands: the values, and the result of kAnalyseKeys.
const Primitive kRunAnalysed({
    .name = "run_analysed",
    .infer = [](const Application& op) { return *kept_analysis(op).whole.type; },
    .evaluate =
        [](const Evaluation& op) {
          const KeptAnalysis& kept = kept_analysis(op);
          return kept.analysis->evaluate(
              {kept.whole, op.inputs.first(op.inputs.size() - 1), op.runtime});
        },
});

// A plan skips a step whose inputs are unchanged and never drops a scalar, so the keys are analysed
// once, and need not stay in memory. A step that has failed runs again before its users do.
Value analyse_once(const Value& value) {
  const Node& node = node_of(value);
  const Values operands = inputs_of(node);
  const std::size_t count = sparse::value_count(node);
  const AttributesPtr shared = with({.extension = std::make_shared<KeptAnalysis>(node)});
  Values values = part_of(operands, 0, count);
  values.push_back(apply_op(kAnalyseKeys, part_of(operands, count), shared));
  Value result = apply_op(kRunAnalysed, values, shared);
  node.store->add_name(node_of(result), std::string(node.op->name));  // For printed plans.
  return result;
}

// Beyond this, putting the entries back in order would take more memory than the plan.
constexpr std::size_t kMostColumnsSorted = 256;

// The real and the imaginary part of an amplitude have the same derivatives, but for their order
// and signs. With sorted columns and no signs, their Gram products are one.
Value sort_columns(const Value& gram) {
  const GramOperands given(node_of(gram));
  const auto is_vector = [](const Columns& part) { return part.value.shape().rank() == 1; };
  if (given.left.size() > kMostColumnsSorted || !given.right.empty() ||
      !std::ranges::all_of(given.left, is_vector))
    return {};
  std::vector<const Node*> columns;
  std::vector<double> signs;
  for (const Columns& part : given.left) {
    const Node& node = node_of(part.value);
    columns.push_back(node.is(kNegate) ? node.inputs[0] : &node);
    signs.push_back(node.is(kNegate) ? -1 : 1);
  }
  std::vector<const Node*> sorted = columns;
  sort_by_id(sorted);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  if (sorted == columns && std::ranges::min(signs) > 0) return {};
  const auto parts = transformed(sorted, [](const Node* one) { return Columns{value_of(*one)}; });
  std::vector<std::int64_t> places;
  std::vector<double> factors;
  const auto place_of = [&](const Node* one) {
    return std::ranges::lower_bound(sorted, one->id, {}, &Node::id) - sorted.begin();
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      places.push_back(place_of(columns[i]) * std::ssize(sorted) + place_of(columns[j]));
      factors.push_back(signs[i] * signs[j]);
    }
  }
  Graph graph = gram.graph();
  return gather(flatten(weighted_gram(given.weights, parts)),
                graph.constant(Array::copy(places, gram.shape()))) *
         graph.constant(Array::copy(factors, gram.shape()));
}

}  // namespace

std::span<const Rewrite> op_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"outer-product", &kMatmul, multiply_outer},
      Rewrite{"transposed-factor", &kMatmul, absorb_transpose},
      Rewrite{"sorted-columns", &kGram, sort_columns},
      Rewrite{"xlogy", &kXlogy, expand_xlogy},
      Rewrite{"xdivy", &kXdivy, expand_xdivy},
      Rewrite{"analyse-once", &kSparseMatmul, analyse_once},
      Rewrite{"analyse-once", &sparse::kSparseReach, analyse_once},
      Rewrite{"analyse-once", &sparse::kSampledProduct, analyse_once},
      Rewrite{"analyse-once", &sparse::kSparseProduct, analyse_once},
      Rewrite{"analyse-once", &sparse::kSparseGram, analyse_once},
      Rewrite{"analyse-once", &sparse::kDenseGram, analyse_once},
      Rewrite{"analyse-once", &sparse::kGramDiagonal, analyse_once},
  };
  return kRules;
}

}  // namespace stitch::detail
