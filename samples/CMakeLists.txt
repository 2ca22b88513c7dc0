file(GLOB samples CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS samples)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  if(NOT name STREQUAL z_peak)
    target_link_libraries(${name} PRIVATE stitch::stitch)
  endif()
endforeach()

# A program of yours links stitch::stitch. This one is the first that is built, by scripts/run, so
# it takes only the layers that a fit on the CPU needs.
get_property(layers GLOBAL PROPERTY STITCH_LAYERS)
list(REMOVE_ITEM layers stitch_c stitch_cuda stitch_nn stitch_no_cuda)
target_link_libraries(z_peak PRIVATE stitch_no_cuda ${layers})
add_dependencies(z_peak stitch_codegen)

add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(from_c PRIVATE stitch::stitch)

if(TARGET stitch::fortran)
  foreach(name from_fortran pde_adjoint)
    add_executable(${name} ${name}.f90)
    stitch_set_fortran_options(${name})
    target_link_libraries(${name} PRIVATE stitch::fortran)
  endforeach()
endif()
