#include <stitch/fit/evaluate.h>
#include <stitch/fit/limits.h>

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/require.h"

namespace stitch::fit {
namespace {

LossAtPoint loss_at(Evaluator& evaluator, std::span<const double> values, int order) {
  evaluator.integrals().require_accuracy();
  const std::size_t n = values.size();
  std::vector<double> gradient(order > 0 ? n : 0);
  std::vector<double> hessian(order > 1 ? n * n : 0);
  const double value = evaluator.evaluate(values, gradient, hessian);
  if (order == 0) return {value};
  const std::vector<std::size_t> free = evaluator.free_parameters();
  for (std::size_t k = 0; k < free.size(); ++k) {
    gradient[k] = gradient[free[k]];
    if (!std::isfinite(gradient[k])) evaluator.integrals().require_derivatives();
  }
  gradient.resize(free.size());
  if (order > 1) hessian = submatrix(std::move(hessian), n, free);
  return {value, std::move(gradient), std::move(hessian)};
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
  const std::vector<std::size_t> free = evaluator.free_parameters();
  require(values.size() == free.size(),
          "evaluate: got {} values for {} free parameters; give one each", values.size(),
          free.size());
  std::vector<double> point = evaluator.current_values();
  for (std::size_t k = 0; k < free.size(); ++k) point[free[k]] = values[k];
  // Numeric integrals were laid out for the parameters' current values, which may be far away.
  evaluator.refine(point);
  return loss_at(evaluator, point, options.order);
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
