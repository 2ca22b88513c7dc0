#pragma once

#include <stitch/graph/export.h>

#include <filesystem>
#include <vector>

namespace stitch {

/// Names the folders that hold Python's packages, as `sys.path` does. NVIDIA's libraries are looked
/// for where pip puts them in these, and then in the active virtual or conda environment. A library
/// that is already open stays. The Python package calls this itself.
STITCH_API void set_python_path(std::vector<std::filesystem::path> folders);

}  // namespace stitch
