# Only KissFFT's header of templates is used, as Debian builds its library for float alone.
find_path(STITCH_KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)

stitch_add_layer(ops USES graph)
target_include_directories(stitch_ops SYSTEM PRIVATE ${STITCH_KISSFFT_INCLUDE_DIR})
