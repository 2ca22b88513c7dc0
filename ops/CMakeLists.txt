include(${PROJECT_SOURCE_DIR}/cmake/openblas.cmake)
find_library(STITCH_CERF cerf REQUIRED)

stitch_add_layer(ops USES graph LINKS stitch::openblas ${STITCH_CERF})
