#include "executor/src/cuda/runtime/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "executor/src/cuda/runtime/gpu.h"
#include "executor/src/pip_libraries.h"

namespace stitch::detail::cuda {
namespace {

constexpr int kNewestToolkit = 13;
constexpr int kOldestToolkit = 12;
// CUDA 13's driver still serves older GPUs, such as the V100, but its libraries do not.
constexpr int kOldestArchitectureOfNewestToolkit = 75;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The empty prefix leaves the search to the system.
std::vector<std::string> prefixes() {
  if (const std::string chosen = variable("STITCH_CUDA_LIBRARIES"); !chosen.empty()) {
    return {chosen + "/"};
  }
  std::vector<std::string> found = {""};
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::string root = variable(name);
    if (!root.empty()) found.insert(found.end(), {root + "/lib64/", root + "/lib/"});
  }
  for (const std::filesystem::path& folder : pip_library_folders()) found.push_back(folder / "");
  found.emplace_back("/usr/local/cuda/lib64/");
  return found;
}

}  // namespace

Library::Library(std::string_view title, const std::vector<std::string>& files,
                 std::string_view remedy) {
  std::string reason;
  const std::vector<std::string> places = prefixes();
  for (const std::string& file : files) {
    for (const std::string& prefix : places) {
      file_ = prefix + file;
      handle_ = dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      const char* error = dlerror();
      if (reason.empty() && error != nullptr) reason = error;
    }
  }
  throw DeviceError(
      fmt::format("cannot open {}, {} ({}); {}", title, fmt::join(files, " or "), reason, remedy));
}

std::string Library::location() const {
  const link_map* loaded = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return "";
  std::error_code ignored;
  return std::filesystem::canonical(loaded->l_name, ignored);
}

void Library::open_neighbour(std::string_view file) const {
  const std::filesystem::path own = location();
  if (!own.empty()) dlopen((own.parent_path() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address != nullptr) return address;
  throw DeviceError(
      fmt::format("{} lacks the function {}; update it to CUDA 12 or later", file_, name));
}

std::vector<std::string> toolkit_files(std::string_view stem) {
  std::vector<std::string> files;
  for (int major = kNewestToolkit; major >= kOldestToolkit; --major) {
    if (major <= driver().major_version) files.push_back(fmt::format("{}.so.{}", stem, major));
  }
  if (oldest_architecture() < kOldestArchitectureOfNewestToolkit) std::ranges::reverse(files);
  return files;
}

}  // namespace stitch::detail::cuda
