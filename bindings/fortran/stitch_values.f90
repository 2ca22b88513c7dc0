! Nodes of a graph, ops and derivatives.
module stitch_values
  use stitch_c
  use stitch_keys
  use stitch_support
  implicit none
  private
  public :: stitch_value, stitch_op, stitch_gradient, stitch_jacobian, stitch_hessian, stitch_cached
  public :: stitch_op_results
  public :: are_sound, inherits_error, settle, refused, from_real, from_integer

  !> A node. An operator has no `stat`, so a value that could not be made carries its error instead,
  !> as do all that are made from it, and the first subroutine that is given one reports it.
  type :: stitch_value
    !> The stitch_graph* and the stitch_value of the C interface.
    type(c_ptr) :: graph = c_null_ptr
    integer(c_int64_t) :: id = 0
    integer, private :: status = stitch_ok
    ! Not allocatable, as gfortran would leak it from array constructors.
    character(400), private :: problem = ""
  contains
    procedure :: check, named
    procedure :: shape => shape_of
  end type

contains

  subroutine check(self, stat, errmsg)
    class(stitch_value), intent(in) :: self
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    if (self%status /= stitch_ok) then
      call fail(self%status, trim(self%problem), stat, errmsg)
    else if (self%id == 0) then
      call fail(stitch_error_argument, "a stitch_value was never given a node", stat, errmsg)
    else if (present(stat)) then
      stat = stitch_ok
    end if
  end subroutine

  logical function are_sound(values, stat, errmsg)
    type(stitch_value), intent(in) :: values(:)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer :: i
    are_sound = .false.
    do i = 1, size(values)
      if (values(i)%id /= 0) cycle
      call values(i)%check(stat, errmsg)
      return
    end do
    are_sound = .true.
  end function

  !> Completes a value whose `id` a C function has written.
  subroutine settle(made, graph, status)
    type(stitch_value), intent(inout) :: made
    type(c_ptr), intent(in) :: graph
    integer(c_int), intent(in) :: status
    character(:), allocatable :: message
    made%graph = graph
    if (status == stitch_ok) return
    call from_c(c_message(), message)
    made = refused(message)
    made%status = status
  end subroutine

  type(stitch_value) function refused(message) result(made)
    character(*), intent(in) :: message
    made%status = stitch_error_argument
    made%problem = message
  end function

  ! Whether one of `operands` failed; `made` then takes on its error.
  logical function inherits_error(made, operands)
    type(stitch_value), intent(inout) :: made
    type(stitch_value), intent(in) :: operands(:)
    integer :: first
    first = findloc(operands%id == 0, .true., 1)
    inherits_error = first > 0
    if (inherits_error) made = operands(first)
  end function

  !> Names the node, for formulas, files and `find`, and gives it.
  type(stitch_value) function named(self, name) result(made)
    class(stitch_value), intent(in) :: self
    character(*), intent(in) :: name
    integer(c_int) :: status
    made = self
    if (self%id == 0) return
    status = c_graph_name(self%graph, self%id, to_c(name))
    call settle(made, self%graph, status)
  end function

  !> In Fortran's order. A size may be stitch_dynamic. It is empty for a value that failed.
  function shape_of(self) result(sizes)
    class(stitch_value), intent(in) :: self
    integer(c_int64_t), allocatable :: sizes(:)
    type(c_array) :: description
    if (c_graph_describe(self%graph, self%id, description) /= stitch_ok) description%rank = 0
    sizes = description%shape(description%rank:1:-1)
  end function

  !> As in C, also in the order of axes: -1 is Fortran's first dimension, and -2 its second.
  type(stitch_value) function stitch_op(op, operands, integers) result(made)
    character(*), intent(in) :: op
    type(stitch_value), intent(in) :: operands(:)
    integer(c_int64_t), intent(in), optional :: integers(:)
    integer(c_int64_t), allocatable :: given(:)
    integer(c_int) :: status
    if (inherits_error(made, operands)) return
    if (size(operands) == 0) then
      made = refused(op // ": there are no operands")
      return
    end if
    allocate (given(0))
    if (present(integers)) given = integers
    status = c_op(operands(1)%graph, to_c(op), [operands%id], size(operands, kind=c_size_t), &
        given, size(given, kind=c_size_t), made%id)
    call settle(made, operands(1)%graph, status)
  end function

  !> As stitch_op, for an op with `count` results, such as "eigh" or "fft".
  function stitch_op_results(op, operands, count, integers) result(made)
    character(*), intent(in) :: op
    type(stitch_value), intent(in) :: operands(:)
    integer, intent(in) :: count
    integer(c_int64_t), intent(in), optional :: integers(:)
    type(stitch_value) :: made(count)
    type(stitch_value) :: common
    integer(c_int64_t), allocatable :: given(:)
    integer(c_int64_t), target :: ids(max(count, 1))
    integer(c_int) :: status
    ids = 0
    if (size(operands) == 0) then
      common = refused(op // ": there are no operands")
    else if (.not. inherits_error(common, operands)) then
      allocate (given(0))
      if (present(integers)) given = integers
      status = c_op_results(operands(1)%graph, to_c(op), [operands%id], &
          size(operands, kind=c_size_t), given, size(given, kind=c_size_t), c_loc(ids), &
          size(made, kind=c_size_t))
      call settle(common, operands(1)%graph, status)
    end if
    made = common
    made%id = ids(:count)
  end function

  !> A constant that is float32 if `beside` is, and else float64.
  type(stitch_value) function from_real(number, beside) result(made)
    real(c_double), intent(in) :: number
    type(stitch_value), intent(in) :: beside
    made = from_number(number, beside, [stitch_float32])
  end function

  type(stitch_value) function from_integer(number, beside) result(made)
    integer, intent(in) :: number
    type(stitch_value), intent(in) :: beside
    made = from_number(real(number, c_double), beside, [stitch_float32, stitch_int64])
  end function

  type(stitch_value) function from_number(number, beside, adopted_dtypes) result(made)
    real(c_double), intent(in), target :: number
    type(stitch_value), intent(in) :: beside
    integer, intent(in) :: adopted_dtypes(:)
    type(c_array) :: description
    integer(c_int) :: status
    if (inherits_error(made, [beside])) return
    status = c_graph_describe(beside%graph, beside%id, description)
    if (status == stitch_ok) status = c_constant(beside%graph, c_array(c_loc(number)), made%id)
    call settle(made, beside%graph, status)
    if (all(description%dtype /= adopted_dtypes)) return
    made = stitch_op("cast", [made], [int(description%dtype, c_int64_t)])
  end function

  type(stitch_value) function derivative(derive, output, parameters) result(made)
    procedure(c_gradient) :: derive
    type(stitch_value), intent(in) :: output, parameters(:)
    integer(c_int) :: status
    if (inherits_error(made, [output, parameters])) return
    status = derive(output%graph, output%id, [parameters%id], size(parameters, kind=c_size_t), &
        made%id)
    call settle(made, output%graph, status)
  end function

  !> One vector over the elements of all `parameters`, each in array element order.
  type(stitch_value) function stitch_gradient(cost, parameters) result(made)
    type(stitch_value), intent(in) :: cost, parameters(:)
    made = derivative(c_gradient, cost, parameters)
  end function

  type(stitch_value) function stitch_hessian(cost, parameters) result(made)
    type(stitch_value), intent(in) :: cost, parameters(:)
    made = derivative(c_hessian, cost, parameters)
  end function

  !> Element (i, j) is the derivative of output(i) in parameter j, which is the last dimension.
  type(stitch_value) function stitch_jacobian(output, parameters) result(made)
    type(stitch_value), intent(in) :: output, parameters(:)
    integer(c_int64_t) :: axis, last
    made = derivative(c_jacobian, output, parameters)
    last = size(made%shape()) - 1
    made = stitch_op("transpose", [made], [last, (axis, axis = 0, last - 1)])
  end function

  !> Pins `source` and its derivatives until the key changes or a session invalidates them.
  type(stitch_value) function stitch_cached(source, key, tags) result(made)
    type(stitch_value), intent(in) :: source
    class(stitch_key), intent(inout), target, optional :: key
    character(*), intent(in), optional :: tags(:)
    type(c_key_callback), target :: callback
    type(string_list), target :: list
    type(c_cache_options) :: options
    integer(c_int) :: status
    if (inherits_error(made, [source])) return
    options%size = c_sizeof(options)
    if (present(key)) then
      call link_key(key, callback)
      options%key = c_loc(callback)
    end if
    allocate (list%starts(0))
    if (present(tags)) call fill_list(list, tags)
    options%tag_count = size(list%starts)
    if (options%tag_count > 0) options%tags = c_loc(list%starts)
    status = c_cached(source%graph, source%id, options, made%id)
    call settle(made, source%graph, status)
  end function
end module
