find_package(TBB REQUIRED)

add_library(stitch_host OBJECT
  address_space.cc blas_buffers.cc openblas_runtime.cc output_file.cc private_folder.cc workers.cc
  loading.cc)  # Last; see there.
target_include_directories(stitch_host PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stitch_host PRIVATE fmt::fmt TBB::tbb)
target_link_libraries(stitch PRIVATE stitch_host)
set_property(GLOBAL APPEND PROPERTY STITCH_LAYERS stitch_host)
