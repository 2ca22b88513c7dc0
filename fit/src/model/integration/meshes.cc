#include "fit/src/model/integration/meshes.h"

#include <fmt/core.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <array>
#include <utility>

#include "fit/src/model/integration/refinement.h"

namespace stitch::fit {

void Meshes::start(Session& session, std::vector<std::shared_ptr<const Quadrature>> quadratures,
                   const Communicator& ranks) {
  const bool is_new = quadratures_ != quadratures;
  quadratures_ = std::move(quadratures);
  current_.clear();
  for (const auto& quadrature : quadratures_) current_.push_back(quadrature->first_mesh());
  for (std::size_t i = 0; i < current_.size() && is_new; ++i) {
    if (quadratures_[i]->is_simulation) quadratures_[i]->bind(session, current_[i]);
  }
  bind(session);
  if (!quadratures_.empty()) refine_beside_special_values(session);
  refine(session, ranks);
  first_ = current_;
  first_for_toys_.clear();
  is_refined_ = is_for_toys_ = false;
}

// A coefficient of 0, or a fraction of 1, hides a term from the integrand but not from its
// derivatives. Refining only adds nodes, so a look from close by leaves those that the term needs.
void Meshes::refine_beside_special_values(Session& session) {
  std::vector<std::pair<Variable, double>> special;
  for (const Variable& variable : session.graph().variables()) {
    const double value = variable.shape().is_scalar() ? session.get(variable).item() : -1;
    if (value == 0 || value == 1) special.emplace_back(variable, value);
  }
  if (special.empty()) return;
  const auto shift_by = [&](double shift) {
    for (const auto& [variable, value] : special) {
      session.set(variable, value + (value == 0 ? shift : -shift));
    }
  };
  shift_by(1e-3);
  try {
    refine_for_own_events(session);
  } catch (...) {
    shift_by(0);
    throw;
  }
  shift_by(0);
}

bool Meshes::refine(Session& session, const Communicator& ranks) {
  if (ranks.size() == 1 || std::ranges::none_of(quadratures_, &Quadrature::depends_on_events)) {
    return refine_for_own_events(session);
  }
  double changes = 0;
  ranks.sum({&changes, 1}, {.purpose = "refining integrals",
                            .fill = [&] { changes = refine_for_own_events(session) ? 1 : 0; }});
  for (Mesh& mesh : current_) {
    const Accuracy own = mesh.worst_accuracy();
    mesh.accuracy = {-1};
    for (const auto& other : ranks.gather(std::array{own.error, own.diverges ? 1.0 : 0.0})) {
      if (other[0] > mesh.accuracy.error) mesh.accuracy = {other[0], other[1] != 0};
    }
  }
  return changes > 0;
}

bool Meshes::refine_for_own_events(Session& session) {
  // Each comes after those whose results it uses.
  bool has_changed = false;
  for (std::size_t i = 0; i < quadratures_.size(); ++i) {
    // Should it throw, the session may hold parts of new rules.
    const bool was_refined = std::exchange(is_refined_, true);
    has_changed |= Refinement(*quadratures_[i], session, current_[i]).run();
    is_refined_ = was_refined || has_changed;
  }
  return has_changed;
}

void Meshes::restore(Session& session) {
  current_ = first_;
  is_refined_ |= std::exchange(is_for_toys_, false);
  if (std::exchange(is_refined_, false)) bind(session);
}

void Meshes::restore_for_toy(Session& session) {
  if (first_for_toys_.empty()) {
    restore(session);
    is_refined_ = true;  // Should it throw.
    for (std::size_t i = 0; i < current_.size(); ++i) {
      Refinement(*quadratures_[i], session, current_[i]).refine_for_terms();
    }
    first_for_toys_ = current_;
  }
  current_ = first_for_toys_;
  is_refined_ |= !std::exchange(is_for_toys_, true);
  if (std::exchange(is_refined_, false)) bind(session);
}

bool Meshes::have_lost_digits() const {
  return std::ranges::any_of(current_, &Mesh::has_lost_digits);
}

void Meshes::bind(Session& session) const {
  for (std::size_t i = 0; i < current_.size(); ++i) {
    // Binding simulated events again would lose the sums over them.
    if (!quadratures_[i]->is_simulation) quadratures_[i]->bind(session, current_[i]);
  }
}

bool Meshes::bind_thinned_simulations(Session& session) const {
  constexpr std::size_t kFewestKept = 1U << 15U;
  bool is_thinned = false;
  for (const auto& quadrature : quadratures_) {
    for (std::size_t i = 0; quadrature->is_simulation && i < quadrature->inputs.size(); ++i) {
      const std::span<const double> all = quadrature->first_rule[i].values<double>();
      // An odd step suits events that come in pairs, such as mirror images.
      const std::size_t step = std::max<std::size_t>(all.size() / kFewestKept, 1) | 1U;
      std::vector<double> kept;
      for (std::size_t row = step / 2; row < all.size(); row += step) kept.push_back(all[row]);
      session.bind(quadrature->inputs[i], Array::copy(kept));
      is_thinned |= step > 3;
    }
  }
  return is_thinned;
}

std::size_t Meshes::simulated_events() const {
  std::size_t most = 0;
  for (const auto& quadrature : quadratures_) {
    if (quadrature->is_summed_in_each_run) most = std::max(most, quadrature->first_rule[0].size());
  }
  return most;
}

std::size_t Meshes::changing_nodes() const {
  const auto count = [](const auto& self, const Mesh& mesh) -> std::size_t {
    std::size_t nodes =
        mesh.axes.empty() || mesh.error_of_terms ? 0 : mesh.rows * mesh.rule[0].size();
    for (const Mesh& part : mesh.inner) nodes += self(self, part);
    return nodes;
  };
  std::size_t total = 0;
  for (const Mesh& mesh : current_) total += count(count, mesh);
  return total;
}

std::vector<std::string> Meshes::shortfalls(double bound) const {
  std::vector<std::string> sentences;
  for (std::size_t i = 0; i < current_.size(); ++i) {
    const auto [error, diverges] = current_[i].worst_accuracy();
    const std::string& subject = quadratures_[i]->subject;
    if (error <= bound) continue;
    sentences.push_back(diverges ? fmt::format("{} does not converge towards infinity", subject)
                                 : fmt::format("{} is accurate only to about {:.0e}", subject,
                                               std::min(error, 1.0)));
  }
  return sentences;
}

void Meshes::require_derivatives() const {
  for (std::size_t i = 0; i < current_.size(); ++i) {
    if (!current_[i].holds_lost_edge()) continue;
    throw ModelError(fmt::format(
        "the derivatives of {} cannot follow an edge that a parameter moves across several "
        "observables; fix that parameter, or use `minimize`, which does without them",
        quadratures_[i]->subject));
  }
}

void Meshes::require_accuracy() const {
  const std::vector<std::string> sentences = shortfalls(kLargestError);
  if (!sentences.empty()) throw ModelError(sentences.front() + kIntegralAdvice);
}

}  // namespace stitch::fit
