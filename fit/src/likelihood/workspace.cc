#include "fit/src/likelihood/workspace.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <bit>

#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// Each column gives its part of the upper triangle and the mirror of that, which keeps symmetry.
void add_columns(Session& session, const StitchedLoss::Objective& objective, std::size_t size,
                 std::span<double> hessian) {
  const std::vector<std::size_t>& places = objective.blocks.back();
  for (std::size_t j = 0; j < places.size(); ++j) {
    std::vector<double> unit(places.size());
    unit[j] = 1;
    const Array column =
        session.evaluate(objective.column, {{objective.direction, Array::view(unit)}});
    const std::span<const double> entries = column.values<double>();
    for (std::size_t i = 0; i <= j; ++i) {
      hessian[places[i] * size + places[j]] += entries[i];
      if (i != j) hessian[places[j] * size + places[i]] += entries[i];
    }
  }
}

}  // namespace

Workspace::Workspace(std::shared_ptr<StitchedLoss> loss, const SessionOptions& session_options)
    : stitched(std::move(loss)), options(session_options), session(stitched->graph(), options) {}

std::vector<double> Workspace::current_values() const {
  std::vector<double> values;
  values.reserve(stitched->parameters().size());
  for (const Parameter& parameter : stitched->parameters())
    values.push_back(node_of(parameter).value);
  return values;
}

void Workspace::reset(std::shared_ptr<const LossData> observed_data) {
  const bool has_new_data = observed != observed_data;
  if (has_new_data) generators.clear();
  observed = std::move(observed_data);
  set_varied(stitched->varied());
  set_data(observed);
  if (stitched->quadratures().empty()) return;
  std::vector<double> values = current_values();
  if (!has_new_data && values == mesh_values_) return;
  set_values(values);
  meshes.start(session, stitched->quadratures(), ranks_);
  mesh_values_ = std::move(values);
}

void Workspace::set_data(std::shared_ptr<const LossData> new_data) {
  bind(new_data);
  data = std::move(new_data);
  meshes.restore(session);
}

void Workspace::bind(std::shared_ptr<const LossData> new_data) {
  if (new_data == bound_) return;
  const auto& terms = stitched->terms();
  if (new_data->size() != terms.size()) throw DataError("the data are those of another loss");
  ranks_ = {};
  for (const TermData& part : *new_data) {
    if (part.share) ranks_ = part.share->ranks;
  }
  const Value none;
  nlls_.resize(terms.size());
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const TermData& part = (*new_data)[t];
    for (std::size_t i = 0; i < terms[t]->inputs.size(); ++i) {
      session.bind(terms[t]->inputs[i], part.arrays.at(i));
    }
    const bool counts_here = part.share || ranks_.rank() == 0;
    if (const Value& nll = counts_here ? terms[t]->nll_for(part) : none; !nll.is(nlls_[t])) {
      nlls_[t] = nll;
      objectives_ = {};
    }
  }
  bound_ = std::move(new_data);
}

void Workspace::set_varied(StitchedLoss::Varied varied) {
  if (varied != varied_) objectives_ = {};
  varied_ = std::move(varied);
}

// Variables that keep their value keep their version, so what depends on them alone is not redone.
void Workspace::set_values(std::span<const double> values) {
  if (values.size() != stitched->parameters().size()) {
    throw ModelError(fmt::format("the loss has {} parameters, but got {} values",
                                 stitched->parameters().size(), values.size()));
  }
  const auto has_changed = [&](std::size_t place) {
    return values_.empty() || std::bit_cast<std::uint64_t>(values[place]) !=
                                  std::bit_cast<std::uint64_t>(values_[place]);
  };
  for (const auto& [variable, places] : stitched->slots()) {
    if (std::ranges::none_of(places, has_changed)) continue;
    if (variable.shape().is_scalar()) {
      session.set(variable, values[places[0]]);
    } else {
      scratch_.clear();
      for (const std::size_t place : places) scratch_.push_back(values[place]);
      session.set(variable, Array::view(scratch_));
    }
  }
  values_.assign(values.begin(), values.end());
}

double Workspace::run(int order, std::span<double> gradient, std::span<double> hessian) {
  if (objectives_[order] == nullptr)
    objectives_[order] = &stitched->objective(nlls_, varied_, order);
  return run(*objectives_[order], order, gradient, hessian);
}

double Workspace::run(const StitchedLoss::Objective& objective, int order,
                      std::span<double> gradient, std::span<double> hessian) {
  auto callable = callables_.find(&objective);
  if (callable == callables_.end()) {
    callable = callables_.emplace(&objective, session.compile(objective.fetches)).first;
  }
  const std::span<const Array> results = callable->second();
  std::ranges::fill(gradient, 0.0);
  std::ranges::fill(hessian, 0.0);
  const std::size_t block_count = objective.blocks.size();
  for (std::size_t b = 0; b < block_count; ++b) {
    const std::vector<std::size_t>& places = objective.blocks[b];
    const double* slope = results[1 + b].values<double>().data();
    for (const std::size_t place : places) gradient[place] += *slope++;
    if (order < 2) continue;
    if (b + 1 == block_count && !objective.column.empty()) {
      add_columns(session, objective, gradient.size(), hessian);
      continue;
    }
    const double* curvature = results[1 + block_count + b].values<double>().data();
    for (const std::size_t row : places) {
      double* target = &hessian[row * gradient.size()];
      for (const std::size_t column : places) target[column] += *curvature++;
    }
  }
  return results[0].item();
}

void Workspace::predict(std::span<const double> values,
                        const std::function<void(const StitchedTerm&, const TermData&)>& visit) {
  set_values(values);
  const std::shared_ptr<const LossData> before = bound_;
  const auto put_back = [&] {
    bind(before);
    meshes.bind(session);
  };
  try {
    bind(observed);
    Meshes own;
    own.start(session, stitched->quadratures());
    own.require_accuracy();
    for (std::size_t t = 0; t < observed->size(); ++t) visit(*stitched->terms()[t], (*observed)[t]);
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
}

}  // namespace stitch::fit
