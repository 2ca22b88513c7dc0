! The Fortran 2008 interface of stitch. Use this module alone; the others are its parts.
! Give optional arguments by keyword, as later releases may add more before `stat`.
module stitch
  use stitch_arrays, only: stitch_array, stitch_view
  use stitch_c, only: stitch_ok, stitch_error, stitch_error_argument, stitch_error_buffer, &
      stitch_error_shape, stitch_error_type, stitch_error_graph, stitch_error_feed, &
      stitch_error_run, stitch_error_file, stitch_error_formula, stitch_error_model, &
      stitch_error_data, stitch_error_device, stitch_error_memory, stitch_error_cancelled, &
      stitch_float64, stitch_float32, stitch_int64, stitch_bool, stitch_cpu, stitch_cuda, &
      stitch_dynamic, stitch_method_auto, stitch_method_newton, stitch_method_lbfgs, &
      stitch_errors_auto, stitch_errors_none, stitch_errors_hesse, stitch_errors_sandwich, &
      stitch_errors_profile
  use stitch_graphs, only: stitch_graph
  use stitch_keys, only: stitch_key
  use stitch_models, only: stitch_model, stitch_parameter, stitch_result
  use stitch_overloads
  use stitch_sessions, only: stitch_session, stitch_callable, stitch_feed
  use stitch_values, only: stitch_value, stitch_op, stitch_gradient, stitch_jacobian, &
      stitch_hessian, stitch_cached
  implicit none
end module
