#pragma once

#include <filesystem>
#include <vector>

namespace stitch::detail {

/// The folders into which pip has put NVIDIA's libraries; see stitch/executor/python_path.h.
std::vector<std::filesystem::path> pip_library_folders();

}  // namespace stitch::detail
