! Branches and loops. Sequences and batches run along their last dimension.
module stitch_control
  use stitch_bodies
  use stitch_c
  use stitch_values
  implicit none
  private
  public :: stitch_cond, stitch_while_loop, stitch_scan, stitch_vmap

contains

  !> The results of one branch, chosen by a logical scalar. There is one, unless `results` says so.
  recursive function stitch_cond(condition, if_true, if_false, given, results) result(made)
    type(stitch_value), intent(in) :: condition
    procedure(stitch_body) :: if_true, if_false
    type(stitch_value), intent(in), optional :: given(:)
    integer, intent(in), optional :: results
    type(stitch_value), allocatable :: made(:)
    type(body_link), target :: first, second
    type(c_body) :: first_body, second_body
    integer(c_int64_t), allocatable :: ids(:)
    integer(c_int) :: status
    if (.not. can_make(made, ids, count_or(results, 1), [condition])) return
    call link_body(first, first_body, if_true, given)
    call link_body(second, second_body, if_false, given)
    status = c_cond(condition%graph, condition%id, first_body, second_body, ids, &
        size(ids, kind=c_size_t))
    call settle_all(made, condition%graph, ids, status, first, second)
  end function

  !> Replaces the state by `step(state)` while `condition(state)` holds, and gives the last.
  recursive function stitch_while_loop(condition, step, initial, given) result(made)
    procedure(stitch_body) :: condition, step
    type(stitch_value), intent(in) :: initial(:)
    type(stitch_value), intent(in), optional :: given(:)
    type(stitch_value), allocatable :: made(:)
    type(body_link), target :: first, second
    type(c_body) :: first_body, second_body
    integer(c_int64_t), allocatable :: ids(:)
    integer(c_int) :: status
    if (.not. can_make(made, ids, size(initial), initial)) return
    call link_body(first, first_body, condition, given)
    call link_body(second, second_body, step, given)
    status = c_while_loop(initial(1)%graph, first_body, second_body, [initial%id], &
        size(ids, kind=c_size_t), ids)
    call settle_all(made, initial(1)%graph, ids, status, first, second)
  end function

  !> `step` gets the state and one entry of each sequence, and gives the next state and `outputs`
  !> more values. The result is the last state, and then those outputs, stacked.
  recursive function stitch_scan(step, initial, sequences, given, outputs, length, reverse) &
      result(made)
    procedure(stitch_body) :: step
    type(stitch_value), intent(in) :: initial(:)
    type(stitch_value), intent(in), optional :: sequences(:), given(:)
    integer, intent(in), optional :: outputs, length
    logical, intent(in), optional :: reverse
    type(stitch_value), allocatable :: made(:), operands(:)
    type(body_link), target :: link
    type(c_body) :: body
    type(c_scan_options) :: options
    integer(c_int64_t), allocatable :: ids(:)
    integer(c_int64_t), target :: trips
    integer(c_int) :: status
    allocate (operands, source=initial)
    if (present(sequences)) operands = [initial, sequences]
    if (.not. can_make(made, ids, size(initial) + count_or(outputs, 0), operands)) return
    options%size = c_sizeof(options)
    if (present(reverse)) options%reverse = merge(1, 0, reverse)
    status = stitch_ok
    if (present(length)) then
      trips = length
      status = c_constant(operands(1)%graph, c_array(c_loc(trips), stitch_int64), options%length)
    end if
    call link_body(link, body, step, given)
    if (status == stitch_ok) status = c_scan(operands(1)%graph, body, [initial%id], &
        size(initial, kind=c_size_t), [operands(size(initial) + 1:)%id], &
        int(size(operands) - size(initial), c_size_t), options, ids, size(ids, kind=c_size_t))
    call settle_all(made, operands(1)%graph, ids, status, link)
  end function

  !> Applies a body, written for one example, to all. It has one result, unless `results` says so.
  recursive function stitch_vmap(example, batches, given, results) result(made)
    procedure(stitch_body) :: example
    type(stitch_value), intent(in) :: batches(:)
    type(stitch_value), intent(in), optional :: given(:)
    integer, intent(in), optional :: results
    type(stitch_value), allocatable :: made(:)
    type(body_link), target :: link
    type(c_body) :: body
    integer(c_int64_t), allocatable :: ids(:)
    integer(c_int) :: status
    if (.not. can_make(made, ids, count_or(results, 1), batches)) return
    call link_body(link, body, example, given)
    status = c_vmap(batches(1)%graph, body, [batches%id], size(batches, kind=c_size_t), ids, &
        size(ids, kind=c_size_t))
    call settle_all(made, batches(1)%graph, ids, status, link)
  end function

  ! Not elemental, as gfortran 12 would pass the graph's address wrongly.
  subroutine settle_all(made, graph, ids, status, first, second)
    type(stitch_value), intent(out) :: made(:)
    type(c_ptr), intent(in) :: graph
    integer(c_int64_t), intent(in) :: ids(:)
    integer(c_int), intent(in) :: status
    type(body_link), intent(in) :: first
    type(body_link), intent(in), optional :: second
    integer :: i
    do i = 1, size(made)
      call settle_bodies(made(i), graph, ids(i), status, first, second)
    end do
  end subroutine

  integer function count_or(count, default)
    integer, intent(in), optional :: count
    integer, intent(in) :: default
    count_or = default
    if (present(count)) count_or = count
  end function

  ! Makes room for the results. If they cannot be made, there is at least one, to carry the error.
  logical function can_make(made, ids, count, operands)
    type(stitch_value), allocatable, intent(out) :: made(:)
    integer(c_int64_t), allocatable, intent(out) :: ids(:)
    integer, intent(in) :: count
    type(stitch_value), intent(in) :: operands(:)
    type(stitch_value) :: failure
    allocate (made(max(count, 1)))
    allocate (ids(size(made)), source=0_c_int64_t)
    failure = refused("a branch or a loop needs at least one operand and one result")
    can_make = .not. inherits_error(failure, operands)
    can_make = can_make .and. count > 0 .and. size(operands) > 0
    if (.not. can_make) made = failure
  end function
end module
