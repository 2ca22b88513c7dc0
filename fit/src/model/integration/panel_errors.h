#pragma once

#include <array>
#include <span>
#include <vector>

#include "fit/src/model/integration/panels.h"
#include "fit/src/model/integration/samples.h"

// Estimates the error of each panel from its 15 Kronrod nodes. The embedded Gauss rule shows what
// those nodes see. What they step over shows at further points, where the integrand is compared
// with the polynomial through them: at both ends of the panel, which is where a cut puts a peak,
// and at any witnesses.

namespace stitch::fit {

/// The Gauss rules that may stand in for the Kronrod rule.
inline constexpr std::array kLowerOrders = {4, 6, 8};

/// A point at which to check. Its fraction counts from the lower end, except in a lower tail.
struct Witness {
  std::int64_t piece;
  double fraction;
  auto operator<=>(const Witness&) const = default;
};

/// All are relative, and the largest over the rows.
struct PanelError {
  double error = 0;
  double magnitude = 0;
  std::array<double, kLowerOrders.size()> at_lower_orders{};
};

struct PanelErrors {
  std::vector<PanelError> panels;
  double total = 0;
};

/// The points at which to sample some panels, and the estimates from those samples.
class PanelCheck {
 public:
  /// `witnesses` are sorted.
  PanelCheck(const std::vector<Panel>& panels, const Pieces& pieces,
             std::span<const Witness> witnesses);

  [[nodiscard]] const std::vector<Place>& places() const { return places_; }
  [[nodiscard]] PanelErrors of_integral(const Samples& samples, Rows rows) const;
  /// For one row of logarithms, which are to be both interpolated and integrated.
  [[nodiscard]] PanelErrors of_table(const Samples& logs) const;

 private:
  using Weights = std::array<double, Panel::kKronrod>;
  struct Extra {
    Weights weights;  // Of the polynomial there.
    double gap;       // Between the nodes around it.
  };
  struct Part {
    std::size_t first_place;
    std::size_t first_extra;
    std::size_t extra_count;
    bool is_tail;
    bool is_at_cut;
  };
  struct Rules {
    Weights kronrod;
    // What Gauss rules give, less that.
    Weights embedded;
    std::array<Weights, kLowerOrders.size()> lower;
  };
  struct Magnitude {
    double sum;  // Over the finite values.
    std::ptrdiff_t undefined;
  };

  [[nodiscard]] Weights at_nodes(const Part& part, std::span<const double> row) const;
  [[nodiscard]] Magnitude magnitude(Weights values) const;
  void add_extra(const Panel& panel, double t);
  [[nodiscard]] PanelError estimate(const Part& part, std::span<const double> row) const;

  const Rules& rules_;
  std::vector<Place> places_;
  std::vector<double> jacobians_;
  std::vector<Extra> extras_;
  std::vector<Part> parts_;
};

}  // namespace stitch::fit
