#pragma once

#include <cstdint>
#include <vector>

#include "fit/src/likelihood/histfactory/curves.h"
#include "fit/src/likelihood/histfactory/model.h"

// All modifiers of all channels in one flat form. A cell is one bin of one sample, and its yield is
// a product of a few factors. A factor is a function of a sum, whose entries are curves of one
// input each.

namespace stitch::fit::hist {

using Index = std::int64_t;

enum class Link : std::uint8_t { kIdentity, kExponential, kClippedAtZero };

/// link(offset + the sum of its entries).
struct Factor {
  double offset = 0;
  Link link = Link::kIdentity;
  std::vector<Index> entries;
};

struct Entry {
  Curve curve = Curve::kSmoothLine;
  CurveEnds ends;
  Input input = 0;
  Index factor = 0;
};

struct Cell {
  Index bin = 0;
  /// Those that the whole sample shares come first.
  std::vector<Index> factors;
};

struct Layout {
  /// The factor that is always 1, and pads short products.
  static constexpr Index kOne = 0;

  explicit Layout(const Spec& spec);

  Index input_count = 0;
  Index bin_count = 0;
  /// The bins of each channel.
  std::vector<Index> channel_sizes;
  std::vector<Factor> factors;
  /// Those of one curve lie together.
  std::vector<Entry> entries;
  /// By channel, sample and bin.
  std::vector<Cell> cells;
};

}  // namespace stitch::fit::hist
