#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fit/src/hs3/document.h"

// HS3 has no categories. ROOT writes each category's distribution and data set on its own, and says
// in its remarks under "misc" which belong together.

namespace stitch::fit::hs3 {

/// A RooSimultaneous, with whatever multiplies it.
struct Simultaneous {
  struct Channel {
    Json distribution;
    Json data;
  };
  std::vector<Channel> channels;
  /// The other factors of the products around it.
  std::vector<Json> constraints;
};

/// The simultaneous model named `wanted`, or else the file's only one, with the file's only data
/// set. Empty if there is no such model.
std::optional<Simultaneous> find_simultaneous(Document& document, const std::string& wanted);

/// Whether all the file's data sets are the categories of one.
bool has_one_split_data_set(const Document& document);

}  // namespace stitch::fit::hs3
