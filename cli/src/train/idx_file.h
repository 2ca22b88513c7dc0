#pragma once

#include <stitch/graph/array.h>

#include "support/files/file_bytes.h"

namespace stitch::cli {

/// Reads MNIST's format, plain or compressed with gzip. The result has the narrowest floating type
/// that holds every number of the file's type. Throws FileError.
Array read_idx(const support::FileBytes& file);

}  // namespace stitch::cli
