include(${PROJECT_SOURCE_DIR}/cmake/openblas.cmake)
find_package(TBB REQUIRED)
find_library(STITCH_NLOPT nlopt REQUIRED)
find_library(STITCH_NETTLE nettle REQUIRED)

stitch_add_layer(fit USES frontend LINKS stitch::openblas TBB::tbb ${STITCH_NLOPT} ${STITCH_NETTLE})
set_source_files_properties(src/hs3/write_hs3.cc PROPERTIES
  COMPILE_DEFINITIONS STITCH_VERSION="${PROJECT_VERSION}")
