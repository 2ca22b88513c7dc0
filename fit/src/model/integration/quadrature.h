#pragma once

#include <stitch/executor/session.h>

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fit/src/model/integration/adapt.h"
#include "fit/src/model/integration/cuts/cuts.h"
#include "fit/src/model/integration/rules.h"

// A numeric integral is a weighted sum in the graph. Its rule is a set of placeholders of dynamic
// size, so it has exact derivatives, and a finer rule needs no new graph or code.

namespace stitch::fit {

class Refinement;

/// The arrays of a rule, in the order of `Quadrature::inputs`.
using RuleArrays = std::vector<Array>;
/// Takes the places of the nodes on each axis. Nodes that are only sampled need no weights.
RuleArrays arrays_of(const std::vector<std::vector<Place>>& places,
                     const std::vector<double>& weights);

/// The rule that one session has bound to a numeric integral.
struct Mesh {
  struct Axis {
    CutState cuts;
    std::vector<Panel> panels;
    /// How many panels there were after it was last adapted from the first ones; 0 before that.
    std::size_t fresh_count = 0;
    /// Some of the events, in an order in which any first few are a fair sample.
    std::vector<double> events;
  };
  std::vector<Axis> axes;
  RuleArrays rule;
  Accuracy accuracy;
  std::size_t rows = 1;  ///< When it was last checked.
  /// Whether there is an edge that parameters move, but that no cut follows.
  bool has_lost_edge = false;
  std::vector<Mesh> inner;
  /// The error of `Quadrature::terms`, once the rule is known to suit them.
  std::optional<double> error_of_terms;
  /// Whether those terms cancel so far that they should be made again, around the present values.
  bool has_lost_digits = false;

  // For three or more axes. The rule is a product that keeps this tolerance on each, or if that is
  // 0, Sobol's at some level.
  double product_tolerance = 0;
  int sobol_level = 0;
  RuleArrays null_rule;

  /// What `Quadrature::refine` keeps between its calls.
  std::any state;

  /// That of the least accurate among it and those within it.
  [[nodiscard]] Accuracy worst_accuracy() const;
  [[nodiscard]] bool holds_lost_edge() const;
};

/// The nodes of one numeric integral. Threads share it.
struct Quadrature {
  struct Axis {
    Cuts cuts;
    Value events;
  };

  /// Such as "the normalisation of 'signal'".
  std::string subject;
  std::vector<Axis> axes;
  /// For each axis the index of each node's near cut, that of its far cut, and its fraction. Then
  /// the weights.
  std::vector<Value> inputs;
  /// What `Samples` holds.
  Value samples;
  Value scales;
  /// Those in its integrand that have a row for each of its nodes.
  std::vector<std::shared_ptr<const Quadrature>> inner;

  /// For an integrand that is a sum of fixed functions with coefficients that change. A rule that
  /// suits all of those functions needs no further look.
  struct Terms {
    /// With a row for each function, to which its element of the placeholder `offsets` is added.
    Value samples;
    Value scales;
    Value offsets;
    /// The mean magnitude of each function. As an offset, it keeps one that integrates to zero
    /// from being measured against rounding errors.
    Value magnitudes;
  };
  std::optional<Terms> terms;
  /// If it is set, a scalar: by what factor the magnitudes of the terms exceed their total.
  Value cancellation;

  /// A placeholder for `Mesh::has_lost_edge`, if that can happen.
  Value has_lost_edge;

  /// For a rule without `axes`, whose `inputs` mean what it likes: how to make it accurate, and
  /// the arrays that it starts with.
  std::function<void(Refinement&)> refine;
  RuleArrays first_rule;
  /// Whether that rule is simulated events, of which a part can stand for all.
  bool is_simulation = false;
  /// If so, whether a sum over them depends on a free parameter.
  bool is_summed_in_each_run = false;

  AdaptOptions options;
  /// False if the integrand may have features at which it is not cut.
  bool is_fully_cut = true;

  [[nodiscard]] bool has_rows() const { return !scales.empty() && !scales.shape().is_scalar(); }
  /// Whether its rule may depend on the events, and so on the rank that chooses it.
  [[nodiscard]] bool depends_on_events() const;

  /// A mesh with which the graph can run, however badly.
  [[nodiscard]] Mesh first_mesh() const;
  void bind(Session& session, const Mesh& mesh) const;
};

/// The rule of the panels that are not dropped, along one axis.
RuleArrays arrays_of(const std::vector<Panel>& panels);

}  // namespace stitch::fit
