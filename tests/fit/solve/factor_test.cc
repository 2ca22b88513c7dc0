#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "fit/src/solve/factor/elimination.h"
#include "fit/src/solve/inverse.h"
#include "tests/fit/solve/springs.h"

namespace stitch::fit::numeric::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

std::vector<double> dense(const SymmetricMatrix& matrix) {
  std::vector<double> elements(matrix.size() * matrix.size());
  matrix.write_dense(elements);
  return elements;
}

std::vector<double> product(const std::vector<double>& a, const std::vector<double>& b) {
  const auto n = static_cast<std::size_t>(std::sqrt(a.size()));
  std::vector<double> result(n * n);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t k = 0; k < n; ++k) {
      if (a[i * n + k] == 0) continue;
      for (std::size_t j = 0; j < n; ++j) result[i * n + j] += a[i * n + k] * b[k * n + j];
    }
  }
  return result;
}

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - b[i]) <= largest)) largest = std::abs(a[i] - b[i]);
  }
  return largest;
}

// Its diagonal dominates, so it is positive definite.
SymmetricMatrix random_matrix(std::size_t size, const std::vector<Entry>& entries,
                              std::mt19937& bits) {
  SymmetricMatrix matrix;
  matrix.assign(Pattern::of(size, entries));
  const Pattern& pattern = *matrix.pattern();
  const std::span<double> values = matrix.values();
  for (std::size_t i = 0; i < size; ++i) values[pattern.diagonal(i)] = 0.5;
  for (const Entry entry : entries) {
    const double value = std::ldexp(static_cast<double>(bits()), -31) - 1;
    values[pattern.find(entry, 0)] += value;
    values[pattern.diagonal(entry.row)] += std::abs(value);
    values[pattern.diagonal(entry.column)] += std::abs(value);
  }
  return matrix;
}

std::vector<Entry> random_entries(Index size, std::size_t count, std::mt19937& bits) {
  std::vector<Entry> entries(count);
  for (auto& [i, j] : entries) {
    i = static_cast<Index>(bits() % size);
    j = static_cast<Index>(bits() % size);
  }
  return entries;
}

std::vector<Entry> shuffled(std::vector<Entry> entries, Index size, std::mt19937& bits) {
  std::vector<Index> names(size);
  std::iota(names.begin(), names.end(), Index{0});
  std::ranges::shuffle(names, bits);
  for (Entry& entry : entries) entry = {names[entry.row], names[entry.column]};
  return entries;
}

// Channels of 20 bins with 2 parameters each, which touch two in three of the `shared` first ones.
std::vector<Entry> binned(Index shared, Index channels) {
  std::vector<Entry> entries;
  for (Index i = shared; i < shared + 40 * channels; ++i) {
    if ((i - shared) % 2 == 1) entries.push_back({i, i - 1});
    for (Index j = 0; j < shared; ++j) {
      if ((j + (i - shared) / 40) % 3 != 0) entries.push_back({i, j});
    }
  }
  return entries;
}

std::vector<Entry> diagonal_blocks(Index size, Index width) {
  std::vector<Entry> entries;
  for (Index i = 0; i < size; ++i) {
    for (Index j = i - i % width; j < i; ++j) entries.push_back({i, j});
  }
  return entries;
}

std::size_t factor_size(std::size_t size, const std::vector<Entry>& entries) {
  return Pattern::of(size, entries)->elimination().element_count;
}

TEST(Factor, InvertsMatricesOfAnyPatternWithAnyRowsHeld) {
  constexpr Index kSize = 289;
  std::mt19937 bits(1);
  std::vector<std::vector<Entry>> patterns = {{},
                                              grid(kSize, 1),
                                              grid(17, 17),
                                              binned(9, 7),
                                              diagonal_blocks(kSize, 37),
                                              diagonal_blocks(kSize, kSize)};
  for (const std::size_t count : {100, 400, 3000}) {
    patterns.push_back(random_entries(kSize, count, bits));
  }
  for (std::size_t p = 0; p < 2 * patterns.size(); ++p) {
    const std::vector<Entry>& entries = patterns[p / 2];
    const SymmetricMatrix matrix =
        random_matrix(kSize, p % 2 == 0 ? entries : shuffled(entries, kSize, bits), bits);
    const SymmetricMatrix middle = random_matrix(kSize, random_entries(kSize, 50, bits), bits);
    std::vector<std::size_t> kept;
    std::vector<double> unit(std::size_t{kSize} * kSize);
    for (std::size_t i = 0; i < kSize; ++i) {
      if (bits() % 4 < p % 4) continue;
      kept.push_back(i);
      unit[i * kSize + i] = 1;
    }
    const Inverse inverse(matrix, kept);
    ASSERT_TRUE(inverse.dependent().empty()) << p;
    const std::vector<double> whole = inverse.dense();
    EXPECT_LT(largest_difference(product(unit, product(dense(matrix), whole)), unit), 1e-12) << p;
    const std::vector<double> sandwich = product(whole, product(dense(middle), whole));
    EXPECT_LT(largest_difference(inverse.sandwich(middle), sandwich), 1e-12) << p;
    const std::vector<double> of_sandwich = inverse.sandwich_diagonal(matrix, middle);
    for (std::size_t i = 0; i < kSize; ++i) {
      ASSERT_NEAR(inverse.diagonal()[i], whole[i * kSize + i], 1e-13) << p;
      ASSERT_NEAR(of_sandwich[i], sandwich[i * kSize + i], 1e-12) << p;
    }
    std::vector<double> column(kSize);
    column[kept[3]] = 1;
    EXPECT_THAT(inverse.times(column),
                Pointwise(DoubleNear(1e-13), std::span(whole).subspan(kept[3] * kSize, kSize)));
  }
}

TEST(Factor, SolvesOnRandomGraphs) {
  std::mt19937 bits(2);
  for (int round = 0; round < 150; ++round) {
    const auto size = static_cast<Index>(101 + bits() % 200);
    std::vector<Entry> entries = random_entries(size, size * (1 + bits() % 40) / 8, bits);
    for (Index hub = bits() % 4; hub-- > 0;) {
      for (Index i = 0; i < size; i += 1 + hub / 2) entries.push_back({hub, i});
    }
    std::ranges::copy(diagonal_blocks(size, 1 + bits() % 12), std::back_inserter(entries));
    const SymmetricMatrix matrix = random_matrix(size, shuffled(entries, size, bits), bits);
    std::vector<double> x(size);
    std::iota(x.begin(), x.end(), 0.0);
    std::vector<double> solved(size);
    matrix.multiply(x, solved);
    Cholesky factor;
    ASSERT_TRUE(factor.factor(matrix));
    factor.solve(solved);
    ASSERT_LT(largest_difference(solved, x), 1e-10) << round;
  }
}

TEST(Factor, StaysSparseWhateverTheOrderOfTheRows) {
  std::mt19937 bits(3);
  // In the order of its rows, the factor of a grid has 100 entries in each.
  EXPECT_LT(factor_size(10'000, shuffled(grid(100, 100), 10'000, bits)), 500'000);
  EXPECT_LT(factor_size(10'000, shuffled(grid(10'000, 1), 10'000, bits)), 120'000);
  std::vector<Entry> nested;
  for (Index i = 1; i < 10'000; ++i) {
    for (Index above = i / 20; above > 0; above /= 20) nested.push_back({i, above});
    nested.push_back({i, 0});
  }
  EXPECT_LT(factor_size(10'000, shuffled(nested, 10'000, bits)), 160'000);
}

TEST(Factor, EliminatesTheBinsOfAChannelTogetherAndFirst) {
  std::mt19937 bits(4);
  const auto pattern = Pattern::of(2150, shuffled(binned(150, 50), 2150, bits));
  const std::vector<Supernode>& nodes = pattern->elimination().supernodes;
  EXPECT_LE(nodes.size(), 51);
  EXPECT_LT(pattern->elimination().element_count, 2 * pattern->entry_count());
}

}  // namespace
}  // namespace stitch::fit::numeric::test
