#pragma once

#include <stitch/graph/dtype.h>

#include <string>
#include <string_view>

// The CUDA source that kernels share. No text of a user's ever reaches a kernel.

namespace stitch::detail::cuda {

/// The parts that a kernel needs beside the basic one.
struct PreludeParts {
  bool reductions = false;
  bool special_functions = false;
};

/// A whole source. `members` are those of `struct Arguments`, eight bytes each, and `body` is that
/// of a kernel which has them as `a`. `Index` is an int64, and `T` the type of `dtype`.
std::string kernel_source(std::string_view members, std::string_view body,
                          DType dtype = DType::kFloat64, PreludeParts parts = {});

std::string_view type_name(DType dtype);

}  // namespace stitch::detail::cuda
