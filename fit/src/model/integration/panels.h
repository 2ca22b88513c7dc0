#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

// An axis of an integral is cut into pieces, whose ends are nodes of the graph and may move. A rule
// is laid out in fractions of those pieces, so it moves with them.

namespace stitch::fit {

/// A point at `fraction` of the way from one end of a piece to its other end. Counting from the
/// nearer end keeps all digits of a point that is close to it.
struct Place {
  std::int64_t piece = 0;
  bool is_from_upper = false;
  double fraction = 0;
};

/// A point at which to check. Its fraction counts from the lower end, except in a lower tail.
struct Witness {
  std::int64_t piece;
  double fraction;
  auto operator<=>(const Witness&) const = default;
};

/// The pieces of an axis. A tail reaches from the outermost cut to infinity, with fractions of any
/// size.
struct Pieces {
  std::int64_t count = 1;
  bool has_lower_tail = false;
  bool has_upper_tail = false;
  /// For the lower and the upper end of each, the fraction below which floating-point numbers
  /// hardly tell points apart.
  std::vector<std::array<double, 2>> resolutions;

  [[nodiscard]] bool is_tail(std::int64_t piece) const {
    return (has_lower_tail && piece == 0) || (has_upper_tail && piece == count - 1);
  }
};

/// The Gauss rules that may stand in for the Kronrod rule.
inline constexpr std::array kLowerOrders = {4, 6, 8};

/// A part of a piece, between two fractions of it.
struct Panel {
  static constexpr int kKronrod = 15;

  /// How its nodes are spread.
  enum class Spacing : std::uint8_t {
    kEven,
    kSquared,    ///< At an end of a piece, where it makes square roots smooth.
    kGeometric,  ///< Over many octaves, where it makes all powers smooth.
  };

  std::int64_t piece = 0;
  bool is_from_upper = false;
  double start = 0;
  double end = 1;
  Spacing spacing = Spacing::kEven;
  /// The number of its nodes: that of the Kronrod rule, or fewer for a Gauss rule. 0 until chosen.
  int order = 0;
  /// Far in a tail, where nothing is left to add and derivatives might overflow.
  bool is_dropped = false;

  /// These take a coordinate that runs from 0 to 1.
  [[nodiscard]] Place at(double t) const;
  [[nodiscard]] double jacobian(double t) const;
  [[nodiscard]] double coordinate_of(double fraction) const;

  bool operator==(const Panel&) const = default;
};

/// Makes and splits panels. Lists of them rise along the axis.
struct Tiling {
  /// Whether all spacing must be even, as interpolation and sampling need.
  bool is_even = false;

  /// `parts` is 1, or even.
  [[nodiscard]] std::vector<Panel> first_panels(const Pieces& pieces, int parts) const;
  [[nodiscard]] static bool can_split(const Panel& panel, const Pieces& pieces);
  /// Appends the two parts. One at an end of a piece shrinks ever faster.
  void split(const Panel& panel, const Pieces& pieces, std::vector<Panel>& panels) const;

 private:
  [[nodiscard]] Panel make(std::int64_t piece, bool is_from_upper, double start, double end) const;
};

}  // namespace stitch::fit
