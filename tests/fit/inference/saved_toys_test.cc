#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>

#include "tests/fit/inference/peak_model.h"
#include "tests/support/paths.h"
#include "tests/support/thread_ranks.h"

namespace stitch::fit::test {
namespace {

using stitch::test::read_file;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SavedToys : public testing::Test {
 protected:
  [[nodiscard]] ToyOptions options() const {
    return {.count = 30, .seed = 4, .first = 5, .save = file};
  }
  /// Leaves the file as a kill after `count` toys would.
  void abandon_after(std::uint64_t count) const {
    ToyOptions failing = options();
    failing.fit.session.threads = 1;
    failing.progress = [=](std::uint64_t done, std::uint64_t) {
      if (done == count) throw Cancelled("enough");
      return true;
    };
    EXPECT_THROW((void)run_toys(loss, failing), Cancelled);
  }
  /// Returns how many toys it had to make.
  [[nodiscard]] int resume() const {
    int made = 0;
    ToyOptions counting = options();
    counting.progress = [&](std::uint64_t, std::uint64_t) { return ++made > 0; };
    EXPECT_EQ(run_toys(loss, counting).to_json(), whole);
    EXPECT_EQ(read_file(file), whole);
    return made;
  }
  void expect_refusal(const ToyOptions& other, const std::string& reason) const {
    const std::string before = read_file(file);
    EXPECT_THAT([&] { (void)run_toys(loss, other); }, ThrowsMessage<FileError>(HasSubstr(reason)));
    EXPECT_EQ(read_file(file), before);
  }

  stitch::test::TemporaryFolder folder;
  std::filesystem::path file = folder.path() / "toys.json";
  Parameter mean{"mean", 1.5, 0};
  Loss loss = poisson_constraint(mean, 1);
  std::string whole = run_toys(loss, {.count = 30, .seed = 4, .first = 5}).to_json();
};

TEST_F(SavedToys, AreNotMadeAgain) {
  abandon_after(7);
  EXPECT_EQ(ToyStudy::load(file).toys.size(), 7);
  abandon_after(12);
  EXPECT_EQ(resume(), 18);
  EXPECT_EQ(resume(), 0);
}

TEST_F(SavedToys, MayHaveGaps) {
  ToyStudy some = ToyStudy::from_json(whole);
  std::erase_if(some.toys, [](const ToyFit& toy) { return toy.number % 5 < 2; });
  some.save(file);
  EXPECT_EQ(resume(), 12);
}

TEST_F(SavedToys, SurviveAWriteThatIsCutShortAnywhere) {
  abandon_after(3);
  const std::string text = read_file(file);
  for (std::size_t size = text.find('\n') + 1; size <= text.size(); ++size) {
    const std::string part = text.substr(0, size);
    const std::size_t lines = std::min<std::size_t>(std::ranges::count(part, '\n') - 1, 3);
    ASSERT_EQ(ToyStudy::from_json(part).toys.size(), lines) << part;
    if (size % 50 != 0) continue;
    std::ignore = folder.write("toys.json", part + std::string(size % 100, '\0'));
    EXPECT_EQ(resume(), 30 - lines);
  }
}

TEST_F(SavedToys, AreKeptFromAnotherStudy) {
  abandon_after(7);
  ToyOptions other = options();
  other.seed = 5;
  expect_refusal(other, "seeds are 4 and 5");
  other = options();
  other.first = 6;
  expect_refusal(other, "from number 5 to 11");
  other = options();
  other.count = 6;
  expect_refusal(other, "from number 5 to 11");
  mean.set_limits(0, 50);
  expect_refusal(options(), "limits of 'mean'");
}

TEST_F(SavedToys, DoNotReplaceAFileThatTheyCannotCompare) {
  ToyStudy old = ToyStudy::from_json(whole);
  old.fingerprint.clear();
  old.save(file);
  expect_refusal(options(), "does not record its model");
  std::ignore = folder.write("toys.json", "a thesis");
  expect_refusal(options(), "not a toy study");
}

TEST_F(SavedToys, HaveOneWriterAtATime) {
  ToyOptions outer = options();
  outer.fit.session.threads = 1;
  outer.progress = [&](std::uint64_t, std::uint64_t) {
    EXPECT_THAT([&] { (void)run_toys(loss, options()); },
                ThrowsMessage<FileError>(HasSubstr("another toy study is writing")));
    return false;
  };
  EXPECT_EQ(run_toys(loss, outer).toys.size(), 1);
  EXPECT_EQ(resume(), 29);
}

TEST_F(SavedToys, LeaveNoFileIfNoneCanBeMade) {
  ToyOptions wrong = options();
  wrong.fit.tolerance = -1;
  EXPECT_THROW((void)run_toys(loss, wrong), ModelError);
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(SavedToys, StopOnTheCallersRequest) {
  std::atomic<bool> has_toys = false;
  ToyOptions endless = options();
  endless.count = 1'000'000'000;
  endless.progress = [&](std::uint64_t, std::uint64_t) { return has_toys = true; };
  const StopCheck check([&] { return has_toys.load(); });
  EXPECT_THROW((void)run_toys(loss, endless), Cancelled);
  EXPECT_GT(ToyStudy::load(file).toys.size(), 0);
}

TEST_F(SavedToys, ResumeOnAnyNumberOfRanks) {
  abandon_after(7);
  std::atomic<int> made = 0;
  stitch::test::on_ranks(3, [&](const Communicator& ranks) {
    ToyOptions spread = options();
    spread.communicator = ranks;
    spread.progress = [&](std::uint64_t, std::uint64_t) { return ++made > 0; };
    EXPECT_EQ(run_toys(loss, spread).to_json(), whole);
  });
  EXPECT_EQ(made, 23);
  EXPECT_EQ(read_file(file), whole);
}

TEST_F(SavedToys, ThatOneRankRefusesStopAll) {
  std::ignore = folder.write("toys.json", "a thesis");
  stitch::test::on_ranks(3, [&](const Communicator& ranks) {
    ToyOptions spread = options();
    spread.communicator = ranks;
    EXPECT_THAT([&] { (void)run_toys(loss, spread); },
                ThrowsMessage<Error>(HasSubstr("not a toy study")));
  });
}

TEST(SplitToys, HaveTheFingerprintOfWholeData) {
  const auto fingerprint = [](const Communicator& ranks) {
    const Observable x("x");
    const Observable error("error");
    const Dataset events({{x, {1, 2, 3, 4, 5}}, {error, {5, 4, 3, 2, 1}}});
    const Loss loss = unbinned_nll(gaussian(x, Parameter("mean", 0), error), events.split(ranks));
    return run_toys(loss, {.count = 1}).fingerprint;
  };
  const auto alone = fingerprint({});
  stitch::test::on_ranks(3,
                         [&](const Communicator& ranks) { EXPECT_EQ(fingerprint(ranks), alone); });
}

}  // namespace
}  // namespace stitch::fit::test
