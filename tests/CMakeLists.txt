find_package(GTest REQUIRED)
include(GoogleTest)

set(STITCH_SHARED_DIR ${PROJECT_SOURCE_DIR}/../shared
    CACHE PATH "Reference cases and real data; tests that need them skip when it is absent")

# The time of a test is spent in the library, and unoptimised tests build twice as fast.
add_compile_options(-O0)
# A batch includes its files by their full paths. Without those, ccache serves other checkouts too.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>)

get_property(layers GLOBAL PROPERTY STITCH_LAYERS)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(stitch_test_support STATIC ${support_sources})
stitch_batch_by_folder(stitch_test_support)
target_include_directories(stitch_test_support
  PUBLIC ${PROJECT_SOURCE_DIR} $<TARGET_PROPERTY:stitch,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(stitch_test_support PUBLIC GTest::gmock fmt::fmt)
add_dependencies(stitch_test_support stitch_codegen)
set_source_files_properties(support/paths.cc PROPERTIES COMPILE_DEFINITIONS
  "STITCH_SHARED_DIR=\"${STITCH_SHARED_DIR}\";STITCH_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

add_subdirectory(docs)
if(STITCH_CUDA_INCLUDE_DIR)
  add_subdirectory(cuda_emulator)
  add_subdirectory(cuda)
endif()

# One program per folder. It links the layers' objects, so that it can test private code too.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders cuda cuda_emulator docs fuzz)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources})
  stitch_batch_by_folder(${folder}_tests)
  target_link_libraries(${folder}_tests PRIVATE stitch_test_support ${layers})
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 600 ENVIRONMENT STITCH_CODE_CACHE=${PROJECT_BINARY_DIR}/code-cache)
endforeach()

add_test(NAME LayerRules COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lint/layers_test.sh)
add_dependencies(cli_tests stitch_command)
add_subdirectory(compatibility)
add_subdirectory(embedding)
add_subdirectory(fuzz)
if(TARGET stitch_mpi AND MPIEXEC_EXECUTABLE)
  set_source_files_properties(cli/mpi_test.cc PROPERTIES
    COMPILE_DEFINITIONS STITCH_MPIRUN="${MPIEXEC_EXECUTABLE}")
endif()

if(TARGET stitch::fortran)
  add_executable(fortran_checks bindings/fortran_checks.f90)
  stitch_set_fortran_options(fortran_checks)
  target_link_libraries(fortran_checks PRIVATE stitch::fortran)
  add_dependencies(bindings_tests fortran_checks)
endif()

if(STITCH_WITH_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${Python_EXECUTABLE} -m pytest --quiet -rs -p no:cacheprovider)
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python STITCH_SHARED_DIR=${STITCH_SHARED_DIR}
    STITCH_CODE_CACHE=${PROJECT_BINARY_DIR}/code-cache MPLCONFIGDIR=${PROJECT_BINARY_DIR}/matplotlib
    PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/python-cache)
  set_tests_properties(python PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
endif()
