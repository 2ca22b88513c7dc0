#include <gmock/gmock.h>
#include <stitch/fit/error.h>
#include <stitch/fit/formula.h>
#include <stitch/fit/table.h>

#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class ReadDataset : public testing::Test {
 protected:
  test::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.write("events.csv",
                                              "m,pt (GeV),w,gap\n"
                                              "1,30,0.5,1\n"
                                              "2,10,1.5,1\n"
                                              "3,40,-1,\n"
                                              "4,50,2,1\n");
  Observable mass_{"m", 1, 3};
};

TEST_F(ReadDataset, KeepsRowsOnTheEndsOfTheRange) {
  RowCounts counts;
  const Dataset data = read_dataset(path_, {mass_}, {}, &counts);
  EXPECT_THAT(data.column("m"), ElementsAre(1, 2, 3));
  EXPECT_FALSE(data.is_weighted());
  EXPECT_EQ(to_string(counts), "4 rows read, 3 kept: 1 outside the range of m");
}

TEST_F(ReadDataset, CountsEachDroppedRowOnce) {
  RowCounts counts;
  const DataOptions options{.weight = "w",
                            .selection = "`pt (GeV)` > 20 && gap && m > 0",
                            .table = {.drop_missing = true}};
  const Dataset data = read_dataset(path_, {mass_}, options, &counts);
  EXPECT_THAT(data.column("m"), ElementsAre(1));
  EXPECT_THAT(data.weights(), ElementsAre(0.5));
  EXPECT_EQ(to_string(counts),
            "4 rows read, 1 kept: 1 with a missing value, 1 failing the selection, "
            "1 outside the range of m");
}

TEST_F(ReadDataset, TakesColumnsOfOtherNamesAndFormulas) {
  const Dataset data =
      read_dataset(path_, {mass_, Observable("pt"), Observable("ratio")},
                   {.weight = "2 * w", .columns = {{"pt", "pt (GeV)"}, {"ratio", "w / m"}}});
  EXPECT_THAT(data.column("pt"), ElementsAre(30, 10, 40));
  EXPECT_THAT(data.column("ratio"), ElementsAre(0.5, 0.75, testing::DoubleEq(-1.0 / 3)));
  EXPECT_THAT(data.weights(), ElementsAre(1, 3, -2));
}

TEST_F(ReadDataset, NamesWhatIsWrong) {
  const auto reading = [&](const DataOptions& options) {
    return [=, this] { read_dataset(path_, {mass_}, options); };
  };
  EXPECT_THAT(reading({.weight = "weight"}), ThrowsMessage<FileError>(HasSubstr("'weight'")));
  EXPECT_THAT(reading({.weight = "log(w)"}),
              ThrowsMessage<FileError>(HasSubstr("row 3 of the data, the weight is")));
  EXPECT_THAT(reading({.selection = "m = 1"}), ThrowsMessage<FormulaError>(HasSubstr("==")));
  EXPECT_THAT(reading({.selection = "m > 9"}),
              ThrowsMessage<FileError>(HasSubstr("4 failing the selection")));
  EXPECT_THAT(reading({.columns = {{"n", "m"}}}), ThrowsMessage<DataError>(HasSubstr("'n'")));
}

TEST(ReadRealData, FindsTheMassesBesideColumnsOfText) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  const auto path = test::shared_folder() / "data/cms/Zmumu_Run2011A_masses.csv";
  EXPECT_EQ(read_column_names(path).size(), 21);
  EXPECT_EQ(read_dataset(path, {Observable("M", 60, 120)}).size(), 10851);
}

}  // namespace
}  // namespace stitch::fit
