#include <stitch/graph/export.h>

#include "executor/src/cpu/compiler_module.h"

namespace stitch::detail {

extern "C" STITCH_API const CompilerModule stitch_compiler_module = {
    .build_id = STITCH_BUILD_ID,
    .compiler_identity = compiler_identity,
    .compile = compile,
    .load = load,
    .register_doubles = register_doubles,
    .compile_routine = compile_routine,
    .load_routine = load_routine,
};

}  // namespace stitch::detail
