#pragma once

#include <memory>

namespace stitch::test {

/// While it lives, the process may run this many threads, even on a machine with fewer cores.
class ThreadAllowance {
 public:
  explicit ThreadAllowance(int threads);

 private:
  std::shared_ptr<void> control_;
};

}  // namespace stitch::test
