#pragma once

#include <filesystem>
#include <string_view>

namespace stitch::fit {

/// An earlier file stays whole until the new one is. Throws FileError.
void write_file(const std::filesystem::path& path, std::string_view text);

}  // namespace stitch::fit
