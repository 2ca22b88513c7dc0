#include "executor/src/plan/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "executor/src/plan/rewrite.h"
#include "executor/src/plan/views.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/piecewise.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail {
namespace {

constexpr std::int64_t kLargeElements = 1 << 20;
constexpr int kSlowEffort = 4;

// For an array that is read in parts.
constexpr std::int64_t kLeastElementsInParts = 2048;
constexpr std::int64_t kLeastRowInParts = 16;
constexpr std::size_t kMostParts = 4;
constexpr int kMostPieces = 4;
// How often a strided view must be read to repay a copy.
constexpr double kLeastRepeats = 8;

// Those of a view that are more than one number.
int array_parts(const Node& view) {
  if (!view.is(kConcatenate)) return 1;
  return static_cast<int>(std::ranges::count_if(
      view.inputs, [](const Node* part) { return uniform_source(*part) == nullptr; }));
}

int own_effort(const Node& node) {
  if (!is_costly(*node.op)) return reads_table(node) ? kSlowEffort : 0;
  return node.op->elementwise.cost == Cost::kQuick ? 1 : kSlowEffort;
}

bool reduces(const Node& node) { return node.is(kSum) || node.is(kMax) || node.is(kMin); }

Kind classify(const Node& node) {
  if (node.op->role == Role::kLeaf) return Kind::kGiven;
  if (node.is(kElement)) return Kind::kResult;
  if (node.type->is_tuple) return Kind::kCall;
  if (reduces(node) && !node.input(0).shape().is_scalar()) return Kind::kReduction;
  if (node.is(kGram)) return Kind::kProducts;
  const bool is_elementwise = node.op->role == Role::kElementwise;
  if (node.shape().is_scalar()) {
    if (is_elementwise) return Kind::kScalar;
    return node.is(kSize) || is_view(node) ? Kind::kRead : Kind::kCall;
  }
  if (is_view(node) || node.is(kArange)) return Kind::kView;
  if (is_elementwise || (reads_table(node) && node.input(0).shape().rank() == 1))
    return Kind::kFused;
  return packed_scalars(node).empty() ? Kind::kCall : Kind::kPack;
}

bool fills(const Shape& operand, const Shape& domain) {
  return std::ranges::equal(dims_of(operand), dims_of(domain),
                            [](Dim size, Dim full) { return (size == 1) == (full == 1); });
}

bool is_lane_operand(const Node& user, Kind kind, std::size_t index) {
  return kind >= Kind::kReduction || (kind == Kind::kFused && (!reads_table(user) || index > 0));
}

}  // namespace

const Shape& domain_of(const Node& root) {
  return reduces(root) || root.is(kGram) ? root.input(0).shape() : root.shape();
}

int row_axis_of(const Node& gram, std::size_t operand) {
  return operand == 0 ? 0 : static_cast<int>(gram.ints()[operand]);
}

bool reads_table(const Node& node) {
  return node.is(kGather) || (node.is(kPiecewise) && node.dtype() == DType::kFloat64);
}

bool is_large(const Shape& shape) {
  return !shape.is_static() || shape.element_count() >= kLargeElements;
}

Fusion::Fusion(const Lowered& lowered, const TermLimits& limits)
    : is_for_device_(lowered.is_for_device) {
  for (const Node* output : lowered.outputs)
    facts_[*output].is_needed = facts_[*output].is_read_whole = true;
  for (const Node* node : lowered.nodes | std::views::reverse) {
    if (facts_[*node].is_needed) add_operands(*node);
  }
  for (const Lowered::Input& input : lowered.inputs) facts_[*input.node].is_data = input.is_data;
  for (const Node* node : lowered.nodes) mark_data(*node, limits);
  for (const Node* node : lowered.nodes) pack_strided_operands(*node);
  for (const Node* node : lowered.nodes) link(*node);
  for (const Node* output : lowered.outputs)
    facts_[*output].is_root |= kind(*output) >= Kind::kView;
  list_users(lowered);
}

// Copying a small array, or one with a short last axis, costs less than a mask for each part.
bool Fusion::is_read_in_parts(const Node& node) const {
  const Facts& facts = facts_.get(node);
  if (is_for_device_ || facts.is_read_whole || !has_parts(node)) return false;
  const Shape& shape = node.shape();
  const Dim row = dims_of(shape).back();
  return (!shape.is_static() || shape.element_count() >= kLeastElementsInParts) &&
         (is_symbol(row) || row >= kLeastRowInParts) && node.inputs.size() <= kMostParts &&
         std::max<int>(facts.pieces, 1) * array_parts(node) <= kMostPieces;
}

void Fusion::add_operands(const Node& node) {
  Facts& facts = facts_[node];
  facts.kind = is_read_in_parts(node) ? Kind::kView : classify(node);
  facts.first_operand = operands_.size();
  if (facts.kind == Kind::kPack) {
    for (const Node* scalar : packed_scalars(node)) operands_.push_back({scalar, false});
  } else {
    for (const Node* input : node.inputs) operands_.push_back({input, false});
  }
  facts.operand_count = operands_.size() - facts.first_operand;
  for (std::size_t i = 0; i < facts.operand_count; ++i) {
    Facts& operand = facts_[*operands(node)[i].node];
    operand.is_needed = true;
    ++operand.user_count;
    if (facts.kind != Kind::kView) {
      operand.is_read_whole |=
          facts.kind == Kind::kProducts || !is_lane_operand(node, facts.kind, i);
      continue;
    }
    operand.is_read_whole |= facts.is_read_whole;
    operand.pieces =
        std::max<int>(operand.pieces, std::max<int>(facts.pieces, 1) * array_parts(node));
  }
}

void Fusion::mark_data(const Node& node, const TermLimits& limits) {
  Facts& facts = facts_[node];
  if (facts.kind == Kind::kUnused || node.is(kPlaceholder)) return;
  const auto is_data = [&](const Edge& edge) { return facts_[*edge.node].is_data; };
  facts.is_data = std::ranges::all_of(operands(node), is_data) && is_pure(node);
  if (facts.kind == Kind::kFused) facts.effort = own_effort(node);
  for (const Edge& edge : operands(node)) {
    Facts& operand = facts_[*edge.node];
    if (facts.kind == Kind::kFused)
      facts.effort = std::min(facts.effort + operand.effort, kSlowEffort);
    if (facts.is_data || !operand.is_data || operand.effort == 0 || operand.is_stored_term)
      continue;
    const std::vector<Dim> dims = copy_dims(edge.node->shape());
    const auto found = limits.find(dims);
    const TermLimit limit = found == limits.end() ? TermLimit() : found->second;
    if (limit.is_large && operand.effort < kSlowEffort) continue;
    operand.is_stored_term = data_terms_[dims]++ < limit.count;
    // Counted once, stored or not.
    if (!operand.is_stored_term) operand.effort = 0;
  }
}

// As a column of coordinates is, against all pairs of points.
void Fusion::pack_strided_operands(const Node& node) {
  if (is_for_device_ || kind(node) != Kind::kFused || node.shape().rank() < 2) return;
  for (const Node* input : node.inputs) {
    const Shape& own = input->shape();
    if (kind(*input) != Kind::kView || own.is_scalar() || dims_of(own).back() == 1) continue;
    double repeats = 1;
    for (int axis = 0; axis < node.shape().rank(); ++axis) {
      const int own_axis = axis - node.shape().rank() + own.rank();
      if (own_axis >= 0 && own[own_axis] != 1) continue;
      repeats *=
          node.shape()[axis] == kDynamic ? kLeastRepeats : static_cast<double>(node.shape()[axis]);
    }
    const View view = resolve_view(*input, own.rank());
    const auto last = std::ranges::find(view.axes, own.rank() - 1, &View::BaseAxis::view_axis);
    const std::span<const Dim> later =
        dims_of(view.base->shape()).subspan(last - view.axes.begin());
    const bool is_strided =
        !later.empty() && std::ranges::any_of(later.subspan(1), [](Dim size) { return size != 1; });
    if (repeats >= kLeastRepeats && is_strided) facts_[*input].is_packed = true;
  }
}

void Fusion::link(const Node& node) {
  Facts& facts = facts_[node];
  facts.is_root = facts.kind >= Kind::kReduction;
  for (std::size_t i = 0; i < facts.operand_count; ++i) {
    Edge& edge = operands_[facts.first_operand + i];
    Facts& operand = facts_[*edge.node];
    const bool is_lane = is_lane_operand(node, facts.kind, i);
    const bool is_full = is_lane && (node.is(kGram) || fills(edge.node->shape(), domain_of(node)));
    if (operand.kind == Kind::kView) {
      const bool looks_through =
          facts.kind == Kind::kView || (facts.kind == Kind::kRead && !node.is(kSize));
      edge.is_inline = !operand.is_packed && (is_lane || looks_through);
    } else if (operand.kind == Kind::kFused) {
      edge.is_inline = is_full && (facts.is_data || !operand.is_stored_term);
      // A value that is compared with its own maximum must not be computed again, to other bits.
      operand.is_root |=
          reduces(node) && !node.is(kSum) && is_floating(node.dtype()) && operand.user_count > 1;
    }
    operand.is_root |= !edge.is_inline && operand.kind >= Kind::kView;
    if (is_full && facts.kind == Kind::kFused && !edge.node->is(kConstant)) {
      const Node& mine = representative(node);
      const Node& theirs = representative(*edge.node);
      if (&mine != &theirs)
        facts_[mine.id > theirs.id ? mine : theirs].parent = mine.id > theirs.id ? &theirs : &mine;
    }
  }
}

void Fusion::list_users(const Lowered& lowered) {
  std::uint32_t next = 0;
  for (const Node* node : lowered.nodes) {
    Facts& facts = facts_[*node];
    facts.first_user = next;
    next += std::exchange(facts.user_count, 0);
  }
  users_.resize(next);
  for (const Node* node : lowered.nodes) {
    for (const Edge& edge : operands(*node)) {
      Facts& operand = facts_[*edge.node];
      users_[operand.first_user + operand.user_count++] = {node, edge.is_inline};
    }
  }
}

std::span<const Fusion::Edge> Fusion::operands(const Node& node) const {
  const Facts& facts = facts_.get(node);
  return std::span(operands_).subspan(facts.first_operand, facts.operand_count);
}

std::span<const Fusion::Edge> Fusion::users(const Node& node) const {
  const Facts& facts = facts_.get(node);
  return std::span(users_).subspan(facts.first_user, facts.user_count);
}

const Node& Fusion::representative(const Node& node) {
  const Node* top = &node;
  while (facts_[*top].parent != nullptr) top = facts_[*top].parent;
  for (const Node* step = &node; step != top;) step = std::exchange(facts_[*step].parent, top);
  return *top;
}

const Node& Fusion::home(const Node& root) {
  const Node* best = &representative(kind(root) >= Kind::kReduction ? root.input(0) : root);
  if (kind(root) != Kind::kProducts) return *best;
  std::unordered_map<const Node*, std::int64_t> columns;
  for (std::size_t i = 0; i < root.inputs.size(); ++i) {
    if (kind(root.input(i)) != Kind::kFused) continue;
    const Node* own = &representative(root.input(i));
    const Shape others = with_dim(root.input(i).shape(), row_axis_of(root, i), 1);
    columns[own] += is_large(others) ? kLargeElements : others.element_count();
    if (columns[own] > columns[best]) best = own;
  }
  return *best;
}

std::size_t Fusion::group(const Node& root) {
  return std::size_t{home(root).id} * 2 + (facts_[root].is_data ? 1 : 0);
}

}  // namespace stitch::detail
