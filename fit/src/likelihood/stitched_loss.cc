#include "fit/src/likelihood/stitched_loss.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// Beyond this, `hessian` holds arrays of parameters by events. A pass for each column holds none.
constexpr std::size_t kMaxParametersAtOnce = 256;

Value hessian_times(const Value& cost, const std::vector<Value>& variables,
                    const Value& direction) {
  std::vector<Value> elements;
  elements.reserve(variables.size());
  for (std::int64_t i = 0; i < std::ssize(variables); ++i) elements.push_back(at(direction, i));
  return stack(hessian_vector_product(cost, variables, elements));
}

void add_to(Value& total, const Value& summand) {
  total = total.empty() ? summand : total + summand;
}

}  // namespace

std::vector<Parameter> parameters_of(const Terms& terms) {
  std::vector<Parameter> parameters;
  std::unordered_map<std::string_view, std::size_t> places;
  for (const auto& term : terms) {
    for (const Parameter& parameter : parameters_of(quantities_of(term->description()))) {
      const auto [place, is_new] = places.emplace(parameter.name(), parameters.size());
      if (is_new) parameters.push_back(parameter);
      if (parameters[place->second].is(parameter)) continue;
      throw ModelError(fmt::format(
          "two different parameters are named '{}'; rename one, or use one object for both",
          parameter.name()));
    }
  }
  return parameters;
}

StitchedLoss::StitchedLoss(const Terms& terms)
    : parameters_(parameters_of(terms)), scalars_(parameters_.size()) {
  for (const Parameter& parameter : parameters_)
    places_.emplace(&node_of(parameter), places_.size());
  for (const auto& term : terms) {
    if (const std::optional<Density>& density = term->description().density) {
      node_of(*density).check_tree();
    }
    watch(*term);
    terms_.push_back(term->stitch(stitcher_));
  }
  for (const Stitcher::Block& block : stitcher_.blocks()) {
    slots_.push_back({block.variable, places_of(block.parameters)});
    if (block.variable.shape().is_scalar()) scalars_[slots_.back().places[0]] = block.variable;
  }
  traits_ = traits_of(terms, stitcher_, scalars_);
}

void StitchedLoss::watch(const Term& term) {
  const auto add = [&](const std::uint64_t& version) { watches_.push_back({&version, version}); };
  if (const std::optional<Density>& density = term.description().density) {
    for (const detail::DensityNode* node : node_of(*density).tree()) add(node->version);
  }
  for (const Quantity& quantity : in_dependency_order(quantities_of(term.description()))) {
    if (node_of(quantity).kind != QuantityKind::kObservable) continue;
    add(node_of(quantity).version);
    watched_.push_back(quantity);
  }
}

bool StitchedLoss::is_current() const {
  return std::ranges::all_of(watches_,
                             [](const Watch& watch) { return *watch.version == watch.seen; });
}

bool StitchedLoss::is_least_squares() const {
  return std::ranges::none_of(terms_, [](const auto& term) { return term->residuals.empty(); });
}

std::size_t StitchedLoss::place_of(const Parameter& parameter) const {
  return places_.at(&node_of(parameter));
}

std::vector<std::size_t> StitchedLoss::places_of(const std::vector<Parameter>& parameters) const {
  std::vector<std::size_t> places;
  places.reserve(parameters.size());
  for (const Parameter& parameter : parameters) places.push_back(place_of(parameter));
  return places;
}

StitchedLoss::Varied StitchedLoss::varied() {
  const std::scoped_lock lock(mutex_);
  for (std::size_t place = 0; place < parameters_.size(); ++place) {
    if (!scalars_[place].empty() && !parameters_[place].is_fixed())
      varied_ = with(std::move(varied_), place);
  }
  return varied_;
}

StitchedLoss::Varied StitchedLoss::with(Varied varied, std::size_t place) const {
  const auto next = std::ranges::lower_bound(varied, place);
  if (!scalars_.at(place).empty() && (next == varied.end() || *next != place)) {
    varied.insert(next, place);
  }
  return varied;
}

std::vector<Value> StitchedLoss::variables(const Varied& varied) const {
  std::vector<Value> result;
  result.reserve(varied.size());
  for (const std::size_t place : varied) result.push_back(scalars_[place]);
  return result;
}

const StitchedLoss::Outputs& StitchedLoss::outputs(Request request, const std::vector<Value>& nlls,
                                                   const Varied& varied) {
  const std::scoped_lock lock(mutex_);
  for (const auto& known : known_outputs_) {
    if (known->request == request && (request == Request::kValue || known->varied == varied) &&
        std::ranges::equal(known->nlls, nlls, &Value::is)) {
      return known->outputs;
    }
  }
  Outputs made = request <= Request::kHessian
                     ? differentiate(nlls, varied, static_cast<int>(request))
                     : differentiate_rows(nlls, varied, request);
  return known_outputs_
      .emplace_back(
          std::make_unique<KnownOutputs>(KnownOutputs{nlls, varied, request, std::move(made)}))
      ->outputs;
}

StitchedLoss::Outputs StitchedLoss::differentiate(const std::vector<Value>& nlls,
                                                  const Varied& varied, int order) const {
  Outputs result;
  Value scalar_terms;
  Value total;
  std::vector<Value> gradients;
  std::vector<Value> hessians;
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    if (nlls[t].empty()) continue;
    const auto& own = terms_[t]->derivatives;
    add_to(own ? total : scalar_terms, nlls[t]);
    if (!own || order == 0) continue;
    result.blocks.push_back(places_of(own->block.parameters));
    gradients.push_back(own->gradient);
    if (order == 2) hessians.push_back(own->hessian);
  }
  if (!scalar_terms.empty()) add_to(total, scalar_terms);
  if (!scalar_terms.empty() && !varied.empty() && order > 0) {
    result.blocks.push_back(varied);
    gradients.push_back(gradient(scalar_terms, variables(varied)));
    const auto has_events = [](const auto& term) { return !term->scores.empty(); };
    if (order == 2 && varied.size() > kMaxParametersAtOnce &&
        std::ranges::any_of(terms_, has_events)) {
      result.direction = graph().placeholder("direction", {varied.size()});
      result.column = hessian_times(scalar_terms, variables(varied), result.direction);
    } else if (order == 2) {
      hessians.push_back(hessian(scalar_terms, variables(varied)));
    }
  }
  result.fetches = {total.empty() ? stitcher_.constant(0) : total};
  std::ranges::copy(gradients, std::back_inserter(result.fetches));
  std::ranges::copy(hessians, std::back_inserter(result.fetches));
  return result;
}

StitchedLoss::Outputs StitchedLoss::differentiate_rows(const std::vector<Value>& nlls,
                                                       const Varied& varied,
                                                       Request request) const {
  Outputs result;
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    if (nlls[t].empty()) continue;
    const Value& rows = request == Request::kJacobian ? terms_[t]->residuals : terms_[t]->scores;
    std::vector<Value> g;
    for (const Value& variable : variables(varied)) {
      g.push_back(jvp({rows}, {variable}, {stitcher_.constant(1)}).front());
    }
    if (request == Request::kJacobian) {
      std::ranges::copy(g, std::back_inserter(result.fetches));
      continue;
    }
    for (std::size_t i = 0; i < g.size(); ++i) {
      const Value weighted = terms_[t]->variances * g[i];
      for (std::size_t j = 0; j <= i; ++j) result.fetches.push_back(sum(weighted * g[j]));
    }
  }
  return result;
}

}  // namespace stitch::fit
