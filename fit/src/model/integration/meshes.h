#pragma once

#include <stitch/ops/communicator.h>

#include <memory>
#include <string>
#include <vector>

#include "fit/src/model/integration/quadrature.h"

namespace stitch::fit {

/// Follows a sentence of `Meshes::shortfalls`.
inline constexpr const char* kIntegralAdvice =
    "; check that the shape has a finite integral, and give it a narrower range, a smoother form "
    "or factors of fewer observables";

/// The rules of all numeric integrals of one graph, in one session.
class Meshes {
 public:
  /// A larger relative error is reported.
  static constexpr double kSmallError = 1e-5;
  /// With a larger one, an integral gives no answer.
  static constexpr double kLargestError = 1e-3;

  /// Chooses and binds rules that are accurate at the session's parameter values and data.
  /// Where the data are split between `ranks`, each chooses those that its own events need.
  void start(Session& session, std::vector<std::shared_ptr<const Quadrature>> quadratures,
             const Communicator& ranks = {});
  /// Returns whether a rule has changed, on any rank.
  bool refine(Session& session, const Communicator& ranks);
  /// Goes back to the rules that `start` chose.
  void restore(Session& session);
  /// The same for one of many fits. Where it can, it has made them suit any parameter values.
  void restore_for_toy(Session& session);
  /// Binds the present rules, after others have been.
  void bind(Session& session) const;

  /// Binds some 30,000 of each simulation's events, in another session. Returns whether that leaves
  /// out most of any.
  bool bind_thinned_simulations(Session& session) const;
  /// Of the largest simulation that each run sums over.
  [[nodiscard]] std::size_t simulated_events() const;

  /// At about how many nodes each run computes integrands.
  [[nodiscard]] std::size_t changing_nodes() const;

  /// See `Mesh::has_lost_digits`.
  [[nodiscard]] bool have_lost_digits() const;

  /// A sentence for each integral whose estimated error exceeds `bound` at its finest rule.
  [[nodiscard]] std::vector<std::string> shortfalls(double bound) const;
  /// Throws ModelError if there is one for kLargestError.
  void require_accuracy() const;
  /// Throws ModelError for an integral whose derivatives cannot follow an edge.
  void require_derivatives() const;
  [[nodiscard]] const Mesh& last() const { return current_.back(); }

 private:
  bool refine_for_own_events(Session& session);
  void refine_beside_special_values(Session& session);

  std::vector<std::shared_ptr<const Quadrature>> quadratures_;
  std::vector<Mesh> first_;
  std::vector<Mesh> first_for_toys_;
  std::vector<Mesh> current_;
  bool is_for_toys_ = false;
  bool is_refined_ = false;
};

}  // namespace stitch::fit
