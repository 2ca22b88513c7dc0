#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "fit/src/likelihood/histfactory/curves.h"
#include "fit/src/likelihood/histfactory/model.h"

// All modifiers of all channels in one flat form. A cell is one bin of one sample, and its yield is
// a product of a few factors. A factor is an input, or a function of a sum whose entries are curves
// of one input each.

namespace stitch::fit::hist {

using Index = std::int64_t;

/// The function that makes a factor of a sum.
enum class Link : std::uint8_t { kIdentity, kExponential, kClippedAtZero };
inline constexpr std::size_t kLinkCount = 3;

struct Entry {
  CurveEnds ends;
  Input input = 0;
  Index sum = 0;
};

/// The sums of one link.
struct Sums {
  std::vector<double> offsets;
  std::map<Curve, std::vector<Entry>> entries;
};

struct Factor {
  /// A link, or kLinkCount for the inputs.
  std::size_t group = 0;
  Index index = 0;
};

struct Layout {
  explicit Layout(const Spec& spec);

  Index input_count = 0;
  Index bin_count = 0;
  /// By link. The first few sums of kIdentity are always 1.
  std::array<Sums, kLinkCount> sums;
  /// The bin of each cell, by channel, sample and bin.
  std::vector<Index> bins;
  /// The first factor of each cell, then the second, and so on. Short products are padded with 1.
  std::vector<std::vector<Factor>> factors;
};

}  // namespace stitch::fit::hist
