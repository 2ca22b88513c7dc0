# Defines stitch::openblas: BLAS and LAPACK from the static archive of OpenBLAS's OpenMP build.
#
# The serial build is not safe to call from several threads, and the pthread build starts threads
# on loading. The shared library's name may resolve to either.
include_guard(GLOBAL)

find_package(OpenMP REQUIRED COMPONENTS C)
find_library(STITCH_OPENBLAS_ARCHIVE libopenblas.a PATH_SUFFIXES openblas-openmp REQUIRED)

add_library(stitch::openblas INTERFACE IMPORTED GLOBAL)
target_link_libraries(stitch::openblas INTERFACE ${STITCH_OPENBLAS_ARCHIVE} ${OpenMP_C_LIBRARIES})
