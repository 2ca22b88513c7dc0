#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "fit/src/likelihood/stitched_loss.h"
#include "fit/src/model/integration/meshes.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

/// What a loss keeps of an Evaluator for the next one.
struct EvaluatorState {
  EvaluatorState(std::shared_ptr<StitchedLoss> loss, const SessionOptions& session_options)
      : stitched(std::move(loss)), options(session_options), session(stitched->graph(), options) {}

  std::shared_ptr<StitchedLoss> stitched;
  SessionOptions options;
  Session session;
  std::vector<double> values;  // Those in the session.

  /// What the session keeps for the outputs of a request.
  struct Compiled {
    const StitchedLoss::Outputs* outputs;
    Callable callable;
    std::shared_ptr<const Assembly> assembly;
  };
  std::unordered_map<const StitchedLoss::Outputs*, Compiled> compiled;
  /// Its nlls are each term's `nll_for` the bound data, or empty if the term counts elsewhere.
  StitchedLoss::Form form;
  std::array<Compiled*, 5> current{};  // By request, for `form`.

  /// For a large split loss: the pattern of all parts, and this part's when they agreed on it.
  struct Agreement {
    std::shared_ptr<const numeric::Pattern> common_pattern;
    std::shared_ptr<const numeric::Pattern> own_pattern;
  };
  /// By request, and not by form, which may change in one part alone.
  std::array<Agreement, 5> agreements;

  std::shared_ptr<const LossData> observed;
  std::shared_ptr<const LossData> data;
  std::shared_ptr<const LossData> bound;  // `data`, or a substitute.
  Reducer reducer;

  Meshes meshes;
  std::vector<double> mesh_values;  // Those that the first meshes were chosen for.
  std::vector<StitchedTerm::Generator> generators;
  std::vector<double> generator_values;

  /// For a state that holds a subsample: its stride, and all the data.
  std::optional<std::size_t> stride;
  std::shared_ptr<const LossData> unthinned;
  bool is_thinner = false;

  // Memory to work in.
  std::vector<double> block;
  std::vector<double> message;
};

/// A session on the graph of a loss, with data bound to it. It gives the value, the derivatives and
/// simulations of the loss on one thread, and keeps that thread in the standard floating-point
/// mode.
///
/// `values` always holds all parameters, fixed ones too, in the order of `parameters()`. Results
/// have that order. The Parameter objects are never changed,
/// and limits are not checked.
///
/// Any thread may make one. The loss keeps the sessions of those that are gone, with their plans,
/// so making another is cheap. It starts with the observed data. If those are split, making it and
/// all that it computes go through `reducer()`.
class Evaluator {
 public:
  explicit Evaluator(const Loss& loss, const SessionOptions& options = {});
  ~Evaluator();

  /// Another on about every `stride`-th unbinned event, scaled up, or on fewer simulated ones, with
  /// the same rules for its integrals. At least a few thousand are kept. It has a session of its
  /// own, so that neither loses what it has computed from its events. Null if no term has enough to
  /// be thinned.
  [[nodiscard]] std::unique_ptr<Evaluator> thinned(std::size_t stride) const;

  [[nodiscard]] const Loss& loss() const { return loss_; }
  [[nodiscard]] const StitchedLoss& stitched() const { return *state_->stitched; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return stitched().parameters(); }
  /// What the Parameter objects say now: their values, and the indices of the free ones.
  [[nodiscard]] std::vector<double> current_values() const;
  [[nodiscard]] std::vector<std::size_t> free_parameters() const;
  /// Derivatives cover the parameters that were free when the evaluator was made; other entries
  /// mean nothing. This adds one that was fixed.
  void vary(std::size_t parameter);

  /// Returns the value, and fills in the gradient if it is given room. It allocates nothing after
  /// the first call of each kind.
  double evaluate(std::span<const double> values, std::span<double> gradient = {});
  /// Likewise with a sparse matrix, which may be the Hessian, J'J for least squares, or the middle
  /// factor C of the covariance H^-1 C H^-1. Its pattern may change with the data.
  double evaluate(std::span<const double> values, std::span<double> gradient,
                  numeric::SymmetricMatrix& matrix,
                  StitchedLoss::Request request = StitchedLoss::Request::kHessian);
  /// Where a solver in the model fails, the loss is NaN. This is the latest such error, if any.
  [[nodiscard]] const std::string& solver_failure() const { return solver_failure_; }
  /// That C: the sum of w^2 g g' over weighted events, plus the Hessians of all other terms.
  [[nodiscard]] numeric::SymmetricMatrix sandwich(std::span<const double> values);
  /// How many entries one triangle of the Hessian has, as far as that is known before a run.
  [[nodiscard]] std::size_t fixed_hessian_entries();
  /// For least squares: chi-squared, and the number of residuals.
  [[nodiscard]] Deviance sum_of_squares(std::span<const double> values);

  /// Calls `visit(term, session, data)` on each stitched term, with the session at `values`.
  template <class Visit>
  void for_each_term(std::span<const double> values, Visit visit) {
    set_values(values);
    for (std::size_t t = 0; t < data().size(); ++t)
      visit(*stitched().terms()[t], session(), data()[t]);
  }
  /// Likewise, but on the observed data, and with integrals that depend on `values` alone.
  void predict(std::span<const double> values,
               const std::function<void(const StitchedTerm&, Session&, const TermData&)>& visit);
  /// Toy number `index` of a seed, with new measured values in the constraints. Calls with the same
  /// `values` share their preparation. The loss must not be split; see `unsplit`.
  [[nodiscard]] LossData toy(std::span<const double> values, std::uint64_t seed,
                             std::uint64_t index);
  /// Data whose best fit is `values`. Unbinned terms get weighted quadrature points.
  [[nodiscard]] LossData asimov(std::span<const double> values);

  [[nodiscard]] const LossData& observed() const { return *state_->observed; }
  [[nodiscard]] const LossData& data() const { return *state_->data; }
  /// Takes data from any evaluator of this loss. Plans and compiles nothing. It also undoes
  /// `refine` and `substitute`, so that a toy's fit does not depend on those before it.
  void set_data(LossData data);
  /// From now on, each term for which `change(term, session, data)` returns other data is evaluated
  /// on those, and the others on `data()`. Returns whether it did for any. Null undoes it.
  using Change =
      std::function<std::optional<TermData>(const StitchedTerm&, Session&, const TermData&)>;
  bool substitute(const Change& change);
  /// Adds up the parts of the present data.
  [[nodiscard]] const Reducer& reducer() const { return state_->reducer; }

  /// Checks the numeric integrals at `values`, and refines those that are short of accuracy.
  /// Returns whether it did, in which case the loss has changed a little: minimise again.
  bool refine(std::span<const double> values);
  /// Whether, when last checked, the terms of an integral lost digits that they would keep in a
  /// graph made at `values`. A new evaluator at those makes one.
  [[nodiscard]] bool needs_new_graph(std::span<const double> values) const;
  [[nodiscard]] const Meshes& integrals() const { return state_->meshes; }

  void set_values(std::span<const double> values);
  /// It may be run, but its variables and bindings are the evaluator's.
  [[nodiscard]] Session& session() const { return state_->session; }
  [[nodiscard]] const SessionOptions& options() const { return state_->options; }

 private:
  Evaluator(Loss loss, std::unique_ptr<EvaluatorState> state);
  void take_state(const SessionOptions& options);
  void bind(std::shared_ptr<const LossData> data);
  EvaluatorState::Compiled& compiled(StitchedLoss::Request request);
  double run(StitchedLoss::Request request, std::span<double> gradient,
             numeric::SymmetricMatrix* matrix = nullptr);
  double evaluate_split(std::span<const double> values, std::span<double> gradient,
                        numeric::SymmetricMatrix& matrix, StitchedLoss::Request request);

  support::StandardFloatMode float_mode_;
  Loss loss_;
  std::unique_ptr<EvaluatorState> state_;
  std::string solver_failure_;
};

}  // namespace stitch::fit
