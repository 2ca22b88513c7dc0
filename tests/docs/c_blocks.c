#include <stdio.h>
#include <stdlib.h>
#include <stitch/c.h>

#include "c-and-fortran/cached-values.inc"

// Gives x^2 + 1 and its slope at 3; then its pinned value at 3, at 4, and at 4 with a new key.
void run_c_blocks(double found[5]) {
#include "c-and-fortran/c.inc"
  found[0] = out[0];
  found[1] = out[1];

  double range[2] = {0, 1};
  stitch_value integral = y, pinned;
#include "c-and-fortran/cached-values-2.inc"
  for (int run = 0; run < 3; ++run) {
    at = run == 0 ? 3 : 4;
    range[1] = run == 2 ? 2 : 1;
    if (stitch_session_run(session, &pinned, results, 1, &feed, 1) != STITCH_OK) break;
    found[2 + run] = out[0];
  }
  stitch_session_free(session);
  stitch_graph_free(graph);
}

// Gives the number of entries in the Hessian of sum(x^3) at (1, 2, 3), and the last of them.
void run_sparse_c_block(double found[4]) {
  stitch_graph* graph;
  stitch_session* session;
  stitch_value x, cost;
  const double start[] = {1, 2, 3};
  const stitch_array initial = {.data = start, .rank = 1, .shape = {3}};
  stitch_graph_create(&graph);
  stitch_variable(graph, "x", &initial, &x);
  stitch_formula(graph, "x^3", &cost);
  stitch_op(graph, "sum", &cost, 1, NULL, 0, &cost);
  stitch_session_create(graph, NULL, &session);
#include "c-and-fortran/sparse-matrices.inc"
  found[0] = (double)count;
  found[1] = (double)((int64_t*)arrays[0].data)[count - 1];
  found[2] = (double)((int64_t*)arrays[1].data)[count - 1];
  found[3] = ((double*)arrays[2].data)[count - 1];
  for (int i = 0; i < 3; ++i) free(arrays[i].data);
  stitch_session_free(session);
  stitch_graph_free(graph);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "c-and-fortran/branches-loops-and-solvers.inc"

// Gives the root of x^2 - 9 that lies near 1.
double run_solver_c_block(void) {
  stitch_graph* graph;
  stitch_session* session;
  stitch_value a, start, root;
  double found = 0;
  stitch_buffer result = {.data = &found, .capacity = 1};
  stitch_graph_create(&graph);
  stitch_formula(graph, "9", &a);
  stitch_formula(graph, "1", &start);
#include "c-and-fortran/branches-loops-and-solvers-2.inc"
  stitch_session_create(graph, NULL, &session);
  stitch_session_run(session, &root, &result, 1, NULL, 0);
  stitch_session_free(session);
  stitch_graph_free(graph);
  return found;
}
