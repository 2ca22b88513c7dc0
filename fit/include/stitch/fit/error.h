#pragma once

#include <stitch/graph/error.h>

namespace stitch::fit {

/// A model that makes no sense: a value outside its limits, two parameters of one name.
class STITCH_API ModelError : public Error {
 public:
  using Error::Error;
};

/// Data that are malformed or do not fit the model: a missing column, a NaN, mismatched bins.
class STITCH_API DataError : public Error {
 public:
  using Error::Error;
};

}  // namespace stitch::fit
