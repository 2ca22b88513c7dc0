#include <cmath>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::ElementsAre;

TEST(Parameter, KeepsItsValueWithinItsLimits) {
  EXPECT_THAT([] { return Parameter("a", 3, 0, 2); },
              Refuses<ModelError>("'a': the value 3 is outside"));
  EXPECT_THAT([] { return Parameter("a", 1, 2, 0); }, Refuses<ModelError>("rising order"));
  const Parameter a("a", 1, 0, 2);
  EXPECT_THAT([&] { a.set_value(std::nan("")); }, Refuses<ModelError>("finite"));
  EXPECT_THAT([&] { a.set_limits(1.5, 2); }, Refuses<ModelError>("outside"));
  EXPECT_THAT([&] { a.fix(5); }, Refuses<ModelError>("outside"));
  EXPECT_EQ(a.value(), 1);
  EXPECT_EQ(a.lower(), 0);
  EXPECT_FALSE(a.is_fixed());
}

TEST(Observable, SortsItsRangesAndRefusesOverlaps) {
  const Observable x("x", {{5, 6}, {1, 2}});
  EXPECT_EQ(x.lower(), 1);
  EXPECT_EQ(x.upper(), 6);
  EXPECT_TRUE(x.contains(2));
  EXPECT_FALSE(x.contains(3));
  EXPECT_THAT([&] { x.set_ranges({{0, 2}, {1, 3}}); }, Refuses<ModelError>("overlap"));
  EXPECT_THAT([&] { x.set_range(1, 1); }, Refuses<ModelError>("empty"));
}

TEST(Quantity, FollowsItsParameters) {
  const Parameter a("a", 3);
  const Parameter b("b", 4);
  const Quantity length =
      derived({a, b}, [](const Value& x, const Value& y) { return sqrt(x * x + y * y); }, "r");
  const Quantity result = -formula("r^2 - a", {a, length}) / 2 + 1;
  EXPECT_DOUBLE_EQ(result.value(), -10);
  a.set_value(0);
  EXPECT_DOUBLE_EQ(result.value(), -7);
  EXPECT_EQ(result.parameters().size(), 2);
  EXPECT_DOUBLE_EQ(formula("2 * 3", {}).value(), 6);
}

TEST(Quantity, MayBeALongChain) {
  const Parameter a("a", 1);
  Quantity total = 0;
  for (int i = 0; i < 5000; ++i) total = total + a;
  EXPECT_EQ(total.value(), 5000);
  for (int i = 0; i < 300000; ++i) total = total + a;
  EXPECT_EQ(total.parameters().size(), 1);
}

TEST(Quantity, NamesAFaultyFunction) {
  const Parameter a("a", 3);
  EXPECT_THAT([&] { return derived({a, a}, [](const Value& x) { return x; }); },
              Refuses<ModelError>("2 are listed"));
  EXPECT_THAT(
      [&] { return derived({a}, [](const Value& x) { return stack({x, x}); }, "f").value(); },
      Refuses<ModelError>("'f' in the model returned shape [2]"));
  EXPECT_THAT(
      [&] { return derived({a}, [](const Value&) { return Graph().constant(1.0); }).value(); },
      Refuses<ModelError>("another graph"));
  EXPECT_THAT([&] { return formula("a + c", {a}); }, Refuses<FormulaError>("'c'"));
  EXPECT_THAT([&] { return (a * Observable("x")).value(); }, Refuses<ModelError>("observable 'x'"));
}

TEST(Dataset, KeepsWholeRowsWithinRanges) {
  const Dataset all =
      Dataset({{"x", {0, 1, 2, 3}}, {"y", {4, 5, 6, 7}}}).with_weights({1, 2, 3, -4});
  const Dataset kept = all.within({Observable("x", {{0, 1}, {3, 4}}), Observable("y", 5, 9)});
  EXPECT_THAT(std::vector(kept.column("y").begin(), kept.column("y").end()), ElementsAre(5, 7));
  EXPECT_EQ(kept.sum_of_weights(), -2);
  EXPECT_EQ(all.within({Observable("x")}).column("x").data(), all.column("x").data());
}

TEST(Dataset, BorrowsAView) {
  const std::vector<double> values = {1, 2};
  EXPECT_EQ(Dataset({Dataset::Column::of("x", Array::view(values))}).column("x").data(),
            values.data());
}

TEST(Dataset, RefusesMalformedColumns) {
  EXPECT_THAT([] { return Dataset({{"x", {1.0, std::nan("")}}}); },
              Refuses<DataError>("row 2 of column 'x'"));
  EXPECT_THAT([] { return Dataset({{"x", {1, 2}}, {"y", {1.0}}}); },
              Refuses<DataError>("'y' has 1 rows"));
  EXPECT_THAT([] { return Dataset({{"x", {1, 2}}, {"x", {1, 2}}}); },
              Refuses<DataError>("two columns"));
  EXPECT_THAT([] { return Dataset({{"x", {1, 2}}}).with_weights({1}); },
              Refuses<DataError>("1 weights for 2"));
  EXPECT_THAT([] { return Dataset({Dataset::Column::of("x", 1.0)}); },
              Refuses<DataError>("float64 vector"));
}

TEST(Histogram, CountsEdgesUpwardsButForTheLast) {
  const Observable x("x", 0, 2);
  const Histogram histogram({Axis(x, 2)},
                            Dataset(x, {-1, 0, 1, 2, 3}).with_weights({9, 1, 2, 3, 9}));
  EXPECT_THAT(histogram.counts(), ElementsAre(1, 5));
  EXPECT_THAT(histogram.variances(), ElementsAre(1, 13));
}

TEST(Histogram, RefusesMalformedBins) {
  const Observable x("x", 0, 2);
  EXPECT_THAT([] { return Axis("x", {0, 2, 1}); }, Refuses<DataError>("edge 3"));
  EXPECT_THAT([] { return Axis(Observable("x"), 5); }, Refuses<DataError>("finite range"));
  EXPECT_THAT([&] { return Axis(x, -1); }, Refuses<DataError>("number of bins"));
  EXPECT_THAT([&] { return Histogram({Axis(x, 2)}, {1, 2, 3}); },
              Refuses<DataError>("2 bins has 3"));
  EXPECT_THAT([&] { return Histogram({Axis(x, 2)}, {1, 2}, {1, -1}); },
              Refuses<DataError>("variance of bin 2"));
}

}  // namespace
}  // namespace stitch::fit::checks
