# Defines stitch::openblas: BLAS and LAPACK from the static archive of OpenBLAS's OpenMP build.
#
# The serial build is not safe to call from several threads, and the pthread build starts threads
# on loading. The shared library's name may resolve to either.
#
# No OpenMP or Fortran library is linked. The linker sends the archive's calls for them and for memory to
# support/host/openblas_runtime.cc, which says why.
include_guard(GLOBAL)

find_library(STITCH_OPENBLAS_ARCHIVE libopenblas.a PATH_SUFFIXES openblas-openmp REQUIRED)

block()
  set(replaced blas_memory_alloc blas_memory_free blas_thread_init gotoblas_dynamic_quit
    GOMP_parallel omp_get_max_threads omp_get_num_places omp_get_num_threads omp_get_thread_num
    omp_in_parallel omp_set_num_threads _gfortran_concat_string)
  list(TRANSFORM replaced PREPEND LINKER:--wrap=)

  add_library(stitch::openblas INTERFACE IMPORTED GLOBAL)
  target_link_libraries(stitch::openblas INTERFACE ${STITCH_OPENBLAS_ARCHIVE})
  target_link_options(stitch::openblas INTERFACE ${replaced})
endblock()
