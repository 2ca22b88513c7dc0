#include "executor/src/cpu/compiler.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "executor/src/cpu/llvm/emitter.h"
#include "executor/src/cpu/llvm/target.h"

namespace stitch::detail {
namespace {

const llvm::Target& native_backend() {
  static const llvm::Target& backend = []() -> const llvm::Target& {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string problem;
    const llvm::Target* found =
        llvm::TargetRegistry::lookupTarget(llvm::sys::getProcessTriple(), problem);
    if (found == nullptr) throw RunError("LLVM cannot make code for this machine: " + problem);
    return *found;
  }();
  return backend;
}

Target detect_target() {
  Target target{.cpu = llvm::sys::getHostCPUName().str()};
  const auto info = [&](const std::string& cpu) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(native_backend().createMCSubtargetInfo(
        llvm::sys::getProcessTriple(), cpu, target.features));
  };
  if (const char* chosen = std::getenv("STITCH_CPU"); chosen != nullptr && *chosen != '\0') {
    target.cpu = chosen;
    if (!info("")->isCPUStringValid(target.cpu)) {
      throw RunError("STITCH_CPU is '" + target.cpu +
                     "', which LLVM does not know; try x86-64-v3, or unset it");
    }
  } else {
    std::set<std::string> sorted;
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      sorted.insert((feature.second ? "+" : "-") + feature.first().str());
    }
    for (const std::string& feature : sorted)
      target.features += (target.features.empty() ? "" : ",") + feature;
  }
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  target.has_fma = triple.isAArch64();
  if (triple.isX86()) {
    const auto features = info(target.cpu);
    target.has_fma = features->checkFeatures("+avx2,+fma");
    target.has_avx512 = features->checkFeatures("+avx512f,+avx512dq,+avx512bw,+avx512vl");
    if (features->checkFeatures("+avx")) target.register_bytes = target.has_avx512 ? 64 : 32;
  }
  return target;
}

// Making one takes longer than compiling a small kernel, and it serves one thread at a time.
llvm::TargetMachine& target_machine() {
  thread_local const std::unique_ptr<llvm::TargetMachine> machine(
      native_backend().createTargetMachine(llvm::sys::getProcessTriple(), host_target().cpu,
                                           host_target().features, llvm::TargetOptions(),
                                           llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                           llvm::CodeGenOptLevel::Less));
  return *machine;
}

// Several registers per value hide the latency of polynomials, at the price of spills and compile
// time. A kernel that is mostly sums has enough independent work as it is, and so has one with many
// polynomials. One that only reads and sums is likely to run over many events, which repay more if
// the CPU has 32 registers.
int most_registers_for(const Kernel& kernel) {
  constexpr int kMaxOpsForFour = 16;
  constexpr int kMaxSummingOpsForFour = 600;
  constexpr int kMaxChainsForFour = 12;
  constexpr int kMaxOpsForTwo = 2000;
  constexpr int kManySums = 8;
  int ops = 0;
  int chains = 0;
  int sums = 0;
  bool only_sums = true;
  for (const Instruction& instruction : kernel.instructions) {
    sums += is_reduction(instruction.code) ? 1 : 0;
    only_sums = only_sums && instruction.code != Code::kStore &&
                instruction.code != Code::kLookUp && instruction.code != Code::kPiecewise;
    if (instruction.code != Code::kApply) continue;
    ++ops;
    if (is_costly(*instruction.op)) ++chains;
    if (instruction.op->elementwise.cost == Cost::kVerySlow) chains += kMaxChainsForFour;
  }
  if (ops > kMaxOpsForTwo || (sums >= kManySums && ops <= sums)) return 1;
  if (chains > kMaxChainsForFour) return 2;
  if (ops + 2 * sums <= kMaxOpsForFour) return 4;
  const bool waits_for_chains = chains > 0 && ops <= kMaxSummingOpsForFour;
  return only_sums && waits_for_chains && host_target().has_avx512 ? 4 : 2;
}

int lanes_per_register(const Kernel& kernel) {
  std::size_t widest = sizeof(float);
  for (const Instruction& instruction : kernel.instructions)
    widest = std::max(widest, size_of(instruction.dtype));
  return host_target().register_bytes / static_cast<int>(widest);
}

std::string object_file(llvm::function_ref<void(llvm::Module&)> emit) {
  llvm::TargetMachine& machine = target_machine();
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine.getTargetTriple().str());
  module.setDataLayout(machine.createDataLayout());
  emit(module);

  llvm::SmallVector<char, 0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  // This must come first, or later passes get a default that knows no masked loads.
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  // Functions of one operand, such as a sine and a cosine, emit the same code for the most part.
  passes.add(llvm::createEarlyCSEPass());
  if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    throw RunError("LLVM cannot make code for this machine; use Engine::kInterpreted");
  }
  passes.run(module);
  return {object.begin(), object.end()};
}

}  // namespace

const Target& host_target() {
  static const Target target = detect_target();
  return target;
}

// A short row is shared evenly between its vectors, so that few lanes are idle.
int registers_for(const Kernel& kernel) {
  const int most = most_registers_for(kernel);
  if (kernel.short_row == 0) return most;
  const auto parts = [](int whole, int part) { return (whole + part - 1) / part; };
  const int needed = parts(static_cast<int>(kernel.short_row), lanes_per_register(kernel));
  return parts(needed, parts(needed, most));
}

int lanes_for(const Kernel& kernel) { return registers_for(kernel) * lanes_per_register(kernel); }

const std::string& compiler_identity() {
  static const std::string identity = std::string(LLVM_VERSION_STRING " " STITCH_BUILD_ID " ") +
                                      host_target().cpu + " " + host_target().features + "\n";
  return identity;
}

int register_doubles() { return host_target().register_bytes / 8; }

std::string compile(const Kernel& kernel, std::span<const Access> accesses) {
  return object_file([&](llvm::Module& module) { emit_kernel(kernel, accesses, module); });
}

std::string compile_routine(const Routine& routine) {
  return object_file([&](llvm::Module& module) { emit_routine(routine, module); });
}

}  // namespace stitch::detail
