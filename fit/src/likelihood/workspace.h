#pragma once

#include <array>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/likelihood/stitched_loss.h"
#include "fit/src/model/integration/meshes.h"

namespace stitch::fit {

/// A session on a loss's graph, with what is bound to it. It outlives the evaluators that borrow
/// it.
class Workspace {
 public:
  Workspace(std::shared_ptr<StitchedLoss> loss, const SessionOptions& session_options);

  /// Makes it as good as new: the observed data, and integrals that suit the Parameters' values.
  void reset(std::shared_ptr<const LossData> observed_data);
  void set_data(std::shared_ptr<const LossData> new_data);
  /// Binds data that stand in for `data`.
  void bind(std::shared_ptr<const LossData> new_data);
  [[nodiscard]] const std::shared_ptr<const LossData>& bound() const { return bound_; }

  void set_values(std::span<const double> values);
  [[nodiscard]] std::vector<double> current_values() const;
  [[nodiscard]] const StitchedLoss::Varied& varied() const { return varied_; }
  void set_varied(StitchedLoss::Varied varied);

  /// Gives the loss, and fills the derivatives up to `order`.
  double run(int order, std::span<double> gradient, std::span<double> hessian);
  /// The same for any sum of its terms.
  double run(const StitchedLoss::Objective& objective, int order, std::span<double> gradient,
             std::span<double> hessian);
  /// Visits each term while the session has `values`, the observed data, and integrals that depend
  /// on nothing else. Then the data and integrals are put back.
  void predict(std::span<const double> values,
               const std::function<void(const StitchedTerm&, const TermData&)>& visit);
  /// Each term's node for the bound data; empty for one that this rank leaves to others.
  [[nodiscard]] const std::vector<Value>& nlls() const { return nlls_; }
  /// The ranks between which the bound data are split. `run` gives this one's part.
  [[nodiscard]] const Communicator& ranks() const { return ranks_; }

  const std::shared_ptr<StitchedLoss> stitched;
  const SessionOptions options;
  Session session;
  Meshes meshes;
  std::shared_ptr<const LossData> observed;
  std::shared_ptr<const LossData> data;

  /// Toy generators, one per term, and the parameter values that they are for.
  std::vector<StitchedTerm::Generator> generators;
  std::vector<double> generator_values;

 private:
  std::shared_ptr<const LossData> bound_;
  Communicator ranks_;
  std::vector<Value> nlls_;
  StitchedLoss::Varied varied_;
  std::vector<double> values_;       // Those in the session.
  std::vector<double> mesh_values_;  // Those that the first meshes were chosen for.
  std::vector<double> scratch_;
  std::array<const StitchedLoss::Objective*, 3> objectives_{};
  std::unordered_map<const StitchedLoss::Objective*, Callable> callables_;
};

}  // namespace stitch::fit
