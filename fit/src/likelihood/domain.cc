#include "fit/src/likelihood/domain.h"

#include <stitch/graph/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/likelihood/blinded.h"
#include "fit/src/model/probe.h"

namespace stitch::fit {

std::string explain_non_finite(Evaluator& evaluator, std::span<const double> values) {
  if (std::isfinite(evaluator.evaluate(values))) return {};
  // What the model expects at a known blinded value would show the offset.
  if (const auto blinded = blinded_parameters(evaluator.loss()); !blinded.empty()) {
    return "the model is undefined or not positive, which is not shown in detail as '" +
           blinded[0].name() + "' is blinded; its true value may be off by as much as its scale";
  }
  // The first term that is at fault, in any part of the data, has the highest priority.
  double priority = 0;
  std::string cause = "the sum of the loss's parts overflows";
  evaluator.reducer().together([&] {
    auto terms_left = static_cast<double>(evaluator.data().size());
    evaluator.for_each_term(
        values, [&](const StitchedTerm& term, Session& session, const TermData& data) {
          const Value& nll = term.nll_for(data);
          try {
            if (priority == 0 && !nll.empty() && !std::isfinite(session.evaluate(nll).item())) {
              priority = terms_left;
              cause = term.explain_non_finite(session, data);
            }
          } catch (const SolverError& error) {
            priority = terms_left;
            cause = error.what();
          }
          --terms_left;
        });
  });
  evaluator.reducer().keep_largest({&priority, 1}, {&cause});
  return cause;
}

std::optional<NegativePart> negative_part(Evaluator& evaluator, std::span<const double> values) {
  // A negative part also matters if it stands for more events than this.
  constexpr double kMostNegativeEvents = 10;
  // The check takes conditions from the events. Without any, all parts of the data give the same
  // answer, and need not compare it.
  const bool is_conditional =
      std::ranges::any_of(evaluator.stitched().terms(), &StitchedTerm::is_conditional);
  const Reducer reducer = is_conditional ? evaluator.reducer() : Reducer();
  NegativePart worst;
  std::array<double, 2> severity{};  // Whether it matters, then its fraction.
  reducer.together([&] {
    evaluator.for_each_term(
        values, [&](const StitchedTerm& term, Session& session, const TermData& data) {
          std::optional<NegativePart> found = term.negative_part(session, data);
          if (!found) return;
          const double events = std::abs(data.event_count) / data.typical_weight();
          const bool matters =
              found->fraction > std::min(kMostNegativeShare, kMostNegativeEvents / events);
          if (const std::array own{matters ? 1.0 : 0.0, found->fraction}; own > severity) {
            severity = own;
            worst = std::move(*found);
          }
        });
  });
  reducer.keep_largest(severity, {&worst.density, &worst.place});
  if (!(severity[1] > 0)) return std::nullopt;
  return NegativePart{worst.density, worst.place, severity[1], severity[0] != 0};
}

bool set_barrier(Evaluator& evaluator, std::span<const double> values, double events) {
  if (events == 0) return evaluator.substitute(nullptr);
  evaluator.set_values(values);
  bool has_barrier = false;
  evaluator.reducer().together([&] {
    has_barrier =
        evaluator.substitute([&](const StitchedTerm& term, Session& session, const TermData& data) {
          return term.with_barrier(session, data, events * data.typical_weight());
        });
  });
  return evaluator.reducer().any(has_barrier);
}

}  // namespace stitch::fit
