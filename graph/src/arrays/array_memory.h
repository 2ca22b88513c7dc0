#pragma once

#include <cstddef>
#include <memory>

namespace stitch::detail {

/// Uninitialized memory that starts on a cache line. Throws std::bad_alloc.
std::shared_ptr<void> allocate_elements(std::size_t bytes);

}  // namespace stitch::detail
