find_library(STITCH_CERF cerf REQUIRED)

stitch_add_layer(ops USES graph LINKS ${STITCH_CERF})
