#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "fit/src/likelihood/assembly.h"
#include "fit/src/likelihood/term.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit {

/// The terms of a loss in one graph. Threads share it; derivatives are added on first request.
class StitchedLoss {
 public:
  /// A variable of the graph, and the places of its elements among the loss's parameters.
  struct Slot {
    Variable variable;
    std::vector<std::size_t> places;
  };

  /// From kHessian on, each gives a matrix as well as the value and the gradient.
  enum class Request : std::uint8_t {
    kValue,
    kGradient,
    kHessian,
    kGaussNewton,  ///< J'J, for the Jacobian J of all residuals.
    kSandwich,     ///< The sum of variance * g g' over weighted events, and other terms' Hessians.
  };

  /// For each slot, whether derivatives cover its variable.
  using Varied = std::vector<bool>;

  /// What a request is computed from.
  struct Form {
    /// One per term. An empty one leaves the term out.
    std::vector<Value> nlls;
    /// One per term: whether it has scores, and events with weights.
    std::vector<bool> is_weighted;
    Varied varied;
  };

  /// The nodes for a request.
  class Outputs {
   public:
    /// The value, the gradient unless `matrix.places` is empty, and the fetches of `matrix`.
    std::vector<Value> fetches;
    /// The variables of parameters that are fixed.
    std::vector<Value> steady;
    /// Its places are also those of the gradient's elements.
    Assembly::Plan matrix;

    /// One that suits the results of the matrix's fetches. All evaluators of a loss thus share a
    /// pattern and its analysis, for as long as their data give the same one.
    [[nodiscard]] std::shared_ptr<const Assembly> assembly(std::span<const Array> results,
                                                           bool is_full) const;

   private:
    mutable std::mutex mutex_;
    mutable std::shared_ptr<const Assembly> latest_;
  };

  /// Throws ModelError if two parameters have one name, or a density's parts do not fit.
  explicit StitchedLoss(const Terms& terms);

  /// Whether nothing that it was stitched from has changed.
  [[nodiscard]] bool is_current() const;
  /// From now on it is not current.
  void retire() { is_retired_ = true; }
  /// The values that the parameters had when it was stitched.
  [[nodiscard]] const std::vector<double>& start() const { return start_; }

  [[nodiscard]] Graph graph() const { return stitcher_.graph(); }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] std::size_t place_of(const Parameter& parameter) const;
  /// Whether the loss is half a sum of squared residuals.
  [[nodiscard]] bool is_least_squares() const;
  /// One per parameter.
  [[nodiscard]] const std::vector<numeric::Trait>& traits() const { return traits_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] const std::vector<std::unique_ptr<StitchedTerm>>& terms() const { return terms_; }
  [[nodiscard]] const auto& quadratures() const { return stitcher_.quadratures(); }

  /// The slots with a parameter that is free now, or has ever been. Fixing one thus needs no new
  /// code, and a constant costs no derivatives.
  Varied varied();
  /// Adds the slots that hold that parameter. Returns whether any is new.
  bool vary(std::size_t place, Varied& varied) const;

  /// The result lives as long as this.
  const Outputs& outputs(Request request, const Form& form);

 private:
  struct Watch {
    const std::uint64_t* version;
    std::uint64_t seen;
  };
  struct KnownOutputs {
    Request request = Request::kValue;
    Form form;
    std::unique_ptr<Outputs> outputs;
  };

  void watch(const Terms& terms);
  [[nodiscard]] std::unique_ptr<Outputs> differentiate(Request request, const Form& form) const;
  [[nodiscard]] std::vector<SparseValue> matrices(Request request, const Form& form,
                                                  const std::vector<Value>& variables) const;

  Stitcher stitcher_;
  std::vector<Parameter> parameters_;
  std::unordered_map<const detail::QuantityNode*, std::size_t> places_;
  std::vector<Slot> slots_;
  std::vector<std::pair<std::size_t, std::size_t>> holders_;  // Places and their slots, sorted.
  std::vector<numeric::Trait> traits_;
  std::vector<std::unique_ptr<StitchedTerm>> terms_;
  std::vector<double> start_;
  std::atomic<bool> is_retired_ = false;
  std::vector<Watch> watches_;
  std::vector<Quantity> watched_;  // Keeps alive what `set_argument` may replace.

  std::mutex mutex_;
  Varied varied_;
  std::vector<KnownOutputs> known_outputs_;
};

/// Each once, in the order of first use. Throws ModelError if two have one name.
std::vector<Parameter> parameters_of(const Terms& terms);

}  // namespace stitch::fit
