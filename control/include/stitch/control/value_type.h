#pragma once

#include <stitch/graph/dtype.h>
#include <stitch/graph/shape.h>

namespace stitch {

/// All that is known of a Value before a run.
struct ValueType {
  Shape shape;
  DType dtype = DType::kFloat64;
};

}  // namespace stitch
