find_library(STITCH_XXHASH xxhash REQUIRED)
stitch_add_layer(cache USES graph LINKS ${STITCH_XXHASH})
