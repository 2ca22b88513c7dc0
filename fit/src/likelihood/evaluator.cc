#include "fit/src/likelihood/evaluator.h"

#include <stitch/fit/error.h>

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/access.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// The engine refuses to list very many entries, and has no type of error for that alone.
template <class Work>
auto listing_entries(std::size_t parameter_count, const Work& work) {
  try {
    return work();
  } catch (const RunError& error) {
    constexpr std::size_t kMostListed = std::size_t{1} << 27U;
    if (std::string_view(error.what()).find("2^27 entries") == std::string_view::npos) throw;
    throw numeric::TooManyEntries("the Hessian", parameter_count, kMostListed);
  }
}

double undefined(std::span<double> gradient, numeric::SymmetricMatrix* matrix, bool is_full) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  std::ranges::fill(gradient, kNan);
  if (matrix == nullptr) return kNan;
  const std::size_t n = gradient.size();
  is_full ? matrix->assign_dense(std::vector<double>(n * n), n)
          : matrix->assign(numeric::Pattern::of(n, {}));
  std::ranges::fill(matrix->values(), kNan);
  return kNan;
}

}  // namespace

using Request = StitchedLoss::Request;

/// What a Loss handle holds: its terms, and what evaluators have made of them.
class detail::LossState {
 public:
  explicit LossState(Terms all) : terms(std::move(all)) {}

  /// An idle or new state for the loss as it is now, and the observed data.
  auto take(const SessionOptions& options, bool is_thinned = false) {
    const std::scoped_lock lock(mutex_);
    bring_up_to_date();
    const auto fields_of = [](const SessionOptions& o) {
      return std::tie(o.threads, o.engine, o.cache_bytes, o.pinned_bytes, o.profile, o.find_nan,
                      o.check_cached, o.device, o.device_index, o.cuda_stream);
    };
    const auto found = std::ranges::find_if(idle_, [&](const auto& idle) {
      return fields_of(idle->options) == fields_of(options) &&
             idle->stride.has_value() == is_thinned;
    });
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
  take_state(options);
  if (!needs_new_graph(current_values())) return;
  state_->stitched->retire();
  take_state(options);
}

bool Evaluator::needs_new_graph(std::span<const double> values) const {
  return integrals().have_lost_digits() && !std::ranges::equal(values, stitched().start());
}

void Evaluator::take_state(const SessionOptions& options) {
  auto [state, observed] = detail::Access::state(loss_)->take(options);
  state_ = std::move(state);
  EvaluatorState& s = *state_;
  // The other parts may have taken states with another past.
  s.agreements = {};
  const bool has_new_data = std::exchange(s.observed, observed) != observed;
  if (has_new_data) s.generators.clear();
  StitchedLoss::Varied varied = s.stitched->varied();
  if (varied != s.form.varied) s.current = {};
  s.form.varied = std::move(varied);
  bind(s.data = observed);
  s.meshes.restore(s.session);
  if (s.stitched->quadratures().empty()) return;
  std::vector<double> values = current_values();
  if (!has_new_data && values == s.mesh_values) return;
  set_values(values);
  s.meshes.start(s.session, s.stitched->quadratures(), s.reducer.communicator());
  s.mesh_values = std::move(values);
}

Evaluator::Evaluator(Loss loss, std::unique_ptr<EvaluatorState> state)
    : loss_(std::move(loss)), state_(std::move(state)) {}

std::unique_ptr<Evaluator> Evaluator::thinned(std::size_t stride) const {
  // A GPU passes over all events sooner than the host can pick some and copy them there.
  if (options().device != Device::kCpu) return nullptr;
  // Where amplitudes cancel, one event can outweigh all others of a subsample. So a loss with
  // simulated events thins only those, and only if they are summed in each run.
  const bool is_simulated =
      std::ranges::any_of(stitched().quadratures(), &Quadrature::is_simulation);
  if (is_simulated && integrals().simulated_events() == 0) return nullptr;
  std::unique_ptr<Evaluator> twin(
      new Evaluator(loss_, detail::Access::state(loss_)->take(options(), true).first));
  EvaluatorState& s = *twin->state_;
  const bool is_new = std::exchange(s.stride, stride) != stride || s.unthinned != state_->data;
  if (is_new) {
    s.unthinned = nullptr;
    s.is_thinner = state_->meshes.bind_thinned_simulations(s.session);
    LossData fewer = data();
    for (std::size_t t = 0; t < fewer.size() && !is_simulated; ++t) {
      std::optional<TermData> some = stitched().terms()[t]->subsample(fewer[t], stride);
      if (some) fewer[t] = std::move(*some);
      s.is_thinner |= some.has_value();
    }
    s.observed = s.data = std::make_shared<const LossData>(std::move(fewer));
    s.unthinned = state_->data;
  }
  s.agreements = {};
  if (std::exchange(s.form.varied, state_->form.varied) != s.form.varied) s.current = {};
  twin->bind(s.data);
  s.meshes = state_->meshes;
  s.meshes.bind(s.session);
  return s.is_thinner ? std::move(twin) : nullptr;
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
  if (stitched().vary(parameter, state_->form.varied)) state_->current = {};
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
  state_->meshes.restore_for_toy(session());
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
  s.form.nlls.resize(terms.size());
  s.form.is_weighted.resize(terms.size());
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const TermData& own = (*data)[t];
    for (std::size_t i = 0; i < terms[t]->inputs.size(); ++i) {
      s.session.bind(terms[t]->inputs[i], own.arrays.at(i));
    }
    const bool counts_here = own.part || s.reducer.is_first();
    const Value& nll = counts_here ? terms[t]->nll_for(own) : none;
    const bool is_weighted = own.is_weighted && !terms[t]->scores.empty();
    if (nll.is(s.form.nlls[t]) && is_weighted == s.form.is_weighted[t]) continue;
    s.form.nlls[t] = nll;
    s.form.is_weighted[t] = is_weighted;
    s.current = {};
  }
  s.bound = std::move(data);
}

bool Evaluator::refine(std::span<const double> values) {
  set_values(values);
  return state_->meshes.refine(session(), reducer().communicator());
}

double Evaluator::evaluate(std::span<const double> values, std::span<double> gradient) {
  set_values(values);
  const Request request = gradient.empty() ? Request::kValue : Request::kGradient;
  return reducer().total(values, gradient, [&] { return run(request, gradient); });
}

double Evaluator::evaluate(std::span<const double> values, std::span<double> gradient,
                           numeric::SymmetricMatrix& matrix, Request request) {
  set_values(values);
  if (reducer().parts() > 1) return evaluate_split(values, gradient, matrix, request);
  return listing_entries(values.size(), [&] { return run(request, gradient, &matrix); });
}

std::size_t Evaluator::fixed_hessian_entries() {
  return listing_entries(parameters().size(), [&] {
    std::size_t count = 0;
    for (const SparseValue& part : compiled(Request::kHessian).outputs->matrix.parts)
      count += part.rows.size();
    return count;
  });
}

// The parts may have different patterns. A small matrix travels in full, with the gradient. For a
// large one they agree on a pattern, whenever that of any part has changed.
double Evaluator::evaluate_split(std::span<const double> values, std::span<double> gradient,
                                 numeric::SymmetricMatrix& matrix, Request request) {
  const std::size_t n = gradient.size();
  const bool is_small = n <= Reducer::kMostParametersInOneCall;
  std::vector<double>& message = state_->message;
  message.resize(n + (is_small ? n * (n + 1) / 2 : 1));
  const std::span<double> rest = std::span(message).subspan(n);
  EvaluatorState::Agreement& known = state_->agreements.at(static_cast<std::size_t>(request));
  const double value = reducer().total(values, message, [&] {
    const double own = run(request, std::span(message).first(n), &matrix);
    if (is_small) {
      std::ranges::copy(matrix.values(), rest.begin());
    } else {
      rest[0] = matrix.pattern() == known.own_pattern ? 0 : 1;
    }
    return own;
  });
  std::copy_n(message.begin(), n, gradient.begin());
  if (is_small) {
    std::ranges::copy(rest, matrix.values().begin());
    return value;
  }
  if (rest[0] > 0) {
    known.common_pattern = reducer().united(*matrix.pattern());
    known.own_pattern = matrix.pattern();
  }
  const numeric::SymmetricMatrix own = std::exchange(matrix, {});
  matrix.assign_on(known.common_pattern, own);
  reducer().sum(matrix.values(), {.purpose = "adding up the Hessian"});
  return value;
}

EvaluatorState::Compiled& Evaluator::compiled(Request request) {
  EvaluatorState& s = *state_;
  EvaluatorState::Compiled*& current = s.current.at(static_cast<std::size_t>(request));
  if (current != nullptr) return *current;
  const StitchedLoss::Outputs* outputs = &s.stitched->outputs(request, s.form);
  if (!s.compiled.contains(outputs)) {
    s.compiled.emplace(outputs, EvaluatorState::Compiled{
                                    outputs, stitch::detail::compile_for_steady(
                                                 s.session, outputs->fetches, outputs->steady)});
  }
  current = &s.compiled.at(outputs);
  return *current;
}

// Runs the graph for this part of the data, and adds its derivatives into their places.
double Evaluator::run(Request request, std::span<double> gradient,
                      numeric::SymmetricMatrix* matrix) {
  EvaluatorState::Compiled& own = compiled(request);
  const bool is_full =
      reducer().parts() > 1 && gradient.size() <= Reducer::kMostParametersInOneCall;
  std::span<const Array> results;
  try {
    results = own.callable();
  } catch (const SolverError& error) {
    solver_failure_ = error.what();
    return undefined(gradient, matrix, is_full);
  }
  const double value = results[0].item();
  std::ranges::fill(gradient, 0.0);
  const std::vector<std::size_t>& places = own.outputs->matrix.places;
  if (!places.empty()) {
    const double* next = results[1].values<double>().data();
    for (const std::size_t place : places) gradient[place] += *next++;
  }
  if (matrix == nullptr) return value;
  results = results.subspan(places.empty() ? 1 : 2);
  if (own.assembly == nullptr || !own.assembly->suits(results, is_full)) {
    own.assembly = own.outputs->assembly(results, is_full);
  }
  own.assembly->add_up(results, *matrix);
  return value;
}

numeric::SymmetricMatrix Evaluator::sandwich(std::span<const double> values) {
  std::vector<double> gradient(values.size());
  numeric::SymmetricMatrix matrix;
  evaluate(values, gradient, matrix, Request::kSandwich);
  return matrix;
}

Deviance Evaluator::sum_of_squares(std::span<const double> values) {
  set_values(values);
  double rows = 0;
  const double squares = reducer().total(values, {&rows, 1}, [&] {
    double sum = 0;
    for (std::size_t t = 0; t < data().size(); ++t) {
      if (state_->form.nlls[t].empty()) continue;
      const Array residuals = session().evaluate(stitched().terms()[t]->residuals);
      rows += static_cast<double>(residuals.size());
      for (const double residual : residuals.values<double>()) sum += residual * residual;
    }
    return sum;
  });
  return {squares, static_cast<std::int64_t>(rows)};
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
    Meshes own = s.meshes;
    own.start(s.session, s.stitched->quadratures());
    own.require_accuracy();
    for (std::size_t t = 0; t < observed().size(); ++t)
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

}  // namespace stitch::fit
