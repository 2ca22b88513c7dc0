#pragma once

// The buffers into which OpenBLAS packs its operands. A call holds one while it runs.

namespace stitch::support {

/// A free buffer, or else a new one. Where address space is short it waits for another thread's,
/// so a thread must not ask while it holds one. Throws OutOfMemory if there is no room for even
/// one.
void* take_blas_buffer();
void give_back_blas_buffer(void* buffer);

}  // namespace stitch::support
