#include "ops/src/colouring/compression.h"

#include <algorithm>
#include <numeric>

#include "graph/src/lists.h"
#include "ops/src/colouring/colouring.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {
namespace {

using Keys = std::span<const std::int64_t>;
using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kNoEntry = -1;

// In a symmetric matrix a dense row can be read from its column, which then takes a colour of its
// own. The other columns need as many colours as the longest row that remains has entries, so the
// number of dense rows is chosen to make the sum least.
std::vector<bool> dense_rows(Keys pattern, std::int64_t size) {
  Integers lengths(size);
  for (const std::int64_t key : pattern) ++lengths[row_of(key)];
  Integers rows(size);
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, std::greater(), [&](std::int64_t row) { return lengths[row]; });
  std::int64_t best = 0;
  for (std::int64_t count = 1; count < size; ++count) {
    if (count + lengths[rows[count]] < best + lengths[rows[best]]) best = count;
  }
  std::vector<bool> is_dense(size);
  for (const std::int64_t row : std::span(rows).first(best)) is_dense[row] = true;
  return is_dense;
}

// Per wanted entry, the key of the one that is read for it.
Integers keys_to_read(Keys pattern, Keys wanted, const std::vector<bool>& is_dense,
                      bool is_symmetric) {
  return transformed(wanted, [&](std::int64_t key) {
    if (key < 0 || !std::ranges::binary_search(pattern, key)) return kNoEntry;
    const std::int64_t row = row_of(key);
    const std::int64_t column = column_of(key);
    const bool is_mirrored =
        is_symmetric && (is_dense[row] == is_dense[column] ? row < column : is_dense[row]);
    return is_mirrored ? key_of(column, row) : key;
  });
}

// A column that is not read stays out of all directions, and a row that is not read may mix them.
Colours colours_for(Keys pattern, Keys reads, const std::vector<bool>& is_dense) {
  std::vector<bool> is_column_read(is_dense.size());
  std::vector<bool> is_row_read(pattern.empty() ? 0 : row_of(pattern.back()) + 1);
  for (const std::int64_t key : reads) {
    if (key == kNoEntry) continue;
    is_column_read[column_of(key)] = true;
    if (!is_dense[column_of(key)]) is_row_read[row_of(key)] = true;
  }
  RowLists rows;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::int64_t row = row_of(pattern[i]);
    const std::int64_t column = column_of(pattern[i]);
    if (!is_row_read[row]) continue;
    if (is_column_read[column] && !is_dense[column]) rows.columns.push_back(column);
    if (i + 1 == pattern.size() || row_of(pattern[i + 1]) != row) rows.end_row();
  }
  Colours colours = colour_columns(rows, std::ssize(is_dense));
  for (std::size_t column = 0; column < is_dense.size(); ++column) {
    if (is_dense[column] && is_column_read[column]) colours.of_column[column] = colours.count++;
  }
  return colours;
}

// The members of a Compression.
std::vector<Array> compress_pattern(Keys pattern, Keys wanted, std::int64_t column_count,
                                    bool is_symmetric) {
  const std::vector<bool> is_dense =
      is_symmetric ? dense_rows(pattern, column_count) : std::vector<bool>(column_count);
  Integers reads = keys_to_read(pattern, wanted, is_dense, is_symmetric);
  // An entry whose mirror image is not listed is zero too.
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (reads[i] != wanted[i] && !std::ranges::binary_search(pattern, reads[i])) {
      reads[i] = kNoEntry;
    }
  }
  const Colours colours = colours_for(pattern, reads, is_dense);
  const auto colour_of = [&](std::int64_t key) {
    return key == kNoEntry ? 0 : colours.of_column[column_of(key)];
  };

  Integers counts(std::max<std::int64_t>(colours.count, 1));
  for (const std::int64_t key : reads) ++counts[colour_of(key)];
  Integers firsts(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), firsts.begin(), std::int64_t{0});
  Integers next = firsts;
  Integers read_colours(reads.size());
  Integers read_rows(reads.size());
  Integers places(reads.size());
  for (std::size_t i = 0; i < reads.size(); ++i) {
    const std::int64_t colour = colour_of(reads[i]);
    places[i] = next[colour]++;
    read_colours[places[i]] = colour;
    read_rows[places[i]] = row_of(reads[i]);
  }
  return {Array::copy(colours.of_column), Array::copy(firsts),    Array::copy(counts),
          Array::copy(read_colours),      Array::copy(read_rows), Array::copy(places)};
}

Type infer_compression(const Application& op) {
  op.require_inputs(3);
  std::ignore = op.integer(0);
  for (std::size_t i = 0; i < 2; ++i) {
    if (op.dtype(i) != DType::kInt64 || op.shape(i).rank() != 1) {
      op.fail_type("a pattern must be a vector of int64 keys");
    }
  }
  const Type per_column{DType::kInt64, shape_of(std::array{dim_of_operand(op, 2)})};
  const Type per_colour{DType::kInt64, shape_of(std::array{new_symbol()})};
  const Type& per_read = op.type(1);
  return {.is_tuple = true,
          .elements = {per_column, per_colour, per_colour, per_read, per_read, per_read}};
}

std::vector<Array> evaluate_compression(const Evaluation& op) {
  const Keys pattern = op.input(0).values<std::int64_t>();
  const std::int64_t column_count = size_of_operand(op, 2);
  const bool is_symmetric = op.integer(0) != 0;
  std::int64_t last = kNoEntry;
  for (const std::int64_t key : pattern) {
    if (key <= std::exchange(last, key) || column_of(key) >= column_count ||
        (is_symmetric && row_of(key) >= column_count)) {
      op.fail("the keys of a pattern must rise, and lie inside the matrix");
    }
  }
  return compress_pattern(pattern, op.input(1).values<std::int64_t>(), column_count, is_symmetric);
}

}  // namespace

const Primitive kCompression({
    .name = "colour_columns",
    .infer = infer_compression,
    .analyses_pattern = true,
    .tuple = {.evaluate = evaluate_compression},
});

Compression compression_of(const Value& pattern, const Value& wanted, const Extent& column_count,
                           bool is_symmetric) {
  Values parts;
  if (node_of(pattern).is(kConstant) && node_of(wanted).is(kConstant) &&
      column_count.computed.empty()) {
    const auto keys = [](const Value& constant) {
      return node_of(constant).attributes->array.values<std::int64_t>();
    };
    parts =
        transformed(compress_pattern(keys(pattern), keys(wanted), column_count.fixed, is_symmetric),
                    [&](const Array& part) { return pattern.graph().constant(part); });
  } else {
    parts = elements(apply_op(kCompression, {pattern, wanted, extent_value(pattern, column_count)},
                              with_ints({is_symmetric ? 1 : 0})));
  }
  return {parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]};
}

}  // namespace stitch::detail
