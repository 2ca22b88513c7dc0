#include <stitch/fit/evaluate.h>
#include <stitch/fit/limits.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/require.h"

namespace stitch::fit {
namespace {

// The value, and the derivatives in the free parameters up to `order`. The Hessian goes to
// `matrix`.
LossAtPoint derivatives_at(Evaluator& evaluator, std::span<const double> values, int order,
                           numeric::SymmetricMatrix& matrix) {
  evaluator.integrals().require_accuracy();
  std::vector<double> gradient(order > 0 ? values.size() : 0);
  const double value = order > 1 && !values.empty() ? evaluator.evaluate(values, gradient, matrix)
                                                    : evaluator.evaluate(values, gradient);
  // One rank must not leave the others.
  if (!evaluator.solver_failure().empty() && evaluator.reducer().parts() == 1)
    throw SolverError(evaluator.solver_failure());
  if (order == 0) return {value};
  const std::vector<std::size_t> free = evaluator.free_parameters();
  for (std::size_t k = 0; k < free.size(); ++k) {
    gradient[k] = gradient[free[k]];
    if (!std::isfinite(gradient[k])) evaluator.integrals().require_derivatives();
  }
  gradient.resize(free.size());
  if (!matrix.empty()) matrix.keep(free);
  return {value, std::move(gradient)};
}

LossAtPoint loss_at(Evaluator& evaluator, std::span<const double> values, int order) {
  numeric::SymmetricMatrix matrix;
  LossAtPoint result = derivatives_at(evaluator, values, order, matrix);
  if (matrix.empty()) return result;
  try {
    result.hessian.resize(matrix.size() * matrix.size());
  } catch (const std::bad_alloc&) {
    throw ModelError(fmt::format(
        "the Hessian of {} free parameters does not fit in memory as a full matrix; use "
        "sparse_hessian",
        matrix.size()));
  }
  matrix.write_dense(result.hessian);
  return result;
}

SparseHessian sparse_hessian_at(Evaluator& evaluator, std::span<const double> values,
                                Triangles triangles) {
  numeric::SymmetricMatrix matrix;
  derivatives_at(evaluator, values, 2, matrix);
  // A row gets its own entries before those that later rows mirror into it, so its columns rise.
  const auto for_each_wanted = [&](auto visit) {
    matrix.for_each_entry([&](std::size_t i, std::size_t j, double value) {
      if (i == j || triangles != Triangles::kUpper) visit(i, j, value);
      if (i != j && triangles != Triangles::kLower) visit(j, i, value);
    });
  };
  std::vector<std::size_t> starts(matrix.size() + 1);
  for_each_wanted(
      [&](std::size_t row, std::size_t /*column*/, double /*value*/) { ++starts[row + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const std::size_t count = starts.back();
  SparseHessian result{matrix.size(), std::vector<std::int64_t>(count),
                       std::vector<std::int64_t>(count), std::vector<double>(count)};
  for_each_wanted([&](std::size_t row, std::size_t column, double value) {
    const std::size_t entry = starts[row]++;
    result.rows[entry] = static_cast<std::int64_t>(row);
    result.columns[entry] = static_cast<std::int64_t>(column);
    result.values[entry] = value;
  });
  return result;
}

// The values of all parameters, where the free ones have `values`.
std::vector<double> prepared_point(Evaluator& evaluator, std::span<const double> values) {
  const std::vector<std::size_t> free = evaluator.free_parameters();
  require(values.size() == free.size(),
          "evaluate: got {} values for {} free parameters; give one each", values.size(),
          free.size());
  std::vector<double> point = evaluator.current_values();
  for (std::size_t k = 0; k < free.size(); ++k) point[free[k]] = values[k];
  // Numeric integrals were laid out for the parameters' current values, which may be far away.
  evaluator.refine(point);
  return point;
}

LossAtPoint at_current_values(const Loss& loss, const SessionOptions& options, int order) {
  Evaluator evaluator(loss, options);
  return loss_at(evaluator, evaluator.current_values(), order);
}

template <class Data>
void replace_data(const Loss& loss, std::optional<Data> TermDescription::* field,
                  const Data& data) {
  std::vector<Term*> takers;
  for (const auto& term : terms_of(loss)) {
    if (term->description().*field) takers.push_back(term.get());
  }
  require(takers.size() == 1,
          "set_data: {} parts of the loss take such data; call it on the one channel's own loss",
          takers.size());
  TermDescription changed = takers[0]->description();
  changed.*field = data;
  takers[0]->set_data(std::move(changed));
}

}  // namespace

Loss Loss::add(const Loss& a, const Loss& b) {
  Terms terms = terms_of(a);
  std::ranges::copy(terms_of(b), std::back_inserter(terms));
  return loss_of(std::move(terms));
}

std::vector<Parameter> Loss::parameters() const { return parameters_of(terms_of(*this)); }

double Loss::event_count() const { return event_count_of(Evaluator(*this).data()); }

double Loss::value(const SessionOptions& options) const {
  return at_current_values(*this, options, 0).value;
}

std::vector<double> Loss::gradient(const SessionOptions& options) const {
  return at_current_values(*this, options, 1).gradient;
}

std::vector<double> Loss::hessian(const SessionOptions& options) const {
  return at_current_values(*this, options, 2).hessian;
}

SparseHessian Loss::sparse_hessian(Triangles triangles, const SessionOptions& options) const {
  Evaluator evaluator(*this, options);
  return sparse_hessian_at(evaluator, evaluator.current_values(), triangles);
}

void Loss::set_data(const Dataset& data) const {
  replace_data(*this, &TermDescription::dataset, data);
}

void Loss::set_data(const Histogram& data) const {
  replace_data(*this, &TermDescription::histogram, data);
}

LossAtPoint evaluate(const Loss& loss, std::span<const double> values,
                     const EvaluateOptions& options) {
  require(options.order >= 0 && options.order <= 2, "evaluate: the order is {}; give 0, 1 or 2",
          options.order);
  Evaluator evaluator(loss, options.session);
  return loss_at(evaluator, prepared_point(evaluator, values), options.order);
}

SparseHessian evaluate_sparse_hessian(const Loss& loss, std::span<const double> values,
                                      Triangles triangles, const SessionOptions& options) {
  Evaluator evaluator(loss, options);
  return sparse_hessian_at(evaluator, prepared_point(evaluator, values), triangles);
}

Loss asimov(const Loss& loss) {
  Evaluator evaluator(loss);
  LossData data = evaluator.asimov(evaluator.current_values());
  Terms terms = terms_of(loss);
  for (std::size_t t = 0; t < terms.size(); ++t) {
    terms[t] = with_data(terms[t], std::move(data[t]), "asimov");
  }
  return loss_of(std::move(terms));
}

}  // namespace stitch::fit
