#pragma once

#include <cstddef>
#include <string_view>

#include "support/json/json.h"

// References and per-bin modifiers let a small file stand for a model that would fill any memory.

namespace stitch::fit::files {

using support::in_quotes;
using support::Json;

/// Counts one kind of thing in a model, before it is made.
class Tally {
 public:
  Tally(std::size_t limit, std::string_view things) : limit_(limit), things_(things) {}

  /// Fails at `place` if that would pass the limit.
  void add(std::size_t count, const Json& place);

 private:
  std::size_t limit_;
  std::string_view things_;
  std::size_t count_ = 0;
};

struct ModelSize {
  /// Each counts once for every channel that uses it.
  Tally terms{2'000'000, "shapes and terms of functions, with every reference spelt out"};
  Tally numbers{50'000'000, "bins and values of events"};
  Tally modified_bins{50'000'000, "pairs of a bin and a modifier"};
  Tally parameters{500'000, "parameters"};
};

/// Fails at `place` if `name` is too long to be part of the name of each bin's parameter.
void check_bin_name(std::string_view name, const Json& place);

}  // namespace stitch::fit::files
