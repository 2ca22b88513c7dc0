#include "fit/src/likelihood/evaluator.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "fit/src/likelihood/loss_state.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/access.h"
#include "fit/src/model/probe.h"

namespace stitch::fit {
namespace {

// A negative part also matters if it stands for more events than this.
constexpr double kMostNegativeEvents = 10;

double typical_weight(const TermData& data) {
  const auto [magnitudes, squares] = data.weight_sums;
  return data.is_weighted && std::isnormal(squares / magnitudes) ? squares / magnitudes : 1;
}

double run(Workspace& w, int order, std::span<const double> values, std::span<double> gradient,
           std::span<double> hessian) {
  w.set_values(values);
  if (w.ranks().size() == 1) return w.run(order, gradient, hessian);
  return summed_over_ranks(w.ranks(), values, gradient, hessian,
                           [&] { return w.run(order, gradient, hessian); });
}

void fill_sandwich(Workspace& w, std::span<double> gradient, std::span<double> matrix) {
  const std::size_t n = gradient.size();
  const StitchedLoss::Varied& varied = w.varied();
  std::vector<Value> plain = w.nlls();
  std::vector<std::size_t> weighted;
  for (std::size_t t = 0; t < plain.size(); ++t) {
    if (plain[t].empty() || !(*w.data)[t].is_weighted || w.stitched->terms()[t]->scores.empty())
      continue;
    plain[t] = Value();
    weighted.push_back(t);
  }
  w.run(w.stitched->objective(plain, varied, 2), 2, gradient, matrix);
  for (const std::size_t term : varied.empty() ? std::vector<std::size_t>() : weighted) {
    const std::vector<Array> products = w.session.run(w.stitched->score_products(term, varied));
    auto product = products.begin();
    for (std::size_t i = 0; i < varied.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j, ++product) {
        matrix[varied[i] * n + varied[j]] += product->item();
        if (i != j) matrix[varied[j] * n + varied[i]] += product->item();
      }
    }
  }
}

}  // namespace

Evaluator::Evaluator(const Loss& loss, const SessionOptions& options)
    : loss_(detail::Access::state(loss)), workspace_(loss_->borrow(options)) {}

Evaluator::Evaluator(Evaluator&&) noexcept = default;

Evaluator::~Evaluator() {
  if (workspace_ != nullptr) loss_->give_back(std::move(workspace_));
}

const std::vector<Parameter>& Evaluator::parameters() const {
  return workspace_->stitched->parameters();
}
const std::vector<numeric::Trait>& Evaluator::traits() const {
  return workspace_->stitched->traits();
}
std::vector<double> Evaluator::current_values() const { return workspace_->current_values(); }

void Evaluator::vary(std::size_t parameter) {
  workspace_->set_varied(workspace_->stitched->with(workspace_->varied(), parameter));
}

double Evaluator::value(std::span<const double> values) {
  return run(*workspace_, 0, values, {}, {});
}

double Evaluator::gradient(std::span<const double> values, std::span<double> gradient) {
  return run(*workspace_, 1, values, gradient, {});
}

double Evaluator::hessian(std::span<const double> values, std::span<double> gradient,
                          std::span<double> hessian) {
  return run(*workspace_, 2, values, gradient, hessian);
}

bool Evaluator::is_weighted() const { return std::ranges::any_of(data(), &TermData::is_weighted); }

double Evaluator::unit() const {
  return std::ranges::min(data() | std::views::transform(typical_weight));
}

double Evaluator::variance_scale() const {
  double squares = 0;
  double weights = 0;
  for (const TermData& part : data()) {
    if (!part.is_weighted) continue;
    squares += part.weight_sums[1];
    weights += part.event_count;
  }
  return is_weighted() ? squares / weights : 1;
}

bool Evaluator::has_custom_term() const {
  return std::ranges::any_of(
      loss_->terms(), [](const auto& term) { return term->description().kind == "custom_loss"; });
}

std::vector<double> Evaluator::sandwich(std::span<const double> values) {
  Workspace& w = *workspace_;
  w.set_values(values);
  std::vector<double> gradient(values.size());
  std::vector<double> matrix(values.size() * values.size());
  const auto compute = [&] {
    fill_sandwich(w, gradient, matrix);
    return 0.0;
  };
  summed_over_ranks(w.ranks(), values, gradient, matrix, compute);
  return matrix;
}

bool Evaluator::is_least_squares() const {
  return std::ranges::none_of(workspace_->stitched->terms(),
                              [](const auto& term) { return term->residuals.empty(); });
}

void Evaluator::residuals(std::span<const double> values, std::vector<double>& residuals) {
  workspace_->set_values(values);
  residuals.clear();
  for (std::size_t t = 0; t < data().size(); ++t) {
    if (workspace_->nlls()[t].empty()) continue;
    const Array part = workspace_->session.evaluate(workspace_->stitched->terms()[t]->residuals);
    std::ranges::copy(part.values<double>(), std::back_inserter(residuals));
  }
}

void Evaluator::jacobian(std::span<const double> values, std::vector<double>& residuals,
                         std::vector<double>& jacobian) {
  this->residuals(values, residuals);
  const std::size_t n = values.size();
  jacobian.assign(residuals.size() * n, 0.0);
  const StitchedLoss::Varied& varied = workspace_->varied();
  if (varied.empty()) return;
  const std::vector<Array> slopes =
      workspace_->session.run(workspace_->stitched->residual_slopes(varied));
  std::size_t first_row = 0;
  for (std::size_t s = 0; s < slopes.size(); ++s) {
    if (workspace_->nlls()[s / varied.size()].empty()) continue;
    const std::span<const double> column = slopes[s].values<double>();
    const std::size_t place = varied[s % varied.size()];
    for (std::size_t row = 0; row < column.size(); ++row) {
      jacobian[(first_row + row) * n + place] = column[row];
    }
    if (place == varied.back()) first_row += column.size();
  }
}

double Evaluator::event_count() const {
  double count = 0;
  for (const TermData& part : data()) count += part.event_count;
  return count;
}

std::string Evaluator::explain_non_finite(std::span<const double> values) {
  Workspace& w = *workspace_;
  if (std::isfinite(value(values))) return {};
  const auto is_at_fault = [&](const Value& nll) {
    return !nll.empty() && !std::isfinite(w.session.evaluate(nll).item());
  };
  std::size_t t = 0;
  std::string cause = "the sum of the loss's parts overflows";
  w.ranks().together([&] {
    t = std::ranges::find_if(w.nlls(), is_at_fault) - w.nlls().begin();
    if (t == w.nlls().size()) return;
    cause = w.stitched->terms()[t]->explain_non_finite(w.session, (*w.bound())[t]);
  });
  return first_text(w.ranks(), t, cause);
}

std::optional<NegativePart> Evaluator::negative_part(std::span<const double> values) {
  Workspace& w = *workspace_;
  w.set_values(values);
  NegativePart worst;
  // Each rank takes conditions from its own events. Without any, all find the same.
  const auto has_conditions = [](const auto& term) {
    const std::optional<Density>& density = term->description().density;
    return density && !density->conditions().empty();
  };
  const bool may_differ =
      w.ranks().size() > 1 && std::ranges::any_of(loss_->terms(), has_conditions);
  (may_differ ? w.ranks() : Communicator()).together([&] {
    for (std::size_t t = 0; t < data().size(); ++t) {
      auto part = w.stitched->terms()[t]->negative_part(w.session, data()[t]);
      if (!part) continue;
      const double events = std::abs(data()[t].event_count) / typical_weight(data()[t]);
      part->matters = part->share > std::min(kMostNegativeShare, kMostNegativeEvents / events);
      if (std::pair(part->matters, part->share) > std::pair(worst.matters, worst.share)) {
        worst = std::move(*part);
      }
    }
  });
  if (may_differ) {
    const auto all = w.ranks().gather(std::array{worst.matters ? 1.0 : 0.0, worst.share});
    const auto largest = std::ranges::max_element(all);
    const std::size_t priority = largest - all.begin() == w.ranks().rank() ? 0 : 1;
    if ((*largest)[1] == 0) return std::nullopt;
    worst = {first_text(w.ranks(), priority, worst.density),
             first_text(w.ranks(), priority, worst.place), (*largest)[1], (*largest)[0] != 0};
  }
  return worst.share > 0 ? std::optional(std::move(worst)) : std::nullopt;
}

bool Evaluator::set_barrier(std::span<const double> values, double events) {
  Workspace& w = *workspace_;
  w.bind(w.data);
  if (events == 0) return false;
  w.set_values(values);
  const auto guarded = std::make_shared<LossData>(data());
  bool has_barrier = false;
  w.ranks().together([&] {
    for (std::size_t t = 0; t < data().size(); ++t) {
      const double weight = events * typical_weight(data()[t]);
      if (auto part = w.stitched->terms()[t]->with_barrier(w.session, data()[t], weight)) {
        (*guarded)[t] = std::move(*part);
        has_barrier = true;
      }
    }
  });
  w.bind(guarded);
  return detail::on_any_rank(has_barrier, w.ranks());
}

std::vector<numeric::Alternative> Evaluator::second_minima(std::span<const double> values) {
  Workspace& w = *workspace_;
  w.set_values(values);
  std::vector<numeric::Alternative> all;
  for (const auto& term : w.stitched->terms()) {
    for (const auto& [parameter, value] : term->second_minima(w.session)) {
      all.push_back({w.stitched->place_of(parameter), value});
    }
  }
  return all;
}

std::vector<std::optional<Deviance>> Evaluator::deviances(std::span<const double> values) {
  std::vector<std::optional<Deviance>> result;
  workspace_->predict(values, [&](const StitchedTerm& term, const TermData& observed) {
    std::optional<Deviance>& part =
        result.emplace_back(term.deviance(workspace_->session, observed));
    if (!part || !observed.share) return;
    observed.share->ranks.sum({&part->chi_squared, 1}, {.purpose = "the goodness of fit"});
    part->measurements = static_cast<std::int64_t>(observed.share->rows.total);
  });
  return result;
}

const Communicator& Evaluator::ranks() const { return workspace_->ranks(); }

Loss Evaluator::simulator() const {
  const bool has_integrals_per_event =
      std::ranges::any_of(workspace_->stitched->quadratures(), &Quadrature::depends_on_events);
  std::vector<std::shared_ptr<Term>> terms = loss_->terms();
  for (std::size_t t = 0; t < terms.size(); ++t) {
    if (!observed()[t].share) continue;
    const TermDescription& term = terms[t]->description();
    const bool needs_events =
        has_integrals_per_event || !term.density || !term.density->conditions().empty();
    terms[t] = with_data(terms[t], unsplit(observed()[t], needs_events), term.kind);
  }
  return detail::Access::loss(std::make_shared<detail::LossState>(std::move(terms)));
}

const LossData& Evaluator::observed() const { return *workspace_->observed; }
const LossData& Evaluator::data() const { return *workspace_->data; }

void Evaluator::set_data(LossData data) {
  workspace_->set_data(std::make_shared<const LossData>(std::move(data)));
}

LossData Evaluator::toy(std::span<const double> values, std::uint64_t seed, std::uint64_t index) {
  Workspace& w = *workspace_;
  if (w.generators.empty() || !std::ranges::equal(values, w.generator_values)) {
    std::vector<StitchedTerm::Generator> generators;
    w.predict(values, [&](const StitchedTerm& term, const TermData& observed) {
      generators.push_back(term.generator(w.session, observed));
    });
    w.generators = std::move(generators);
    w.generator_values.assign(values.begin(), values.end());
  }
  LossData toy;
  for (std::size_t t = 0; t < w.generators.size(); ++t) {
    Random random(seed, index, t + 1);
    toy.push_back(w.generators[t](random));
  }
  return toy;
}

LossData Evaluator::asimov(std::span<const double> values) {
  if (communicator_of(loss_->terms()).size() > 1) {
    return Evaluator(simulator(), workspace_->options).asimov(values);
  }
  LossData expected;
  workspace_->predict(values, [&](const StitchedTerm& term, const TermData& observed) {
    expected.push_back(term.asimov(workspace_->session, observed));
  });
  return expected;
}

double Evaluator::toy_nll(std::span<const double> values) {
  double nll = value(values);
  for (const auto& term : workspace_->stitched->terms()) {
    // A term without data, such as a penalty, plays no part in drawing toys.
    if (term->inputs.empty()) nll -= workspace_->session.evaluate(term->nll).item();
    if (!term->toy_correction.empty()) {
      nll += workspace_->session.evaluate(term->toy_correction).item();
    }
  }
  return nll;
}

std::vector<EventRates> Evaluator::event_rates(std::span<const double> values) {
  workspace_->set_values(values);
  std::vector<EventRates> rates;
  rates.reserve(data().size());
  for (std::size_t t = 0; t < data().size(); ++t) {
    rates.push_back(workspace_->stitched->terms()[t]->event_rates(workspace_->session, data()[t]));
  }
  return rates;
}

bool Evaluator::subsample(std::size_t stride) {
  Workspace& w = *workspace_;
  // A GPU passes over all events sooner than the host can pick some and copy them there.
  if (w.options.device != Device::kCpu) return false;
  std::shared_ptr<LossData> thinned;
  for (std::size_t t = 0; stride > 1 && t < data().size(); ++t) {
    std::optional<TermData> part = w.stitched->terms()[t]->subsample(data()[t], stride);
    if (!part) continue;
    if (thinned == nullptr) thinned = std::make_shared<LossData>(data());
    (*thinned)[t] = std::move(*part);
  }
  w.bind(thinned != nullptr ? thinned : w.data);
  return thinned != nullptr;
}

bool Evaluator::refine(std::span<const double> values) {
  workspace_->set_values(values);
  return workspace_->meshes.refine(workspace_->session, ranks());
}

std::vector<std::string> Evaluator::accuracy_warnings() const {
  return workspace_->meshes.shortfalls(Meshes::kSmallError);
}

// An error in a normalisation moves estimates by about that error times the root of the number of
// events, in standard errors.
std::string Evaluator::integration_failure() const {
  const double harmless = 0.1 / std::sqrt(std::abs(event_count()) / unit());
  const std::vector<std::string> sentences = workspace_->meshes.shortfalls(
      std::fmax(Meshes::kSmallError, std::fmin(harmless, Meshes::kLargestError)));
  return sentences.empty() ? "" : sentences.front() + kIntegralAdvice;
}

void Evaluator::require_derivatives(std::span<const double> gradient) const {
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    if (!std::isfinite(gradient[i]) && !parameters()[i].is_fixed()) {
      workspace_->meshes.require_derivatives();
    }
  }
}

void Evaluator::require_accuracy() const { workspace_->meshes.require_accuracy(); }

SessionStatistics Evaluator::statistics() const { return workspace_->session.statistics(); }

}  // namespace stitch::fit
