include(${PROJECT_SOURCE_DIR}/cmake/openblas.cmake)
find_package(TBB REQUIRED)

stitch_add_layer(support SOURCES . LINKS stitch::openblas TBB::tbb EXCLUDE /loading[.]cc$)
target_sources(stitch_support PRIVATE host/loading.cc)  # Last; see there.
# Its errors are stitch's own.
target_include_directories(stitch_support PRIVATE ${PROJECT_SOURCE_DIR}/graph/include)
