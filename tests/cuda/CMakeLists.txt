# One suite, which runs on the emulator, and again on a real device if there is one.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(NOT STITCH_CUDNN_INCLUDE_DIR)
  list(FILTER sources EXCLUDE REGEX "/convolution_test")
endif()
add_executable(cuda_tests ${sources}
  ../executor/random_graph.cc ../executor/random_graph_wide.cc ../ops/cases.cc ../ops/examples.cc
  ../executor/random_graph_scientific.cc ../ops/scientific_cases.cc
  ../sparse/checks.cc ../sparse/dense_reference.cc ../sparse/random_model.cc
  ../sparse/random_steps.cc)
target_link_libraries(cuda_tests PRIVATE stitch_blocks stitch_test_support ${layers})
set_source_files_properties(pointers_test.cc
  PROPERTIES COMPILE_OPTIONS "-isystem;${STITCH_CUDA_INCLUDE_DIR}")
set_source_files_properties(libraries_test.cc
  PROPERTIES COMPILE_DEFINITIONS STITCH_REAL_NVRTC="${STITCH_REAL_NVRTC}")
add_dependencies(cuda_tests cuda_emulator stitch_command)

gtest_discover_tests(cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX Emulated.
  TEST_LIST emulated_tests PROPERTIES TIMEOUT 600)
# Discovery cannot pass on a list of variables. The emulator caches its own kernels.
file(CONFIGURE OUTPUT environment.cmake @ONLY CONTENT [[
if(emulated_tests)
  set_tests_properties(${emulated_tests} PROPERTIES ENVIRONMENT
    "STITCH_CUDA_LIBRARIES=@CMAKE_LIBRARY_OUTPUT_DIRECTORY@/cuda-emulator;STITCH_EMULATOR_NVRTC=1;STITCH_REQUIRE_GPU=1;STITCH_CODE_CACHE=off")
endif()
]])
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)

add_test(NAME CudaOnRealDevice COMMAND cuda_tests)
set_tests_properties(CudaOnRealDevice PROPERTIES TIMEOUT 1800
  ENVIRONMENT STITCH_CODE_CACHE=${PROJECT_BINARY_DIR}/code-cache
  SKIP_REGULAR_EXPRESSION "there is no GPU to test on")

# A sanitized build is not one to ship.
if(STITCH_BUILD_BENCHMARKS AND NOT STITCH_SANITIZE)
  add_dependencies(cuda_tests bench_unbinned)
  add_test(NAME GpuBundle COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(GpuBundle PROPERTIES TIMEOUT 600)
endif()
