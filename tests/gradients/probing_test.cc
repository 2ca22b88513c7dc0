#include "gradients/src/sparse/probing.h"

#include <cmath>
#include <random>
#include <set>

#include "ops/src/colouring/compression.h"
#include "ops/src/sparse/entries.h"
#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using detail::column_of;
using detail::key_of;
using detail::row_of;
using Keys = std::vector<std::int64_t>;

Keys keys_where(std::int64_t rows, std::int64_t columns,
                const std::function<bool(std::int64_t, std::int64_t)>& has_entry) {
  Keys keys;
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) {
      if (has_entry(i, j)) keys.push_back(key_of(i, j));
    }
  }
  return keys;
}

// Small whole numbers, so that every sum is exact.
double entry_at(std::int64_t key, bool is_symmetric) {
  const std::int64_t i = row_of(key);
  const std::int64_t j = column_of(key);
  return static_cast<double>(1 + i * j + (is_symmetric ? i + j : 2 * i + 7 * j));
}

// The columns belong to a scalar and a vector.
void expect_entries(std::int64_t rows, std::int64_t columns, const Keys& pattern,
                    const Keys& wanted, bool is_symmetric, bool is_constant) {
  Graph graph;
  const std::array parameters = {graph.placeholder("a", {}),
                                 graph.placeholder("x", {is_constant ? columns - 1 : kDynamic})};
  std::vector<double> matrix(rows * columns);
  for (const std::int64_t key : pattern) {
    matrix[row_of(key) * columns + column_of(key)] = entry_at(key, is_symmetric);
  }
  const auto product = [&](std::span<const detail::Masked> direction) {
    return matmul(graph.constant(Array::copy(matrix, {rows, columns})),
                  concatenate({flatten(direction[0].value), direction[1].value}));
  };
  const Value keys = is_constant ? graph.constant(Array::copy(pattern))
                                 : graph.placeholder("keys", {kDynamic}, DType::kInt64);
  const Value values = detail::probe_entries(product, parameters, keys,
                                             graph.constant(Array::copy(wanted)), is_symmetric);
  EXPECT_EQ(values.shape(), Shape({wanted.size()}));

  std::vector<double> expected;
  for (const std::int64_t key : wanted) {
    expected.push_back(std::ranges::binary_search(pattern, key) ? entry_at(key, is_symmetric) : 0);
  }
  for (const Engine engine : {Engine::kReference, Engine::kInterpreted}) {
    Session session(graph, {.engine = engine});
    if (!is_constant) session.bind(keys, Array::copy(pattern));
    expect_close(session.evaluate(values, {{parameters[1], Array::zeros({columns - 1})}}), expected,
                 0);
  }
}

std::int64_t colours_for(const Keys& pattern, std::int64_t columns, bool is_symmetric) {
  const Value keys = Graph().constant(Array::copy(pattern));
  return detail::compression_of(keys, keys, columns, is_symmetric).read_counts.shape()[0];
}

TEST(Probing, FindsTheWantedEntriesOfRandomMatrices) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 80; ++trial) {
    SCOPED_TRACE(trial);
    const bool is_symmetric = trial % 2 == 0;
    const std::int64_t columns = 1 + trial / 2;
    const std::int64_t rows = is_symmetric ? columns : 1 + static_cast<int>(random() % 40);
    const auto dense_row = static_cast<std::int64_t>(random() % (2 * rows));
    std::set<std::int64_t> pattern;
    for (const std::int64_t key : keys_where(rows, columns, [&](std::int64_t i, std::int64_t) {
           return i == dense_row || random() % 12 == 0;
         })) {
      pattern.insert(key);
      if (is_symmetric) pattern.insert(key_of(column_of(key), row_of(key)));
    }
    const Keys wanted = keys_where(rows, columns, [&](std::int64_t i, std::int64_t j) {
      return pattern.contains(key_of(i, j)) ? trial % 3 == 0 || random() % 2 == 0
                                            : random() % 50 == 0;
    });
    expect_entries(rows, columns, {pattern.begin(), pattern.end()}, wanted, is_symmetric,
                   trial % 4 < 2);
  }
}

TEST(Probing, ReadsLongRows) {
  // Two dense blocks that are interleaved, and entries that tie them to the other columns.
  const Keys pattern = keys_where(900, 900, [](std::int64_t i, std::int64_t j) {
    return i < 600 && j < 600 ? i % 2 == j % 2 : (i * 7 + j * 7) % 450 == 0 || i == j;
  });
  expect_entries(900, 900, pattern, pattern, true, true);
  expect_entries(900, 900, pattern, pattern, false, false);
}

TEST(Probing, TakesFewColours) {
  const auto band = [](std::int64_t i, std::int64_t j) { return std::abs(i - j) <= 1; };
  EXPECT_EQ(colours_for(keys_where(500, 500, band), 500, true), 3);
  const auto arrow = [](std::int64_t i, std::int64_t j) { return i == j || i == 7 || j == 7; };
  EXPECT_EQ(colours_for(keys_where(500, 500, arrow), 500, true), 2);
  EXPECT_EQ(colours_for(keys_where(500, 500, arrow), 500, false), 500);
  const auto blocks = [](std::int64_t i, std::int64_t j) { return i % 2 == j % 2; };
  EXPECT_EQ(colours_for(keys_where(600, 600, blocks), 600, true), 300);
  // The stencil of a Laplacian needs 5, and a column meets 12 others.
  const auto grid = [](std::int64_t i, std::int64_t j) {
    return std::abs(i / 30 - j / 30) + std::abs(i % 30 - j % 30) <= 1;
  };
  EXPECT_LE(colours_for(keys_where(900, 900, grid), 900, true), 7);
}

TEST(Probing, RefusesAPatternOutsideTheMatrix) {
  Graph graph;
  const Value keys = graph.placeholder("keys", {kDynamic}, DType::kInt64);
  const Value places = detail::compression_of(keys, keys, 3, false).places;
  const Array outside = Array::copy({key_of(0, 3)});
  EXPECT_THAT([&] { return Session(graph).evaluate(places, {{keys, outside}}); },
              throws_with<RunError>("inside the matrix"));
}

}  // namespace
}  // namespace stitch::test
