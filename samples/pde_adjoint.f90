! The adjoint of a PDE from Fortran: which conductivity k(x, y) gives a measured temperature u in
!
!   -div(k grad u) + speed du/dx = 1,   with u = 0 on the boundary?
!
! The host owns the arrays and the optimiser. It writes the operator once, with no matrix and no
! adjoint code, and each call gives the misfit and its gradient in all conductivities.
module heat_flow
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use stitch
  implicit none
  integer, parameter :: n = 12
  real(real64), parameter :: spacing = 1d0 / (n + 1), speed = 5

contains

  ! A body: x(1) is the temperature, and x(2) the conductivity that the caller gives.
  subroutine transport(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    type(stitch_value) :: total
    integer :: dim, side
    total = speed / spacing * (x(1) - neighbour(x(1), 1, -1))
    do dim = 1, 2
      do side = -1, 1, 2
        total = total + (x(2) + neighbour(x(2), dim, side)) / (2 * spacing**2) &
            * (x(1) - neighbour(x(1), dim, side))
      end do
    end do
    y(1) = total
  end subroutine

  ! As eoshift(field, side, dim).
  type(stitch_value) function neighbour(field, dim, side)
    type(stitch_value), intent(in) :: field
    integer, intent(in) :: dim, side
    neighbour = stitch_op("slice", [stitch_op("pad", [field], [integer(int64) :: 1, 1, -dim])], &
        [integer(int64) :: 1 + side, 1 + side + n, -dim])
  end function
end module

program pde_adjoint
  use heat_flow
  implicit none

  type(stitch_graph) :: graph
  type(stitch_session) :: session
  type(stitch_callable) :: adjoint
  real(real64), target :: log_k(n, n), measured(n, n), gradient(n, n), misfit

  call set_up()
  log_k = 0
  call check_gradient()
  call descend()
  call adjoint%free()
  call session%free()
  call graph%free()

contains

  subroutine set_up()
    type(stitch_value) :: field, data, u, cost
    integer :: i, j
    call graph%create()
    field = graph%placeholder("log_k", [n, n])
    data = graph%placeholder("measured", [n, n])
    u = stitch_linear_solve(transport, stitch_op("ones_like", [field]), given=[exp(field)])
    cost = sum((u - data)**2) / sum(data**2)
    call session%create(graph)

    ! The measurement is simulated, with an inclusion that conducts well.
    do concurrent (i = 1:n, j = 1:n)
      log_k(i, j) = exp(-((i * spacing - 0.3d0)**2 + (j * spacing - 0.6d0)**2) / 0.05d0)
    end do
    call session%run([u], [stitch_view(measured)], [stitch_feed(field, stitch_view(log_k))])
    call session%bind(data, stitch_view(measured))
    call session%compile([cost, stitch_gradient(cost, [field])], [field], adjoint)
  end subroutine

  ! Sets `misfit` and `gradient`.
  subroutine evaluate(point)
    real(real64), intent(in) :: point(n, n)
    real(real64), target :: input(n, n), flat(n * n)
    input = point
    call adjoint%run([stitch_view(input)], [stitch_view(misfit), stitch_view(flat)])
    gradient = reshape(flat, [n, n])
  end subroutine

  subroutine check_gradient()
    real(real64), parameter :: h = 1d-4
    real(real64) :: direction(n, n), above, by_differences, by_adjoint
    integer :: i
    direction = reshape([(sin(2.4d0 * i), i = 1, n * n)], [n, n])
    call evaluate(log_k + h * direction)
    above = misfit
    call evaluate(log_k - h * direction)
    by_differences = (above - misfit) / (2 * h)
    call evaluate(log_k)
    by_adjoint = sum(gradient * direction)
    print '("slope by the adjoint ", es12.5, ", by differences ", es12.5)', by_adjoint, by_differences
    if (.not. abs(by_adjoint / by_differences - 1) < 1d-6) error stop "the gradient is wrong"
  end subroutine

  ! Gradient descent with the step lengths of Barzilai and Borwein.
  subroutine descend()
    real(real64) :: step(n, n), previous(n, n), first
    integer :: iteration
    call evaluate(log_k)
    first = misfit
    step = -gradient * misfit / sum(gradient**2)
    do iteration = 1, 200
      previous = gradient
      log_k = log_k + step
      call evaluate(log_k)
      if (misfit < 1d-3 * first) exit
      step = -gradient * abs(sum(step * (gradient - previous))) / sum((gradient - previous)**2)
    end do
    if (.not. misfit < 1d-3 * first) error stop "the descent has not converged"
    print '("the misfit has fallen from ", es10.4, " to under a thousandth of that")', first
  end subroutine
end program
