# A stand-in for NVIDIA's libraries; see README.md.
find_package(Boost REQUIRED COMPONENTS context)
find_library(STITCH_XXHASH xxhash REQUIRED)
find_library(STITCH_REAL_NVRTC NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12
  HINTS ${STITCH_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)

# Kernels are instrumented with GCC's flags.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(kernel_compiler ${CMAKE_CXX_COMPILER})
else()
  find_program(kernel_compiler g++ REQUIRED NO_CACHE)
endif()
file(READ prelude.cuh prelude)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cuh)
file(CONFIGURE OUTPUT cuda_emulator_build.h @ONLY CONTENT [[
#pragma once
constexpr const char* kHostCompiler = "@kernel_compiler@";
constexpr const char* kRealNvrtc = "@STITCH_REAL_NVRTC@";
constexpr const char* kKernelFolder = "@PROJECT_BINARY_DIR@/emulated-kernels";
constexpr const char* kPrelude = R"cuda(@prelude@)cuda";
]])

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
if(NOT STITCH_CUDNN_INCLUDE_DIR)
  list(FILTER sources EXCLUDE REGEX "/cudnn[^/]*$")
endif()

add_library(cuda_emulator SHARED ${sources})
stitch_batch_by_folder(cuda_emulator)
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(cuda_emulator SYSTEM
  PUBLIC ${STITCH_CUDA_INCLUDE_DIR} $<$<BOOL:${STITCH_CUDNN_INCLUDE_DIR}>:${STITCH_CUDNN_INCLUDE_DIR}>)
target_link_libraries(cuda_emulator PRIVATE Boost::context fmt::fmt ${STITCH_XXHASH} ${CMAKE_DL_LIBS})
# The sanitizers cannot follow its fibers.
target_compile_options(cuda_emulator PRIVATE -fno-sanitize=all)
target_link_options(cuda_emulator PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
set_source_files_properties(grid.cc cublas.cc cudnn_convolution.cc PROPERTIES COMPILE_OPTIONS -O2)

set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cuda-emulator)
file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libcudnn.so.9)
  file(CREATE_LINK ../libcuda_emulator.so ${folder}/${name} SYMBOLIC)
endforeach()

add_executable(cuda_emulator_tests emulator_test.cc)
target_link_libraries(cuda_emulator_tests PRIVATE cuda_emulator GTest::gmock_main)
target_include_directories(cuda_emulator_tests PRIVATE ${PROJECT_SOURCE_DIR})
gtest_discover_tests(cuda_emulator_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
