#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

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

  enum class Request : std::uint8_t {
    kValue,
    kGradient,
    kHessian,
    kScoreProducts,  ///< Per term, the sums over its events of variance * g_i * g_j for j <= i.
    kJacobian,       ///< Per term, the derivative of its residuals in each varied parameter.
  };

  /// The nodes for a request. Derivatives of a sum of terms come in blocks that add up.
  struct Outputs {
    /// For the first three requests: the value, a gradient per block, then a Hessian per block.
    std::vector<Value> fetches;
    std::vector<std::vector<std::size_t>> blocks;
    /// If not empty, the last block's Hessian is not fetched, and `column` is its product with the
    /// placeholder `direction`.
    Value direction;
    Value column;
  };

  /// Rising places of the parameters in which scalar terms are differentiated.
  using Varied = std::vector<std::size_t>;

  /// Throws ModelError if two parameters have one name, or a density's parts do not fit.
  explicit StitchedLoss(const Terms& terms);

  /// Whether nothing that it was stitched from has changed.
  [[nodiscard]] bool is_current() const;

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

  /// The parameters that are free now, or have ever been. Fixing one thus needs no new code, and a
  /// constant costs no derivatives.
  Varied varied();
  /// `varied`, with that parameter if it is a scalar.
  [[nodiscard]] Varied with(Varied varied, std::size_t place) const;

  /// `nlls` has one node per term; an empty one leaves the term out. The result lives as long as
  /// this.
  const Outputs& outputs(Request request, const std::vector<Value>& nlls, const Varied& varied);

 private:
  struct Watch {
    const std::uint64_t* version;
    std::uint64_t seen;
  };
  struct KnownOutputs {
    std::vector<Value> nlls;
    Varied varied;
    Request request;
    Outputs outputs;
  };

  void watch(const Term& term);
  [[nodiscard]] std::vector<Value> variables(const Varied& varied) const;
  [[nodiscard]] std::vector<std::size_t> places_of(const std::vector<Parameter>& parameters) const;
  [[nodiscard]] Outputs differentiate(const std::vector<Value>& nlls, const Varied& varied,
                                      int order) const;
  [[nodiscard]] Outputs differentiate_rows(const std::vector<Value>& nlls, const Varied& varied,
                                           Request request) const;

  Stitcher stitcher_;
  std::vector<Parameter> parameters_;
  std::unordered_map<const detail::QuantityNode*, std::size_t> places_;
  std::vector<Variable> scalars_;  // By place; empty for a parameter that only vectors hold.
  std::vector<Slot> slots_;
  std::vector<numeric::Trait> traits_;
  std::vector<std::unique_ptr<StitchedTerm>> terms_;
  std::vector<Watch> watches_;
  std::vector<Quantity> watched_;  // Keeps alive what `set_argument` may replace.

  std::mutex mutex_;
  Varied varied_;
  std::deque<KnownOutputs> known_outputs_;
};

/// Each once, in the order of first use. Throws ModelError if two have one name.
std::vector<Parameter> parameters_of(const Terms& terms);

}  // namespace stitch::fit
