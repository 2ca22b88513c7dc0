#include "executor/src/cuda/runtime/compiler.h"

#include <fmt/format.h>
#include <nvrtc.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cache/src/digest.h"
#include "executor/src/code_store.h"
#include "executor/src/cuda/runtime/gpu.h"
#include "support/files/output_file.h"

namespace stitch::detail::cuda {
namespace {

// The emitter writes its own multiply-adds, so that a value has the same bits in every kernel and
// compensated sums stay as written.
constexpr const char* kNoContraction = "--fmad=false";
constexpr const char* kStandard = "--std=c++17";

struct Nvrtc {
  Library library{"CUDA's compiler", toolkit_files("libnvrtc"),
                  "install a CUDA toolkit that is no newer than the driver, and add its lib64 to "
                  "LD_LIBRARY_PATH, or pip install nvidia-cuda-nvrtc-cu12"};
  STITCH_CUDA_FUNCTION(nvrtcVersion);
  STITCH_CUDA_FUNCTION(nvrtcGetErrorString);
  STITCH_CUDA_FUNCTION(nvrtcGetNumSupportedArchs);
  STITCH_CUDA_FUNCTION(nvrtcGetSupportedArchs);
  STITCH_CUDA_FUNCTION(nvrtcCreateProgram);
  STITCH_CUDA_FUNCTION(nvrtcDestroyProgram);
  STITCH_CUDA_FUNCTION(nvrtcCompileProgram);
  STITCH_CUDA_FUNCTION(nvrtcGetProgramLogSize);
  STITCH_CUDA_FUNCTION(nvrtcGetProgramLog);
  STITCH_CUDA_FUNCTION(nvrtcGetCUBINSize);
  STITCH_CUDA_FUNCTION(nvrtcGetCUBIN);
  STITCH_CUDA_FUNCTION(nvrtcGetPTXSize);
  STITCH_CUDA_FUNCTION(nvrtcGetPTX);

  // NVRTC opens its other half by name when it first compiles, and does not look beside itself.
  Nvrtc() {
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    version = fmt::format("{}.{}", major, minor);
    library.open_neighbour("libnvrtc-builtins.so." + version);
  }

  std::string version;
  // It tells apart patch releases and stand-ins, which report the same version.
  std::string file = library.location();
};

const Nvrtc& nvrtc() {
  static const Nvrtc& table = *new Nvrtc;
  return table;
}

void check_nvrtc(nvrtcResult result, const std::string& log = "") {
  if (result == NVRTC_SUCCESS) return;
  throw DeviceError(fmt::format("NVRTC failed: {}{}{}", nvrtc().nvrtcGetErrorString(result),
                                log.empty() ? "" : "\n", log));
}

struct Target {
  std::string option;
  /// For a GPU that is newer than NVRTC, the driver finishes the compilation.
  bool is_ptx;
};

Target target_for(const Gpu& gpu) {
  int count = 0;
  check_nvrtc(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int architecture) { return architecture > gpu.architecture; });
  if (known.empty()) {
    throw DeviceError(
        fmt::format("NVRTC {} makes no code for a GPU of compute capability {}.{}; install a "
                    "CUDA 12 toolkit, and set CUDA_HOME to it",
                    nvrtc().version, gpu.architecture / 10, gpu.architecture % 10));
  }
  const int best = std::ranges::max(known);
  const bool is_ptx = best != gpu.architecture;
  return {fmt::format("--gpu-architecture={}_{}", is_ptx ? "compute" : "sm", best), is_ptx};
}

template <class GetSize, class Get>
std::string read_from(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string content(size, '\0');
  if (size > 0) check_nvrtc(get(program, content.data()));
  return content;
}

std::string compile(const std::string& source, const Target& target) {
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check_nvrtc(api.nvrtcCreateProgram(&program, source.c_str(), "stitch.cu", 0, nullptr, nullptr));
  const std::shared_ptr<nvrtcProgram> owner(&program, api.nvrtcDestroyProgram);
  const std::array options = {target.option.c_str(), kNoContraction, kStandard};
  const nvrtcResult result = api.nvrtcCompileProgram(program, options.size(), options.data());
  if (result != NVRTC_SUCCESS) {
    const std::string log = read_from(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
    check_nvrtc(result, log.substr(0, log.find('\0')));
  }
  return target.is_ptx ? read_from(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)
                       : read_from(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
}

Function load(const Gpu& gpu, const std::string& image, CUresult& result) {
  const CurrentGpu current(gpu);
  CUmodule module = nullptr;
  result = driver().cuModuleLoadData(&module, image.c_str());
  if (result != CUDA_SUCCESS) return nullptr;
  const std::shared_ptr<CUmod_st> owner = owning(gpu, module, driver().cuModuleUnload);
  CUfunction function = nullptr;
  result = driver().cuModuleGetFunction(&function, module, "stitch_kernel");
  return result == CUDA_SUCCESS ? Function(owner, function) : nullptr;
}

void save_if_asked(const std::string& source) {
  const char* folder = std::getenv("STITCH_CUDA_SOURCES");
  if (folder == nullptr || *folder == '\0') return;
  if (const auto failure =
          support::try_to_write(fmt::format("{}/{}.cu", folder, digest(source)), {source})) {
    throw FileError(*failure + "; change or unset STITCH_CUDA_SOURCES");
  }
}

}  // namespace

void require_compiler(const Gpu& gpu) { target_for(gpu); }

Function function_for(const Gpu& gpu, const std::string& source) {
  save_if_asked(source);
  const Target target = target_for(gpu);
  CUresult loaded = CUDA_SUCCESS;
  const std::shared_ptr<const void> code = cached_code({
      .identity = fmt::format("NVRTC {} {} {} {} {}\n{}", nvrtc().version, nvrtc().file,
                              target.option, kNoContraction, kStandard, source),
      .place = fmt::format(" on GPU {}", gpu.index),
      .compile = [&] { return compile(source, target); },
      .load = [&](const std::string& image) { return load(gpu, image, loaded); },
  });
  check(loaded, "loading a kernel");
  return std::static_pointer_cast<CUfunc_st>(std::const_pointer_cast<void>(code));
}

}  // namespace stitch::detail::cuda
