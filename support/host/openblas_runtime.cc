// What OpenBLAS's archive calls in place of libgomp, libgfortran and its own allocator.
// cmake/openblas.cmake lists the same names for the linker. All of them are hidden, so a host's
// OpenMP and BLAS neither see them nor are seen.

#include <algorithm>
#include <cstddef>

#include "support/host/blas_buffers.h"

extern "C" {

// OpenBLAS's allocator has a fixed table that too many calls at once overrun, and it retries for
// ever when a mapping fails. A routine asks for its buffer before it does or holds anything else,
// so an exception may pass through it.
void* __wrap_blas_memory_alloc(int /*position*/) { return stitch::support::take_blas_buffer(); }
void __wrap_blas_memory_free(void* buffer) { stitch::support::give_back_blas_buffer(buffer); }

// On loading, this would map a buffer for each CPU of the machine.
int __wrap_blas_thread_init() { return 0; }
// At exit, this would clear the table of kernels, which other threads may still be using.
void __wrap_gotoblas_dynamic_quit() {}

// An OpenMP with a single thread. Each call stays on the thread that makes it, so results do not
// depend on the machine's cores. Merely loading libgomp would pin the process to one CPU wherever
// OMP_PROC_BIND is set.
int __wrap_omp_get_max_threads() { return 1; }
int __wrap_omp_get_num_places() { return 1; }
int __wrap_omp_get_num_threads() { return 1; }
int __wrap_omp_get_thread_num() { return 0; }
int __wrap_omp_in_parallel() { return 0; }
void __wrap_omp_set_num_threads(int /*count*/) {}
void __wrap_GOMP_parallel(void (*body)(void*), void* data, unsigned /*threads*/,
                          unsigned /*flags*/) {
  body(data);
}

// Fortran's `first // second`, padded with blanks. It is all that LAPACK needs of libgfortran.
void __wrap__gfortran_concat_string(std::size_t length, char* joined, std::size_t first_length,
                                    const char* first, std::size_t second_length,
                                    const char* second) {
  const std::size_t head = std::min(first_length, length);
  char* end = std::copy_n(first, head, joined);
  end = std::copy_n(second, std::min(second_length, length - head), end);
  std::fill(end, joined + length, ' ');
}

}  // extern "C"
