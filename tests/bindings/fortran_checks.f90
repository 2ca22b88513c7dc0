! Usage: fortran_checks CHECK FILE. Runs one check of the Fortran module, and prints what fails.
module scale_keys
  use, intrinsic :: iso_fortran_env, only: real64
  use stitch
  implicit none

  type, extends(stitch_key) :: scale_key
    real(real64) :: scale = 1
  contains
    procedure :: parts
  end type

contains

  function parts(self)
    class(scale_key), intent(in) :: self
    real(real64), allocatable :: parts(:)
    parts = [self%scale]
  end function
end module

module bodies
  use stitch
  implicit none

contains

  subroutine scaled(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    y(1) = x(1) * x(size(x))
  end subroutine

  subroutine exceeds_tenth(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    y(1) = x(1) > 0.1d0
  end subroutine

  subroutine horner(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    y = [x(1) * x(3) + x(2), x(1)]
  end subroutine

  ! 1 / x(1) - x(2), by a body within a body.
  subroutine inverse_minus(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    y(1) = stitch_linear_solve(scaled, stitch_op("ones_like", x(1:1)), given=x(1:1)) - x(2)
  end subroutine

  subroutine mistaken(x, y)
    type(stitch_value), intent(in) :: x(:)
    type(stitch_value), intent(out) :: y(:)
    y(1) = stitch_op("cholesky", x) + 1
  end subroutine
end module

program fortran_checks
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64
  use bodies
  use scale_keys
  use stitch
  implicit none

  character(4096) :: check, file
  character(400) :: message
  integer :: stat
  type(stitch_graph) :: graph
  type(stitch_session) :: session
  type(stitch_value) :: x

  call get_command_argument(1, check)
  call get_command_argument(2, file)
  call graph%create()
  call session%create(graph, threads=1)
  x = graph%variable("x", 0.75d0)
  select case (check)
  case ("operators")
    call check_operators()
  case ("matrices")
    call check_matrices()
  case ("spectra")
    call check_spectra()
  case ("sparse")
    call check_sparse()
  case ("feeds")
    call check_feeds()
  case ("caches")
    call check_caches()
  case ("errors")
    call check_errors()
  case ("model")
    call check_model()
  case ("bodies")
    call check_bodies()
  case ("stop")
    call session%touch(x)
  case default
    error stop "there is no such check"
  end select
  call graph%free()
  call session%free()
  print '("done")'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) print '("failed: ", a)', what
  end subroutine

  subroutine expect_error(status, words)
    integer, intent(in) :: status
    character(*), intent(in) :: words
    call expect(stat == status .and. index(message, words) > 0, words // ": " // trim(message))
  end subroutine

  subroutine expect_values(values, expected, what)
    type(stitch_value), intent(in) :: values(:)
    real(real64), intent(in) :: expected(:)
    character(*), intent(in) :: what
    real(real64), target :: found(size(expected))
    found = huge(found)
    call session%run([stitch_op("stack", values)], [stitch_view(found)])
    call expect(all(abs(found - expected) <= 1d-14 * abs(expected)), what)
  end subroutine

  type(stitch_value) function truth(condition)
    type(stitch_value), intent(in) :: condition
    truth = merge(graph%constant(1d0), graph%constant(0d0), condition)
  end function

  subroutine check_bodies()
    real(real64), parameter :: a = 0.75d0
    type(stitch_value) :: list, one, y, pair(2)
    real(real64), target :: found
    list = graph%constant([1d0, 2d0, 3d0])
    one = graph%constant(1d0)
    call expect_values(stitch_cond(x > 1, scaled, inverse_minus, given=[x, one]), [1 / a - 1], "cond")
    call expect_values(stitch_while_loop(exceeds_tenth, scaled, [one], given=[x]), [a**9], "while")
    call expect_values(stitch_scan(scaled, [one], given=[x], length=3), [a**3], "length")
    pair = stitch_scan(horner, [0 * one], [list], given=[x], outputs=1, reverse=.true.)
    call expect_values([pair(1), sum(pair(2))], [1 + 2 * a + 3 * a**2, 5 + 3 * a], "scan")
    pair(1:1) = stitch_vmap(scaled, [list], given=[x])
    call expect_values([sum(pair(1))], [6 * a], "vmap")

    y = stitch_find_root(inverse_minus, one, given=[x], low=one, high=2 * one)
    call expect_values([y, sum(stitch_hessian(y, [x]))], [1 / a, 2 / a**3], "root")
    y = sum(stitch_odeint(scaled, one, list, given=[x], rtol=1d-11))
    call session%run([sum(stitch_gradient(y, [x]))], [stitch_view(found)])
    call expect(abs(found - exp(a) - 2 * exp(2 * a)) < 1d-8, "ode")

    y = stitch_find_root(mistaken, one)
    call y%check(stat, message)
    call expect_error(stitch_error_shape, "cholesky")
    pair = stitch_vmap(scaled, [list], results=2)
    call pair(1)%check(stat, message)
    call expect_error(stitch_error_argument, "never given a node")
  end subroutine

  subroutine check_operators()
    real(real64), parameter :: a = 0.75d0, b = 2.5d0
    type(stitch_value) :: y
    real(real32), target :: single(2), half(2)
    y = graph%constant(b)
    call expect_values([x + y, x - y, x * y, x / y, x**y, -x], &
        [a + b, a - b, a * b, a / b, a**b, -a], "two values")
    call expect_values([x + b, x - b, x * b, x / b, x**b, b + x, b - x, b * x, b / x, b**x], &
        [a + b, a - b, a * b, a / b, a**b, b + a, b - a, b * a, b / a, b**a], "reals")
    call expect_values([x + 3, x - 3, x * 3, x / 3, x**3, 3 + x, 3 - x, 3 * x, 3 / x, 3**x], &
        [a + 3, a - 3, a * 3, a / 3, a**3, 3 + a, 3 - a, 3 * a, 3 / a, 3**a], "integers")
    call expect_values([truth(x < y), truth(x < a), truth(x <= a), truth(x > 0), truth(x > a), &
        truth(x >= a), truth(x == a), truth(x /= a), truth(x < 1 .and. y < 1), &
        truth(x < 1 .or. y < 1), truth(.not. x < 1)], &
        [1d0, 0d0, 1d0, 1d0, 0d0, 1d0, 1d0, 0d0, 0d0, 1d0, 0d0], "logic")
    call expect_values([abs(-x), sqrt(x), exp(x), log(x), log10(x), sin(x), cos(x), tan(x), &
        asin(x), acos(x), atan(x), sinh(x), cosh(x), tanh(x), erf(x), erfc(x), log_gamma(x), &
        atan2(x, y), max(x, y), min(x, y), max(x, b), min(x, b)], &
        [a, sqrt(a), exp(a), log(a), log10(a), sin(a), cos(a), tan(a), &
        asin(a), acos(a), atan(a), sinh(a), cosh(a), tanh(a), erf(a), erfc(a), log_gamma(a), &
        atan2(a, b), b, a, b, a], "intrinsics")
    call expect_values([stitch_op("hypot", [x, y]), stitch_op("tgamma", [y])], &
        [hypot(a, b), gamma(b)], "functions by name")
    single = [3, 5]
    call session%run([0.5d0 * graph%constant(stitch_view(single))], [stitch_view(half)])
    call expect(all(abs(half - single / 2) < 1e-6), "a number beside float32")
  end subroutine

  subroutine check_matrices()
    real(real64), target :: a(2, 3), b(3, 4), ab(2, 4), wrong(4, 2), slopes(2, 3), sums(3)
    type(stitch_value) :: left, right, v
    integer :: i
    a = reshape([(i * i, i = 1, 6)], shape(a))
    b = reshape([(7 - i, i = 1, 12)], shape(b))
    left = graph%constant(stitch_view(a))
    right = graph%placeholder("b", [3, stitch_dynamic])
    v = graph%variable("v", [1d0, 2d0, 3d0])
    call expect(all(right%shape() == [3, stitch_dynamic]), "shape")
    call session%bind(right, stitch_view(b))
    call session%run([matmul(left, right), stitch_jacobian(matmul(left, v), [v]), sum(left, 1)], &
        [stitch_view(ab), stitch_view(slopes), stitch_view(sums)])
    call expect(all(abs(ab - matmul(a, b)) < 1d-12), "matmul")
    call expect(all(abs(slopes - a) < 1d-12), "jacobian")
    call expect(all(abs(sums - sum(a, 1)) < 1d-12), "sum along a dimension")
    call session%run([matmul(left, right)], [stitch_view(wrong)], stat=stat, errmsg=message)
    call expect_error(stitch_error_shape, "extents: 2 4")
    call session%run([transpose(matmul(left, right))], [stitch_view(wrong)])
    call expect(all(abs(wrong - transpose(ab)) < 1d-12), "transpose")
  end subroutine

  subroutine check_spectra()
    real(real64), target :: a(2, 3), u(2, 2), s(2), vt(3, 2), tall(3, 2), imaginary(3)
    type(stitch_value) :: factors(3), parts(2)
    a = reshape([1, 2, 3, 4, 5, 7], shape(a))
    tall = transpose(a)
    factors = stitch_op_results("svd", [graph%constant(stitch_view(tall))], 3)
    call session%run(factors, [stitch_view(u), stitch_view(s), stitch_view(vt)])
    call expect(all(abs(matmul(vt * spread(s, 1, 3), u) - tall) < 1d-13), "svd")
    parts = stitch_op_results("rfft", [stitch_op("stack", [0 * x, x])], 2, [-1_int64, 4_int64])
    call session%run([parts(2)], [stitch_view(imaginary)])
    call expect(all(abs(imaginary - [0d0, -0.75d0, 0d0]) < 1d-15), "rfft")
    parts = stitch_op_results("eigh", [x], 2)
    call parts(2)%check(stat, message)
    call expect_error(stitch_error_shape, "square matrix")
  end subroutine

  subroutine check_feeds()
    real(real64), target :: given, slope, events(0:2), found(5)
    integer(int64), allocatable :: sizes(:)
    type(stitch_value) :: y, by_x, t
    y = x * x
    by_x = stitch_gradient(y * y + x, [x])
    given = 4
    call session%set(x, 2d0)
    call session%run([by_x], [stitch_view(slope)], [stitch_feed(y, stitch_view(given))])
    call expect(abs(slope - 1) < 1d-14, "an override")
    call session%run([by_x], [stitch_view(slope)], [stitch_feed(y, stitch_view(given), .true.)])
    call expect(abs(slope - 33) < 1d-14, "reuse")
    call session%get(x, stitch_view(given))
    call expect(abs(given - 2) < 1d-14, "get")

    events = [1, 2, 3]
    t = graph%placeholder("t", [stitch_dynamic])
    call session%bind(t, stitch_view(events))
    y = graph%formula("x * t")
    call session%run([y], [stitch_view(found)])
    events(0) = 10
    call session%touch(t)
    call session%run([y], [stitch_view(found)], sizes=sizes)
    call expect(all(sizes == [3]) .and. all(abs(found(:3) - [20, 4, 6]) < 1d-14), "touch")
  end subroutine

  subroutine check_caches()
    type(scale_key), target :: keys(1)
    type(stitch_value) :: pinned
    keys(1)%name = "scale"
    pinned = stitch_cached(2 * x, keys(1), ["a   ", "norm"])
    call expect_values([pinned], [1.5d0], "the first run")
    call session%set(x, 1d0)
    call expect_values([pinned], [1.5d0], "the same key")
    keys(1)%scale = 2
    call expect_values([pinned], [2d0], "a new key")
    call session%set(x, 2d0)
    call session%invalidate("a")
    call expect_values([pinned], [4d0], "a tag")
    call session%set(x, 3d0)
    call session%invalidate()
    call expect_values([pinned], [6d0], "all")

    call session%save(file, [pinned%named("twice")])
    call graph%free()
    call session%free()
    call graph%load(file, keys)
    call session%create(graph)
    call expect_values([graph%find("twice")], [6d0], "a stored graph")
    call session%set(graph%find("x"), 4d0)
    keys(1)%scale = 3
    call expect_values([graph%find("twice")], [8d0], "the key of a stored graph")
  end subroutine

  subroutine check_errors()
    real(real64), target :: numbers(6)
    type(stitch_value) :: bad, unset
    type(stitch_graph) :: other
    type(stitch_session) :: none
    bad = 2 * exp(graph%constant([1d0, 2d0]) + graph%constant([1d0, 2d0, 3d0]))
    call session%run([stitch_gradient(sum(bad), [x])], [stitch_view(numbers)], stat=stat, &
        errmsg=message)
    call expect_error(stitch_error_shape, "add")
    bad = unset + 1
    call bad%check(stat, message)
    call expect_error(stitch_error_argument, "never given")
    call session%run([x], [stitch_view(numbers(::2))], stat=stat, errmsg=message)
    call expect_error(stitch_error_argument, "not contiguous")
    call session%run([graph%constant([1d0, 2d0])], [stitch_view(numbers(:1))], stat=stat, &
        errmsg=message)
    call expect_error(stitch_error_buffer, "room for 1")
    call none%set(x, 1d0, stat, message)
    call expect_error(stitch_error_argument, "the session is null")
    call other%create()
    bad = x + other%constant(1d0)
    call bad%check(stat, message)
    call expect_error(stitch_error_graph, "another graph")
    call other%free()
    call session%set(x, 1d0, stat)
    call expect(stat == stitch_ok, "stat after success")
  end subroutine

  subroutine expect_matrix(matrix, expected, count, what)
    type(stitch_sparse), intent(in) :: matrix
    integer, intent(in) :: expected(:, :), count
    character(*), intent(in) :: what
    integer(int64), target :: rows(count), columns(count)
    real(real64), target :: values(count)
    real(real64) :: found(size(expected, 1), size(expected, 2))
    integer :: k
    call session%run([matrix%rows, matrix%columns, matrix%values], &
        [stitch_view(rows), stitch_view(columns), stitch_view(values)])
    found = 0
    do k = 1, count
      found(rows(k), columns(k)) = values(k)
    end do
    call expect(all(matrix%shape == shape(expected)) .and. all(abs(found - expected) < 1d-13), what)
  end subroutine

  ! The output is (3 v(2), 5 v(1) + 7 v(3)), and the cost is half its squared length.
  subroutine check_sparse()
    integer(int64), target :: rows(3) = [2, 1, 2], columns(3) = [3, 2, 1]
    integer, parameter :: dense(2, 3) = reshape([0, 5, 3, 0, 0, 7], [2, 3])
    integer :: gram(3, 3)
    type(stitch_sparse) :: matrix
    type(stitch_value) :: v, output
    v = graph%variable("v", [1d0, 10d0, 100d0])
    matrix = stitch_sparse_matrix(graph%constant(stitch_view(rows)), &
        graph%constant(stitch_view(columns)), graph%constant([7d0, 3d0, 5d0]), [2, 3])
    output = matmul(matrix, v)
    call expect_values([sum(output), sum(output * output)], [735d0, 497925d0], "the product")
    call expect_matrix(stitch_sparse_jacobian(output, [v]), dense, 3, "the Jacobian")
    gram = matmul(transpose(dense), dense)
    call expect_matrix(stitch_sparse_hessian(sum(output**2) / 2, [v]), gram, 5, "the Hessian")
    call expect_matrix(stitch_sparse_gauss_newton([output], [v]), gram, 5, "Gauss-Newton")
    gram(1, 3) = 0
    matrix = stitch_sparse_gauss_newton([output], [v], [graph%constant(2d0)], stitch_lower_triangle)
    call expect_matrix(matrix, 2 * gram, 4, "weights and a triangle")
    call expect_values([sum(matmul(matrix, v))], [10100d0], "the product with a derivative")

    matrix = stitch_sparse_hessian(output, [v])
    output = matmul(matrix, v)
    call output%check(stat, message)
    call expect_error(stitch_error_shape, "scalar")
    matrix = stitch_sparse_gauss_newton([v, v], [v], [x])
    call matrix%rows%check(stat, message)
    call expect_error(stitch_error_argument, "one weight for each output")
  end subroutine

  ! The file holds a Gaussian in t. The events have the mean 2 and the variance 15/8.
  subroutine check_model()
    real(real64), target :: events(4, 1)
    real(real64) :: loss, slopes(2), curvature(2, 2), shorter(1)
    type(stitch_model) :: model
    type(stitch_result) :: result
    type(stitch_parameter), allocatable :: parameters(:)
    events(:, 1) = [0.5d0, 1d0, 2.5d0, 4d0]
    call model%load(file, conditional=["nothing"], as_written=.true., stat=stat, errmsg=message)
    call expect_error(stitch_error_file, "'nothing' is named as conditional")
    call model%load(file)
    call model%fit(result, stat=stat, errmsg=message)
    call expect_error(stitch_error_data, "no data")
    call model%set_data(["t"], events)
    events = -events  ! The model has a copy.
    call model%evaluate([0d0, 1d0], loss, slopes, curvature)
    call expect(abs(loss - 11.75d0 - 2 * log(8 * atan(1d0))) < 1d-12, "loss")
    call expect(all(abs(slopes - [-8d0, -19.5d0]) < 1d-12), "gradient")
    call expect(all(abs([curvature] - [4d0, 16d0, 16d0, 66.5d0]) < 1d-12), "hessian")
    call model%evaluate(gradient=shorter, stat=stat, errmsg=message)
    call expect_error(stitch_error_argument, "2 free parameters")

    call model%fit(result)
    call expect(result%converged .and. result%status == "converged", "convergence")
    call expect(all(abs(result%parameters%value - [2d0, sqrt(1.875d0)]) < 1d-4), "values")
    call expect(all(abs([result%covariance] - 1.875d0 * [2, 0, 0, 1] / 8) < 1d-4), "covariance")
    call model%set("sigma", 3d0, is_fixed=.true.)
    call model%get_parameters(parameters)
    call expect(parameters(2)%name == "sigma" .and. parameters(2)%is_fixed, "fixing")
    events = -events
    call model%set_data(["t"], events, [1d0, 1d0, 0d0, 0d0], borrow=.true.)
    call model%fit(result, errors=stitch_errors_none)
    call expect(abs(result%parameters(1)%value - 0.75d0) < 1d-4, "weights")
    call expect(.not. allocated(result%covariance), "no errors")
    call model%free()
  end subroutine
end program
