#include "bindings/python/src/module.h"

namespace stitch::python {

void bind_intervals(nb::module_& /*module*/) {}

}  // namespace stitch::python
