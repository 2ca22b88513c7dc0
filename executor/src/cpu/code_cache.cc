#include "executor/src/cpu/code_cache.h"

#include <stitch/graph/error.h>

#include "executor/src/code_store.h"
#include "executor/src/cpu/compiler.h"
#include "executor/src/cpu/compiler_status.h"

namespace stitch::detail {

namespace {

template <class Code>
std::shared_ptr<const Code> runnable_code(const CodeRecipe& recipe) {
  const std::shared_ptr<const void> code = cached_code(recipe);
  if (code == nullptr) {
    throw RunError("this process may not run machine code that it made; use Engine::kInterpreted");
  }
  return std::static_pointer_cast<const Code>(code);
}

}  // namespace

bool can_compile() { return compiler_problem().empty(); }

std::shared_ptr<const Executable> machine_code_for(const Kernel& kernel,
                                                   std::span<const Access> accesses) {
  return runnable_code<Executable>(
      {.identity = compiler_identity() + to_text(kernel, accesses),
       .compile = [&] { return compile(kernel, accesses); },
       .load = [&](const std::string& object) { return load(kernel, object); }});
}

std::shared_ptr<const CompiledRoutine> machine_code_for(const Routine& routine) {
  return runnable_code<CompiledRoutine>(
      {.identity = compiler_identity() + to_text(routine),
       .compile = [&] { return compile_routine(routine); },
       .load = [&](const std::string& object) { return load_routine(routine, object); }});
}

}  // namespace stitch::detail
