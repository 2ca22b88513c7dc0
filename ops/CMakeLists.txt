# Only KissFFT's header of templates is used, as Debian builds its library for float alone.
find_path(STITCH_KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)

stitch_add_layer(ops USES graph)
target_include_directories(stitch_ops SYSTEM PRIVATE ${STITCH_KISSFFT_INCLUDE_DIR})
# Otherwise each complex product is checked for infinities, and the butterflies take longer.
# Having options also keeps these out of the folder's batch, as each has its own instruction set.
set_source_files_properties(src/fourier/plan.cc src/fourier/avx2.cc src/fourier/avx512.cc
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS $<IF:$<CXX_COMPILER_ID:GNU>,-fcx-limited-range,-Wno-psabi>)
