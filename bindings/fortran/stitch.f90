! The Fortran 2008 interface of stitch. Use this module alone; the others are its parts.
! Give optional arguments by keyword, as later releases may add more before `stat`.
module stitch
  use stitch_arrays, only: stitch_array, stitch_view
  use stitch_bodies, only: stitch_body
  use stitch_constants
  use stitch_control
  use stitch_graphs, only: stitch_graph
  use stitch_keys, only: stitch_key
  use stitch_models, only: stitch_model, stitch_parameter, stitch_result
  use stitch_overloads
  use stitch_sessions, only: stitch_session, stitch_callable, stitch_feed
  use stitch_solvers
  use stitch_sparse_matrices
  use stitch_values, only: stitch_value, stitch_op, stitch_op_results, stitch_gradient, &
      stitch_jacobian, stitch_hessian, stitch_cached
  implicit none
  private :: stitch_max_rank
end module
