// Boost.Math computes in static initialisers, which must neither trap nor raise the host's flags.
// They run in the order of linking, after those with a priority, and this file is linked last.

#include <optional>

#include "support/host/float_mode.h"

namespace stitch::support {
namespace {

constinit std::optional<StandardFloatMode> float_mode;

[[gnu::constructor(101)]] void begin_loading() { float_mode.emplace(); }
[[gnu::constructor]] void end_loading() { float_mode.reset(); }

}  // namespace
}  // namespace stitch::support
