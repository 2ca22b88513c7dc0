#include <stitch/gradients/sparse.h>

#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"

using namespace stitch;
using namespace stitch::c;

namespace {

Triangles triangles_from(int triangles) {
  return chosen(triangles, "triangles", {Triangles::kBoth, Triangles::kLower, Triangles::kUpper});
}

Value shape_node(Graph& graph, const Shape& shape) {
  return graph.constant(Array::copy({shape[0], shape[1]}), kNowhere);
}

// C gets a fixed pattern as constants, so that it has one way to read both kinds, and nothing to
// free.
template <class Derive>
stitch_status add_sparse(const char* call, stitch_graph* graph, const stitch_value* parameters,
                         std::size_t count, stitch_sparse* matrix, Derive derive) {
  return making(call, matrix, [&] {
    ValueTable& table = *required(graph, "the graph").table;
    SparseValue made =
        derive(table, ValueList(table.at(parameters, count, "the list of parameters"), kNowhere));
    if (made.has_fixed_pattern()) {
      made.computed = {table.graph.constant(Array::copy(made.rows), kNowhere),
                       table.graph.constant(Array::copy(made.columns), kNowhere),
                       shape_node(table.graph, made.shape)};
    }
    return stitch_sparse{.rows = table.add(made.computed.rows),
                         .columns = table.add(made.computed.columns),
                         .values = table.add(made.values),
                         .row_count = made.shape[0],
                         .column_count = made.shape[1],
                         .shape = table.add(made.computed.shape)};
  });
}

}  // namespace

stitch_status stitch_sparse_jacobian(stitch_graph* graph, stitch_value output,
                                     const stitch_value* parameters, size_t count,
                                     stitch_sparse* matrix) {
  return add_sparse(__func__, graph, parameters, count, matrix,
                    [&](const ValueTable& table, const ValueList& nodes) {
                      return sparse_jacobian({table.at(output), kNowhere}, nodes);
                    });
}

stitch_status stitch_sparse_hessian(stitch_graph* graph, stitch_value cost,
                                    const stitch_value* parameters, size_t count, int triangles,
                                    stitch_sparse* matrix) {
  const auto derive = [&](const ValueTable& table, const ValueList& nodes) {
    return sparse_hessian({table.at(cost), kNowhere}, nodes, triangles_from(triangles));
  };
  return add_sparse(__func__, graph, parameters, count, matrix, derive);
}

stitch_status stitch_sparse_gauss_newton(stitch_graph* graph, const stitch_value* outputs,
                                         const stitch_value* weights, size_t output_count,
                                         const stitch_value* parameters, size_t count,
                                         int triangles, stitch_sparse* matrix) {
  const auto derive = [&](const ValueTable& table, const ValueList& nodes) {
    const std::size_t weight_count = weights != nullptr ? output_count : 0;
    return sparse_gauss_newton({table.at(outputs, output_count, "the list of outputs"), kNowhere},
                               nodes, table.at(weights, weight_count, "the list of weights"),
                               triangles_from(triangles));
  };
  return add_sparse(__func__, graph, parameters, count, matrix, derive);
}

stitch_status stitch_sparse_matmul(stitch_graph* graph, const stitch_sparse* matrix,
                                   stitch_value vector, stitch_value* value) {
  return making(__func__, value, [&] {
    ValueTable& table = *required(graph, "the graph").table;
    const stitch_sparse& given = required(matrix, "the matrix");
    const Shape shape = {given.row_count, given.column_count};
    if (!shape.is_static() && given.shape == 0) {
      throw ArgumentError("a matrix with a dynamic count needs its `shape`, an int64 vector of 2");
    }
    const Value sizes = shape.is_static() ? shape_node(table.graph, shape) : table.at(given.shape);
    const SparseValue sparse{.shape = shape,
                             .values = table.at(given.values),
                             .computed = {table.at(given.rows), table.at(given.columns), sizes}};
    return table.add(matmul(sparse, {table.at(vector), kNowhere}));
  });
}
