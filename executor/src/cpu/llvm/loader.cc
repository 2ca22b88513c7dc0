#include <dlfcn.h>
#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include "executor/src/cpu/compiler.h"
#include "executor/src/cpu/llvm/target.h"

// A kernel is one function with its constants, so it is linked on its own, with no JIT session, and
// its pages go when its last user does.

namespace stitch::detail {
namespace {

using Pages = llvm::sys::Memory;

// One block holds all sections, which keeps constants within reach of 32-bit offsets.
class KernelMemory final : public llvm::RTDyldMemoryManager {
 public:
  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code, llvm::Align code_align, uintptr_t constants,
                              llvm::Align constant_align, uintptr_t data,
                              llvm::Align data_align) override {
    const std::size_t bytes =
        code + constants + data + code_align.value() + constant_align.value() + data_align.value();
    block_ = llvm::sys::OwningMemoryBlock(
        Pages::allocateMappedMemory(bytes, nullptr, Pages::MF_READ | Pages::MF_WRITE, error_));
    if (error_) throw std::bad_alloc();
  }

  uint8_t* allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    const std::size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + bytes;
    return used_ <= block_.allocatedSize() ? static_cast<uint8_t*>(block_.base()) + start : nullptr;
  }

  uint8_t* allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned id,
                               llvm::StringRef name, bool /*is_read_only*/) override {
    return allocateCodeSection(bytes, alignment, id, name);
  }

  bool finalizeMemory(std::string* /*message*/) override {
    error_ = Pages::protectMappedMemory(block_.getMemoryBlock(), Pages::MF_READ | Pages::MF_EXEC);
    return !is_executable();
  }

  // On a CPU without an instruction for it, LLVM calls the C library for floor and the like.
  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uint64_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }

  // No exception passes through a kernel.
  void registerEHFrames(uint8_t* /*address*/, uint64_t /*load_address*/, size_t /*size*/) override {
  }

  [[nodiscard]] bool is_executable() const { return !error_; }

 private:
  llvm::sys::OwningMemoryBlock block_;
  std::size_t used_ = 0;
  std::error_code error_;
};

// Null if the object file is not one of ours.
void* link(std::string_view object, KernelMemory& memory) {
  const auto buffer = llvm::MemoryBuffer::getMemBufferCopy(object);
  auto file = llvm::object::ObjectFile::createObjectFile(buffer->getMemBufferRef());
  if (!file) {
    llvm::consumeError(file.takeError());
    return nullptr;
  }
  llvm::RuntimeDyld linker(memory, memory);
  linker.loadObject(**file);
  if (linker.hasError()) return nullptr;
  linker.finalizeWithMemoryManagerLocking();
  void* function = linker.getSymbolLocalAddress(kKernelSymbol);
  return !linker.hasError() && memory.is_executable() ? function : nullptr;
}

template <class Function>
class Linked {
 public:
  explicit Linked(std::string_view object)
      : function_(reinterpret_cast<Function>(link(object, memory_))) {}
  [[nodiscard]] bool is_linked() const { return function_ != nullptr; }

 protected:
  template <class... Arguments>
#ifdef STITCH_SANITIZED
  // That check reads a signature before the function, which generated code lacks.
  [[clang::no_sanitize("function")]]
#endif
  bool call(Arguments... arguments) const {
    return function_(arguments..., functions_.data());
  }

  std::vector<LaneKernel> functions_;

 private:
  KernelMemory memory_;
  Function function_;
};

class MachineCode final : public Executable, public Linked<KernelFunction> {
 public:
  MachineCode(const Kernel& kernel, std::string_view object)
      : Executable(lanes_for(kernel), kernel.compensates_lanes()), Linked(object) {
    for (const Instruction& instruction : kernel.instructions) {
      functions_.push_back(instruction.code == Code::kApply ? kernel.function(instruction)
                                                            : nullptr);
    }
  }

  bool run(const KernelArgument* arguments, std::int64_t count) const override {
    return run_rows(arguments, count, 1);
  }
  bool run_rows(const KernelArgument* arguments, std::int64_t count,
                std::int64_t rows) const override {
    return call(arguments, count, rows);
  }
};

class RoutineCode final : public CompiledRoutine, public Linked<RoutineFunction> {
 public:
  RoutineCode(const Routine& routine, std::string_view object) : Linked(object) {
    for (const Statement& statement : routine.statements)
      functions_.push_back(statement.op != nullptr ? routine.function(statement) : nullptr);
  }

  bool run(void* scratch, HostCall host_call, void* host) const override {
    return call(scratch, host_call, host);
  }
};

}  // namespace

std::shared_ptr<const Executable> load(const Kernel& kernel, std::string_view object) {
  auto code = std::make_shared<MachineCode>(kernel, object);
  return code->is_linked() ? code : nullptr;
}

std::shared_ptr<const CompiledRoutine> load_routine(const Routine& routine,
                                                    std::string_view object) {
  auto code = std::make_shared<RoutineCode>(routine, object);
  return code->is_linked() ? code : nullptr;
}

}  // namespace stitch::detail
