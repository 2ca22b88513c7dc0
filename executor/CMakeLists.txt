find_package(TBB REQUIRED)

stitch_add_layer(executor USES graph ops control cache LINKS TBB::tbb ${CMAKE_DL_LIBS}
  EXCLUDE "/src/(cpu/llvm/|cuda/|no_cuda)")
include(codegen.cmake)

# Takes the place of the CUDA back end.
add_library(stitch_no_cuda OBJECT EXCLUDE_FROM_ALL src/no_cuda.cc)
target_include_directories(stitch_no_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stitch_no_cuda PRIVATE stitch_executor)
if(NOT STITCH_CUDA_INCLUDE_DIR)
  target_link_libraries(stitch PRIVATE stitch_no_cuda)
  set_property(GLOBAL APPEND PROPERTY STITCH_LAYERS stitch_no_cuda)
  return()
endif()

if(NOT STITCH_CUDNN_INCLUDE_DIR)
  set(left_out EXCLUDE /cudnn)
endif()
stitch_add_layer(cuda SOURCES src/cuda USES executor LINKS TBB::tbb ${CMAKE_DL_LIBS} ${left_out})
target_include_directories(stitch_cuda SYSTEM PRIVATE ${STITCH_CUDA_INCLUDE_DIR})

# Kernels hold the text of these headers, which prelude.cc includes as string literals.
foreach(header elementwise/portable special/portable_special)
  set(source ${PROJECT_SOURCE_DIR}/ops/src/${header}.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  file(CONFIGURE OUTPUT text/${header}.inc CONTENT "R\"text(@text@)text\"" @ONLY)
endforeach()
target_include_directories(stitch_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/text)

if(STITCH_CUDNN_INCLUDE_DIR)
  target_include_directories(stitch_cuda SYSTEM PRIVATE ${STITCH_CUDNN_INCLUDE_DIR})
  target_compile_definitions(stitch_cuda PRIVATE STITCH_WITH_CUDNN)
endif()
