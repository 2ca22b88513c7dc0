#include <fmt/format.h>
#include <gmock/gmock.h>
#include <stitch/fit/npy.h>
#include <stitch/fit/table.h>
#include <stitch/graph/error.h>

#include <cmath>
#include <fstream>
#include <numeric>

#include "support/tables/table_reader.h"
#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::size_t kRows = 300'000;

// Files that are large enough to be read in several pieces.
class LargeFile : public testing::Test {
 protected:
  LargeFile() { std::iota(values_.begin(), values_.end(), 0.0); }

  fs::path npy() {
    fs::path path = folder_.path() / "events.npy";
    write_npy(path, Array::view(values_));
    return path;
  }

  fs::path csv() {
    std::string text = "x,note\n";
    for (const double value : values_) text += fmt::format("{},some words to skip\n", value);
    return folder_.write("events.csv", text);
  }

  bool holds_values(std::span<const double> values) { return std::ranges::equal(values, values_); }

  static void expect_error_after(const fs::path& path, const std::function<void()>& change) {
    const auto read = [&](support::FileBytes& file) {
      change();
      const auto reader = support::open_table(file, {});
      return reader->read({0}, reader->find_part({}, {}));
    };
    EXPECT_THAT([&] { return support::read_file(path, read); },
                ThrowsMessage<FileError>(HasSubstr("changed while it was read")));
  }

  test::TemporaryFolder folder_;
  std::vector<double> values_ = std::vector<double>(kRows);
  Observable x_{"x", 0, kRows};
};

TEST_F(LargeFile, TextIsReadWhole) {
  EXPECT_TRUE(holds_values(read_dataset(csv(), {x_}).column("x")));
}

TEST_F(LargeFile, EventsOutliveTheTruncationOfAWritableFile) {
  const fs::path path = npy();
  const Dataset events = read_dataset(path, {x_});
  const Array array = read_npy(path);
  fs::resize_file(path, 0);
  EXPECT_TRUE(holds_values(events.column("x")));
  EXPECT_TRUE(holds_values(array.values<double>()));
}

// Its owner can lift the protection, and root ignores it.
TEST_F(LargeFile, EventsOutliveTheRewritingOfAWriteProtectedFile) {
  const fs::path path = npy();
  fs::permissions(path, fs::perms::owner_read);
  const Dataset events = read_dataset(path, {x_});
  const Array array = read_npy(path);
  fs::permissions(path, fs::perms::owner_all);
  std::fstream(path).seekp(-8, std::ios::end).write("\0\0\0\0\0\0\0", 8);
  EXPECT_TRUE(holds_values(events.column("x")));
  EXPECT_TRUE(holds_values(array.values<double>()));
}

TEST_F(LargeFile, RowsAreCheckedAndDropped) {
  values_[200'000] = NAN;
  values_[kRows - 1] = -1;
  const fs::path path = npy();
  EXPECT_THAT([&] { read_dataset(path, {x_}); },
              ThrowsMessage<FileError>(HasSubstr("row 200001 (index 200000)")));
  RowCounts counts;
  const Dataset events = read_dataset(path, {x_}, {.table = {.drop_missing = true}}, &counts);
  EXPECT_EQ(to_string(counts),
            "300000 rows read, 299998 kept: 1 with a missing value, 1 outside the range of x");
  std::erase_if(values_, [](double value) { return !(value >= 0); });
  EXPECT_TRUE(holds_values(events.column("x")));
}

TEST_F(LargeFile, TruncationWhileReadingIsAnError) {
  for (const fs::path& path : {npy(), csv()}) {
    expect_error_after(path, [&] { fs::resize_file(path, fs::file_size(path) / 2); });
  }
}

TEST_F(LargeFile, RewritingWhileReadingIsAnError) {
  for (const fs::path& path : {npy(), csv()}) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(10));
    expect_error_after(path, [&] { std::fstream(path).seekp(-8, std::ios::end) << "1234567"; });
  }
}

TEST_F(LargeFile, APieceMayEndAnywhereInARecord) {
  const std::string rows =
      "1,\"a\r\n9,\"\"b\"\"\" \r\n\xEF\xBB\xBF"
      "2,c\r\n# \"\r\n3,5\" d\r\n4,e\r\n";
  for (std::size_t cut = 0; cut <= rows.size(); ++cut) {
    std::string text = "x,note\r\n0,";
    text.resize(support::kPieceBytes - cut - 2, 'a');
    const fs::path path = folder_.write("a.csv", fmt::format("{}\r\n{}", text, rows));
    // The rows are read from below the header, and the layout from the start.
    const fs::path other = folder_.write("b.csv", fmt::format("{}aaaaaaaa\r\n{}", text, rows));
    for (const fs::path& file : {path, other}) {
      EXPECT_THAT(read_table(file, {"x"}).columns[0], testing::ElementsAre(0, 1, 2, 3, 4)) << cut;
    }
  }
}

TEST_F(LargeFile, RecordsMayBeLongerThanAPiece) {
  const std::string note = '"' + std::string(3 * support::kPieceBytes, '\n') + '"';
  const std::string text = "x,note\n1," + note + "\n2," + note + "\n";
  EXPECT_THAT(read_table(folder_.write("a.csv", text), {"x"}).columns[0],
              testing::ElementsAre(1, 2));
  EXPECT_THAT(
      [&] { read_table(folder_.write("b.csv", text + "y,z\n"), {"x"}); },
      ThrowsMessage<FileError>(HasSubstr(fmt::format("line {},", 6 * support::kPieceBytes + 4))));
  const std::string line(100'000, 'a');
  EXPECT_THAT(
      [&] { read_table(folder_.write("c.csv", "n,x\na,1\nSum,1\n" + line + ",2\nb,3\n"), {"x"}); },
      ThrowsMessage<FileError>(HasSubstr("line 3: 'Sum'")));
}

TEST_F(LargeFile, MatricesAreReadInEitherOrder) {
  constexpr std::size_t kHalf = kRows / 2;
  const fs::path path = folder_.path() / "matrix.npy";
  write_npy(path, Array::view(values_).reshaped({kHalf, 2}));
  std::string bytes = test::read_file(path);
  const fs::path fortran = folder_.write("f.npy", bytes.replace(bytes.find("False"), 5, "True "));
  const Table by_rows = read_table(path, {"y", "x"}, {.names = {"x", "y"}});
  const Table by_columns = read_table(fortran, {"y", "x"}, {.names = {"x", "y"}});
  const Array array = read_npy(fortran);
  for (std::size_t i = 0; i < kHalf; ++i) {
    ASSERT_EQ(by_rows.columns[0][i], 2 * i + 1);
    ASSERT_EQ(by_rows.columns[1][i], 2 * i);
    ASSERT_EQ(by_columns.columns[0][i], kHalf + i);
    ASSERT_EQ(by_columns.columns[1][i], i);
    ASSERT_EQ(array.values<double>()[2 * i + 1], kHalf + i);
  }
}

}  // namespace
}  // namespace stitch::fit
