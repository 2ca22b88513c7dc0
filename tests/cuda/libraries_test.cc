#include <dlfcn.h>
#include <sys/auxv.h>

#include <bit>
#include <cstdlib>

#include "tests/cuda/on_gpu.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"

// Finding NVIDIA's libraries, wherever they are installed.

namespace stitch::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Empty in the GPU bundle, where a script starts each program through the loader.
std::string loader() {
  Dl_info info{};
  return dladdr(std::bit_cast<void*>(getauxval(AT_BASE)), &info) != 0 ? info.dli_fname : "";
}

class InstalledLibraries : public OnEmulator {
 protected:
  void install(const fs::path& name, const fs::path& library) const {
    fs::create_directories((folder_.path() / name).parent_path());
    fs::create_symlink(fs::absolute(library), folder_.path() / name);
  }
  void install_emulator_as(const fs::path& name) const {
    install(name, fs::path(std::getenv("STITCH_CUDA_LIBRARIES")) / "libcuda.so.1");
  }

  // Runs one kernel through the command, with the system's list of library folders out of use.
  [[nodiscard]] ProgramResult run(std::vector<std::string> environment) const {
    Graph graph;
    const fs::path file = folder_.path() / "graph.stitch";
    save_graph(file, graph, {{"y", 2 * graph.variable("x", Array::copy({1.0, 2.0}))}});
    environment.emplace_back("STITCH_CODE_CACHE=off");
    if (loader().empty()) {
      return run_program("stitch", {"run", file, "--device", "cuda"}, environment);
    }
    return run_program(loader(),
                       {"--inhibit-cache", program_path("stitch"), "run", file, "--device", "cuda"},
                       environment);
  }

  [[nodiscard]] std::string folder_as(const std::string& variable) const {
    return variable + "=" + folder_.path().string();
  }

  TemporaryFolder folder_;
};

TEST_F(InstalledLibraries, TheRealNvrtcCompilesFromAFolderThatTheSystemDoesNotSearch) {
  if (!fs::exists(STITCH_REAL_NVRTC)) GTEST_SKIP() << "it needs NVRTC";
  install_emulator_as("libcuda.so.1");
  install("libnvrtc.so.12", STITCH_REAL_NVRTC);
  // The emulator cannot load NVIDIA's machine code, so this is as far as a run can get.
  EXPECT_THAT(run({folder_as("STITCH_CUDA_LIBRARIES")}).err, HasSubstr("while loading a kernel"));
}

TEST_F(InstalledLibraries, AGpuThatCuda13LeavesOutGetsTheLibrariesOfCuda12) {
  install_emulator_as("libcuda.so.1");
  const auto complaint_for = [&](const std::string& capability) {
    return run({folder_as("STITCH_CUDA_LIBRARIES"), "STITCH_EMULATOR_DRIVER_VERSION=13000",
                "STITCH_EMULATOR_CAPABILITY=" + capability})
        .err;
  };
  EXPECT_THAT(complaint_for("75"), HasSubstr("libnvrtc.so.13 or libnvrtc.so.12"));
  EXPECT_THAT(complaint_for("70"), HasSubstr("libnvrtc.so.12 or libnvrtc.so.13"));
  install_emulator_as("libnvrtc.so.13");
  EXPECT_THAT(complaint_for("70"), HasSubstr("capability 7.0; install a CUDA 12 toolkit"));
}

TEST_F(InstalledLibraries, AToolkitMayKeepThemInLib) {
  install_emulator_as("lib/libcuda.so.1");
  const ProgramResult result =
      run({"STITCH_CUDA_LIBRARIES=", folder_as("CUDA_HOME"), "STITCH_EMULATOR_DEVICES=0"});
  if (result.status == 0) GTEST_SKIP() << "the system's own driver comes first";
  EXPECT_THAT(result.err, HasSubstr("finds no GPU"));
}

TEST_F(InstalledLibraries, PipMayHavePutThemInTheActiveEnvironment) {
  if (loader().empty()) GTEST_SKIP() << "the system's own NVRTC may come first";
  install_emulator_as("libcuda.so.1");
  const fs::path nvidia = "lib/python3.12/site-packages/nvidia";
  // The emulator must not consult the real NVRTC, which crashes with it for a driver on this path.
  const auto run_in = [&](const std::string& variable, const std::string& driver) {
    return run({"STITCH_CUDA_LIBRARIES=", "CUDA_HOME=", "CUDA_PATH=", "VIRTUAL_ENV=",
                "CONDA_PREFIX=", "STITCH_EMULATOR_NVRTC=0", folder_as("LD_LIBRARY_PATH"),
                folder_as(variable), "STITCH_EMULATOR_DRIVER_VERSION=" + driver});
  };
  // A real NVRTC would not do, since the emulator cannot load its code.
  for (const auto& [file, driver] : {std::pair("cu13/lib/libnvrtc.so.13", "13000"),
                                     std::pair("cuda_nvrtc/lib/libnvrtc.so.12", "12040")}) {
    install_emulator_as(nvidia / file);
    for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
      const ProgramResult result = run_in(variable, driver);
      EXPECT_EQ(result.status, 0) << file << " in " << variable << ": " << result.err;
    }
  }
}

}  // namespace
}  // namespace stitch::test
