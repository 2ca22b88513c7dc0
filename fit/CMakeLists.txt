find_package(TBB REQUIRED)
find_library(STITCH_NLOPT nlopt REQUIRED)
find_library(STITCH_NETTLE nettle REQUIRED)

stitch_add_layer(fit USES frontend LINKS TBB::tbb ${STITCH_NLOPT} ${STITCH_NETTLE})
