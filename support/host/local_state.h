#pragma once

#include <string>

// A shared layer has a copy of its local state for each place: "mean", "mean@2" and so on. Files of
// release 0.1 hold one value for all places, so every reader falls back on the first.

namespace stitch::support {

/// The path for a place, counted from 1.
inline std::string path_at_place(const std::string& path, std::size_t place) {
  return place == 1 ? path : path + "@" + std::to_string(place);
}

/// The path of the first place. Any other path is its own.
inline std::string first_place_of(const std::string& path) {
  const std::size_t mark = path.find_last_not_of("0123456789");
  const bool is_later = mark != std::string::npos && path[mark] == '@' && mark + 1 < path.size();
  return is_later ? path.substr(0, mark) : path;
}

/// The entry for `path`, or else that of its first place.
template <class Map>
auto find_for_place(Map& by_path, const std::string& path) {
  const auto own = by_path.find(path);
  return own != by_path.end() ? own : by_path.find(first_place_of(path));
}

}  // namespace stitch::support
