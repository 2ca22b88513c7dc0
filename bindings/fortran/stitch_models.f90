! Model files and fits.
module stitch_models
  use stitch_arrays
  use stitch_c
  use stitch_sessions, only: session_options
  use stitch_support
  implicit none
  private
  public :: stitch_model, stitch_parameter, stitch_result

  type :: stitch_parameter
    character(:), allocatable :: name
    real(c_double) :: value = 0, lower = 0, upper = 0
    logical :: is_fixed = .false.
    !> The rest is of a result alone. What was not computed is NaN.
    logical :: at_limit = .false.
    real(c_double) :: error = 0, interval_lower = 0, interval_upper = 0
  end type

  !> What a fit found. It is plain data, and needs no freeing.
  type :: stitch_result
    logical :: converged = .false.
    integer :: evaluations = 0
    real(c_double) :: nll = 0, initial_nll = 0, events = 0
    character(:), allocatable :: status, warnings, table
    !> The free ones.
    type(stitch_parameter), allocatable :: parameters(:)
    !> Not allocated if the fit failed or computed no errors.
    real(c_double), allocatable :: covariance(:, :)
  end type

  !> A handle: copies refer to one model, which is freed once.
  type :: stitch_model
    type(c_ptr) :: handle = c_null_ptr
    !> A line for each choice that was made in reading the files.
    character(:), allocatable :: notes
  contains
    procedure :: load, free, set_data, get_parameters, set, evaluate, fit
  end type

  type :: column_table
    type(string_list) :: names
    type(c_ptr), allocatable :: starts(:)
    real(c_double), allocatable :: weights(:)
    type(c_columns) :: raw
  end type

contains

  logical function fill_table(table, names, columns, weights, borrow, stat, errmsg) &
      result(is_filled)
    type(column_table), intent(out), target :: table
    character(*), intent(in) :: names(:)
    real(c_double), pointer, intent(in) :: columns(:, :)
    real(c_double), intent(in), optional :: weights(:)
    logical, intent(in), optional :: borrow
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(stitch_array) :: views(size(names))
    integer :: i

    is_filled = associated(columns) .and. size(names) > 0
    if (is_filled) is_filled = size(names) == size(columns, 2)
    if (is_filled .and. present(weights)) is_filled = size(weights) == size(columns, 1)
    if (.not. is_filled) then
      call fail(stitch_error_argument, "data are an array (rows, columns), with a name for each " &
          // "column and, if there are weights, one for each row", stat, errmsg)
      return
    end if
    do i = 1, size(names)
      views(i) = stitch_view(columns(:, lbound(columns, 2) + i - 1))
    end do
    is_filled = are_usable(views, stat, errmsg)
    if (.not. is_filled) return
    call fill_list(table%names, names)
    table%starts = [(views(i)%raw%data, i = 1, size(views))]
    table%raw = c_columns(c_sizeof(table%raw), c_loc(table%names%starts), c_loc(table%starts), &
        size(names), size(columns, 1, c_size_t))
    if (present(borrow)) table%raw%borrow = merge(1, 0, borrow)
    if (.not. present(weights) .or. size(columns) == 0) return
    table%weights = weights
    table%raw%weights = c_loc(table%weights)
  end function

  !> Reads an HS3 file or a pyhf workspace. The options are those of C; for `names`, `columns`,
  !> `weights` and `borrow`, see `set_data`.
  subroutine load(self, path, data_file, weight, selection, names, columns, weights, measurement, &
      patch_file, patch_name, threads, device, device_index, stat, errmsg, borrow, conditional, &
      as_written)
    class(stitch_model), intent(out) :: self
    character(*), intent(in) :: path
    character(*), intent(in), optional :: data_file, weight, selection, names(:)
    real(c_double), pointer, intent(in), optional :: columns(:, :)
    real(c_double), intent(in), optional :: weights(:)
    character(*), intent(in), optional :: measurement, patch_file, patch_name, conditional(:)
    logical, intent(in), optional :: as_written
    integer, intent(in), optional :: threads, device, device_index
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical, intent(in), optional :: borrow
    character(kind=c_char), allocatable, target, dimension(:) :: data_text, weight_text, &
        selection_text, measurement_text, patch_text, patch_name_text
    type(c_session_options), target :: session
    type(column_table), target :: table
    type(string_list), target :: conditional_names
    type(c_model_options) :: options
    type(c_model_summary) :: summary
    integer(c_int) :: status

    allocate (data_text, source=to_c(data_file))
    allocate (weight_text, source=to_c(weight))
    allocate (selection_text, source=to_c(selection))
    allocate (measurement_text, source=to_c(measurement))
    allocate (patch_text, source=to_c(patch_file))
    allocate (patch_name_text, source=to_c(patch_name))
    session = session_options(threads, device, device_index)
    options = c_model_options(c_sizeof(options), c_null_ptr, c_loc(data_text), c_loc(weight_text), &
        c_loc(selection_text), c_loc(measurement_text), c_loc(patch_text), c_loc(patch_name_text), &
        c_loc(session))
    if (present(conditional)) then
      call fill_list(conditional_names, conditional)
      options%conditional_count = size(conditional)
      if (size(conditional) > 0) options%conditional = c_loc(conditional_names%starts)
    end if
    if (present(as_written)) options%as_written = merge(1, 0, as_written)
    if (present(names) .and. present(columns)) then
      if (.not. fill_table(table, names, columns, weights, borrow, stat, errmsg)) return
      options%columns = c_loc(table%raw)
    else if (present(names) .or. present(columns) .or. present(weights)) then
      call fail(stitch_error_argument, "load: data need both names and columns", stat, errmsg)
      return
    end if

    status = c_model_load(to_c(path), options, self%handle)
    summary%size = c_sizeof(summary)
    if (status == stitch_ok) status = c_model_summarize(self%handle, summary)
    if (status == stitch_ok) call from_c(summary%notes, self%notes)
    call report(status, stat, errmsg)
  end subroutine

  subroutine free(self)
    class(stitch_model), intent(inout) :: self
    call c_model_free(self%handle)
    self%handle = c_null_ptr
  end subroutine

  !> `columns(row, column)` needs the TARGET attribute. It is copied, unless `borrow` is true: it
  !> must then stay alive and unchanged until the model gets other data or is freed.
  subroutine set_data(self, names, columns, weights, stat, errmsg, borrow)
    class(stitch_model), intent(in) :: self
    character(*), intent(in) :: names(:)
    real(c_double), pointer, intent(in) :: columns(:, :)
    real(c_double), intent(in), optional :: weights(:)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical, intent(in), optional :: borrow
    type(column_table), target :: table
    if (.not. fill_table(table, names, columns, weights, borrow, stat, errmsg)) return
    call report(c_model_set_data(self%handle, table%raw), stat, errmsg)
  end subroutine

  integer(c_int) function read_parameters(get, handle, count, parameters) result(status)
    procedure(c_model_get) :: get
    type(c_ptr), intent(in) :: handle
    integer(c_size_t), intent(in) :: count
    type(stitch_parameter), allocatable, intent(out) :: parameters(:)
    type(c_parameter) :: raw
    integer(c_size_t) :: i
    raw%size = c_sizeof(raw)
    status = stitch_ok
    allocate (parameters(count))
    do i = 1, count
      status = get(handle, i - 1, raw)
      if (status /= stitch_ok) return
      parameters(i) = stitch_parameter(null(), raw%value, raw%lower, raw%upper, raw%is_fixed /= 0, &
          raw%at_limit /= 0, raw%error, raw%interval_lower, raw%interval_upper)
      call from_c(raw%name, parameters(i)%name)
    end do
  end function

  !> All of them, free or fixed.
  subroutine get_parameters(self, parameters, stat, errmsg)
    class(stitch_model), intent(in) :: self
    type(stitch_parameter), allocatable, intent(out) :: parameters(:)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_model_summary) :: summary
    integer(c_int) :: status
    summary%size = c_sizeof(summary)
    status = c_model_summarize(self%handle, summary)
    if (status == stitch_ok) then
      status = read_parameters(c_model_get, self%handle, summary%parameter_count, parameters)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Changes what is given of one parameter.
  subroutine set(self, name, value, lower, upper, is_fixed, stat, errmsg)
    class(stitch_model), intent(in) :: self
    character(*), intent(in) :: name
    real(c_double), intent(in), optional :: value, lower, upper
    logical, intent(in), optional :: is_fixed
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_parameter) :: raw
    integer(c_size_t) :: index
    integer(c_int) :: status
    raw%size = c_sizeof(raw)
    status = c_model_find(self%handle, to_c(name), index)
    if (status == stitch_ok) status = c_model_get(self%handle, index, raw)
    if (present(value)) raw%value = value
    if (present(lower)) raw%lower = lower
    if (present(upper)) raw%upper = upper
    if (present(is_fixed)) raw%is_fixed = merge(1, 0, is_fixed)
    if (status == stitch_ok) status = c_model_set(self%handle, index, raw)
    call report(status, stat, errmsg)
  end subroutine

  !> The loss and its derivatives in the free parameters, at `point` or at their current values.
  subroutine evaluate(self, point, loss, gradient, hessian, stat, errmsg)
    class(stitch_model), intent(in) :: self
    real(c_double), intent(in), target, contiguous, optional :: point(:)
    real(c_double), intent(out), target, optional :: loss
    real(c_double), intent(out), target, contiguous, optional :: gradient(:), hessian(:, :)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(stitch_array) :: views(4)
    integer, allocatable :: counts(:)

    if (present(point)) views(1) = stitch_view(point)
    if (present(loss)) views(2) = stitch_view(loss)
    if (present(gradient)) views(3) = stitch_view(gradient)
    if (present(hessian)) views(4) = stitch_view(hessian)
    allocate (counts(0))
    if (present(point)) counts = [counts, size(point)]
    if (present(gradient)) counts = [counts, size(gradient)]
    if (present(hessian)) counts = [counts, shape(hessian)]
    if (any(counts /= maxval(counts))) then
      call fail(stitch_error_argument, "evaluate: the extents of point, gradient and hessian " &
          // "differ; each must be the number of free parameters", stat, errmsg)
      return
    end if
    call report(c_model_evaluate(self%handle, views(1)%raw%data, &
        int(max(maxval(counts), 0), c_size_t), views(2)%raw%data, views(3)%raw%data, &
        views(4)%raw%data), stat, errmsg)
  end subroutine

  !> A fit that does not converge is no error: see `result%converged`.
  subroutine fit(self, result, method, errors, tolerance, max_evaluations, stat, errmsg, starts, &
      start_seed, covariance)
    class(stitch_model), intent(in) :: self
    type(stitch_result), intent(out), target :: result
    integer, intent(in), optional :: method, errors, max_evaluations, starts, start_seed, covariance
    real(c_double), intent(in), optional :: tolerance
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_fit_options) :: options
    type(c_ptr) :: handle
    integer(c_int) :: status
    options%size = c_sizeof(options)
    if (present(method)) options%method = method
    if (present(errors)) options%errors = errors
    if (present(tolerance)) options%tolerance = tolerance
    if (present(max_evaluations)) options%max_evaluations = max_evaluations
    if (present(starts)) options%starts = starts
    if (present(start_seed)) options%start_seed = start_seed
    if (present(covariance)) options%covariance = covariance
    status = c_model_fit(self%handle, options, handle)
    if (status == stitch_ok) status = read_result(handle, result)
    call c_result_free(handle)
    call report(status, stat, errmsg)
  end subroutine

  integer(c_int) function read_result(handle, result) result(status)
    type(c_ptr), intent(in) :: handle
    type(stitch_result), intent(inout), target :: result
    type(c_result_summary) :: summary
    type(c_buffer) :: buffer
    type(c_ptr) :: table

    summary%size = c_sizeof(summary)
    status = c_result_summarize(handle, summary)
    if (status == stitch_ok) status = c_result_table(handle, table)
    if (status /= stitch_ok) return
    result%converged = summary%converged /= 0
    result%evaluations = int(summary%evaluations)
    result%nll = summary%nll
    result%initial_nll = summary%initial_nll
    result%events = summary%events
    call from_c(summary%status, result%status)
    call from_c(summary%warnings, result%warnings)
    call from_c(table, result%table)
    status = read_parameters(c_result_get, handle, summary%parameter_count, result%parameters)
    if (c_result_covariance(handle, buffer) /= stitch_error_buffer) return
    allocate (result%covariance(summary%parameter_count, summary%parameter_count))
    buffer = as_buffer(stitch_view(result%covariance))
    if (status == stitch_ok) status = c_result_covariance(handle, buffer)
  end function
end module
