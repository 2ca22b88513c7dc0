#include "support/host/blas_buffers.h"

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <thread>

#include "support/host/address_space.h"

// There are as many buffers as there have been calls at once. They are never unmapped, and only the
// pages that a call has touched take memory.

namespace stitch::support {
namespace {

// OpenBLAS's BUFFER_SIZE on x86-64, from which it works out its block sizes. That of Arm is
// smaller.
constexpr std::size_t kBufferBytes = std::size_t{128} << 20U;
// A whole number of pages on any machine, so that the buffer after it starts on one.
constexpr std::size_t kHeaderBytes = std::size_t{64} << 10U;
// Under a cap, buffers beyond the first may bring their total to a quarter of the room for them.
constexpr std::size_t kPartsOfRoom = 4;
constexpr std::chrono::microseconds kPause{50};

struct Header {
  Header* next = nullptr;
  std::atomic<bool> is_taken = true;

  // Reading first keeps the cache line of a busy buffer with its holder.
  bool try_to_take() {
    return !is_taken.load(std::memory_order_relaxed) &&
           !is_taken.exchange(true, std::memory_order_acquire);
  }
};

constinit std::atomic<Header*> newest = nullptr;
constinit std::mutex growing;
constinit std::size_t buffer_count = 0;

Header* take_any() {
  Header* header = newest.load(std::memory_order_acquire);
  while (header != nullptr && !header->try_to_take()) header = header->next;
  return header;
}

Header* take_new() {
  const std::scoped_lock lock(growing);
  const std::size_t room = buffer_count + address_space_left() / kBufferBytes;
  if (buffer_count > 0 && buffer_count >= room / kPartsOfRoom) return nullptr;
  void* memory = ::mmap(nullptr, kHeaderBytes + kBufferBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    if (buffer_count > 0) return nullptr;
    throw OutOfMemory(
        "out of memory: linear algebra needs 128 MiB of address space; raise the limit of "
        "`ulimit -v` or `ulimit -d`");
  }
  ++buffer_count;
  newest = new (memory) Header{.next = newest};
  return newest;
}

Header* take() {
  if (Header* header = take_any()) return header;
  if (Header* header = take_new()) return header;
  // The holders are in calls that wait for nothing, so this ends.
  for (;;) {
    std::this_thread::sleep_for(kPause);
    if (Header* header = take_any()) return header;
  }
}

}  // namespace

void* take_blas_buffer() {
  // A thread goes back to its last buffer, which is in its caches and on its NUMA node.
  thread_local Header* last = nullptr;
  if (last == nullptr || !last->try_to_take()) last = take();
  return reinterpret_cast<std::byte*>(last) + kHeaderBytes;
}

void give_back_blas_buffer(void* buffer) {
  auto* header = reinterpret_cast<Header*>(static_cast<std::byte*>(buffer) - kHeaderBytes);
  header->is_taken.store(false, std::memory_order_release);
}

}  // namespace stitch::support
