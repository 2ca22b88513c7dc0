#pragma once

#include "executor/src/cpu/compiler.h"

// The files in llvm/ are a module of their own, which the library opens at its first need of
// machine code. Until then a process pays nothing for LLVM. The functions of compiler.h are defined
// on both sides: in the module they do the work, and in the library they call the module's.

namespace stitch::detail {

struct CompilerModule {
  /// Stays first, so that any build can tell whether the rest is its own.
  const char* build_id;
  decltype(&detail::compiler_identity) compiler_identity;
  decltype(&detail::compile) compile;
  decltype(&detail::load) load;
  decltype(&detail::register_doubles) register_doubles;
  decltype(&detail::compile_routine) compile_routine;
  decltype(&detail::load_routine) load_routine;
};

/// The module's one exported symbol, a CompilerModule.
inline constexpr const char* kCompilerModuleSymbol = "stitch_compiler_module";

}  // namespace stitch::detail
