#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/loss.h>

#include <algorithm>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/loss_state.h"
#include "fit/src/model/access.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

std::vector<std::size_t> free_places(const Evaluator& evaluator) {
  const std::vector<Parameter>& parameters = evaluator.parameters();
  std::vector<std::size_t> places;
  places.reserve(parameters.size());
  for (std::size_t place = 0; place < parameters.size(); ++place) {
    if (!node_of(parameters[place]).is_fixed) places.push_back(place);
  }
  return places;
}

template <class Data>
void replace_data(const Loss& loss, std::optional<Data> TermDescription::* field,
                  const Data& data) {
  std::vector<Term*> takers;
  for (const auto& term : terms_of(loss)) {
    if (term->description().*field) takers.push_back(term.get());
  }
  if (takers.size() != 1) {
    throw ModelError(fmt::format(
        "set_data: {} parts of the loss take such data; call it on the one channel's own loss",
        takers.size()));
  }
  takers[0]->set_data(data);
}

}  // namespace

Loss make_loss(std::shared_ptr<Term> term) {
  return detail::Access::loss(std::make_shared<detail::LossState>(std::vector{std::move(term)}));
}

const std::vector<std::shared_ptr<Term>>& terms_of(const Loss& loss) {
  return detail::Access::state(loss)->terms();
}

Loss Loss::add(const Loss& a, const Loss& b) {
  const support::StandardFloatMode float_mode;
  std::vector<std::shared_ptr<Term>> terms = terms_of(a);
  std::ranges::copy(terms_of(b), std::back_inserter(terms));
  return Loss(std::make_shared<detail::LossState>(std::move(terms)));
}

std::vector<Parameter> Loss::parameters() const { return parameters_of(state_->terms()); }

double Loss::event_count() const {
  const support::StandardFloatMode float_mode;
  return Evaluator(*this).event_count();
}

double Loss::value(const SessionOptions& options) const {
  const support::StandardFloatMode float_mode;
  Evaluator evaluator(*this, options);
  evaluator.require_accuracy();
  return evaluator.value(evaluator.current_values());
}

std::vector<double> Loss::gradient(const SessionOptions& options) const {
  const support::StandardFloatMode float_mode;
  Evaluator evaluator(*this, options);
  evaluator.require_accuracy();
  std::vector<double> all(evaluator.parameters().size());
  evaluator.gradient(evaluator.current_values(), all);
  evaluator.require_derivatives(all);
  std::size_t kept = 0;
  for (const std::size_t place : free_places(evaluator)) all[kept++] = all[place];
  all.resize(kept);
  return all;
}

std::vector<double> Loss::hessian(const SessionOptions& options) const {
  const support::StandardFloatMode float_mode;
  Evaluator evaluator(*this, options);
  evaluator.require_accuracy();
  const std::size_t n = evaluator.parameters().size();
  std::vector<double> slopes(n);
  std::vector<double> all(n * n);
  evaluator.hessian(evaluator.current_values(), slopes, all);
  evaluator.require_derivatives(slopes);
  const std::vector<std::size_t> places = free_places(evaluator);
  if (places.size() == n) return all;
  std::vector<double> result;
  for (const std::size_t row : places) {
    for (const std::size_t column : places) result.push_back(all[row * n + column]);
  }
  return result;
}

void Loss::set_data(const Dataset& data) const {
  const support::StandardFloatMode float_mode;
  replace_data(*this, &TermDescription::dataset, data);
}

void Loss::set_data(const Histogram& data) const {
  const support::StandardFloatMode float_mode;
  replace_data(*this, &TermDescription::histogram, data);
}

}  // namespace stitch::fit
