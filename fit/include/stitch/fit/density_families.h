#pragma once

#include <stitch/fit/density.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// For the bindings, which make their densities from the library's list. It is not public.

namespace stitch::fit::detail {

struct DensityArgument {
  /// Only the last argument can be a list. A kList has at least one quantity.
  enum Kind : std::uint8_t { kQuantity, kObservable, kList, kOptionalList };

  DensityArgument(const char* called, Kind of_kind = kQuantity) : name(called), kind(of_kind) {}
  DensityArgument(const char* called, double usual) : name(called), default_value(usual) {}
  [[nodiscard]] bool is_list() const { return kind == kList || kind == kOptionalList; }

  std::string_view name;
  Kind kind = kQuantity;
  std::optional<double> default_value;
};

struct DensitySignature {
  /// That of the function in densities.h.
  std::string_view name;
  std::vector<DensityArgument> arguments;
  /// Python's docstring. It is empty if Python has no function with just these arguments.
  std::string_view doc;
};

/// Of all families of densities, in the order of their names.
[[nodiscard]] STITCH_API std::vector<DensitySignature> density_signatures();

/// Takes all the arguments of the signature, with a list spread out. Throws ModelError for an
/// unknown family, or arguments that do not suit it.
[[nodiscard]] STITCH_API Density density_of_family(std::string_view name,
                                                   const std::vector<Quantity>& arguments);

}  // namespace stitch::fit::detail
