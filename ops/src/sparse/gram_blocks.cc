#include "ops/src/sparse/gram_blocks.h"

#include <ranges>

namespace stitch::detail::sparse {
namespace {

// Costs, in units of adding one place of a block to the result.
constexpr double kBlockCost = 50;
constexpr double kMultiplyCost = 0.045;
constexpr double kPanelCost = 0.2;
// Unless the block has a single row.
constexpr std::size_t kMaxPanelElements = 1 << 20;

// Whether a column is in J, in T, or in both.
using Sides = std::uint8_t;
constexpr Sides kInLeft = 1;
constexpr Sides kInRight = 2;

Index& group_size(BlockShape& shape, Sides sides) {
  if (sides == kInLeft) return shape.left_only;
  return sides == kInRight ? shape.right_only : shape.shared;
}

bool is_symmetric(const RowMatrix& middle, Index row) {
  return middle.columns(row).size() == 1 && middle.columns(row)[0] == row;
}

// A row that is not symmetric takes two products.
double block_cost(const BlockShape& shape, std::size_t rows, Index products) {
  return kBlockCost + shape.columns() +
         static_cast<double>(shape.places()) * (1 + kMultiplyCost * products) +
         kPanelCost * static_cast<double>(rows * (std::size_t{shape.left()} + shape.right()));
}

struct Draft {
  struct Column {
    Index index;
    Sides sides;
  };
  BlockShape shape;
  Index products = 0;
  std::vector<Index> rows;
  std::vector<Column> columns;
};

// Greedily puts each row where it costs least: in a block of its own, in that of the row before, or
// in the block that has its rarest column.
class Amalgamation {
 public:
  Amalgamation(const RowMatrix& jacobian, const RowMatrix& middle, Index max_rows)
      : jacobian_(jacobian),
        middle_(middle),
        max_rows_(max_rows),
        sides_(jacobian.column_count()),
        uses_(jacobian.column_count()),
        homes_(jacobian.column_count(), kNoIndex) {
    for (Index row = 0; row < jacobian.row_count(); ++row) {
      for (const Index column : jacobian.columns(row)) ++uses_[column];
    }
  }

  void add(Index row) {
    mark_columns(row);
    const Index products = is_symmetric(middle_, row) ? 1 : 2;
    double least = block_cost(shape_, 1, products);
    Index best = drafts.size();
    const Index home = home_of_rarest_column();
    for (const Index candidate : {last_, home == last_ ? kNoIndex : home}) {
      if (candidate == kNoIndex) continue;
      const double cost = added_cost(drafts[candidate], products, least);
      if (cost < least) std::tie(least, best) = std::pair(cost, candidate);
    }
    if (best == drafts.size()) drafts.emplace_back();
    join(last_ = best, row, products);
  }

  std::vector<Draft> drafts;

 private:
  void mark_columns(Index row) {
    marked_.clear();
    const auto mark = [&](Index column, Sides side) {
      if (sides_[column] == 0) marked_.push_back(column);
      sides_[column] |= side;
    };
    for (const Index column : jacobian_.columns(row)) mark(column, kInLeft);
    jacobian_.for_each_column_of(middle_.columns(row),
                                 [&](Index column) { mark(column, kInRight); });
    shape_ = {};
    for (const Index column : marked_) ++group_size(shape_, sides_[column]);
  }

  [[nodiscard]] Index home_of_rarest_column() const {
    Index home = kNoIndex;
    Index fewest = kNoIndex;
    for (const Index column : marked_) {
      if (homes_[column] == kNoIndex || uses_[column] >= fewest) continue;
      fewest = uses_[column];
      home = homes_[column];
    }
    return home;
  }

  // Of the marked row in that block, or `limit` if it is no less.
  [[nodiscard]] double added_cost(const Draft& draft, Index products, double limit) const {
    const std::size_t rows = draft.rows.size();
    const auto growth = [&](const BlockShape& shape) {
      return block_cost(shape, rows + 1, draft.products + products) -
             block_cost(draft.shape, rows, draft.products);
    };
    // This bound keeps a short row from walking the columns of a large block.
    if (rows >= max_rows_ || growth(draft.shape) >= limit) return limit;
    BlockShape joint = shape_;
    for (const auto [column, sides] : draft.columns) {
      if (sides_[column] != 0) --group_size(joint, sides_[column]);
      ++group_size(joint, sides | sides_[column]);
    }
    return (rows + 1) * joint.columns() > kMaxPanelElements ? limit : growth(joint);
  }

  void join(Index index, Index row, Index products) {
    Draft& draft = drafts[index];
    draft.rows.push_back(row);
    draft.products += products;
    for (auto& [column, sides] : draft.columns) sides |= std::exchange(sides_[column], 0);
    if (draft.columns.empty()) draft.columns.reserve(marked_.size());
    for (const Index column : marked_) {
      if (sides_[column] == 0) continue;
      draft.columns.push_back({column, std::exchange(sides_[column], 0)});
      Index& home = homes_[column];
      if (home == kNoIndex || drafts[home].rows.size() >= max_rows_) home = index;
    }
    draft.shape = {};
    for (const Draft::Column& column : draft.columns) ++group_size(draft.shape, column.sides);
  }

  const RowMatrix& jacobian_;
  const RowMatrix& middle_;
  Index max_rows_;
  // The columns of the row that is being added.
  std::vector<Sides> sides_;
  std::vector<Index> marked_;
  BlockShape shape_;
  // For each column, how many rows of J have it, and the first block with room that does.
  std::vector<Index> uses_;
  std::vector<Index> homes_;
  Index last_ = kNoIndex;
};

// The more entries an outer row has, the more of them share one product.
std::vector<Index> degrees(const ProductKeys& keys, Index variable_count) {
  std::vector<Index> counts(variable_count);
  for_each_entry(keys.left, [&](Index row, Index column, Index /*position*/) {
    const Index later = std::max(row, column);
    if (later < keys.parameter_count || later >= variable_count) return;
    ++counts[row];
    ++counts[column];
  });
  return counts;
}

}  // namespace

RowMatrix outer_rows(const Evaluation& op, const ProductKeys& keys, const RowMatrix& jacobian,
                     std::span<const Index> ranks) {
  const Index count = keys.parameter_count;
  if (jacobian.row_count() == count) return {op, {}};
  std::vector<std::int64_t> oriented(keys.left_bounds.keys, -1);
  for_each_entry(keys.left, [&](Index row, Index column, Index position) {
    if (std::max(row, column) < count) return;
    if (jacobian.columns(row).empty() || jacobian.columns(column).empty()) return;
    const bool is_outer = std::pair(ranks[row], row) > std::pair(ranks[column], column);
    oriented[position] = is_outer ? key_of(row, column) : key_of(column, row);
  });
  std::vector<Keys> parts;
  parts.reserve(keys.left.size());
  const std::int64_t* next = oriented.data();
  for (const Keys part : keys.left) {
    parts.emplace_back(std::exchange(next, next + part.size()), part.size());
  }
  return {op, parts};
}

GramBlocks::GramBlocks(const Evaluation& op, const ProductKeys& keys, Index max_rows,
                       bool are_falling)
    : jacobian(keys.jacobian_rows(op)),
      middle(outer_rows(op, keys, jacobian, degrees(keys, jacobian.row_count()))) {
  // Later variables are made from earlier ones, whose columns their blocks then tend to have.
  Amalgamation amalgamation(jacobian, middle, max_rows);
  for (Index row = middle.row_count(); row-- > 0;) {
    if (middle.columns(row).empty()) continue;
    op.runtime.check_cancelled();
    amalgamation.add(row);
  }

  const auto have_same_places = [&](const GramBlock& a, const GramBlock& b) {
    return a.left_only == b.left_only && a.shared == b.shared &&
           std::ranges::equal(columns_of(a), columns_of(b));
  };
  blocks.reserve(amalgamation.drafts.size());
  for (Draft& draft : amalgamation.drafts | std::views::reverse) {
    std::ranges::reverse(draft.rows);
    const auto others = std::stable_partition(draft.rows.begin(), draft.rows.end(),
                                              [&](Index row) { return is_symmetric(middle, row); });
    std::ranges::sort(draft.columns, {}, [&](const Draft::Column& column) {
      const std::int64_t group = column.sides == kInRight ? 4 : column.sides;
      return key_of(group, are_falling ? ~column.index : column.index);
    });
    double cost = block_cost(draft.shape, draft.rows.size(), draft.products);
    for (const Index row : draft.rows) {
      for (const Index inner : middle.columns(row)) {
        cost += static_cast<double>(jacobian.columns(inner).size());
      }
    }
    blocks.push_back(
        {draft.shape, static_cast<Index>(rows.size()), static_cast<Index>(draft.rows.size()),
         static_cast<Index>(others - draft.rows.begin()), columns.size(), place_count, cost});
    rows.insert(rows.end(), draft.rows.begin(), draft.rows.end());
    for (const Draft::Column& column : draft.columns) columns.push_back(column.index);
    if (blocks.size() > 1 && have_same_places(blocks.back(), blocks[blocks.size() - 2])) {
      blocks.back().first_place -= draft.shape.places();
    } else {
      place_count += draft.shape.places();
    }
    draft = {};
  }
}

Buckets<Membership> GramBlocks::memberships() const {
  return {jacobian.column_count(), [&](const auto& add) {
            for (Index block = 0; block < blocks.size(); ++block) {
              Index position = 0;
              for (const Index column : columns_of(blocks[block])) add(column, {block, position++});
            }
          }};
}

}  // namespace stitch::detail::sparse
