! Solutions of equations, which have the derivatives of the exact solution.
module stitch_solvers
  use stitch_bodies
  use stitch_c
  use stitch_values
  implicit none
  private
  public :: stitch_find_root, stitch_linear_solve, stitch_odeint

contains

  !> An x with f(x) = 0. A scalar may have a bracket from `low` to `high`.
  recursive type(stitch_value) function stitch_find_root(f, initial, given, low, high, rtol, atol, &
      max_steps, matrix_free) result(made)
    procedure(stitch_body) :: f
    type(stitch_value), intent(in) :: initial
    type(stitch_value), intent(in), optional :: given(:), low, high
    real(c_double), intent(in), optional :: rtol, atol
    integer, intent(in), optional :: max_steps
    logical, intent(in), optional :: matrix_free
    type(body_link), target :: link
    type(c_body) :: body
    type(c_root_options) :: options
    integer(c_int64_t) :: id
    integer(c_int) :: status
    if (inherits_error(made, [initial])) return
    if (.not. takes_value(options%low, low, made)) return
    if (.not. takes_value(options%high, high, made)) return
    options%size = c_sizeof(options)
    if (present(rtol)) options%rtol = rtol
    if (present(atol)) options%atol = atol
    if (present(max_steps)) options%max_steps = max_steps
    if (present(matrix_free)) options%matrix_free = merge(1, 0, matrix_free)
    call link_body(link, body, f, given)
    status = c_find_root(initial%graph, body, initial%id, options, id)
    call settle_bodies(made, initial%graph, id, status, link)
  end function

  !> The x with matvec(x) = b. The method is stitch_gmres or stitch_conjugate_gradients.
  recursive type(stitch_value) function stitch_linear_solve(matvec, b, given, method, initial, rtol, &
      max_steps, restart) result(made)
    procedure(stitch_body) :: matvec
    type(stitch_value), intent(in) :: b
    type(stitch_value), intent(in), optional :: given(:), initial
    integer, intent(in), optional :: method, max_steps, restart
    real(c_double), intent(in), optional :: rtol
    type(body_link), target :: link
    type(c_body) :: body
    type(c_linear_options) :: options
    integer(c_int64_t) :: id
    integer(c_int) :: status
    if (inherits_error(made, [b])) return
    if (.not. takes_value(options%initial, initial, made)) return
    options%size = c_sizeof(options)
    if (present(method)) options%method = method
    if (present(rtol)) options%rtol = rtol
    if (present(max_steps)) options%max_steps = max_steps
    if (present(restart)) options%restart = restart
    call link_body(link, body, matvec, given)
    status = c_linear_solve(b%graph, body, b%id, options, id)
    call settle_bodies(made, b%graph, id, status, link)
  end function

  !> The solution of dy/dt = f([y, t]) at each of `times`, along a new last dimension.
  recursive type(stitch_value) function stitch_odeint(f, initial, times, given, rtol, atol, &
      max_steps) result(made)
    procedure(stitch_body) :: f
    type(stitch_value), intent(in) :: initial, times
    type(stitch_value), intent(in), optional :: given(:)
    real(c_double), intent(in), optional :: rtol, atol
    integer, intent(in), optional :: max_steps
    type(body_link), target :: link
    type(c_body) :: body
    type(c_ode_options) :: options
    integer(c_int64_t) :: id
    integer(c_int) :: status
    if (inherits_error(made, [initial, times])) return
    options%size = c_sizeof(options)
    if (present(rtol)) options%rtol = rtol
    if (present(atol)) options%atol = atol
    if (present(max_steps)) options%max_steps = max_steps
    call link_body(link, body, f, given)
    status = c_odeint(initial%graph, body, initial%id, times%id, options, id)
    call settle_bodies(made, initial%graph, id, status, link)
  end function

  ! Sets an option that is a node. It is false if that node has failed, whose error `made` takes on.
  logical function takes_value(option, value, made)
    integer(c_int64_t), intent(inout) :: option
    type(stitch_value), intent(in), optional :: value
    type(stitch_value), intent(inout) :: made
    takes_value = .true.
    if (.not. present(value)) return
    takes_value = .not. inherits_error(made, [value])
    option = value%id
  end function
end module
