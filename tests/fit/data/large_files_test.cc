#include <fmt/format.h>
#include <gmock/gmock.h>
#include <stitch/fit/npy.h>
#include <stitch/fit/table.h>
#include <stitch/graph/error.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <numeric>

#include "fit/src/data/table_file.h"
#include "tests/support/paths.h"

namespace stitch::fit {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::size_t kRows = 300'000;

// Files that are large enough to be mapped, and to be read in several blocks.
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

  static bool is_mapped(const fs::path& path) {
    return test::read_file("/proc/self/maps").find(path.string()) != std::string::npos;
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
  EXPECT_FALSE(is_mapped(path));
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
    const detail::TableFile file(path, {});
    fs::resize_file(path, fs::file_size(path) / 2);
    EXPECT_THAT([&] { return file.read(std::vector<std::string>{"x"}); },
                ThrowsMessage<FileError>(HasSubstr("changed while it was read")));
  }
}

TEST_F(LargeFile, RewritingWhileReadingIsAnError) {
  const fs::path path = npy();
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(10));
  const detail::TableFile file(path, {});
  std::fstream(path).seekp(-8, std::ios::end).write("\0\0\0\0\0\0\0", 8);
  EXPECT_THAT([&] { return file.read(std::vector<std::string>{"x"}); },
              ThrowsMessage<FileError>(HasSubstr("changed while it was read")));
}

TEST_F(LargeFile, TheProgramKeepsItsOwnSignalHandler) {
  static volatile std::sig_atomic_t calls = 0;
  void (*const own)(int) = [](int) { calls = 1; };
  const auto before = std::signal(SIGBUS, own);
  {
    const detail::FileBytes file(npy());
    std::raise(SIGBUS);
  }
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(std::signal(SIGBUS, before), own);
}

}  // namespace
}  // namespace stitch::fit
