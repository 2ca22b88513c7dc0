#include <stitch/graph/error.h>

#include "executor/src/accelerator.h"

namespace stitch::detail {

std::unique_ptr<Accelerator> make_cuda_accelerator(RunContext& /*context*/) {
  throw DeviceError(
      "this build of stitch has no CUDA back end; build it where the CUDA toolkit is installed, or "
      "run on the CPU");
}

}  // namespace stitch::detail
