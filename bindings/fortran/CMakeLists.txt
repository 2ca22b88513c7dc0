include(declarations.cmake)
include(overloads.cmake)

# Each uses only those before it.
set(written ${CMAKE_CURRENT_BINARY_DIR})
set(sources ${written}/stitch_c.f90 stitch_support.f90 stitch_keys.f90 ${written}/stitch_arrays.f90
  stitch_values.f90 stitch_graphs.f90 ${written}/stitch_overloads.f90 stitch_sparse_matrices.f90
  stitch_bodies.f90 stitch_control.f90 stitch_solvers.f90 stitch_sessions.f90 stitch_models.f90 stitch.f90)

# A .mod file serves one version of one compiler, so users compile the module with their own. As one
# file, it leaves us free to split the sources otherwise.
if(STITCH_INSTALL)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/joined/stitch.f90)
  file(WRITE ${joined} "")
  foreach(source IN LISTS sources)
    file(READ ${source} text)
    file(APPEND ${joined} "${text}\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  install(FILES ${joined} DESTINATION ${CMAKE_INSTALL_DATADIR}/stitch/fortran COMPONENT development)
endif()

if(CMAKE_Fortran_COMPILER_LOADED)
  add_library(stitch_fortran STATIC ${sources})
  add_library(stitch::fortran ALIAS stitch_fortran)
  stitch_set_fortran_options(stitch_fortran)
  target_include_directories(stitch_fortran
    INTERFACE $<TARGET_PROPERTY:stitch_fortran,Fortran_MODULE_DIRECTORY>)
  target_link_libraries(stitch_fortran PUBLIC stitch::stitch)
endif()
