#include "graph/src/arrays/array_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

// Touching fresh memory page by page costs more than most ops do. So the largest arrays ask for
// huge pages, and those of middling size are used again, where malloc would give them back to the
// system.

namespace stitch::detail {
namespace {

#ifdef STITCH_SANITIZED
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20U;
constexpr std::size_t kSmallestKept = std::size_t{64} << 10U;
constexpr std::size_t kLargestKept = std::size_t{16} << 20U;
constexpr std::size_t kMostKeptBytes = std::size_t{32} << 20U;

// Nobody waits for its lock, so it is safe after a fork too.
class SpareBlocks {
 public:
  static SpareBlocks& instance() {
    static SpareBlocks& blocks = *new SpareBlocks;  // Arrays may outlive static objects.
    return blocks;
  }

  // The latest is the likeliest to be in a cache.
  void* take(std::size_t bytes) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), bytes, &Block::bytes);
      if (found != blocks_.rend()) return remove(std::prev(found.base()));
    }
    return ::operator new(bytes);
  }

  void give(void* memory, std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return ::operator delete(memory);
    while (kept_bytes_ + bytes > kMostKeptBytes) ::operator delete(remove(blocks_.begin()));
    blocks_.push_back({memory, bytes});
    kept_bytes_ += bytes;
  }

 private:
  struct Block {
    void* memory;
    std::size_t bytes;
  };

  SpareBlocks() { blocks_.reserve(kMostKeptBytes / kSmallestKept); }

  void* remove(std::vector<Block>::iterator block) {
    void* memory = block->memory;
    kept_bytes_ -= block->bytes;
    blocks_.erase(block);
    return memory;
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::size_t kept_bytes_ = 0;
};

// The advice may be refused.
void ask_for_huge_pages(void* memory, std::size_t bytes) {
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

// A plain allocation with room to align in is far quicker than an aligned one.
std::shared_ptr<void> allocate_elements(std::size_t bytes) {
  if (kIsSanitized) {
    // Spare room and blocks that are used again would hide stray accesses.
    static constexpr std::align_val_t kAlignment{kCacheLine};
    void* exact = ::operator new(bytes, kAlignment, std::nothrow);
    if (exact == nullptr) throw std::bad_alloc();
    return {exact, [](void* memory) { ::operator delete(memory, kAlignment); }};
  }
  std::size_t room = bytes + kCacheLine;
  std::shared_ptr<void> block;
  if (room >= kSmallestKept && room <= kLargestKept) {
    block.reset(SpareBlocks::instance().take(room),
                [room](void* memory) { SpareBlocks::instance().give(memory, room); });
  } else {
    block = std::make_shared_for_overwrite<std::byte[]>(room);
  }
  void* memory = block.get();
  std::align(kCacheLine, bytes, memory, room);
  ask_for_huge_pages(memory, bytes);
  return {std::move(block), memory};
}

}  // namespace stitch::detail
