#pragma once

#include "control/src/trace.h"

namespace stitch::detail {

/// Traces as subgraphs. Each takes the parameters of its trace, and then all the captures.
struct Closure {
  std::vector<Body> bodies;
  Values captures;
};

enum class BodyUse : std::uint8_t {
  kRun,  ///< Assignments and gates, which need a session, leave only their values.
  /// They stay, and captured variables are variables. Such a body is neither run nor stored.
  kInline,
};

/// Throws GraphError if a trace uses a value that it cannot have.
Closure close(std::string_view call, std::span<const Trace> traces, BodyUse use = BodyUse::kRun);

}  // namespace stitch::detail
