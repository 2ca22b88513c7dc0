#include "tests/engine/random_loops.h"

#include <algorithm>
#include <cstdlib>

#include "executor/src/cpu/code_cache.h"
#include "tests/support/engines.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

unsigned number_from(const char* variable, unsigned otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoul(text) : otherwise;
}

// The twin has no loops, so it shares neither their derivative rules nor their code. For a long
// run, set $STITCH_RANDOM_GRAPHS, and perhaps $STITCH_FIRST_SEED.
TEST(RandomLoops, AgreeWithTheirUnrolledTwinsOnTheReferenceEvaluator) {
  const ThreadAllowance allowance(3);
  const unsigned first = number_from("STITCH_FIRST_SEED", 0);
  const unsigned count = number_from("STITCH_RANDOM_GRAPHS", 60);
  std::uint64_t compiled = 0;
  for (unsigned seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomLoops twin(seed, true);
    const RandomLoops program(seed, false);
    const std::vector<Array> expected =
        Session(twin.graph, {.engine = Engine::kReference}).run(twin.fetches);
    const auto check = [&](const SessionOptions& options) {
      Session session(program.graph, options);
      std::vector<Array> actual = session.run(program.fetches);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        SCOPED_TRACE("fetch " + std::to_string(i));
        const std::vector<double> values = to_doubles(expected[i]);
        expect_close(actual[i], values, 1e-10, std::max(1.0, std::abs(std::ranges::max(values))));
      }
      compiled += session.statistics().scans_compiled;
      return actual;
    };
    check({.threads = 1, .engine = Engine::kInterpreted});
    const std::vector<Array> alone = check({.threads = 1, .engine = Engine::kCompiled});
    const std::vector<Array> shared =
        check({.threads = 3, .engine = Engine::kCompiled, .cache_bytes = 0});
    for (std::size_t i = 0; i < alone.size(); ++i)
      EXPECT_EQ(to_doubles(shared[i]), to_doubles(alone[i]));
  }
  if (detail::can_compile() && count > 10) {
    EXPECT_GT(compiled, 2 * count);
  }
}

}  // namespace
}  // namespace stitch::test
