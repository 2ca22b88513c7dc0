! Fortran subroutines as the bodies of branches, loops and equations.
module stitch_bodies
  use stitch_c
  use stitch_values
  implicit none
  private
  public :: stitch_body, body_link, link_body, settle_bodies

  abstract interface
    !> Makes the nodes of a body, and is called once. `x` holds the body's own arguments, and then
    !> the values that the caller has passed as `given`. It sets all of `y`. It is no function, as
    !> gfortran 12 frees a pointer to a function that has an allocatable result.
    subroutine stitch_body(x, y)
      import
      type(stitch_value), intent(in) :: x(:)
      type(stitch_value), intent(out) :: y(:)
    end subroutine
  end interface

  !> The context of a callback.
  type :: body_link
    procedure(stitch_body), pointer, nopass :: build => null()
    type(stitch_value), allocatable :: given(:)
    logical :: has_failed = .false.
    type(stitch_value) :: failure
  end type

contains

  subroutine link_body(link, body, build, given)
    type(body_link), intent(out), target :: link
    type(c_body), intent(out) :: body
    procedure(stitch_body) :: build
    type(stitch_value), intent(in), optional :: given(:)
    link%build => build
    allocate (link%given(0))
    if (present(given)) link%given = given
    body = c_body(c_funloc(call_body), c_loc(link))
  end subroutine

  recursive integer(c_int) function call_body(context, graph, arguments, argument_count, results, &
      result_count) result(status) bind(c, name="")
    type(c_ptr), value :: context, graph
    integer(c_size_t), value :: argument_count, result_count
    integer(c_int64_t), intent(in) :: arguments(argument_count)
    integer(c_int64_t), intent(out) :: results(result_count)
    type(body_link), pointer :: link
    type(stitch_value), allocatable :: own(:), made(:)
    call c_f_pointer(context, link)
    allocate (own(argument_count), made(result_count))
    own%graph = graph
    own%id = arguments
    call link%build([own, link%given], made)
    results = made%id
    link%has_failed = inherits_error(link%failure, made)
    status = merge(stitch_error, stitch_ok, link%has_failed)
  end function

  !> Completes a result of a call with bodies. The error of a body comes first, as it is the cause.
  subroutine settle_bodies(made, graph, id, status, first, second)
    type(stitch_value), intent(out) :: made
    type(c_ptr), intent(in) :: graph
    integer(c_int64_t), intent(in) :: id
    integer(c_int), intent(in) :: status
    type(body_link), intent(in) :: first
    type(body_link), intent(in), optional :: second
    made%id = id
    call settle(made, graph, status)
    if (present(second)) then
      if (second%has_failed) made = second%failure
    end if
    if (first%has_failed) made = first%failure
  end subroutine
end module
