#include "tests/support/threads.h"

#include <tbb/global_control.h>

namespace stitch::test {

ThreadAllowance::ThreadAllowance(int threads)
    : control_(std::make_shared<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                                     threads)) {}

}  // namespace stitch::test
