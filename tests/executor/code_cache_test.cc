#include <fstream>

#include "executor/src/cpu/code_cache.h"
#include "tests/support/engines.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stitch::test {
namespace {

namespace fs = std::filesystem;

double run_kernel(int terms, double shift) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Value y = x;
  for (int i = 0; i < terms; ++i) y = y + shift;
  return Session(graph, {.engine = Engine::kCompiled})
      .evaluate(sum(y), {{x, Array::copy({1.0, 2.0})}})
      .item();
}

struct CodeCache : testing::Test {
  void SetUp() override {
    if (!detail::can_compile()) GTEST_SKIP() << "this build has no LLVM";
  }
};

// The other tests run this one as a second process.
TEST_F(CodeCache, ReportsWhatThisProcessCompiled) {
  EXPECT_EQ(run_kernel(3, 2.0), 15);
  const CodeCacheStatistics counts = code_cache_statistics();
  std::printf("compiled %d, loaded %d\n", static_cast<int>(counts.compiled),
              static_cast<int>(counts.disk_hits));
}

std::string report_of_new_process(const std::string& folder) {
  const ProgramResult result = run_program("executor_tests", {"--gtest_filter=CodeCache.Reports*"},
                                           {"STITCH_CODE_CACHE=" + folder});
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  return result.out;
}

TEST_F(CodeCache, LetsASecondProcessCompileNothing) {
  const TemporaryFolder folder;
  EXPECT_THAT(report_of_new_process(folder.path()), testing::HasSubstr("compiled 1, loaded 0"));
  EXPECT_THAT(report_of_new_process(folder.path()), testing::HasSubstr("compiled 0, loaded 1"));
}

TEST_F(CodeCache, LoadsNothingFromAFolderThatOthersMayWrite) {
  const TemporaryFolder folder;
  report_of_new_process(folder.path());
  fs::permissions(folder.path(), fs::perms::all);
  EXPECT_THAT(report_of_new_process(folder.path()), testing::HasSubstr("compiled 1, loaded 0"));
}

TEST_F(CodeCache, RebuildsADamagedEntry) {
  const TemporaryFolder folder;
  report_of_new_process(folder.path());
  const fs::path entry = *fs::directory_iterator(folder.path());
  const std::string whole = read_file(entry);
  std::string flipped = whole;
  flipped[whole.size() / 4] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    EXPECT_THAT(report_of_new_process(folder.path()), testing::HasSubstr("compiled 1, loaded 0"));
    EXPECT_EQ(read_file(entry), whole);
  }
}

TEST_F(CodeCache, WorksWithoutAUsableFolder) {
  const TemporaryFolder folder;
  EXPECT_THAT(report_of_new_process("off"), testing::HasSubstr("compiled 1"));
  EXPECT_THAT(report_of_new_process(folder.write("file", "") / "below"),
              testing::HasSubstr("compiled 1"));
}

TEST_F(CodeCache, SharesCodeBetweenGraphsThatDifferInNumbers) {
  EXPECT_EQ(run_kernel(4, 2.0), 19);
  const CodeCacheStatistics before = code_cache_statistics();
  EXPECT_EQ(run_kernel(4, 3.0), 27);
  EXPECT_EQ(code_cache_statistics().compiled, before.compiled);
  EXPECT_EQ(code_cache_statistics().memory_hits, before.memory_hits + 1);
}

TEST_F(CodeCache, StaysWithinItsSizeAndLeavesOtherFilesAlone) {
  constexpr std::size_t kLimit = 8000;
  const TemporaryFolder folder;
  const fs::path notes = folder.write("notes.txt", "");
  const CodeCacheOptions usual = code_cache_options();
  set_code_cache_options({.folder = folder.path(), .max_disk_bytes = kLimit});
  for (int terms = 10; terms < 20; ++terms) run_kernel(terms, 2.0);
  set_code_cache_options(usual);

  std::size_t bytes = 0;
  for (const auto& file : fs::directory_iterator(folder.path())) bytes += file.file_size();
  EXPECT_GT(bytes, 0);
  EXPECT_LE(bytes, kLimit);
  EXPECT_TRUE(fs::exists(notes));
}

}  // namespace
}  // namespace stitch::test
