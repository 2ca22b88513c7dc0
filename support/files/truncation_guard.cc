#include "support/files/truncation_guard.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace stitch::fit::detail {
namespace {

// A signal handler may take no lock, so it searches a fixed table.
struct Slot {
  std::atomic<const char*> begin = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> has_lost_pages = false;
};

std::array<Slot, 256> slots;
std::mutex slots_mutex;
std::size_t guard_count = 0;
struct sigaction previous_action;

void on_bus_error(int number, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  for (Slot& slot : slots) {
    const char* const begin = slot.begin;
    const std::size_t size = slot.size;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(info->si_addr) - reinterpret_cast<std::uintptr_t>(begin);
    if (!is_fault || begin == nullptr || offset >= size) continue;
    slot.has_lost_pages = true;
    constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(const_cast<char*>(begin), size, PROT_READ, kZeros, -1, 0) != MAP_FAILED) return;
  }
  if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
    previous_action.sa_sigaction(number, info, context);
  } else if (previous_action.sa_handler != SIG_DFL && previous_action.sa_handler != SIG_IGN) {
    previous_action.sa_handler(number);
  } else if (is_fault || previous_action.sa_handler == SIG_DFL) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

void install_handler() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &previous_action);
}

// One that the program has installed in the meantime stays.
void remove_handler() {
  struct sigaction current{};
  sigaction(SIGBUS, nullptr, &current);
  if (current.sa_sigaction == on_bus_error) sigaction(SIGBUS, &previous_action, nullptr);
}

}  // namespace

TruncationGuard::TruncationGuard(std::string_view mapping) {
  const std::scoped_lock lock(slots_mutex);
  while (is_active() && slots[slot_].begin != nullptr) ++slot_;
  if (!is_active()) return;
  slots[slot_].has_lost_pages = false;
  slots[slot_].size = mapping.size();
  slots[slot_].begin = mapping.data();
  if (guard_count++ == 0) install_handler();
}

TruncationGuard::~TruncationGuard() {
  if (!is_active()) return;
  const std::scoped_lock lock(slots_mutex);
  slots[slot_].begin = nullptr;
  if (--guard_count == 0) remove_handler();
}

bool TruncationGuard::is_active() const { return slot_ < slots.size(); }

bool TruncationGuard::has_lost_pages() const { return is_active() && slots[slot_].has_lost_pages; }

}  // namespace stitch::fit::detail
