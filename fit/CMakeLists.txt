include(${PROJECT_SOURCE_DIR}/cmake/openblas.cmake)
find_package(TBB REQUIRED)
find_library(STITCH_NLOPT nlopt REQUIRED)
find_library(STITCH_NETTLE nettle REQUIRED)

stitch_add_layer(fit USES frontend LINKS stitch::openblas TBB::tbb ${STITCH_NLOPT} ${STITCH_NETTLE})
