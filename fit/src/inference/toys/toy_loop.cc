#include "fit/src/inference/toys/toy_loop.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/graph/embedding.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <optional>

#include "fit/src/likelihood/split_loss.h"
#include "support/host/float_mode.h"
#include "support/host/workers.h"

namespace stitch::fit {
namespace {

// The place of the toy that is `index`-th among those not skipped, counted from `first`.
std::uint64_t place_of(std::uint64_t index, std::uint64_t first,
                       const std::vector<std::uint64_t>& skipped) {
  const auto comes_before = [&](const std::uint64_t& number) {
    const auto skipped_before = static_cast<std::uint64_t>(&number - skipped.data());
    return number - first - skipped_before <= index;
  };
  return index + (std::ranges::partition_point(skipped, comes_before) - skipped.begin());
}

}  // namespace

void for_own_toys(const Loss& loss, std::span<const double> truth, const ToyOptions& options,
                  const ToyShare& share, const ToyWork& work) {
  const Communicator& ranks = share.ranks;
  const std::uint64_t left = options.count - share.skipped.size();
  const int asked = options.fit.session.threads;
  int threads =
      asked != 1 && support::prepare_workers() ? tbb::this_task_arena::max_concurrency() : 1;
  if (asked > 0) threads = std::min(threads, asked);
  const std::uint64_t workers = std::min<std::uint64_t>(threads, left);
  SessionOptions session = options.fit.session;
  if (workers > 1 && session.threads >= 0) session.threads = 1;

  std::atomic<std::uint64_t> next = 0;
  std::atomic<bool> is_over = false;
  std::mutex reporting;
  std::uint64_t done = share.skipped.size();
  const auto run_worker = [&] {
    const support::StandardFloatMode float_mode;
    std::optional<StopCheck> stop_check;
    if (share.should_stop) stop_check.emplace(share.should_stop);
    Evaluator evaluator(loss, session);
    Fitter fitter(evaluator, options.fit);
    while (!is_over) {
      const std::uint64_t i = next++ * ranks.size() + ranks.rank();
      if (i >= left) return;
      const std::uint64_t number = options.first + place_of(i, options.first, share.skipped);
      evaluator.set_data(evaluator.toy(truth, options.seed, number));
      work(fitter, number);
      if (!options.progress) continue;
      const std::scoped_lock lock(reporting);
      done = std::min(done + ranks.size(), options.count);
      if (!is_over && !options.progress(done, options.count)) is_over = true;
    }
  };
  if (workers == 1) return run_worker();
  tbb::parallel_for(
      std::uint64_t{0}, workers,
      [&](std::uint64_t /*worker*/) {
        try {
          tbb::this_task_arena::isolate(run_worker);
        } catch (...) {
          is_over = true;
          throw;
        }
      },
      tbb::simple_partitioner());
}

Communicator toy_ranks(const Loss& loss, const ToyOptions& options) {
  return options.communicator.size() > 1 ? options.communicator : communicator_of(terms_of(loss));
}

Loss prepare_toys(const Loss& loss, std::span<const double> truth, const ToyOptions& options) {
  const std::string study =
      fmt::format("{} {} {} {}", options.seed, options.first, options.count, fmt::join(truth, " "));
  toy_ranks(loss, options)
      .sum({}, {.purpose = "starting toys, which need the same seed and numbers everywhere",
                .agreed = std::as_bytes(std::span(study))});
  constexpr std::uint64_t kLastNumber = std::numeric_limits<std::int64_t>::max();
  if (options.count > kLastNumber || options.first > kLastNumber - options.count) {
    throw ModelError(fmt::format("toys: {} toys from number {} on go past the last number, {}",
                                 options.count, options.first, kLastNumber));
  }
  const bool is_split = communicator_of(terms_of(loss)).size() > 1;
  return is_split ? Evaluator(loss, options.fit.session).simulator() : loss;
}

void for_each_toy(const Loss& loss, std::span<const double> truth, const ToyOptions& options,
                  const ToyWork& work) {
  const Communicator ranks = toy_ranks(loss, options);
  ranks.together(
      [&] { for_own_toys(prepare_toys(loss, truth, options), truth, options, {ranks}, work); });
}

}  // namespace stitch::fit
