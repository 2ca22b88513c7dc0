#include "fit/src/likelihood/stitched_loss.h"

#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/likelihood/require.h"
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

/// The nodes of a model's arguments, by how it uses them.
struct Uses {
  std::vector<Value> linear;
  std::vector<Value> shaping;
  std::vector<Value> edges;
  std::vector<Value> peaks;
  std::vector<Value> constrained;
};

Uses uses_in(const Terms& terms, const Stitcher& stitcher) {
  Uses uses;
  const auto add_to = [&](std::vector<Value>& nodes, const Quantity& quantity) {
    if (const Value node = stitcher.any_node_of(quantity); !node.empty()) nodes.push_back(node);
  };
  const auto add = [&](const Quantity& quantity, ArgumentUse use) {
    add_to(use == ArgumentUse::kLinear ? uses.linear : uses.shaping, quantity);
    if (use == ArgumentUse::kEdge) add_to(uses.edges, quantity);
  };
  for (const auto& term : terms) {
    const TermDescription& description = term->description();
    if (description.type == TermType::kHistFactory) continue;
    if (description.type == TermType::kConstraint) {
      for (const Quantity& quantity : description.quantities) add_to(uses.constrained, quantity);
      continue;
    }
    if (description.density) {
      for (const detail::DensityNode* node : node_of(*description.density).tree()) {
        const std::vector<Quantity>& arguments = node->description.arguments;
        for (std::size_t i = 0; i < arguments.size(); ++i) add(arguments[i], node->use_of(i));
      }
      for (const Observable& x : description.density->observables()) {
        for (const ShapeHint& hint : node_of(*description.density).hints(x.name())) {
          if (hint.centre.parameters().empty()) continue;
          for (const Parameter& one : parameters_of({hint.centre, hint.width}))
            add_to(uses.peaks, one);
        }
      }
      continue;
    }
    for (std::size_t i = 0; i < description.quantities.size(); ++i) {
      const bool is_curve = i == 0 && description.type == TermType::kLeastSquares;
      add(description.quantities[i], is_curve ? ArgumentUse::kLinear : ArgumentUse::kShape);
      add_to(uses.peaks, description.quantities[i]);
    }
  }
  return uses;
}

/// What the form of `terms`, which `stitcher` has stitched, says of each of `variables`. An empty
/// one stands for a parameter that only a vector holds.
std::vector<numeric::Trait> traits_of(const Terms& terms, const Stitcher& stitcher,
                                      const std::vector<Variable>& variables) {
  std::vector<Value> scalars;
  for (const Variable& variable : variables) {
    if (!variable.empty()) scalars.push_back(variable);
  }
  const Uses uses = uses_in(terms, stitcher);
  const auto linear = stitch::detail::dependence(uses.linear, scalars);
  const auto shaping = stitch::detail::dependence(uses.shaping, scalars);
  const auto edges = stitch::detail::dependence(uses.edges, scalars);
  const auto peaks = stitch::detail::dependence(uses.peaks, scalars);
  const auto constrained = stitch::detail::dependence(uses.constrained, scalars);

  std::vector<numeric::Trait> traits(variables.size(), {numeric::Role::kNuisance});
  std::size_t k = 0;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].empty()) continue;
    if (constrained[k].is_nonlinear) traits[i].role = numeric::Role::kShape;
    if (linear[k].exists) traits[i].role = numeric::Role::kAmplitude;
    if (linear[k].is_nonlinear || shaping[k].exists) traits[i].role = numeric::Role::kShape;
    traits[i].is_edge = edges[k].exists;
    traits[i].moves_edge = edges[k].exists || linear[k].is_piecewise || shaping[k].is_piecewise;
    traits[i].moves_peak = peaks[k].exists && traits[i].role == numeric::Role::kShape;
    ++k;
  }
  return traits;
}

}  // namespace

std::vector<Parameter> parameters_of(const Terms& terms) {
  std::vector<Parameter> parameters;
  std::unordered_map<std::string_view, std::size_t> places;
  for (const auto& term : terms) {
    for (const Parameter& parameter : parameters_of(quantities_of(term->description()))) {
      const auto [place, is_new] = places.emplace(parameter.name(), parameters.size());
      if (is_new) parameters.push_back(parameter);
      require(parameters[place->second].is(parameter),
              "two different parameters are named '{}'; rename one, or use one object for both",
              parameter.name());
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
  return transformed(parameters, [&](const Parameter& parameter) { return place_of(parameter); });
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
  return transformed(varied, [&](std::size_t place) { return Value(scalars_[place]); });
}

const StitchedLoss::Outputs& StitchedLoss::outputs(Request request, const std::vector<Value>& nlls,
                                                   const Varied& varied) {
  const std::scoped_lock lock(mutex_);
  for (const KnownOutputs& known : known_outputs_) {
    if (known.request == request && (request == Request::kValue || known.varied == varied) &&
        std::ranges::equal(known.nlls, nlls, &Value::is)) {
      return known.outputs;
    }
  }
  Outputs made = request <= Request::kHessian
                     ? differentiate(nlls, varied, static_cast<int>(request))
                     : differentiate_rows(nlls, varied, request);
  return known_outputs_.emplace_back(KnownOutputs{nlls, varied, request, std::move(made)}).outputs;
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
    const std::vector<Value> g = transformed(variables(varied), [&](const Value& variable) {
      return jvp({rows}, {variable}, {stitcher_.constant(1)}).front();
    });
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
