file(GLOB benchmarks CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS benchmarks)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE stitch::stitch fmt::fmt)
endforeach()
# The loops that are written by hand may use all that this CPU has, as stitch does.
target_compile_options(bench_loops PRIVATE -O3 -march=native -ffp-contract=fast)
