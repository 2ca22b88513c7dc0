#include "ops/src/sparse/gram_blocks.h"
#include "ops/src/sparse/pattern_writer.h"

// The exact pattern of a Gram matrix. A block has at most 64 rows here, so that one word says which
// of them have a column, and one AND whether any of them fills a place.

namespace stitch::detail::sparse {
namespace {

struct RowMasks {
  std::uint64_t left = 0;
  std::uint64_t right = 0;
};

// One for each of `gram.columns`.
std::vector<RowMasks> row_masks(const GramBlocks& gram) {
  std::vector<RowMasks> masks(gram.columns.size());
  std::vector<RowMasks*> of_column(gram.jacobian.column_count());
  for (const GramBlock& block : gram.blocks) {
    RowMasks* next = &masks[block.first_column];
    for (const Index column : gram.columns_of(block)) of_column[column] = next++;
    std::uint64_t bit = 1;
    for (const Index row : gram.rows_of(block)) {
      for (const Index column : gram.jacobian.columns(row)) of_column[column]->left |= bit;
      gram.for_each_right_column(row, [&](Index column) { of_column[column]->right |= bit; });
      bit <<= 1U;
    }
  }
  return masks;
}

// The most elements that one entry of M fills.
double largest_term(const GramBlocks& gram) {
  std::size_t largest = 0;
  for (const Index row : gram.rows) {
    for (const Index inner : gram.middle.columns(row)) {
      largest = std::max(largest,
                         gram.jacobian.columns(row).size() * gram.jacobian.columns(inner).size());
    }
  }
  return static_cast<double>(largest);
}

}  // namespace

Array find_gram_pattern(const Evaluation& op) {
  const ProductKeys keys(op, op.inputs.size() - 1);
  const Index count = keys.parameter_count;
  const auto triangles = static_cast<Triangles>(op.integer(1));
  const GramBlocks gram(op, keys, std::numeric_limits<std::uint64_t>::digits, false);
  const std::vector<RowMasks> masks = row_masks(gram);
  const Buckets<Membership> memberships = gram.memberships();
  const Buckets<Index> direct(count, [&](const auto& add) {
    for_each_entry(keys.left, [&](Index row, Index column, Index /*position*/) {
      const auto [low, high] = std::minmax(row, column);
      if (high >= count) return;
      if (triangles != Triangles::kLower) add(low, high);
      if (triangles != Triangles::kUpper) add(high, low);
    });
  });

  const auto fill = [&](Index row, PatternWriter& writer) {
    for (const Index column : direct[row]) writer.insert(column);
    const Index first = triangles == Triangles::kUpper ? row : 0;
    const Index last = triangles == Triangles::kLower ? row : count - 1;
    for (const Membership& member : memberships[row]) {
      const RowMasks* in_block = &masks[gram.blocks[member.block].first_column];
      const RowMasks own = in_block[member.position];
      gram.for_each_partner(member, first, last, [&](Index q, Index column) {
        if (((own.left & in_block[q].right) | (own.right & in_block[q].left)) != 0) {
          writer.insert(column);
        }
      });
    }
  };
  const double copies = triangles == Triangles::kBoth ? 2 : 1;
  return PatternWriter::collect(
      op, count, count, copies * largest_term(gram) / 2,
      copies * static_cast<double>(gram.place_count + keys.left_bounds.keys), fill);
}

}  // namespace stitch::detail::sparse
