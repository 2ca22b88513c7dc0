#include "bindings/python/src/module.h"

namespace stitch::python {

void bind_amplitudes(nb::module_& /*module*/) {}

}  // namespace stitch::python
