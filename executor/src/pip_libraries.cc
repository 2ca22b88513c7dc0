#include "executor/src/pip_libraries.h"

#include <stitch/executor/python_path.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "support/host/float_mode.h"

// Each wheel of CUDA 12 has a folder of its own, such as nvidia/cuda_nvrtc/lib, and so has cuDNN's.
// Those of CUDA 13 share nvidia/cu13/lib.

namespace stitch {
namespace {

namespace fs = std::filesystem;

struct PythonPath {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

PythonPath& python_path() {
  // Never destroyed, like all that a thread may still use while the process exits.
  static PythonPath& instance = *new PythonPath;
  return instance;
}

// Appends the folders that match parent/*/child, in the order of their names.
void add_matches(const fs::path& parent, const char* child, std::vector<fs::path>& found) {
  const std::size_t first = found.size();
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    std::error_code absent;
    if (fs::is_directory(entry->path() / child, absent)) found.push_back(entry->path() / child);
  }
  std::sort(found.begin() + first, found.end());
}

std::vector<fs::path> package_folders() {
  std::unique_lock lock(python_path().mutex);
  std::vector<fs::path> folders = python_path().folders;
  lock.unlock();
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = std::getenv(variable);
    if (prefix != nullptr) add_matches(fs::path(prefix) / "lib", "site-packages", folders);
  }
  // A relative path would run code from whatever folder the process happens to be in.
  std::erase_if(folders, [](const fs::path& folder) { return folder.is_relative(); });
  return folders;
}

}  // namespace

void set_python_path(std::vector<fs::path> folders) {
  const std::scoped_lock lock(python_path().mutex);
  python_path().folders = std::move(folders);
}

std::vector<fs::path> detail::pip_library_folders() {
  const support::StandardFloatMode float_mode;  // A path grows by a factor of 1.5.
  std::vector<fs::path> found;
  for (const fs::path& packages : package_folders()) add_matches(packages / "nvidia", "lib", found);
  return found;
}

}  // namespace stitch
