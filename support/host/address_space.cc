#include "support/host/address_space.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace stitch::support {
namespace {

constexpr std::size_t kUnlimited = RLIM_INFINITY;  // The largest size_t.

struct Usage {
  std::size_t mapped = 0;
  std::size_t data = 0;
};

// It allocates nothing, as memory may be short. Without /proc it gives zeros.
Usage usage_in_bytes() {
  std::array<char, 256> text{};
  const int descriptor = ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const bool is_read = ::read(descriptor, text.data(), text.size() - 1) > 0;
  ::close(descriptor);
  Usage pages;
  if (is_read) std::sscanf(text.data(), "%zu %*s %*s %*s %*s %zu", &pages.mapped, &pages.data);
  const std::size_t page = ::getpagesize();
  return {pages.mapped * page, pages.data * page};
}

std::size_t cap_on(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : kUnlimited;
}

}  // namespace

std::size_t address_space_left() {
  const std::size_t most_mapped = cap_on(RLIMIT_AS);
  const std::size_t most_data = cap_on(RLIMIT_DATA);
  if (most_mapped == kUnlimited && most_data == kUnlimited) return kUnlimited;
  const Usage used = usage_in_bytes();
  return std::min(most_mapped - std::min(used.mapped, most_mapped),
                  most_data - std::min(used.data, most_data));
}

}  // namespace stitch::support
