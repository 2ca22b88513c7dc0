# Writes stitch_overloads.f90 and stitch_arrays.f90. Fortran has no templates, so each operator and
# intrinsic needs one function for each combination of argument types, and so does stitch_view.
#
# This lists Fortran's names, not stitch's ops, which stitch_op reaches by name. A further intrinsic
# would break the programs that have a variable of its name, such as `gamma` or `sign`.

set(type_v "type(stitch_value)")
set(type_r "real(real64)")
set(type_i "integer")
set(convert_r from_real)
set(convert_i from_integer)

# overload(GENERIC OP FORM...). A form has a letter for each argument: value, real or integer.
function(overload generic op)
  string(APPEND interfaces "\n  interface ${generic}\n")
  set(generics ${generics} ${generic} PARENT_SCOPE)
  foreach(form IN LISTS ARGN)
    if(form STREQUAL v)
      set(arguments x)
      set(operands x)
      set(declarations "${type_v}, intent(in) :: x")
    else()
      string(SUBSTRING ${form} 0 1 left)
      string(SUBSTRING ${form} 1 1 right)
      set(arguments "a, b")
      set(operands "a, b")
      set(declarations "${type_${left}}, intent(in) :: a\n    ${type_${right}}, intent(in) :: b")
      if(NOT left STREQUAL v)
        set(operands "${convert_${left}}(a, b), b")
      elseif(NOT right STREQUAL v)
        set(operands "a, ${convert_${right}}(b, a)")
      endif()
    endif()
    string(APPEND interfaces "    module procedure ${op}_${form}\n")
    string(APPEND procedures "
  type(stitch_value) function ${op}_${form}(${arguments}) result(made)
    ${declarations}
    made = stitch_op(\"${op}\", [${operands}])
  end function
")
  endforeach()
  set(interfaces "${interfaces}  end interface\n" PARENT_SCOPE)
  set(procedures "${procedures}" PARENT_SCOPE)
endfunction()

set(generics merge matmul sum)
set(interfaces "")
set(procedures "")
overload("operator(+)" add vv vr rv vi iv)
overload("operator(-)" subtract vv vr rv vi iv)
overload("operator(-)" negative v)
overload("operator(*)" multiply vv vr rv vi iv)
overload("operator(/)" divide vv vr rv vi iv)
overload("operator(**)" pow vv vr rv vi iv)
overload("operator(<)" less vv vr vi)
overload("operator(<=)" less_equal vv vr vi)
overload("operator(>)" greater vv vr vi)
overload("operator(>=)" greater_equal vv vr vi)
overload("operator(==)" equal vv vr vi)
overload("operator(/=)" not_equal vv vr vi)
overload("operator(.and.)" logical_and vv)
overload("operator(.or.)" logical_or vv)
overload("operator(.not.)" logical_not v)
foreach(name abs sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh erf erfc transpose)
  overload(${name} ${name} v)
endforeach()
overload(log_gamma lgamma v)
overload(atan2 atan2 vv)
overload(max maximum vv vr)
overload(min minimum vv vr)

list(REMOVE_DUPLICATES generics)
list(JOIN generics "\n  public :: " generics)
configure_file(stitch_overloads.f90.in stitch_overloads.f90 @ONLY)

# view(TYPE DTYPE HIGHEST_RANK). POINTER makes the compiler insist on a TARGET. Scalars go without
# it, as optimised code of gfortran 12 passes a wrong address if one is itself a dummy argument.
function(view type dtype highest_rank)
  set(extents "")
  set(first "")
  set(comma "")
  foreach(rank RANGE ${highest_rank})
    if(rank EQUAL 0)
      set(body "target, intent(in) :: x
    view = of_address(c_loc(x), stitch_${dtype}, [integer(c_int64_t) ::])")
    else()
      string(APPEND extents "${comma}:")
      string(APPEND first "${comma}lbound(x, ${rank})")
      set(comma ", ")
      set(body "pointer, intent(in) :: x(${extents})
    if (associated(x)) view = laid_out(stitch_${dtype}, shape(x, c_int64_t), is_contiguous(x))
    if (has_elements(view)) view%raw%data = c_loc(x(${first}))")
    endif()
    string(APPEND view_names "    module procedure ${dtype}_${rank}\n")
    string(APPEND views "
  type(stitch_array) function ${dtype}_${rank}(x) result(view)
    ${type}, ${body}
  end function
")
  endforeach()
  return(PROPAGATE view_names views)
endfunction()

set(view_names "")
set(views "")
view("real(c_double)" float64 3)
view("real(c_float)" float32 2)
view("integer(c_int64_t)" int64 2)
view("logical(c_bool)" bool 1)

configure_file(stitch_arrays.f90.in stitch_arrays.f90 @ONLY)
