#include "executor/src/cpu/compiler_module.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <stitch/graph/error.h>

#include <filesystem>

#include "executor/src/cpu/compiler_status.h"
#include "support/host/address_space.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModuleName = STITCH_MODULE_NAME;
constexpr bool kIsBuiltWithModule = !kModuleName.empty();
// LLVM ends the process if memory runs out, so it is not entered with less address space than this.
// The module takes 30 MiB, and a typical kernel a few more.
constexpr std::size_t kRoomToOpen = std::size_t{64} << 20U;
constexpr std::size_t kRoomToCompile = std::size_t{16} << 20U;
constexpr std::size_t kRoomPerStatement = 4096;

fs::path find_library_folder() {
  const support::StandardFloatMode float_mode;  // A path grows by a factor of 1.5.
  Dl_info info;
  void* map = nullptr;
  if (dladdr1(&kModuleName, &info, &map, RTLD_DL_LINKMAP) == 0) return {};
  const std::string_view library = static_cast<const link_map*>(map)->l_name;
  std::error_code ignored;
  if (!library.empty()) return fs::canonical(library, ignored).parent_path();
  // This code is part of a program in the build tree's bin/.
  return fs::canonical("/proc/self/exe", ignored).parent_path().parent_path() / "lib";
}

// Found on loading: the library's path may be relative to a folder that the host then leaves.
// Never destroyed, like all that a thread may still use while the process exits.
const fs::path& library_folder = *new fs::path(find_library_folder());

struct Opened {
  const CompilerModule* module = nullptr;
  std::string problem;
};

Opened open_module() {
  if (!kIsBuiltWithModule) return {.problem = "this build of stitch has no LLVM"};
  // A bare name would be looked for in other folders.
  if (!library_folder.is_absolute()) return {.problem = "stitch cannot find its own folder"};
  if (support::address_space_left() < kRoomToOpen) {
    return {.problem = "the limit on address space leaves no room for the code generator"};
  }
  const std::string path = library_folder / kModuleName;
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    return {.problem = fmt::format("the code generator cannot be opened ({})", dlerror())};
  }
  const auto* module = static_cast<const CompilerModule*>(dlsym(handle, kCompilerModuleSymbol));
  if (module == nullptr || std::string_view(module->build_id) != STITCH_BUILD_ID) {
    return {.problem = fmt::format("the code generator {} is from another build of stitch", path)};
  }
  return {.module = module};
}

const Opened& opened() {
  static const Opened& instance = *new Opened(open_module());
  return instance;
}

const CompilerModule& required_module() {
  if (opened().module != nullptr) return *opened().module;
  throw RunError(fmt::format(
      "machine code was asked for, but {}; install stitch again, or use Engine::kAuto, which then "
      "interprets loops",
      compiler_problem()));
}

const CompilerModule& module_with_room(std::size_t bytes) {
  if (support::address_space_left() >= bytes) return required_module();
  throw support::OutOfMemory(
      "out of memory: compiling a loop needs 16 MiB of address space, or more if it is long; raise "
      "the limit of `ulimit -v` or `ulimit -d`");
}

}  // namespace

const std::string& compiler_problem() { return opened().problem; }

bool compiles_loops(Engine engine) {
  if (engine == Engine::kInterpreted) return false;
  if (engine == Engine::kCompiled && kIsBuiltWithModule) required_module();
  return compiler_problem().empty();
}

const std::string& compiler_identity() { return required_module().compiler_identity(); }

std::string compile(const Kernel& kernel, std::span<const Access> accesses) {
  return module_with_room(kRoomToCompile).compile(kernel, accesses);
}

std::shared_ptr<const Executable> load(const Kernel& kernel, std::string_view object) {
  return required_module().load(kernel, object);
}

int register_doubles() { return required_module().register_doubles(); }

std::string compile_routine(const Routine& routine) {
  return module_with_room(kRoomToCompile + kRoomPerStatement * routine.statements.size())
      .compile_routine(routine);
}

std::shared_ptr<const CompiledRoutine> load_routine(const Routine& routine,
                                                    std::string_view object) {
  return required_module().load_routine(routine, object);
}

}  // namespace stitch::detail
