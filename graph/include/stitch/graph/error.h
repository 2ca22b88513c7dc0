#pragma once

#include <stitch/graph/export.h>

#include <stdexcept>

namespace stitch {

/// The base of every exception that stitch throws.
class STITCH_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Shapes that do not fit an op, a feed or each other.
class STITCH_API ShapeError : public Error {
 public:
  using Error::Error;
};

/// An element type that does not fit an op, a feed or an accessor.
class STITCH_API TypeError : public Error {
 public:
  using Error::Error;
};

/// Misuse of a graph: values of two graphs, an unknown name, a missing derivative rule.
class STITCH_API GraphError : public Error {
 public:
  using Error::Error;
};

/// A feed that is missing or given twice.
class STITCH_API FeedError : public Error {
 public:
  using Error::Error;
};

/// A failure that depends on the values of a run: an index out of range, a failed assertion.
class STITCH_API RunError : public Error {
 public:
  using Error::Error;
};

/// `find_root`, `linear_solve` or `odeint` has found no solution for the values of a run.
class STITCH_API SolverError : public RunError {
 public:
  using RunError::RunError;
};

/// A file that cannot be read or written, or whose content is not what it should be.
class STITCH_API FileError : public Error {
 public:
  using Error::Error;
};

/// A GPU that is missing, out of memory or failing, or its libraries.
class STITCH_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// Work that was stopped on request.
class STITCH_API Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace stitch
