#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/term.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/probe.h"
#include "fit/src/model/quantity_node.h"

// The quantities are the curve, y and the error. The arrays of the data are y, then the other
// columns.

namespace stitch::fit {
namespace {

std::vector<Observable> columns_of(const std::vector<Quantity>& quantities) {
  return observables_of({quantities[1], quantities[0], quantities[2]});
}

class StitchedLeastSquares final : public StitchedTerm {
 public:
  StitchedLeastSquares(Stitcher& stitcher, const TermDescription& term)
      : columns_(columns_of(term.quantities)) {
    Point point;
    inputs = stitcher.columns(columns_, point);
    curve_ = broadcast_to(stitcher(term.quantities[0], point), extents(inputs[0]));
    errors_ = broadcast_to(stitcher(term.quantities[2], point), extents(inputs[0]));
    residuals = (inputs[0] - curve_) / errors_;
    nll = 0.5 * sum(square(residuals));
  }

  [[nodiscard]] Generator generator(Session& session, const TermData& observed) const override {
    return
        [expected = asimov(session, observed), errors = session.evaluate(errors_)](Random& random) {
          TermData toy = expected;
          const double* error = errors.values<double>().data();
          for (double& y : toy.arrays[0].mutable_values<double>()) y += *error++ * random.normal();
          return toy;
        };
  }

  [[nodiscard]] TermData asimov(Session& session, const TermData& observed) const override {
    TermData expected = observed;
    expected.arrays[0] = session.evaluate(curve_);
    return expected;
  }

  [[nodiscard]] std::string explain_non_finite(Session& session,
                                               const TermData& data) const override {
    const std::vector<Array> results = session.run({residuals, curve_, errors_});
    const std::span<const double> values = results[0].values<double>();
    const auto bad = std::ranges::find_if(values, [](double r) { return !std::isfinite(r * r); });
    if (bad == values.end()) return "the sum of squares overflows";
    const std::size_t row = bad - values.begin();
    const auto columns =
        transformed(data.arrays, [](const Array& a) { return a.values<double>(); });
    return fmt::format("at row {} ({}) the curve is {:.6g} and the error {:.6g}",
                       data.rows().first + row + 1, describe_row(columns_, columns, row),
                       results[1].values<double>()[row], results[2].values<double>()[row]);
  }

 private:
  std::vector<Observable> columns_;
  Value curve_;
  Value errors_;
};

TermData rows_in_range(const TermDescription& term) {
  const std::vector<Observable> columns = columns_of(term.quantities);
  const auto rows = std::make_shared<const Dataset>(term.dataset->within(columns));
  TermData data{.event_count = rows->sum_of_weights(), .owner = rows};
  for (const Observable& x : columns) data.arrays.push_back(Array::view(rows->column(x.name())));
  return data;
}

void check_rows(const TermDescription& term) {
  if (term.dataset->is_weighted()) {
    throw DataError("least_squares: the data have weights; give each row an error instead");
  }
  const std::vector<Observable> columns = columns_of(term.quantities);
  for (const Observable& x : columns) static_cast<void>(term.dataset->column(x.name()));
  check_indices(term.quantities, *term.dataset, columns, term.dataset->communicator());
}

}  // namespace

Loss least_squares(const Quantity& curve, const Dataset& data, const Observable& y,
                   const Quantity& error) {
  constexpr std::string_view kWayOut =
      "index it by an observable, or use gaussian_constraint to compare arrays";
  require_scalar(curve, "least_squares: the curve", kWayOut);
  require_scalar(error, "least_squares: the error", kWayOut);
  return make_loss<StitchedLeastSquares>({.kind = "least_squares",
                                          .type = TermType::kLeastSquares,
                                          .dataset = data,
                                          .quantities = {curve, y, error}},
                                         rows_in_range, check_rows);
}

}  // namespace stitch::fit
