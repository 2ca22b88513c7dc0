#include "fit/src/likelihood/stitched_loss.h"

#include <stitch/gradients/sparse.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <unordered_set>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/traits.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// Empty if all are.
Value sum_of_terms(const std::vector<Value>& nlls) {
  Value total;
  for (const Value& nll : nlls) {
    if (!nll.empty()) total = total.empty() ? nll : total + nll;
  }
  return total;
}

std::vector<Quantity> quantities_in(const Terms& terms) {
  std::vector<Quantity> all;
  for (const auto& term : terms) {
    std::ranges::move(quantities_of(term->description()), std::back_inserter(all));
  }
  return all;
}

}  // namespace

std::vector<Parameter> parameters_of(const Terms& terms) {
  std::vector<Parameter> parameters = parameters_of(quantities_in(terms));
  std::unordered_set<std::string_view> names(parameters.size());
  for (const Parameter& parameter : parameters) {
    require(names.insert(parameter.name()).second,
            "two different parameters are named '{}'; rename one, or use one object for both",
            parameter.name());
  }
  return parameters;
}

StitchedLoss::StitchedLoss(const Terms& terms) : parameters_(parameters_of(terms)) {
  for (const Parameter& parameter : parameters_)
    places_.emplace(&node_of(parameter), places_.size());
  start_ = transformed(parameters_, [](const Parameter& one) { return node_of(one).value; });
  watch(terms);
  for (const auto& term : terms) terms_.push_back(term->stitch(stitcher_));
  for (const Stitcher::Block& block : stitcher_.blocks()) {
    const auto places = transformed(block.parameters, [&](const auto& p) { return place_of(p); });
    for (const std::size_t place : places) holders_.emplace_back(place, slots_.size());
    slots_.push_back({block.variable, places});
  }
  std::ranges::sort(holders_);
  varied_.resize(slots_.size());
  traits_ = traits_of(terms, stitcher_, slots_, parameters_.size());
}

void StitchedLoss::watch(const Terms& terms) {
  const auto add = [&](const std::uint64_t& version) { watches_.push_back({&version, version}); };
  for (const auto& term : terms) {
    const std::optional<Density>& density = term->description().density;
    if (!density) continue;
    node_of(*density).check_tree();
    for (const detail::DensityNode* node : node_of(*density).tree()) add(node->version);
  }
  for (const Quantity& quantity : in_dependency_order(quantities_in(terms))) {
    if (node_of(quantity).kind != QuantityKind::kObservable) continue;
    add(node_of(quantity).version);
    watched_.push_back(quantity);
  }
}

bool StitchedLoss::is_current() const {
  return !is_retired_ && std::ranges::all_of(watches_, [](const Watch& watch) {
    return *watch.version == watch.seen;
  });
}

bool StitchedLoss::is_least_squares() const {
  return std::ranges::none_of(terms_, [](const auto& term) { return term->residuals.empty(); });
}

std::size_t StitchedLoss::place_of(const Parameter& parameter) const {
  return places_.at(&node_of(parameter));
}

StitchedLoss::Varied StitchedLoss::varied() {
  const std::scoped_lock lock(mutex_);
  const auto is_free = [&](std::size_t place) { return !parameters_[place].is_fixed(); };
  for (std::size_t s = 0; s < slots_.size(); ++s) {
    if (!varied_[s]) varied_[s] = std::ranges::any_of(slots_[s].places, is_free);
  }
  return varied_;
}

bool StitchedLoss::vary(std::size_t place, Varied& varied) const {
  bool is_new = false;
  auto holder = std::ranges::lower_bound(holders_, std::pair(place, std::size_t{0}));
  for (; holder != holders_.end() && holder->first == place; ++holder) {
    is_new |= !varied[holder->second];
    varied[holder->second] = true;
  }
  return is_new;
}

const StitchedLoss::Outputs& StitchedLoss::outputs(Request request, const Form& form) {
  const std::scoped_lock lock(mutex_);
  for (const KnownOutputs& known : known_outputs_) {
    if (known.request == request && std::ranges::equal(known.form.nlls, form.nlls, &Value::is) &&
        known.form.varied == form.varied &&
        (request != Request::kSandwich || known.form.is_weighted == form.is_weighted)) {
      return *known.outputs;
    }
  }
  known_outputs_.push_back({request, form, differentiate(request, form)});
  return *known_outputs_.back().outputs;
}

std::unique_ptr<StitchedLoss::Outputs> StitchedLoss::differentiate(Request request,
                                                                   const Form& form) const {
  auto result = std::make_unique<Outputs>();
  result->matrix.size = parameters_.size();
  const Value total = sum_of_terms(form.nlls);
  result->fetches = {total.empty() ? stitcher_.constant(0) : total};
  for (std::size_t s = 0; s < slots_.size(); ++s) {
    if (!form.varied[s]) result->steady.push_back(slots_[s].variable);
  }
  if (total.empty() || request == Request::kValue) return result;

  std::vector<Value> variables;
  for (std::size_t s = 0; s < slots_.size(); ++s) {
    if (!form.varied[s]) continue;
    variables.push_back(slots_[s].variable);
    std::ranges::copy(slots_[s].places, std::back_inserter(result->matrix.places));
  }
  if (variables.empty()) return result;
  result->fetches.push_back(gradient(total, variables));
  if (request == Request::kGradient) return result;
  result->matrix.parts = matrices(request, form, variables);
  std::ranges::copy(result->matrix.fetches(), std::back_inserter(result->fetches));
  return result;
}

std::vector<SparseValue> StitchedLoss::matrices(Request request, const Form& form,
                                                const std::vector<Value>& variables) const {
  std::vector<Value> curved;
  std::vector<Value> rows;
  std::vector<Value> weights;
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    if (form.nlls[t].empty()) continue;
    if (request == Request::kGaussNewton) {
      rows.push_back(terms_[t]->residuals);
    } else if (request == Request::kSandwich && form.is_weighted[t]) {
      rows.push_back(terms_[t]->scores);
      weights.push_back(terms_[t]->variances);
    } else {
      curved.push_back(form.nlls[t]);
    }
  }
  std::vector<SparseValue> parts;
  if (!curved.empty()) {
    parts.push_back(sparse_hessian(sum_of_terms(curved), variables, Triangles::kLower));
  }
  if (!rows.empty()) {
    parts.push_back(sparse_gauss_newton(rows, variables, weights, Triangles::kLower));
  }
  return parts;
}

std::shared_ptr<const Assembly> StitchedLoss::Outputs::assembly(std::span<const Array> results,
                                                                bool is_full) const {
  const std::scoped_lock lock(mutex_);
  if (latest_ == nullptr || !latest_->suits(results, is_full)) {
    latest_ = std::make_shared<const Assembly>(matrix, results, is_full);
  }
  return latest_;
}

}  // namespace stitch::fit
