#pragma once

#include <array>
#include <cfenv>
#include <cstdint>

namespace stitch::support {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. Afterwards it
/// has the host's mode and exception flags again.
///
/// One stands at the top of each public function that computes with or compares floating-point
/// numbers, and of each task that TBB runs. `CallSite` holds one for the functions that make nodes.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

  // A call that is not inlined keeps the compiler from moving arithmetic across it.
  [[gnu::noinline]] StandardFloatMode() {
    if (enter() && outermost_ == nullptr) {
      outermost_ = this;
      is_outermost_ = true;
    }
  }
  [[gnu::noinline]] ~StandardFloatMode() {
    leave();
    if (is_outermost_) outermost_ = nullptr;
  }

  /// If this thread's host has a mode of its own, calls `function` in it.
  static void call_if_host_differs(void (*function)()) {
    if (outermost_ == nullptr) return;
    std::fenv_t ours;
    std::fegetenv(&ours);
    outermost_->leave();
    function();
    std::fesetenv(&ours);
  }

 private:
  /// The first on this thread that changed the mode.
  static inline thread_local const StandardFloatMode* outermost_ = nullptr;
  bool is_outermost_ = false;

#ifdef __x86_64__
  // fesetenv would cost more than a whole small run, so registers are written only if they differ.
  bool enter() {
    asm volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                 : "=m"(sse_), "=m"(x87_control_), "=m"(x87_status_)::"memory");
    if ((sse_ & ~kFlags) == kStandardSse && x87_control_ == kStandardX87) return false;
    asm volatile("ldmxcsr %0; fnclex; fldcw %1" ::"m"(kStandardSse), "m"(kStandardX87));
    return true;
  }

  void leave() const {
    std::uint32_t sse = 0;
    std::uint16_t x87_status = 0;
    asm volatile("stmxcsr %0; fnstsw %1" : "=m"(sse), "=m"(x87_status)::"memory");
    if (sse != sse_) asm volatile("ldmxcsr %0" ::"m"(sse_));
    if (x87_control_ == kStandardX87 && ((x87_status ^ x87_status_) & kFlags) == 0) return;
    // The x87 flags can be written only with the rest of that unit's state.
    std::array<std::uint32_t, 7> state{};
    asm volatile("fnstenv %0" : "=m"(state));
    state[0] = x87_control_;
    state[1] = x87_status_;
    asm volatile("fldenv %0" ::"m"(state));
  }

  static constexpr std::uint32_t kFlags = 0x3f;
  static constexpr std::uint32_t kStandardSse = 0x1f80;
  static constexpr std::uint16_t kStandardX87 = 0x37f;

  std::uint32_t sse_ = 0;
  std::uint16_t x87_control_ = 0;
  std::uint16_t x87_status_ = 0;
#else
  bool enter() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
    return true;
  }
  void leave() const { std::fesetenv(&saved_); }

  std::fenv_t saved_{};
#endif
};

}  // namespace stitch::support
