! The structs and functions of stitch/c.h, with "c_" in the place of "stitch_".
module stitch_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: stitch_ok = 0, stitch_error = 1, stitch_error_argument = 2, &
      stitch_error_buffer = 3, stitch_error_shape = 4, stitch_error_type = 5, &
      stitch_error_graph = 6, stitch_error_feed = 7, stitch_error_run = 8, stitch_error_file = 9, &
      stitch_error_formula = 10, stitch_error_model = 11, stitch_error_data = 12, &
      stitch_error_device = 13, stitch_error_memory = 14, stitch_error_cancelled = 15
  integer, parameter :: stitch_float64 = 0, stitch_float32 = 1, stitch_int64 = 2, stitch_bool = 3
  integer, parameter :: stitch_cpu = 0, stitch_cuda = 1
  integer, parameter :: stitch_max_rank = 8, stitch_dynamic = -1
  integer, parameter :: stitch_method_auto = 0, stitch_method_newton = 1, stitch_method_lbfgs = 2
  integer, parameter :: stitch_errors_auto = 0, stitch_errors_none = 1, stitch_errors_hesse = 2, &
      stitch_errors_sandwich = 3, stitch_errors_profile = 4

  type, bind(c) :: c_array
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: dtype = 0, rank = 0
    integer(c_int64_t) :: shape(stitch_max_rank) = 0
    integer(c_int) :: device = 0
  end type

  type, bind(c) :: c_buffer
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: capacity = 0
    integer(c_int) :: dtype = 0, device = 0, rank = 0
    integer(c_int64_t) :: shape(stitch_max_rank) = 0
  end type

  type, bind(c) :: c_key_callback
    type(c_ptr) :: name = c_null_ptr
    type(c_funptr) :: function = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
  end type

  type, bind(c) :: c_cache_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: key = c_null_ptr, tags = c_null_ptr
    integer(c_size_t) :: tag_count = 0
  end type

  type, bind(c) :: c_load_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: keys = c_null_ptr
    integer(c_size_t) :: key_count = 0
  end type

  type, bind(c) :: c_session_options
    integer(c_size_t) :: size = 0
    integer(c_int) :: threads = 0, device = 0, device_index = 0, find_nan = 0
    type(c_ptr) :: cuda_stream = c_null_ptr
  end type

  type, bind(c) :: c_feed
    integer(c_int64_t) :: node = 0
    type(c_array) :: array
    integer(c_int) :: is_reuse = 0
  end type

  type, bind(c) :: c_columns
    integer(c_size_t) :: size = 0
    type(c_ptr) :: names = c_null_ptr, values = c_null_ptr
    integer(c_size_t) :: column_count = 0, row_count = 0
    type(c_ptr) :: weights = c_null_ptr
    integer(c_int) :: borrow = 0
  end type

  type, bind(c) :: c_model_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: columns = c_null_ptr, data_file = c_null_ptr, weight = c_null_ptr
    type(c_ptr) :: selection = c_null_ptr, measurement = c_null_ptr, patch_file = c_null_ptr
    type(c_ptr) :: patch_name = c_null_ptr, session = c_null_ptr, conditional = c_null_ptr
    integer(c_size_t) :: conditional_count = 0
    integer(c_int64_t) :: as_written = 0
  end type

  type, bind(c) :: c_model_summary
    integer(c_size_t) :: size = 0, parameter_count = 0, free_count = 0
    real(c_double) :: events = 0
    type(c_ptr) :: notes = c_null_ptr
  end type

  type, bind(c) :: c_parameter
    integer(c_size_t) :: size = 0
    type(c_ptr) :: name = c_null_ptr
    real(c_double) :: value = 0, lower = 0, upper = 0
    integer(c_int) :: is_fixed = 0, at_limit = 0
    real(c_double) :: error = 0, interval_lower = 0, interval_upper = 0
  end type

  type, bind(c) :: c_fit_options
    integer(c_size_t) :: size = 0
    integer(c_int) :: method = 0, errors = 0
    real(c_double) :: tolerance = 0
    integer(c_int64_t) :: max_evaluations = 0, starts = 0, start_seed = 0
  end type

  type, bind(c) :: c_result_summary
    integer(c_size_t) :: size = 0
    integer(c_int) :: converged = 0
    integer(c_int64_t) :: evaluations = 0
    type(c_ptr) :: status = c_null_ptr
    real(c_double) :: nll = 0, initial_nll = 0, events = 0
    integer(c_size_t) :: parameter_count = 0
    type(c_ptr) :: warnings = c_null_ptr
  end type

  ! TARGET tells the compiler that a call may write through, or keep, the addresses in a struct.
  interface
    type(c_ptr) function c_message() bind(c, name="stitch_message")
      import
    end function
    integer(c_int) function c_graph_create(graph) bind(c, name="stitch_graph_create")
      import
      type(c_ptr), intent(out) :: graph
    end function
    subroutine c_graph_free(graph) bind(c, name="stitch_graph_free")
      import
      type(c_ptr), value :: graph
    end subroutine
    integer(c_int) function c_placeholder(graph, name, dtype, shape, rank, value) &
        bind(c, name="stitch_placeholder")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: dtype, rank
      integer(c_int64_t), intent(in) :: shape(*)
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_variable(graph, name, initial, value) bind(c, name="stitch_variable")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: name(*)
      type(c_array), intent(in), target :: initial
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_constant(graph, array, value) bind(c, name="stitch_constant")
      import
      type(c_ptr), value :: graph
      type(c_array), intent(in), target :: array
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_op(graph, op, operands, operand_count, integers, integer_count, &
        value) bind(c, name="stitch_op")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: op(*)
      integer(c_int64_t), intent(in) :: operands(*), integers(*)
      integer(c_size_t), value :: operand_count, integer_count
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_formula(graph, text, value) bind(c, name="stitch_formula")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: text(*)
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_gradient(graph, cost, parameters, count, value) &
        bind(c, name="stitch_gradient")
      import
      type(c_ptr), value :: graph
      integer(c_int64_t), value :: cost
      integer(c_int64_t), intent(in) :: parameters(*)
      integer(c_size_t), value :: count
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_graph_name(graph, value, name) bind(c, name="stitch_graph_name")
      import
      type(c_ptr), value :: graph
      integer(c_int64_t), value :: value
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_graph_find(graph, name, value) bind(c, name="stitch_graph_find")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_graph_describe(graph, value, description) &
        bind(c, name="stitch_graph_describe")
      import
      type(c_ptr), value :: graph
      integer(c_int64_t), value :: value
      type(c_array), intent(inout), target :: description
    end function
    integer(c_int) function c_key_add(key, bytes, size) bind(c, name="stitch_key_add")
      import
      type(c_ptr), value :: key, bytes
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_cached(graph, source, options, value) bind(c, name="stitch_cached")
      import
      type(c_ptr), value :: graph
      integer(c_int64_t), value :: source
      type(c_cache_options), intent(in), target :: options
      integer(c_int64_t), intent(out) :: value
    end function
    integer(c_int) function c_session_create(graph, options, session) &
        bind(c, name="stitch_session_create")
      import
      type(c_ptr), value :: graph
      type(c_session_options), intent(in) :: options
      type(c_ptr), intent(out) :: session
    end function
    integer(c_int) function c_session_set(session, variable, array) &
        bind(c, name="stitch_session_set")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), value :: variable
      type(c_array), intent(in), target :: array
    end function
    integer(c_int) function c_session_get(session, variable, buffer) &
        bind(c, name="stitch_session_get")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), value :: variable
      type(c_buffer), intent(inout), target :: buffer
    end function
    integer(c_int) function c_session_touch(session, placeholder) &
        bind(c, name="stitch_session_touch")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), value :: placeholder
    end function
    integer(c_int) function c_session_run(session, fetches, results, fetch_count, feeds, &
        feed_count) bind(c, name="stitch_session_run")
      import
      type(c_ptr), value :: session
      type(c_feed), intent(in), target :: feeds(*)
      integer(c_size_t), value :: feed_count, fetch_count
      integer(c_int64_t), intent(in) :: fetches(*)
      type(c_buffer), intent(inout), target :: results(*)
    end function
    integer(c_int) function c_session_cancel(session) bind(c, name="stitch_session_cancel")
      import
      type(c_ptr), value :: session
    end function
    integer(c_int) function c_session_invalidate_tag(session, tag) &
        bind(c, name="stitch_session_invalidate_tag")
      import
      type(c_ptr), value :: session, tag
    end function
    integer(c_int) function c_session_compile(session, fetches, fetch_count, inputs, &
        input_count, callable) bind(c, name="stitch_session_compile")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), intent(in) :: inputs(*), fetches(*)
      integer(c_size_t), value :: input_count, fetch_count
      type(c_ptr), intent(out) :: callable
    end function
    integer(c_int) function c_callable_run(callable, inputs, input_count, results, result_count) &
        bind(c, name="stitch_callable_run")
      import
      type(c_ptr), value :: callable
      type(c_array), intent(in), target :: inputs(*)
      integer(c_size_t), value :: input_count, result_count
      type(c_buffer), intent(inout), target :: results(*)
    end function
    integer(c_int) function c_graph_save(graph, path, outputs, output_count) &
        bind(c, name="stitch_graph_save")
      import
      type(c_ptr), value :: graph
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int64_t), intent(in) :: outputs(*)
      integer(c_size_t), value :: output_count
    end function
    integer(c_int) function c_graph_load(path, options, graph) bind(c, name="stitch_graph_load")
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_load_options), intent(in), target :: options
      type(c_ptr), intent(out) :: graph
    end function
    integer(c_int) function c_model_load(path, options, model) bind(c, name="stitch_model_load")
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_model_options), intent(in), target :: options
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_model_set_data(model, columns) bind(c, name="stitch_model_set_data")
      import
      type(c_ptr), value :: model
      type(c_columns), intent(in), target :: columns
    end function
    integer(c_int) function c_model_summarize(model, summary) bind(c, name="stitch_model_summarize")
      import
      type(c_ptr), value :: model
      type(c_model_summary), intent(inout) :: summary
    end function
    integer(c_int) function c_model_find(model, name, index) bind(c, name="stitch_model_find")
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), intent(out) :: index
    end function
    integer(c_int) function c_model_get(model, index, parameter) bind(c, name="stitch_model_get")
      import
      type(c_ptr), value :: model
      integer(c_size_t), value :: index
      type(c_parameter), intent(inout) :: parameter
    end function
    integer(c_int) function c_model_set(model, index, parameter) bind(c, name="stitch_model_set")
      import
      type(c_ptr), value :: model
      integer(c_size_t), value :: index
      type(c_parameter), intent(in) :: parameter
    end function
    integer(c_int) function c_model_evaluate(model, point, count, loss, gradient, hessian) &
        bind(c, name="stitch_model_evaluate")
      import
      type(c_ptr), value :: model, point, loss, gradient, hessian
      integer(c_size_t), value :: count
    end function
    integer(c_int) function c_model_fit(model, options, result) bind(c, name="stitch_model_fit")
      import
      type(c_ptr), value :: model
      type(c_fit_options), intent(in) :: options
      type(c_ptr), intent(out) :: result
    end function
    integer(c_int) function c_result_summarize(result, summary) &
        bind(c, name="stitch_result_summarize")
      import
      type(c_ptr), value :: result
      type(c_result_summary), intent(inout) :: summary
    end function
    integer(c_int) function c_result_covariance(result, covariance) &
        bind(c, name="stitch_result_covariance")
      import
      type(c_ptr), value :: result
      type(c_buffer), intent(inout), target :: covariance
    end function
    integer(c_int) function c_result_table(result, text) bind(c, name="stitch_result_table")
      import
      type(c_ptr), value :: result
      type(c_ptr), intent(out) :: text
    end function
  end interface

  ! These take the same arguments as one above.
  procedure(c_gradient), bind(c, name="stitch_jacobian") :: c_jacobian
  procedure(c_gradient), bind(c, name="stitch_hessian") :: c_hessian
  procedure(c_graph_free), bind(c, name="stitch_session_free") :: c_session_free
  procedure(c_graph_free), bind(c, name="stitch_callable_free") :: c_callable_free
  procedure(c_graph_free), bind(c, name="stitch_model_free") :: c_model_free
  procedure(c_graph_free), bind(c, name="stitch_result_free") :: c_result_free
  procedure(c_session_set), bind(c, name="stitch_session_bind") :: c_session_bind
  procedure(c_session_touch), bind(c, name="stitch_session_invalidate") :: c_session_invalidate
  procedure(c_graph_save), bind(c, name="stitch_session_save") :: c_session_save
  procedure(c_model_get), bind(c, name="stitch_result_get") :: c_result_get
end module
