#pragma once

#include <stitch/graph/array.h>

#include <filesystem>

namespace stitch::fit {

/// Reads a NumPy array of numbers, in either order and endianness. Integers become int64 and
/// float16 becomes float32. Throws FileError.
STITCH_API Array read_npy(const std::filesystem::path& path);

/// Throws FileError.
STITCH_API void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace stitch::fit
