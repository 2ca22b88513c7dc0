#include "fit/src/formats/size_limits.h"

#include <fmt/core.h>

namespace stitch::fit::files {

void Tally::add(std::size_t count, const Json& place) {
  if (count > limit_ - count_) place.fail(fmt::format("the model has over {} {}", limit_, things_));
  count_ += count;
}

void check_bin_name(std::string_view name, const Json& place) {
  constexpr std::size_t kMaxBytes = 500;
  if (name.size() <= kMaxBytes) return;
  place.fail(
      fmt::format("the name {} is longer than {} bytes; shorten it", in_quotes(name), kMaxBytes));
}

}  // namespace stitch::fit::files
