#include "fit/src/likelihood/evaluator.h"

#include <stitch/fit/error.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/access.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit {

using Request = StitchedLoss::Request;

/// What a Loss handle holds: its terms, and what evaluators have made of them.
class detail::LossState {
 public:
  explicit LossState(Terms all) : terms(std::move(all)) {}

  /// An idle or new state for the loss as it is now, and the observed data.
  auto take(const SessionOptions& options) {
    const std::scoped_lock lock(mutex_);
    bring_up_to_date();
    const auto fields_of = [](const SessionOptions& o) {
      return std::tie(o.threads, o.engine, o.cache_bytes, o.pinned_bytes, o.profile, o.find_nan,
                      o.check_cached, o.device, o.device_index, o.cuda_stream);
    };
    const auto found = std::ranges::find_if(
        idle_, [&](const auto& idle) { return fields_of(idle->options) == fields_of(options); });
    if (found == idle_.end()) {
      return std::pair(std::make_unique<EvaluatorState>(stitched_, options), observed_);
    }
    auto taken = std::pair(std::move(*found), observed_);
    idle_.erase(found);
    return taken;
  }

  void give_back(std::unique_ptr<EvaluatorState> state) {
    const std::scoped_lock lock(mutex_);
    if (state->stitched == stitched_) idle_.push_back(std::move(state));
  }

  const Terms terms;

 private:
  void bring_up_to_date() {
    if (stitched_ == nullptr || !stitched_->is_current()) {
      idle_.clear();
      observed_ = nullptr;
      stitched_ = std::make_shared<StitchedLoss>(terms);
    }
    std::uint64_t data_version = 0;
    for (const auto& term : terms) data_version += term->data_version();
    if (observed_ != nullptr && data_version == data_version_) return;
    observed_ =
        std::make_shared<const LossData>(observed_data(terms, stitched_->parameters().size()));
    data_version_ = data_version;
  }

  std::mutex mutex_;
  std::shared_ptr<StitchedLoss> stitched_;
  std::shared_ptr<const LossData> observed_;
  std::uint64_t data_version_ = 0;  // The sum of the terms'.
  std::vector<std::unique_ptr<EvaluatorState>> idle_;
};

Loss loss_of(Terms terms) {
  return detail::Access::loss(std::make_shared<detail::LossState>(std::move(terms)));
}

const Terms& terms_of(const Loss& loss) { return detail::Access::state(loss)->terms; }

Evaluator::Evaluator(const Loss& loss, const SessionOptions& options) : loss_(loss) {
  auto [state, observed] = detail::Access::state(loss)->take(options);
  state_ = std::move(state);
  EvaluatorState& s = *state_;
  const bool has_new_data = std::exchange(s.observed, observed) != observed;
  if (has_new_data) s.generators.clear();
  StitchedLoss::Varied varied = s.stitched->varied();
  if (varied != s.varied) s.outputs = {};
  s.varied = std::move(varied);
  bind(s.data = observed);
  s.meshes.restore(s.session);
  if (s.stitched->quadratures().empty()) return;
  std::vector<double> values = current_values();
  if (!has_new_data && values == s.mesh_values) return;
  set_values(values);
  s.meshes.start(s.session, s.stitched->quadratures(), s.reducer.communicator());
  s.mesh_values = std::move(values);
}

Evaluator::~Evaluator() { detail::Access::state(loss_)->give_back(std::move(state_)); }

std::vector<double> Evaluator::current_values() const {
  return transformed(parameters(), [](const Parameter& one) { return node_of(one).value; });
}

std::vector<std::size_t> Evaluator::free_parameters() const {
  const std::vector<Parameter>& all = parameters();
  std::vector<std::size_t> free;
  free.reserve(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!node_of(all[i]).is_fixed) free.push_back(i);
  }
  return free;
}

void Evaluator::vary(std::size_t parameter) {
  state_->varied = stitched().with(state_->varied, parameter);
  state_->outputs = {};
}

// Variables that keep their value keep their version, so what depends on them alone is not redone.
void Evaluator::set_values(std::span<const double> values) {
  EvaluatorState& s = *state_;
  require(values.size() == parameters().size(), "the loss has {} parameters, but got {} values",
          parameters().size(), values.size());
  const auto has_changed = [&](std::size_t place) {
    return s.values.empty() || std::bit_cast<std::uint64_t>(values[place]) !=
                                   std::bit_cast<std::uint64_t>(s.values[place]);
  };
  for (const auto& [variable, places] : s.stitched->slots()) {
    if (std::ranges::none_of(places, has_changed)) continue;
    if (variable.shape().is_scalar()) {
      s.session.set(variable, values[places[0]]);
    } else {
      s.block.clear();
      for (const std::size_t place : places) s.block.push_back(values[place]);
      s.session.set(variable, Array::view(s.block));
    }
  }
  s.values.assign(values.begin(), values.end());
}

void Evaluator::set_data(LossData data) {
  const auto shared = std::make_shared<const LossData>(std::move(data));
  bind(shared);
  state_->data = shared;
  state_->meshes.restore(session());
}

bool Evaluator::substitute(const Change& change) {
  bind(state_->data);
  std::shared_ptr<LossData> changed;
  for (std::size_t t = 0; change && t < data().size(); ++t) {
    std::optional<TermData> other = change(*stitched().terms()[t], session(), data()[t]);
    if (!other) continue;
    if (changed == nullptr) changed = std::make_shared<LossData>(data());
    (*changed)[t] = std::move(*other);
  }
  if (changed != nullptr) bind(changed);
  return changed != nullptr;
}

void Evaluator::bind(std::shared_ptr<const LossData> data) {
  EvaluatorState& s = *state_;
  if (data == s.bound) return;
  const auto& terms = s.stitched->terms();
  if (data->size() != terms.size()) throw DataError("the data are those of another loss");
  s.reducer = {};
  for (const TermData& own : *data) {
    if (own.part) s.reducer = own.reducer;
  }
  const Value none;
  s.nlls.resize(terms.size());
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const TermData& own = (*data)[t];
    for (std::size_t i = 0; i < terms[t]->inputs.size(); ++i) {
      s.session.bind(terms[t]->inputs[i], own.arrays.at(i));
    }
    const bool counts_here = own.part || s.reducer.is_first();
    if (const Value& nll = counts_here ? terms[t]->nll_for(own) : none; !nll.is(s.nlls[t])) {
      s.nlls[t] = nll;
      s.outputs = {};
    }
  }
  s.bound = std::move(data);
}

bool Evaluator::refine(std::span<const double> values) {
  set_values(values);
  return state_->meshes.refine(session(), reducer().communicator());
}

double Evaluator::evaluate(std::span<const double> values, std::span<double> gradient,
                           std::span<double> hessian) {
  EvaluatorState& s = *state_;
  set_values(values);
  const std::uint8_t order = gradient.empty() ? 0 : hessian.empty() ? 1 : 2;
  return s.reducer.total(values, gradient, hessian, [&] {
    if (s.outputs[order] == nullptr)
      s.outputs[order] = &s.stitched->outputs(Request{order}, s.nlls, s.varied);
    return run(*s.outputs[order], gradient, hessian);
  });
}

// Runs the graph, and adds its blocks of derivatives into their places.
double Evaluator::run(const StitchedLoss::Outputs& outputs, std::span<double> gradient,
                      std::span<double> hessian) {
  EvaluatorState& s = *state_;
  auto callable = s.callables.find(&outputs);
  if (callable == s.callables.end()) {
    callable = s.callables.emplace(&outputs, s.session.compile(outputs.fetches)).first;
  }
  const std::span<const Array> results = callable->second();
  std::ranges::fill(gradient, 0.0);
  std::ranges::fill(hessian, 0.0);
  const std::size_t n = gradient.size();
  const std::size_t block_count = outputs.blocks.size();
  for (std::size_t b = 0; b < block_count; ++b) {
    const std::vector<std::size_t>& places = outputs.blocks[b];
    const double* first = results[1 + b].values<double>().data();
    for (const std::size_t place : places) gradient[place] += *first++;
    if (1 + block_count + b >= results.size()) continue;
    const double* second = results[1 + block_count + b].values<double>().data();
    for (const std::size_t row : places) {
      double* target = &hessian[row * n];
      for (const std::size_t column : places) target[column] += *second++;
    }
  }
  // Each column gives its part of the upper triangle and the mirror of that, which keeps symmetry.
  for (std::size_t j = 0; !outputs.column.empty() && j < outputs.blocks.back().size(); ++j) {
    const std::vector<std::size_t>& places = outputs.blocks.back();
    std::vector<double> unit(places.size());
    unit[j] = 1;
    const Array column =
        s.session.evaluate(outputs.column, {{outputs.direction, Array::view(unit)}});
    const std::span<const double> entries = column.values<double>();
    for (std::size_t i = 0; i <= j; ++i) {
      hessian[places[i] * n + places[j]] += entries[i];
      if (i != j) hessian[places[j] * n + places[i]] += entries[i];
    }
  }
  return results[0].item();
}

std::vector<double> Evaluator::sandwich(std::span<const double> values) {
  EvaluatorState& s = *state_;
  set_values(values);
  std::vector<Value> unweighted = s.nlls;
  std::vector<Value> weighted(s.nlls.size());
  for (std::size_t t = 0; t < s.nlls.size(); ++t) {
    if (data()[t].is_weighted && !stitched().terms()[t]->scores.empty())
      std::swap(weighted[t], unweighted[t]);
  }
  const std::size_t n = values.size();
  std::vector<double> gradient(n);
  std::vector<double> matrix(n * n);
  s.reducer.total(values, gradient, matrix, [&] {
    run(s.stitched->outputs(Request::kHessian, unweighted, s.varied), gradient, matrix);
    const std::vector<Array> products =
        s.session.run(s.stitched->outputs(Request::kScoreProducts, weighted, s.varied).fetches);
    for (auto product = products.begin(); product != products.end();) {
      for (std::size_t i = 0; i < s.varied.size(); ++i) {
        for (std::size_t j = 0; j <= i; ++j, ++product) {
          matrix[s.varied[i] * n + s.varied[j]] += product->item();
          if (i != j) matrix[s.varied[j] * n + s.varied[i]] += product->item();
        }
      }
    }
    return 0.0;
  });
  return matrix;
}

const std::vector<double>& Evaluator::own_residuals() {
  EvaluatorState& s = *state_;
  s.residuals.clear();
  for (std::size_t t = 0; t < s.nlls.size(); ++t) {
    if (s.nlls[t].empty()) continue;
    const Array own = s.session.evaluate(stitched().terms()[t]->residuals);
    std::ranges::copy(own.values<double>(), std::back_inserter(s.residuals));
  }
  return s.residuals;
}

Deviance Evaluator::sum_of_squares(std::span<const double> values) {
  set_values(values);
  double rows = 0;
  const double squares = reducer().total(values, {&rows, 1}, {}, [&] {
    const std::vector<double>& residuals = own_residuals();
    rows = static_cast<double>(residuals.size());
    return numeric::dot(residuals, residuals);
  });
  return {squares, static_cast<std::int64_t>(rows)};
}

double Evaluator::gauss_newton(std::span<const double> values, std::span<const std::size_t> columns,
                               std::span<double> gradient, std::span<double> matrix) {
  EvaluatorState& s = *state_;
  set_values(values);
  return s.reducer.total(values, gradient, matrix, [&] {
    const std::vector<double>& residuals = own_residuals();
    std::ranges::fill(gradient, 0.0);
    std::ranges::fill(matrix, 0.0);
    if (residuals.empty()) return 0.0;
    const std::vector<Array> derivatives =
        s.session.run(s.stitched->outputs(Request::kJacobian, s.nlls, s.varied).fetches);
    s.jacobian.assign(residuals.size() * columns.size(), 0.0);
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const std::size_t first = std::ranges::find(s.varied, columns[k]) - s.varied.begin();
      std::size_t row = 0;
      for (std::size_t d = first; first < s.varied.size() && d < derivatives.size();
           d += s.varied.size()) {
        for (const double element : derivatives[d].values<double>()) {
          gradient[k] += element * residuals[row];
          s.jacobian[row++ * columns.size() + k] = element;
        }
      }
    }
    numeric::gram(s.jacobian, columns.size(), matrix);
    return numeric::dot(residuals, residuals) / 2;
  });
}

void Evaluator::predict(
    std::span<const double> values,
    const std::function<void(const StitchedTerm&, Session&, const TermData&)>& visit) {
  EvaluatorState& s = *state_;
  set_values(values);
  const auto put_back = [&, before = s.bound] {
    bind(before);
    s.meshes.bind(s.session);
  };
  try {
    bind(s.observed);
    Meshes own;
    own.start(s.session, s.stitched->quadratures());
    own.require_accuracy();
    for (std::size_t t = 0; t < s.nlls.size(); ++t)
      visit(*stitched().terms()[t], s.session, observed()[t]);
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
}

LossData Evaluator::toy(std::span<const double> values, std::uint64_t seed, std::uint64_t index) {
  EvaluatorState& s = *state_;
  if (s.generators.empty() || !std::ranges::equal(values, s.generator_values)) {
    std::vector<StitchedTerm::Generator> generators;
    predict(values, [&](const StitchedTerm& term, Session& session, const TermData& observed) {
      generators.push_back(term.generator(session, observed));
    });
    s.generators = std::move(generators);
    s.generator_values.assign(values.begin(), values.end());
  }
  LossData toy;
  for (std::size_t t = 0; t < s.generators.size(); ++t) {
    Random random(seed, index, t + 1);
    toy.push_back(s.generators[t](random));
  }
  return toy;
}

LossData Evaluator::asimov(std::span<const double> values) {
  if (const std::optional<Loss> whole = unsplit(loss_, options())) {
    return Evaluator(*whole, options()).asimov(values);
  }
  LossData expected;
  predict(values, [&](const StitchedTerm& term, Session& session, const TermData& observed) {
    expected.push_back(term.asimov(session, observed));
  });
  return expected;
}

std::vector<double> submatrix(std::vector<double> matrix, std::size_t size,
                              std::span<const std::size_t> kept) {
  if (kept.size() == size) return matrix;
  auto next = matrix.begin();
  for (const std::size_t row : kept) {
    for (const std::size_t column : kept) *next++ = matrix[row * size + column];
  }
  matrix.erase(next, matrix.end());
  return matrix;
}

}  // namespace stitch::fit
