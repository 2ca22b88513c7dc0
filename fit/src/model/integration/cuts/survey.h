#pragma once

#include <stitch/gradients/breakpoints.h>

#include "fit/src/model/integration/integral.h"

namespace stitch::fit {

bool has_peak(const stitch::detail::Breakpoints& along);

/// An integrand that has been stitched at placeholders, only to read its form.
///
/// While it is, the integrals within it make no rules. They give their own integrands, and say
/// where two of their cuts meet, since that is where they are not smooth.
class Survey {
 public:
  Survey(Stitcher& stitcher, const Integral& integral);

  /// The features along one span that do not move with the others.
  [[nodiscard]] stitch::detail::Breakpoints along(std::size_t span) const;

  /// Nodes that hold all that moves the searched edges of inner integrals. Where two of those meet
  /// and vanish, as at the top of a closed curve, there is no cut.
  [[nodiscard]] const std::vector<Value>& searched_edges() const { return searched_edges_; }

  /// Whether the integrand holds no integral with rows and no table, so that all of it shows.
  [[nodiscard]] bool is_plain() const { return is_plain_; }

  /// Takes in an integral within the integrand, and gives what stands for its value.
  Height add_integral(Stitcher& stitcher, const Integral& inner);
  /// Says that the integrand holds a function of `x` that has these features.
  void add_features(const Value& x, const stitch::detail::Breakpoints& features);

 private:
  void add_crossing(const stitch::detail::Breakpoint& one, const stitch::detail::Breakpoint& other);
  void add_crossings(const Span& span, stitch::detail::Breakpoints features);

  Graph graph_;
  stitch::detail::Form form_;
  std::vector<Value> variables_;
  std::vector<Value> searched_edges_;
  Height height_;
  bool is_complete_ = true;
  bool is_plain_ = true;
};

}  // namespace stitch::fit
