! Sparse derivatives, and products with sparse matrices.
module stitch_sparse_matrices
  use stitch_c
  use stitch_values
  implicit none
  private
  public :: stitch_sparse, stitch_sparse_matrix, stitch_sparse_jacobian, stitch_sparse_hessian
  public :: stitch_sparse_gauss_newton, matmul

  !> A matrix whose entry (rows(k), columns(k)) is values(k). All three are nodes that hold vectors.
  !> The indices are int64, and start at 1. If the matrix could not be made, each carries the error.
  type :: stitch_sparse
    type(stitch_value) :: rows, columns, values
    !> The numbers of rows and of columns. Either may be stitch_dynamic.
    integer(c_int64_t) :: shape(2) = 0
    integer(c_int64_t), private :: shape_node = 0
  end type

  interface matmul
    module procedure sparse_matmul
  end interface

contains

  !> Entries may come in any order, and repeated ones add up.
  type(stitch_sparse) function stitch_sparse_matrix(rows, columns, values, shape) result(matrix)
    type(stitch_value), intent(in) :: rows, columns, values
    integer, intent(in) :: shape(2)
    matrix = stitch_sparse(rows, columns, values, shape)
  end function

  !> Row i is element i of `output`, in array element order.
  type(stitch_sparse) function stitch_sparse_jacobian(output, parameters) result(matrix)
    type(stitch_value), intent(in) :: output, parameters(:)
    type(c_sparse) :: raw
    integer(c_int) :: status
    if (has_failed(matrix, [output, parameters])) return
    status = c_sparse_jacobian(output%graph, output%id, [parameters%id], &
        size(parameters, kind=c_size_t), raw)
    matrix = received(raw, output%graph, status)
  end function

  !> `triangles` is stitch_both_triangles, the default, or stitch_lower_triangle or the upper one.
  type(stitch_sparse) function stitch_sparse_hessian(cost, parameters, triangles) result(matrix)
    type(stitch_value), intent(in) :: cost, parameters(:)
    integer, intent(in), optional :: triangles
    type(c_sparse) :: raw
    integer(c_int) :: status
    if (has_failed(matrix, [cost, parameters])) return
    status = c_sparse_hessian(cost%graph, cost%id, [parameters%id], &
        size(parameters, kind=c_size_t), chosen(triangles), raw)
    matrix = received(raw, cost%graph, status)
  end function

  !> The sum of J'WJ over `outputs`, where J is the Jacobian of one, and W holds its weights.
  type(stitch_sparse) function stitch_sparse_gauss_newton(outputs, parameters, weights, triangles) &
      result(matrix)
    type(stitch_value), intent(in) :: outputs(:), parameters(:)
    type(stitch_value), intent(in), optional :: weights(:)
    integer, intent(in), optional :: triangles
    integer(c_int64_t), target :: ids(size(outputs))
    type(c_ptr) :: listed
    type(c_sparse) :: raw
    integer(c_int) :: status
    if (has_failed(matrix, [outputs, parameters])) return
    if (size(outputs) == 0) then
      matrix = failed(refused("stitch_sparse_gauss_newton: there are no outputs"))
      return
    end if
    listed = c_null_ptr
    if (present(weights)) then
      if (has_failed(matrix, weights)) return
      if (size(weights) /= size(outputs)) then
        matrix = failed(refused("stitch_sparse_gauss_newton: give one weight for each output"))
        return
      end if
      ids = weights%id
      listed = c_loc(ids)
    end if
    status = c_sparse_gauss_newton(outputs(1)%graph, [outputs%id], listed, &
        size(outputs, kind=c_size_t), [parameters%id], size(parameters, kind=c_size_t), &
        chosen(triangles), raw)
    matrix = received(raw, outputs(1)%graph, status)
  end function

  type(stitch_value) function sparse_matmul(matrix_a, matrix_b) result(made)
    type(stitch_sparse), intent(in) :: matrix_a
    type(stitch_value), intent(in) :: matrix_b
    type(stitch_value) :: rows, columns
    type(c_sparse) :: raw
    integer(c_int) :: status
    rows = shifted(matrix_a%rows, -1)
    columns = shifted(matrix_a%columns, -1)
    if (inherits_error(made, [rows, columns, matrix_a%values, matrix_b])) return
    raw = c_sparse(rows%id, columns%id, matrix_a%values%id, matrix_a%shape(1), matrix_a%shape(2), &
        matrix_a%shape_node)
    status = c_sparse_matmul(matrix_b%graph, raw, matrix_b%id, made%id)
    call settle(made, matrix_b%graph, status)
  end function

  integer(c_int) function chosen(triangles)
    integer, intent(in), optional :: triangles
    chosen = stitch_both_triangles
    if (present(triangles)) chosen = triangles
  end function

  type(stitch_value) function shifted(indices, by)
    type(stitch_value), intent(in) :: indices
    integer, intent(in) :: by
    shifted = stitch_op("add", [indices, from_integer(by, indices)])
  end function

  type(stitch_sparse) function failed(cause)
    type(stitch_value), intent(in) :: cause
    failed = stitch_sparse(cause, cause, cause)
  end function

  ! Whether one of `operands` failed; `matrix` then takes on its error.
  logical function has_failed(matrix, operands)
    type(stitch_sparse), intent(inout) :: matrix
    type(stitch_value), intent(in) :: operands(:)
    type(stitch_value) :: cause
    has_failed = inherits_error(cause, operands)
    if (has_failed) matrix = failed(cause)
  end function

  ! What a C function has made, with Fortran's indices.
  type(stitch_sparse) function received(raw, graph, status) result(matrix)
    type(c_sparse), intent(in) :: raw
    type(c_ptr), intent(in) :: graph
    integer(c_int), intent(in) :: status
    type(stitch_value) :: values
    values%id = raw%values
    call settle(values, graph, status)
    if (has_failed(matrix, [values])) return
    matrix = stitch_sparse(shifted(stitch_value(graph, raw%rows), 1), &
        shifted(stitch_value(graph, raw%columns), 1), values, [raw%row_count, raw%column_count], &
        raw%shape)
  end function
end module
