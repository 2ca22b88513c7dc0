#include <gtest/gtest.h>
#include <stitch/cache/key.h>
#include <stitch/graph/value.h>

#include <cmath>
#include <map>
#include <memory>
#include <vector>

namespace stitch {
namespace {

enum class Colour { kRed, kBlue };

static_assert(!std::constructible_from<Key, double*>);
static_assert(!std::constructible_from<Key, const void*>);
static_assert(!std::constructible_from<Key, std::nullptr_t>);
static_assert(!std::constructible_from<Key, std::shared_ptr<int>>);
static_assert(!std::constructible_from<Key, int, std::vector<int*>>);
static_assert(!std::constructible_from<Key, std::map<int, const double*>>);
static_assert(!std::constructible_from<Key, Value>);

TEST(Key, IsEqualForEqualContent) {
  const std::string text = "signal";
  const Key key{1, 0.5F, text, std::vector{1.0, 2.0}, NAN};
  const Key same{std::size_t{1}, 0.5, "signal", std::array{1.0, 2.0}, NAN};
  EXPECT_EQ(key, same);
  EXPECT_EQ(key.hash(), same.hash());
  EXPECT_EQ(Key(1, 2), Key(1).add(2));
}

TEST(Key, TellsApartAllThatDiffers) {
  using Rows = std::vector<std::vector<int>>;
  const std::vector<Key> keys = {
      Key(),
      Key(0),
      Key(0.0),
      Key(-0.0),
      Key(1.0),
      Key(std::nextafter(1.0, 2.0)),
      Key(-1),
      Key(~std::uint64_t{0}),
      Key(Colour::kBlue),
      Key(""),
      Key(static_cast<const char*>(nullptr)),
      Key("ab", "c"),
      Key("a", "bc"),
      Key(Rows{{1, 2}, {3}}),
      Key(Rows{{1}, {2, 3}}),
      Key(Key(1), 2),
      Key(1, Key(2)),
      Key(std::optional<int>()),
      Key(std::optional<int>(0)),
      Key(std::vector<bool>{true, false}),
      Key(std::map<std::string, double>{{"a", 1.0}}),
      Key(std::map<std::string, double>{{"a", 2.0}}),
      Key(std::tuple(1, "x")),
      Key(Array::zeros({2, 3})),
      Key(Array::zeros({3, 2})),
      Key(Array::zeros({3, 2}, DType::kInt64)),
  };
  for (std::size_t i = 0; i < keys.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) EXPECT_NE(keys[i], keys[j]) << i << " and " << j;
  }
}

TEST(Key, KeepsACopyOfMutableContent) {
  std::vector<double> edges = {0, 1};
  const Key before(edges, Array::view(edges));
  edges[1] = 2;
  EXPECT_NE(before, Key(edges, Array::view(edges)));
  edges[1] = 1;
  EXPECT_EQ(before, Key(edges, Array::view(edges)));
}

}  // namespace
}  // namespace stitch
