#include "support/progress/progress_bar.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>

namespace stitch::support {
namespace {

// Standard error is a terminal, whose other end the test reads.
class ProgressOnTerminal : public testing::Test {
 protected:
  void SetUp() override {
    if (screen_ < 0 || unlockpt(screen_) != 0) GTEST_SKIP() << "there is no pseudo-terminal";
    const int terminal = open(ptsname(screen_), O_WRONLY | O_NOCTTY);
    ASSERT_EQ(dup2(terminal, STDERR_FILENO), STDERR_FILENO);
    close(terminal);
  }

  void TearDown() override {
    dup2(saved_, STDERR_FILENO);
    close(saved_);
    close(screen_);
  }

  [[nodiscard]] std::string read_until(std::string_view end) const {
    std::string text;
    for (char letter = 0; !text.ends_with(end) && read(screen_, &letter, 1) == 1;) text += letter;
    return text;
  }

 private:
  int saved_ = dup(STDERR_FILENO);
  int screen_ = posix_openpt(O_RDWR | O_NOCTTY);
};

TEST_F(ProgressOnTerminal, ShowsTheBarBelowLinesThatStayAndThenErasesIt) {
  const std::string erase = "\r\x1B[K";
  const std::string bar = erase + "work [############            ] 50/100, loss 2, ";
  {
    ProgressBar progress("work");
    progress.update(40, 100);
    progress.update(50, 100, "loss 2");
    EXPECT_THAT(read_until(" left"), testing::HasSubstr(bar));
    progress.print("a name with \x1B[2J");
    EXPECT_EQ(read_until("\n"), erase + "a name with ?[2J\r\n");
    EXPECT_THAT(read_until(" left"), testing::StartsWith(bar));
  }
  std::fputs("end", stderr);
  EXPECT_EQ(read_until("end"), erase + "end");
}

}  // namespace
}  // namespace stitch::support
