#include "gradients/src/sparse/terms.h"

#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "gradients/src/moved_masks.h"
#include "graph/src/serial_runtime.h"
#include "graph/src/traversal.h"
#include "ops/src/nonlinear_cotangent.h"
#include "ops/src/primitives.h"
#include "ops/src/sparse/entries.h"

// The second derivative in the variables i and j is
//
//   sum over ops of  cotangent(op) * op''(tangent i of operands, tangent j of operands).
//
// Only curved ops add a term, and only for the places that they depend on. Nothing of second order
// is carried through the graph, so per element a term costs about one multiply-add.

namespace stitch::detail {
namespace {

/// Sums of products of tangents, for each pair of places.
class PairProducts {
 public:
  PairProducts(Places& places, bool is_diagonal) : places_(places), is_diagonal_(is_diagonal) {}

  /// If all that an op adds `is_symmetric`, one triangle of it is enough.
  void add(const TangentList& rows, const TangentList& columns, const Mask* mask,
           bool is_symmetric = true) {
    if (columns.empty()) return;
    // Masking each factor takes fewer ops than masking each product, and masking a sum fewer still.
    const bool is_scalar = columns[0].derivative.value.shape().is_scalar();
    const Mask* of_factors = is_scalar ? nullptr : mask;
    Values left(rows.size());
    for (const auto& [column, tangent] : columns) {
      const Value right = unmasked({unmasked(tangent), of_factors});
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const auto& [row, factor] = rows[i];
        if (is_symmetric && row->id > column->id) break;
        if (is_diagonal_ && row != column && places_.is_one_parameter(*row) &&
            places_.is_one_parameter(*column))
          continue;
        if (left[i].empty()) left[i] = unmasked({unmasked(factor), of_factors});
        Value product = left[i] * cast(unmasked({right, factor.mask}), left[i].dtype());
        if (!is_symmetric && row != column) product *= 0.5;
        sum_.add({row, column, {product, is_scalar ? mask : nullptr}});
      }
    }
  }

  [[nodiscard]] const std::vector<Term>& terms() const { return sum_.terms(); }

 private:
  Places& places_;
  bool is_diagonal_;
  TermSum sum_;
};

class CurvatureTerms final : public CurvatureObserver {
 public:
  CurvatureTerms(const Activity& activity, Tangents& tangents, PairProducts& products,
                 std::size_t first_new_id)
      : activity_(activity),
        tangents_(tangents),
        products_(products),
        first_new_id_(first_new_id) {}

  void on_node(const Node& node) override {
    tangents_.look_inside(node);
    // A user's rule may read a node that is no input of it. Its second derivatives are then
    // symmetric in the parameters, but not in the operands.
    is_symmetric_ =
        !needs_session(node) || std::ranges::all_of(node.inputs, [&](const Node* input) {
          return std::ranges::all_of(tangents_.of(*input), [&](const Tangent& tangent) {
            return tangents_.places().is_one_parameter(*tangent.place);
          });
        });
    const Place* stand_in = tangents_.stand_in(node);
    is_on_stand_in_ = stand_in != nullptr;
    if (!is_on_stand_in_ || !is_curved(node, activity_)) return;
    const TangentList own = {{stand_in, {tangents_.places().array_of(stand_in->block)}}};
    products_.add(own, own, nullptr);
  }

  std::optional<SmoothForm> form_of(const Node& node) override {
    return is_curved(node, activity_) ? tangents_.expansion(node) : std::nullopt;
  }

  // The formula holds the cotangent fixed.
  void on_cotangent(const Node& cotangent) override { tangents_.hold(cotangent); }

  void on_contribution(const Node& operand, const Derivative& contribution) override {
    const Node& root = node_of(contribution.value);
    check_linearity(root);
    if (is_on_stand_in_) return;
    const TangentList& columns = tangents_.of(root);
    products_.add(tangents_.of(operand), columns, contribution.mask, is_symmetric_);
  }

  /// False if a rule has clipped a cotangent or the like, which the formula does not allow for.
  [[nodiscard]] bool is_valid() const { return is_valid_; }

 private:
  void check_linearity(const Node& root) {
    const auto is_unseen = [&](const Node& node, std::size_t operand) {
      return node.input(operand).id >= first_new_id_ && !is_seen_.get(node.input(operand));
    };
    for (const Node* node : ancestors(std::array{&root}, is_unseen)) {
      is_seen_[*node] = true;
      is_valid_ = is_valid_ && !holds_op(*node, kNonlinearCotangent);
    }
  }

  const Activity& activity_;
  Tangents& tangents_;
  PairProducts& products_;
  std::size_t first_new_id_;
  NodeMap<bool> is_seen_;
  bool is_on_stand_in_ = false;
  bool is_symmetric_ = true;
  bool is_valid_ = true;
};

}  // namespace

void TermSum::add(const Term& term) {
  std::vector<std::size_t>& alike = by_places_[{term.row->id, term.column->id}];
  for (const std::size_t i : alike) {
    Derivative& total = terms_[i].value;
    if (total.mask != term.value.mask ||
        !identical(*node_of(total.value).type, *node_of(term.value.value).type)) {
      continue;
    }
    total.value += term.value.value;
    return;
  }
  alike.push_back(terms_.size());
  terms_.push_back(term);
}

MatrixTerms::MatrixTerms(std::span<const Value> outputs, std::span<const Value> parameters,
                         bool prefers_uniform)
    : outputs_(outputs.begin(), outputs.end()),
      activity_(nodes_of(outputs), nodes_of(parameters)),
      tangents_(activity_, masks_, parameters, prefers_uniform) {}

void MatrixTerms::find_hessian(bool is_diagonal, bool is_pattern_wanted) {
  if (favours_directions(activity_, places().parameter_count().fixed)) {
    is_sum_of_terms_ = false;
    return;
  }
  tangents_.sweep(outputs_, Goal::kHessian);
  if (is_pattern_wanted ? !has_pattern() : !has_values()) return;
  const Value& cost = outputs_[0];
  PairProducts products(places(), is_diagonal);
  CurvatureTerms observer(activity_, tangents_, products, cost.graph().node_count());
  reverse_.emplace(activity_, masks_, &observer);
  reverse_->add(node_of(cost), {literal(cost, 1)});
  reverse_->sweep();
  is_sum_of_terms_ = observer.is_valid();
  terms_ = products.terms();
}

void MatrixTerms::find_gauss_newton(std::span<const Value> weights) {
  tangents_.sweep(outputs_, Goal::kGaussNewton);
  PairProducts products(places(), false);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const TangentList& rows = tangents_.of(node_of(outputs_[i]));
    TangentList columns = rows;
    for (auto& [place, tangent] : columns) {
      if (!weights.empty()) tangent = {tangent.value * weights[i], tangent.mask};
    }
    products.add(rows, columns, nullptr);
  }
  terms_ = products.terms();
  find_dead_elements();
}

void MatrixTerms::find_jacobian() {
  tangents_.sweep(outputs_, Goal::kJacobian);
  const Place* rows = places().whole(places().add_block(outputs_[0], 0));
  for (const auto& [place, tangent] : tangents_.of(node_of(outputs_[0])))
    terms_.push_back({rows, place, tangent});
  find_dead_elements();
}

// Only the masks of this sweep are used.
void MatrixTerms::find_dead_elements() {
  if (intermediates().empty() || !has_values()) return;
  try {
    reverse_.emplace(activity_, masks_);
    for (const Value& output : outputs_) reverse_->add(node_of(output), {ones_like(output)});
    reverse_->sweep();
  } catch (const GraphError&) {
    // An op has only a forward rule, so all elements count as live.
    reverse_.reset();
  }
}

std::vector<Term> MatrixTerms::live_terms(const Intermediate& intermediate) {
  auto [block, node, reduction, terms] = intermediate;
  if (node == nullptr) return terms;
  const auto [cotangent, mask, is_clean] = reverse_ ? reverse_->cotangent(*node) : Derivative();
  // Feeds may cut the block off from the parameters, or from the outputs.
  for (Term& term : terms) {
    Value& value = term.value.value;
    if (reduction != nullptr) value = gated(value, *node);
    if (!cotangent.empty()) value = apply_op(kSeedGate, {value, cotangent});
  }
  if (mask == nullptr) return terms;
  Value is_live = mask->is_live;
  if (reduction != nullptr && !reduction->is(kSparseMatmul)) {
    is_live = mask_of_operand(*reduction, 0, is_live);
  } else if (reduction != nullptr) {
    // A constant matrix is presumed finite, which spares a pass over it.
    if (reduction->input(0).is(kConstant)) return terms;
    if (is_live.shape().element_count() != 1) is_live = gather(is_live, terms[0].row->index);
  }
  return transformed(terms, [&](const Term& term) {
    return Term{term.row, term.column, {unmasked(term.value), masks_.of(is_live)}};
  });
}

}  // namespace stitch::detail
