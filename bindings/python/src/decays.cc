#include "bindings/python/src/module.h"

namespace stitch::python {

void bind_decays(nb::module_& /*module*/) {}

}  // namespace stitch::python
