#pragma once

#include <cstddef>
#include <new>

// Batch systems cap a job's address space, as `ulimit -v` and `ulimit -d` do. A cap counts what is
// reserved, so the stacks and buffers of many threads can fill it while little memory is in use.

namespace stitch::support {

/// The bytes that the process may still map. Without a cap it is the largest size_t.
std::size_t address_space_left();

/// A bad_alloc that says what the memory was for.
class OutOfMemory : public std::bad_alloc {
 public:
  /// `message` is a literal, since there may be no memory for a copy.
  explicit OutOfMemory(const char* message) : message_(message) {}
  [[nodiscard]] const char* what() const noexcept override { return message_; }

 private:
  const char* message_;
};

}  // namespace stitch::support
