#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using testing::ElementsAre;

TEST(Shape, CountsElementsUnlessASizeIsDynamic) {
  EXPECT_EQ(Shape().element_count(), 1);
  EXPECT_EQ(Shape({2, 0, 3}).element_count(), 0);
  EXPECT_EQ(Shape({2, 3}).element_count(), 6);
  EXPECT_EQ(Shape({kDynamic, 3}).element_count(), kDynamic);
  EXPECT_EQ(to_string(Shape{kDynamic, 3}), "[?, 3]");
}

TEST(Shape, ComparesAllDynamicSizesAsEqual) {
  Graph graph;
  EXPECT_EQ(graph.placeholder("a", {kDynamic}).shape(), graph.placeholder("b", {kDynamic}).shape());
  EXPECT_NE(Shape({kDynamic}), Shape({1}));
  EXPECT_NE(Shape({1}), Shape());
}

TEST(Shape, RefusesWhatNoArrayCanHave) {
  EXPECT_THAT([] { return Shape({-2}); }, throws_with<ShapeError>("-2"));
  EXPECT_THAT([] { return Shape({1, 1, 1, 1, 1, 1, 1, 1, 1, 1}); },
              throws_with<ShapeError>("8 axes"));
  EXPECT_THAT([] { return Shape({1L << 40, 1L << 40}); }, throws_with<ShapeError>("limit"));
}

TEST(Array, ViewsBorrowAndCopiesOwn) {
  std::vector<double> numbers = {1, 2};
  const Array view = Array::view(numbers);
  const Array copy = Array::copy(numbers);
  const Array owned = view.owned();
  numbers[0] = 5;
  EXPECT_TRUE(view.is_view());
  EXPECT_THAT(to_doubles(view), ElementsAre(5, 2));
  EXPECT_THAT(to_doubles(copy), ElementsAre(1, 2));
  EXPECT_THAT(to_doubles(owned), ElementsAre(1, 2));
}

TEST(Array, WritingChangesNoOtherArrayAndNoBorrowedMemory) {
  const std::vector<double> numbers = {1, 2};
  for (const Array& original : {Array::view(numbers), Array::copy(numbers), Array(1.0)}) {
    Array written = original;
    written.mutable_values<double>()[0] = 7;
    EXPECT_EQ(written.values<double>()[0], 7);
    EXPECT_EQ(original.values<double>()[0], 1);
  }
}

TEST(Array, ReshapingSharesMemory) {
  const Array flat = Array::copy({1.0F, 2.0F, 3.0F, 4.0F});
  const Array square = flat.reshaped({2, 2});
  EXPECT_EQ(square.data(), flat.data());
  EXPECT_EQ(square.shape(), Shape({2, 2}));
  EXPECT_EQ(square.byte_count(), 16);
}

TEST(Array, GivesTheItemOfAnyType) {
  EXPECT_EQ(Array::scalar(true).item(), 1);
  EXPECT_EQ(Array::scalar<std::int64_t>(-3).item(), -3);
  EXPECT_EQ(Array::copy({0.5F}).item(), 0.5);
  EXPECT_EQ(Array().item(), 0);
}

TEST(Array, RefusesAWrongShapeOrType) {
  const Array pair = Array::zeros({2});
  EXPECT_THAT([&] { return pair.item(); }, throws_with<ShapeError>("[2]", "values()"));
  EXPECT_THAT([&] { return pair.values<float>(); }, throws_with<TypeError>("float64", "float32"));
  EXPECT_THAT([&] { return pair.reshaped({3}); }, throws_with<ShapeError>("[3]"));
  EXPECT_THAT([] { return Array::zeros({kDynamic}); }, throws_with<ShapeError>("dynamic"));
}

}  // namespace
}  // namespace stitch::test
