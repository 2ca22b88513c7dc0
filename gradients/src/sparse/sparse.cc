#include <stitch/gradients/sparse.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/searching.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "gradients/src/arguments.h"
#include "gradients/src/ranks.h"
#include "gradients/src/sparse/assembly.h"
#include "gradients/src/sparse/hessian.h"
#include "gradients/src/sparse/jacobian.h"
#include "gradients/src/vectorize.h"
#include "graph/src/rebuilding.h"
#include "graph/src/reject.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace detail {
namespace {

void require_one_rank(std::string_view call, std::span<const Value> outputs,
                      std::span<const Value> parameters) {
  if (ranks_between(call, outputs, parameters).size() == 1) return;
  reject<GraphError>(
      "{}: the derivative passes an all_reduce, and each rank may have another pattern; take the "
      "matrix of each rank's own part, or a dense one",
      call);
}

/// From the terms of a matrix to its pattern and values.
class SparseBuilder {
 public:
  SparseBuilder(std::string_view call, MatrixTerms& matrix, std::span<const Value> parameters,
                const Value& like)
      : call_(call), matrix_(matrix), parameters_(parameters), zero_(zero_like(literal(like, 0))) {}

  /// `make_map` gives products with the matrix, in case its terms do not give the values.
  Entries symmetric(Triangles triangles, const std::function<LinearMap()>& make_map) {
    const Extent& n = matrix_.places().parameter_count();
    if (!matrix_.has_pattern()) {
      const Value wanted = folder_.folded(in_triangles(all_keys(n, n), triangles));
      return {wanted, at_keys(transpose(probe_columns(make_map(), parameters_)), wanted)};
    }
    Elimination elimination(matrix_, zero_.dtype());
    const std::vector<Term> terms = elimination.symmetric_terms(false);
    Assembly assembly(elimination, matrix_.places(), zero_, &folder_);
    if (const auto scalars = assembly.scalar_entries(terms);
        scalars && (matrix_.has_values() || scalars->empty())) {
      return from_scalars(*scalars, triangles);
    }
    const JacobianEntries jacobian = assembly.jacobian_for(terms, true);
    const std::vector<Entries> middle = assembly.entries(terms);
    const Value wanted = folder_.folded(gram_pattern(middle, jacobian, triangles));
    if (matrix_.has_values()) return {wanted, sparse_gram(middle, jacobian, wanted)};
    const Value pattern = triangles == Triangles::kBoth
                              ? wanted
                              : folder_.folded(gram_pattern(middle, jacobian, Triangles::kBoth));
    return {wanted, probe_entries(make_map(), parameters_, pattern, wanted, true)};
  }

  Entries jacobian(const Value& output) {
    const Extent rows = total_size({&output, 1});
    Value pattern;
    if (matrix_.has_pattern()) {
      Elimination elimination(matrix_, zero_.dtype());
      const std::vector<Term> terms = elimination.row_terms(matrix_.terms());
      if (terms.empty()) return from_scalars({}, Triangles::kUpper);
      Assembly assembly(elimination, matrix_.places(), zero_, &folder_);
      const JacobianEntries inner = assembly.jacobian_for(terms, false);
      const std::vector<Entries> left = assembly.entries(terms);
      pattern = folder_.folded(product_pattern(left, inner));
      if (matrix_.has_values()) return {pattern, sparse_product(left, inner, pattern)};
    } else {
      pattern = folder_.folded(all_keys(rows, matrix_.places().parameter_count()));
    }
    const Value flat = flatten(output);
    // Forward mode takes at least as many products as a row has entries, and reverse mode no more
    // than there are rows.
    if (rows.computed.empty() && rows.fixed * rows.fixed < pattern.shape()[0])
      return {pattern, at_keys(cheapest_jacobian(flat, parameters_), pattern)};
    const LinearMap map = [&](std::span<const Masked> direction) {
      return or_zero(push_forward_masked({&flat, 1}, parameters_, direction)[0].value, flat);
    };
    return {pattern, probe_entries(map, parameters_, pattern, pattern, false)};
  }

  [[nodiscard]] Value guarded(const Value& values) const { return folder_.guarded(call_, values); }

 private:
  [[nodiscard]] Value all_keys(const Extent& rows, const Extent& columns) const {
    const Graph graph = zero_.graph();
    return flatten(expand_dims(arange(graph, rows), 1) * key_of(1, 0) + arange(graph, columns));
  }

  static Value in_triangles(const Value& keys, Triangles triangles) {
    if (triangles == Triangles::kBoth) return keys;
    const auto [rows, columns] = split_keys(keys);
    return compress(triangles == Triangles::kLower ? rows >= columns : rows <= columns, keys);
  }

  Value at_keys(const Value& matrix, const Value& keys) {
    const auto [rows, columns] = split_keys(keys);
    return gather(flatten(matrix), folder_.folded(rows * size(matrix, 1) + columns));
  }

  [[nodiscard]] Entries from_scalars(const std::map<std::int64_t, Value>& upper,
                                     Triangles triangles) const {
    std::map<std::int64_t, Value> wanted;
    for (const auto& [key, value] : upper) {
      if (triangles != Triangles::kLower) wanted[key] = value;
      if (triangles != Triangles::kUpper) wanted[key_of(column_of(key), row_of(key))] = value;
    }
    const Values values = transformed(wanted, [](const auto& entry) { return entry.second; });
    const std::vector<std::int64_t> keys =
        transformed(wanted, [](const auto& entry) { return entry.first; });
    return {zero_.graph().constant(Array::copy(keys)),
            values.empty() ? broadcast_to(zero_, {0}) : stack(values)};
  }

  std::string_view call_;
  MatrixTerms& matrix_;
  std::span<const Value> parameters_;
  Value zero_;
  ConstantFolder folder_;
};

SparseValue published_matrix(const Entries& entries, const Extent& rows, const Extent& columns) {
  SparseValue result{.shape = {rows.fixed, columns.fixed},
                     .values = published(entries.values, entries.values)};
  const Node& keys = node_of(entries.keys);
  if (keys.is(kConstant) && result.shape.is_static()) {
    result.rows = transformed(keys.attributes->array.values<std::int64_t>(), row_of);
    result.columns = transformed(keys.attributes->array.values<std::int64_t>(), column_of);
    return result;
  }
  const auto [row_nodes, column_nodes] = split_keys(entries.keys);
  result.computed = {
      row_nodes, column_nodes,
      stack({extent_value(entries.keys, rows), extent_value(entries.keys, columns)})};
  return result;
}

// The outputs with each cached value replaced by what it caches. Nothing if there is none.
std::optional<Values> without_pins(std::span<const Value> outputs,
                                   std::span<const Value> parameters) {
  const Activity activity(nodes_of(outputs), nodes_of(parameters));
  if (std::ranges::none_of(activity.nodes(), [](const Node* node) { return is_pin(*node); }))
    return std::nullopt;
  Substitution copies;
  for (const Node* node : activity.nodes()) {
    if (is_pin(*node)) {
      copies[*node] = copies.of(node->input(0));
    } else if (copies.affects(*node)) {
      copies[*node] = apply_op(*node->op, copies.operands(*node), node->attributes);
    }
  }
  return transformed(outputs, [&](const Value& output) { return copies.of(node_of(output)); });
}

/// One kind of matrix.
struct Recipe {
  std::string_view call;
  bool is_square;
  std::function<void(MatrixTerms&)> find_terms;
  std::function<Entries(SparseBuilder&)> assemble;
};

Entries entries_of(const Recipe& recipe, std::span<const Value> outputs,
                   std::span<const Value> parameters) {
  const InternalNodes internal;
  const auto assembled = [&](MatrixTerms& matrix) {
    SparseBuilder builder(recipe.call, matrix, parameters,
                          recipe.is_square ? parameters[0] : outputs[0]);
    const Entries entries = recipe.assemble(builder);
    return Entries{entries.keys, builder.guarded(entries.values)};
  };
  MatrixTerms matrix(outputs, parameters, false);
  recipe.find_terms(matrix);
  // A cached value has the pattern of what it caches, unless that follows data, which may have
  // changed since.
  const bool needs_probing = matrix.has_pattern() && !matrix.has_values();
  if (const auto bare = needs_probing ? without_pins(outputs, parameters) : std::nullopt) {
    MatrixTerms uncached(*bare, parameters, false);
    recipe.find_terms(uncached);
    uncached.keep_only_pattern();
    if (Entries entries = assembled(uncached); node_of(entries.keys).is(kConstant)) return entries;
  }
  return assembled(matrix);
}

SparseValue sparse_matrix(const Recipe& recipe, std::span<const Value> outputs,
                          std::span<const Value> parameters) {
  require_flat_list(recipe.call, parameters);
  require_one_rank(recipe.call, outputs, parameters);
  return published_matrix(entries_of(recipe, outputs, parameters),
                          total_size(recipe.is_square ? parameters : outputs),
                          total_size(parameters));
}

LinearMap gauss_newton_map(const Values& outputs, const Values& parameters, const Values& weights) {
  return [=](std::span<const Masked> direction) {
    std::vector<Masked> changes = push_forward_masked(outputs, parameters, direction);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      auto& [change, is_live] = changes[i];
      if (change.empty()) continue;
      change = is_live.empty() ? change * weights[i] : select(is_live, change * weights[i], 0);
    }
    return flatten_all(
        or_zeros(values_of(pull_back_masked(outputs, parameters, changes)), parameters));
  };
}

}  // namespace
}  // namespace detail

using namespace detail;

SparseValue sparse_hessian(const Operand& cost, const ValueList& parameters, Triangles triangles) {
  const CallSite site(cost);
  const Values& inputs = parameters.values();
  const Value& value = require_cost("sparse_hessian", cost, inputs);
  const auto assemble = [&](SparseBuilder& builder) {
    return builder.symmetric(triangles, [&] { return hessian_map(value, inputs); });
  };
  const auto find = [](MatrixTerms& matrix) { matrix.find_hessian(false, true); };
  return sparse_matrix({"sparse_hessian", true, find, assemble}, {&value, 1}, inputs);
}

SparseValue sparse_jacobian(const Operand& output, const ValueList& parameters) {
  const CallSite site(output);
  const Value& value = require_value("sparse_jacobian", output);
  require_differentiable("sparse_jacobian", joined(Values{value}, parameters.values()), value);
  const auto assemble = [&](SparseBuilder& builder) { return builder.jacobian(value); };
  return sparse_matrix({"sparse_jacobian", false, &MatrixTerms::find_jacobian, assemble},
                       {&value, 1}, parameters.values());
}

SparseValue sparse_gauss_newton(const ValueList& outputs, const ValueList& parameters,
                                const std::vector<Value>& weights, Triangles triangles) {
  const CallSite site(outputs);
  constexpr std::string_view kCall = "sparse_gauss_newton";
  const Values& rows = outputs.values();
  if (rows.empty()) reject<ShapeError>("{}: give at least one output", kCall);
  if (!weights.empty() && weights.size() != rows.size()) {
    reject<ShapeError>("{}: got {} weights for {} outputs; give one for each, or none", kCall,
                       weights.size(), rows.size());
  }
  require_differentiable(kCall, joined(rows, parameters.values(), weights), rows[0]);
  Values factors = weights;
  for (std::size_t i = 0; i < factors.size(); ++i)
    factors[i] = cast(broadcast_to(factors[i], extents(rows[i])), rows[i].dtype());
  const auto assemble = [&](SparseBuilder& builder) {
    return builder.symmetric(triangles,
                             [&] { return gauss_newton_map(rows, parameters.values(), factors); });
  };
  const auto find = [&](MatrixTerms& matrix) { matrix.find_gauss_newton(factors); };
  return sparse_matrix({kCall, true, find, assemble}, rows, parameters.values());
}

}  // namespace stitch
