#ifndef STITCH_C_H
#define STITCH_C_H

// The C interface of stitch, in C99. Calls mean what their C++ namesakes mean.
//
// - A call returns STITCH_OK, or else a status that `stitch_message` explains. A failed call leaves
//   its handles usable, and sets a handle or value that it would have made to zero.
// - Handles may be freed in any order, and freeing NULL does nothing. Threads may share a graph or
//   a result; any other handle serves one thread at a time, a session together with its callables.
// - Pointers may be NULL only where it says so, or with a count of 0. Nothing that they point to is
//   read after the call, unless it says so.
// - A struct that starts with `size` may gain fields. Set `size` to its sizeof and the rest to
//   zero, which always means the default: `stitch_fit_options o = {.size = sizeof o};`. NULL stands
//   for options that are all default. Other structs never change. There may be new statuses.

#include <stddef.h>
#include <stdint.h>

#ifndef STITCH_API
#define STITCH_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

// --- Errors ---

typedef int stitch_status;
enum {
  STITCH_OK = 0,
  STITCH_ERROR = 1,           ///< None of those below.
  STITCH_ERROR_ARGUMENT = 2,  ///< A null pointer, a wrong count, an unknown op or option.
  STITCH_ERROR_BUFFER = 3,    ///< A buffer that is too short for its result.
  STITCH_ERROR_SHAPE = 4,
  STITCH_ERROR_TYPE = 5,
  STITCH_ERROR_GRAPH = 6,  ///< A value of another graph, an unknown name, no derivative.
  STITCH_ERROR_FEED = 7,   ///< A feed that is missing or given twice.
  STITCH_ERROR_RUN = 8,    ///< An index out of range, a failed assertion or key callback.
  STITCH_ERROR_FILE = 9,
  STITCH_ERROR_FORMULA = 10,
  STITCH_ERROR_MODEL = 11,
  STITCH_ERROR_DATA = 12,
  STITCH_ERROR_DEVICE = 13,
  STITCH_ERROR_MEMORY = 14,
  STITCH_ERROR_CANCELLED = 15
};

/// Why the calling thread's last failed call failed, or "". The next failure overwrites it, and a
/// very long one is cut off.
STITCH_API const char* stitch_message(void);
/// The library's version, such as "0.1.0".
STITCH_API const char* stitch_version(void);

// --- Arrays ---

/// Element types: double, float, int64_t, and bytes that are 0 or 1.
enum { STITCH_FLOAT64 = 0, STITCH_FLOAT32 = 1, STITCH_INT64 = 2, STITCH_BOOL = 3 };
enum { STITCH_CPU = 0, STITCH_CUDA = 1 };
enum { STITCH_MAX_RANK = 8, STITCH_DYNAMIC = -1 };

/// The caller's elements, in row-major order. `{.data = &x}` is one double.
typedef struct stitch_array {
  const void* data;
  int dtype;
  int rank;
  int64_t shape[STITCH_MAX_RANK];
  int device;  ///< Whose memory `data` is. Only feeds, inputs and bindings may be a GPU's.
} stitch_array;

/// The caller's memory for a result of type `dtype`, with room for `capacity` elements. The call
/// sets `rank` and `shape` to the result's, also if there is too little room.
typedef struct stitch_buffer {
  void* data;
  size_t capacity;
  int dtype;
  int device;  ///< Only a callable writes to a GPU's memory, and needs dynamic sizes to be exact.
  int rank;
  int64_t shape[STITCH_MAX_RANK];
} stitch_buffer;

// --- Graphs ---

typedef struct stitch_graph stitch_graph;
/// Stands for one node in all calls on its graph and that graph's sessions. It is never 0, and
/// needs no freeing. A node may have several.
typedef uint64_t stitch_value;

STITCH_API stitch_status stitch_graph_create(stitch_graph** graph);
STITCH_API void stitch_graph_free(stitch_graph* graph);

/// An input that runs feed or bind. A size may be STITCH_DYNAMIC.
STITCH_API stitch_status stitch_placeholder(stitch_graph* graph, const char* name, int dtype,
                                            const int64_t* shape, int rank, stitch_value* value);
/// State that each session holds, and that starts as `initial`.
STITCH_API stitch_status stitch_variable(stitch_graph* graph, const char* name,
                                         const stitch_array* initial, stitch_value* value);
/// Holds a copy of `array`.
STITCH_API stitch_status stitch_constant(stitch_graph* graph, const stitch_array* array,
                                         stitch_value* value);

/// Applies the op of that C++ name, such as "exp", "sum" or "matmul"; operators are "add", "less"
/// and so on, as in NumPy. `integers` are its other arguments, such as axes. "einsum" and
/// "assert_that" take their text after a space. docs/c-and-fortran.md lists them all.
STITCH_API stitch_status stitch_op(stitch_graph* graph, const char* op,
                                   const stitch_value* operands, size_t operand_count,
                                   const int64_t* integers, size_t integer_count,
                                   stitch_value* value);
/// As `stitch_op`, for an op with several results, such as "eigh" or "fft". A complex array is two
/// operands or results: its real and its imaginary part. `result_count` must be the op's own.
STITCH_API stitch_status stitch_op_results(stitch_graph* graph, const char* op,
                                           const stitch_value* operands, size_t operand_count,
                                           const int64_t* integers, size_t integer_count,
                                           stitch_value* made, size_t result_count);
/// An element-wise float64 expression such as "0.5 * ((x - mean) / width)^2", in which a name
/// stands for the node of that name.
STITCH_API stitch_status stitch_formula(stitch_graph* graph, const char* text, stitch_value* value);

/// Derivatives in the n elements of all `parameters`, as new nodes. Their shapes are [n], that of
/// `output` followed by n, and [n, n]. A cost is a scalar; a parameter is any floating-point node.
STITCH_API stitch_status stitch_gradient(stitch_graph* graph, stitch_value cost,
                                         const stitch_value* parameters, size_t count,
                                         stitch_value* value);
STITCH_API stitch_status stitch_jacobian(stitch_graph* graph, stitch_value output,
                                         const stitch_value* parameters, size_t count,
                                         stitch_value* value);
STITCH_API stitch_status stitch_hessian(stitch_graph* graph, stitch_value cost,
                                        const stitch_value* parameters, size_t count,
                                        stitch_value* value);

/// Names a node, for formulas, files and `stitch_graph_find`.
STITCH_API stitch_status stitch_graph_name(stitch_graph* graph, stitch_value value,
                                           const char* name);
STITCH_API stitch_status stitch_graph_find(stitch_graph* graph, const char* name,
                                           stitch_value* value);
/// Gives the `dtype`, `rank` and `shape` of a node, and no data.
STITCH_API stitch_status stitch_graph_describe(const stitch_graph* graph, stitch_value value,
                                               stitch_array* description);

// --- Branches, loops and solvers ---

/// Code that makes the nodes of a branch, a loop or an equation. The call that takes it runs it
/// once, at once. It may use any older value of the graph. Its arguments, and the values that it
/// makes, mean nothing outside the body.
typedef struct stitch_body {
  /// Sets all `results` and returns 0. Any other number fails the call that took the body; the
  /// status of a call that failed within it is passed on, with its message.
  int (*function)(void* context, stitch_graph* graph, const stitch_value* arguments,
                  size_t argument_count, stitch_value* results, size_t result_count);
  void* context;
} stitch_body;

/// The `count` results of one branch, chosen by a bool scalar. The bodies have no arguments.
STITCH_API stitch_status stitch_cond(stitch_graph* graph, stitch_value condition,
                                     const stitch_body* if_true, const stitch_body* if_false,
                                     stitch_value* results, size_t count);
/// Both bodies get the state. `condition` gives a bool scalar, and `step` the next state. `results`
/// gets the last one, and may be `initial`.
STITCH_API stitch_status stitch_while_loop(stitch_graph* graph, const stitch_body* condition,
                                           const stitch_body* step, const stitch_value* initial,
                                           size_t count, stitch_value* results);

typedef struct stitch_scan_options {
  size_t size;
  stitch_value length;  ///< An int64 scalar. It is needed only if there are no sequences.
  int reverse;
} stitch_scan_options;

/// `step` gets the state and then one entry of each sequence, and gives the next state and then its
/// outputs. `results` gets the last state and then the stacked outputs.
STITCH_API stitch_status stitch_scan(stitch_graph* graph, const stitch_body* step,
                                     const stitch_value* initial, size_t state_count,
                                     const stitch_value* sequences, size_t sequence_count,
                                     const stitch_scan_options* options, stitch_value* results,
                                     size_t result_count);
/// `body` gets one example of each batch. Its results are stacked along a new leading axis.
STITCH_API stitch_status stitch_vmap(stitch_graph* graph, const stitch_body* body,
                                     const stitch_value* batches, size_t batch_count,
                                     stitch_value* results, size_t result_count);

typedef struct stitch_root_options {
  size_t size;
  stitch_value low;  ///< With `high`, a bracket for a scalar.
  stitch_value high;
  double rtol;
  double atol;
  int64_t max_steps;
  int matrix_free;
} stitch_root_options;

/// An x with f(x) = 0. Like the next two, it has the derivatives of the exact solution in all that
/// the body uses, and a run in which it does not converge fails with STITCH_ERROR_RUN.
STITCH_API stitch_status stitch_find_root(stitch_graph* graph, const stitch_body* f,
                                          stitch_value initial, const stitch_root_options* options,
                                          stitch_value* value);

enum { STITCH_GMRES = 0, STITCH_CONJUGATE_GRADIENTS = 1 };

typedef struct stitch_linear_options {
  size_t size;
  stitch_value initial;
  double rtol;
  int64_t max_steps;
  int64_t restart;
  int method;
} stitch_linear_options;

/// The x with matvec(x) = b, for a linear body.
STITCH_API stitch_status stitch_linear_solve(stitch_graph* graph, const stitch_body* matvec,
                                             stitch_value b, const stitch_linear_options* options,
                                             stitch_value* value);

typedef struct stitch_ode_options {
  size_t size;
  double rtol;
  double atol;
  int64_t max_steps;
} stitch_ode_options;

/// The solution of dy/dt = f(y, t) at each of `times`, along a new leading axis.
STITCH_API stitch_status stitch_odeint(stitch_graph* graph, const stitch_body* f,
                                       stitch_value initial, stitch_value times,
                                       const stitch_ode_options* options, stitch_value* value);

// --- Sparse matrices ---

/// A matrix whose entry (rows[k], columns[k]) is values[k]. All three are nodes that hold vectors,
/// to be fetched like any other. The indices are int64, and start at 0.
///
/// A derivative lists each entry once, row by row, with rising columns. Its indices are constants,
/// unless they depend on a placeholder or a variable; their length is then STITCH_DYNAMIC.
typedef struct stitch_sparse {
  stitch_value rows;
  stitch_value columns;
  stitch_value values;
  int64_t row_count;  ///< Each count may be STITCH_DYNAMIC.
  int64_t column_count;
  stitch_value shape;  ///< Both counts as an int64 vector. It may be 0 if neither is dynamic.
} stitch_sparse;

/// Which entries of a symmetric matrix are listed. The diagonal is in each.
enum { STITCH_BOTH_TRIANGLES = 0, STITCH_LOWER_TRIANGLE = 1, STITCH_UPPER_TRIANGLE = 2 };

/// As `stitch_jacobian`, with a row for each element of `output`, and as `stitch_hessian`. The
/// pattern is found from the graph. It holds every entry that can be other than zero.
STITCH_API stitch_status stitch_sparse_jacobian(stitch_graph* graph, stitch_value output,
                                                const stitch_value* parameters, size_t count,
                                                stitch_sparse* matrix);
STITCH_API stitch_status stitch_sparse_hessian(stitch_graph* graph, stitch_value cost,
                                               const stitch_value* parameters, size_t count,
                                               int triangles, stitch_sparse* matrix);
/// The sum of J'WJ over `outputs`, where J is the Jacobian of one. `weights` has the diagonal of W
/// for each output, to which it broadcasts, or is NULL for ones.
STITCH_API stitch_status stitch_sparse_gauss_newton(stitch_graph* graph,
                                                    const stitch_value* outputs,
                                                    const stitch_value* weights,
                                                    size_t output_count,
                                                    const stitch_value* parameters, size_t count,
                                                    int triangles, stitch_sparse* matrix);
/// The product with a vector or a matrix. Entries may come in any order, and repeated ones add up.
STITCH_API stitch_status stitch_sparse_matmul(stitch_graph* graph, const stitch_sparse* matrix,
                                              stitch_value vector, stitch_value* value);

// --- Cached values ---

/// The content that a cached value depends on. It exists only while a callback runs.
typedef struct stitch_key stitch_key;
/// Appends a copy of `size` bytes. If it fails, so does the run.
STITCH_API stitch_status stitch_key_add(stitch_key* key, const void* bytes, size_t size);

typedef struct stitch_key_callback {
  /// Stands in messages and files, and serves as a tag. It may be NULL if the graph is not saved.
  const char* name;
  /// Fills `key` and returns 0; any other number fails the run. Each run that needs the value calls
  /// it, so sessions on several threads may call it at once.
  int (*function)(void* context, stitch_key* key);
  /// Must stay valid for as long as the graph is run.
  void* context;
} stitch_key_callback;

typedef struct stitch_cache_options {
  size_t size;
  const stitch_key_callback* key;  ///< Without one, only invalidating renews the value.
  const char* const* tags;         ///< For `stitch_session_invalidate_tag`.
  size_t tag_count;
} stitch_cache_options;

/// Pins `source` and its derivatives: each session computes them once, and keeps them until the key
/// changes or they are invalidated, even if variables change.
STITCH_API stitch_status stitch_cached(stitch_graph* graph, stitch_value source,
                                       const stitch_cache_options* options, stitch_value* value);

// --- Sessions ---

typedef struct stitch_session stitch_session;
typedef struct stitch_callable stitch_callable;

typedef struct stitch_session_options {
  size_t size;
  int threads;        ///< The most that a run uses. 0 takes those of the caller's TBB arena.
  int device;         ///< STITCH_CPU or STITCH_CUDA.
  int device_index;   ///< Which GPU.
  int find_nan;       ///< Makes a run whose result holds a NaN fail, naming the node that made it.
  void* cuda_stream;  ///< The host's cudaStream_t, after whose work runs are ordered, or NULL.
} stitch_session_options;

/// Gives any node a value for one run. What only that node needed is not run.
typedef struct stitch_feed {
  stitch_value node;
  stitch_array array;
  /// 0 overrides the node, and derivatives do not flow through it. 1 says that this is the node's
  /// own current value, and they do.
  int is_reuse;
} stitch_feed;

STITCH_API stitch_status stitch_session_create(const stitch_graph* graph,
                                               const stitch_session_options* options,
                                               stitch_session** session);
STITCH_API void stitch_session_free(stitch_session* session);

/// Gives a variable a copy of `array`, which has its type and shape.
STITCH_API stitch_status stitch_session_set(stitch_session* session, stitch_value variable,
                                            const stitch_array* array);
STITCH_API stitch_status stitch_session_get(const stitch_session* session, stitch_value variable,
                                            stitch_buffer* buffer);
/// Gives a placeholder a value for all runs that do not feed it. The elements are not copied, so
/// they must outlive those runs, and they count as unchanged until `stitch_session_touch`.
STITCH_API stitch_status stitch_session_bind(stitch_session* session, stitch_value placeholder,
                                             const stitch_array* array);
STITCH_API stitch_status stitch_session_touch(stitch_session* session, stitch_value placeholder);

/// Computes each of `fetches` into its buffer. Feeds are read in place. If one buffer is too short,
/// none is written; if that shows only from a dynamic size, the run's assignments have been made.
STITCH_API stitch_status stitch_session_run(stitch_session* session, const stitch_value* fetches,
                                            stitch_buffer* results, size_t fetch_count,
                                            const stitch_feed* feeds, size_t feed_count);
/// Makes the run in progress fail with STITCH_ERROR_CANCELLED. Any thread may call it.
STITCH_API stitch_status stitch_session_cancel(stitch_session* session);

/// Drops a result of `stitch_cached`, so that the next run computes it.
STITCH_API stitch_status stitch_session_invalidate(stitch_session* session, stitch_value pinned);
/// Drops those that have this tag, or all if it is NULL.
STITCH_API stitch_status stitch_session_invalidate_tag(stitch_session* session, const char* tag);

/// Plans `fetches` as a function of `inputs`, for hot loops. Inputs override their nodes. The
/// callable reads the session's current variables and bindings.
STITCH_API stitch_status stitch_session_compile(stitch_session* session,
                                                const stitch_value* fetches, size_t fetch_count,
                                                const stitch_value* inputs, size_t input_count,
                                                stitch_callable** callable);
/// As `stitch_session_run`. While sizes stay the same, it allocates nothing.
STITCH_API stitch_status stitch_callable_run(stitch_callable* callable, const stitch_array* inputs,
                                             size_t input_count, stitch_buffer* results,
                                             size_t result_count);
STITCH_API void stitch_callable_free(stitch_callable* callable);

// --- Stored graphs ---

/// Saves `outputs` under their names, all variables and named nodes, and what they need. Variables
/// have their initial values, or those that they have in the session.
STITCH_API stitch_status stitch_graph_save(const stitch_graph* graph, const char* path,
                                           const stitch_value* outputs, size_t output_count);
STITCH_API stitch_status stitch_session_save(const stitch_session* session, const char* path,
                                             const stitch_value* outputs, size_t output_count);

typedef struct stitch_load_options {
  size_t size;
  const stitch_key_callback* keys;  ///< Those that the file names.
  size_t key_count;
} stitch_load_options;

/// Reads a stored graph. `stitch_graph_find` gives its inputs, variables and outputs by name.
STITCH_API stitch_status stitch_graph_load(const char* path, const stitch_load_options* options,
                                           stitch_graph** graph);

// --- Models ---

/// A negative log-likelihood with its data and parameters.
typedef struct stitch_model stitch_model;

/// Data in the caller's memory: one column per observable, or for a binned model the one column
/// "count" with a row per bin. The model keeps a copy.
typedef struct stitch_columns {
  size_t size;
  const char* const* names;
  const double* const* values;
  size_t column_count;
  size_t row_count;
  const double* weights;  ///< One per row, or NULL.
  /// Nonzero reads `values` in place instead. They must then stay alive and unchanged until the
  /// model gets other data or is freed.
  int borrow;
} stitch_columns;

typedef struct stitch_model_options {
  size_t size;
  /// Either replaces the model file's own data.
  const stitch_columns* columns;
  const char* data_file;
  /// Formulas of the columns of `data_file`: the weight of a row, and whether to keep it.
  const char* weight;
  const char* selection;
  /// A pyhf measurement, or an HS3 analysis or likelihood.
  const char* measurement;
  /// A JSON patch or a pyhf patch set, and the patch to take from a set.
  const char* patch_file;
  const char* patch_name;
  /// Where the model is evaluated and fitted.
  const stitch_session_options* session;
  /// The HS3 distributions that are conditional, or the observables that are their conditions.
  const char* const* conditional;
  size_t conditional_count;
  /// Not 0 to take an HS3 file as it stands, though its export may have lost a part.
  int64_t as_written;
} stitch_model_options;

/// Text that a model or a result gives out lasts until that handle is freed.
typedef struct stitch_model_summary {
  size_t size;
  size_t parameter_count;
  size_t free_count;
  double events;      ///< The sum of the weights or counts in range.
  const char* notes;  ///< A line for each choice that was made in reading the files.
} stitch_model_summary;

typedef struct stitch_parameter {
  size_t size;
  const char* name;
  double value;
  double lower;  ///< The limits, which may be infinite.
  double upper;
  int is_fixed;
  /// The rest is of a result alone. The error is NaN at a limit and after a failed fit.
  int at_limit;
  double error;
  /// The ends of the profile interval; NaN unless STITCH_ERRORS_PROFILE found them.
  double interval_lower;
  double interval_upper;
} stitch_parameter;

/// Reads an HS3 file or a pyhf workspace.
STITCH_API stitch_status stitch_model_load(const char* path, const stitch_model_options* options,
                                           stitch_model** model);
STITCH_API void stitch_model_free(stitch_model* model);
/// Replaces the data of a model with one channel, other than a HistFactory one.
STITCH_API stitch_status stitch_model_set_data(stitch_model* model, const stitch_columns* columns);
STITCH_API stitch_status stitch_model_summarize(const stitch_model* model,
                                                stitch_model_summary* summary);

/// Indices count all parameters, free or fixed.
STITCH_API stitch_status stitch_model_find(const stitch_model* model, const char* name,
                                           size_t* index);
STITCH_API stitch_status stitch_model_get(const stitch_model* model, size_t index,
                                          stitch_parameter* parameter);
/// Takes `value`, `lower`, `upper` and `is_fixed` together; `stitch_model_get` gives the old ones.
STITCH_API stitch_status stitch_model_set(stitch_model* model, size_t index,
                                          const stitch_parameter* parameter);

/// Gives the loss, its gradient and its count * count second derivatives, each unless it is NULL.
/// `point` has a value within its limits for each of the `count` free parameters, in the order of
/// their indices; NULL takes their current values. No parameter changes.
STITCH_API stitch_status stitch_model_evaluate(stitch_model* model, const double* point,
                                               size_t count, double* loss, double* gradient,
                                               double* hessian);

// --- Fits ---

typedef struct stitch_result stitch_result;

enum { STITCH_METHOD_AUTO = 0, STITCH_METHOD_NEWTON = 1, STITCH_METHOD_LBFGS = 2 };
enum {
  STITCH_ERRORS_AUTO = 0,  ///< Sandwich errors for weighted data, else the inverse Hessian's.
  STITCH_ERRORS_NONE = 1,
  STITCH_ERRORS_HESSE = 2,
  STITCH_ERRORS_SANDWICH = 3,
  STITCH_ERRORS_PROFILE = 4  ///< As STITCH_ERRORS_AUTO, and a profile interval for each parameter.
};
enum {
  STITCH_COVARIANCE_AUTO = 0,  ///< The whole matrix up to 4000 free parameters.
  STITCH_COVARIANCE_FULL = 1,
  STITCH_COVARIANCE_NONE = 2  ///< Only each parameter's error.
};

typedef struct stitch_fit_options {
  size_t size;
  int method;               ///< A STITCH_METHOD_ constant.
  int errors;               ///< A STITCH_ERRORS_ constant.
  double tolerance;         ///< How close to its minimum the loss must be; 1e-9.
  int64_t max_evaluations;  ///< For the whole search; 30000 for each start.
  int64_t starts;           ///< The parameters' values, and the rest at random; 1.
  int64_t start_seed;
  int64_t covariance;  ///< A STITCH_COVARIANCE_ constant.
} stitch_fit_options;

typedef struct stitch_result_summary {
  size_t size;
  int converged;
  int64_t evaluations;
  const char* status;  ///< Such as "converged" or "out_of_evaluations".
  double nll;
  double initial_nll;
  double events;
  size_t parameter_count;
  const char* warnings;  ///< A line for each.
} stitch_result_summary;

/// Minimises from the parameters' current values, and leaves them at the best that it found. A fit
/// that does not converge still returns STITCH_OK, with a result that says why.
STITCH_API stitch_status stitch_model_fit(stitch_model* model, const stitch_fit_options* options,
                                          stitch_result** result);
STITCH_API void stitch_result_free(stitch_result* result);
STITCH_API stitch_status stitch_result_summarize(const stitch_result* result,
                                                 stitch_result_summary* summary);

/// Indices count the parameters that were free.
STITCH_API stitch_status stitch_result_find(const stitch_result* result, const char* name,
                                            size_t* index);
STITCH_API stitch_status stitch_result_get(const stitch_result* result, size_t index,
                                           stitch_parameter* parameter);
/// A float64 matrix, which is NaN for parameters without a finite error. Fails if there is none.
STITCH_API stitch_status stitch_result_covariance(const stitch_result* result,
                                                  stitch_buffer* covariance);
/// The whole result, for people and for programs.
STITCH_API stitch_status stitch_result_table(const stitch_result* result, const char** text);
STITCH_API stitch_status stitch_result_json(const stitch_result* result, const char** text);

#ifdef __cplusplus
}
#endif

#endif
