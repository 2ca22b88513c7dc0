#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace stitch::detail::cuda {

struct Gpu;

/// Device memory for one stream. A block that is given back can be handed out again at once, since
/// work on the stream runs in order. Runs that do the same get the same addresses.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  explicit MemoryPool(const Gpu& gpu) : gpu_(gpu) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { free_idle(); }

  /// Aligned to 256 bytes. Null if the device has no room.
  std::shared_ptr<void> allocate(std::size_t bytes);

  // These need the stream to be idle, and return whether they gave anything back to the driver.
  bool free_idle();
  /// Frees the blocks that have not been used since the last call.
  bool free_unused();

 private:
  using Block = std::pair<std::size_t, void*>;

  const Gpu& gpu_;
  /// With whether each has been used lately.
  std::map<Block, bool> idle_;
};

}  // namespace stitch::detail::cuda
