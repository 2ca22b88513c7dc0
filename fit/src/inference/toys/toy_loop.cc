#include "fit/src/inference/toys/toy_loop.h"

#include <fmt/format.h>
#include <stitch/graph/embedding.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <optional>

#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/split_loss.h"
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

ToyLoop::ToyLoop(const Loss& loss, const ToyOptions& options)
    : reducer(options.communicator.size() > 1 ? options.communicator
                                              : communicator_of(terms_of(loss))),
      loss_(loss),
      options_(options) {}

void ToyLoop::prepare(std::span<const double> truth) {
  const std::string study = fmt::format("{} {} {} {}", options_.seed, options_.first,
                                        options_.count, fmt::join(truth, " "));
  reducer.sum({}, {.purpose = "starting toys, which need the same seed and numbers everywhere",
                   .agreed = std::as_bytes(std::span(study))});
  constexpr std::uint64_t kLastNumber = std::numeric_limits<std::int64_t>::max();
  require(options_.count <= kLastNumber && options_.first <= kLastNumber - options_.count,
          "toys: {} toys from number {} on go past the last number, {}", options_.count,
          options_.first, kLastNumber);
  loss_ = unsplit(loss_, options_.fit.session).value_or(loss_);
}

bool ToyLoop::run(std::span<const double> truth, const Work& work) const {
  const std::uint64_t left = options_.count - skipped.size();
  const int asked = options_.fit.session.threads;
  int threads =
      asked != 1 && support::prepare_workers() ? tbb::this_task_arena::max_concurrency() : 1;
  if (asked > 0) threads = std::min(threads, asked);
  const std::uint64_t workers = std::min<std::uint64_t>(threads, left);
  SessionOptions session = options_.fit.session;
  if (workers > 1 && session.threads >= 0) session.threads = 1;
  FitOptions fit = options_.fit;
  fit.covariance = Covariance::kNone;

  std::atomic<std::uint64_t> next = 0;
  std::atomic<bool> is_over = false;
  std::mutex reporting;
  std::uint64_t done = skipped.size();
  const auto run_worker = [&] {
    std::optional<StopCheck> stop_check;
    if (should_stop) stop_check.emplace(should_stop);
    Evaluator evaluator(loss_, session);
    Fitter fitter(evaluator, fit);
    while (!is_over) {
      const std::uint64_t i = next++ * reducer.parts() + reducer.part();
      if (i >= left) return;
      const std::uint64_t number = options_.first + place_of(i, options_.first, skipped);
      evaluator.set_data(evaluator.toy(truth, options_.seed, number));
      work(fitter, number);
      if (!options_.progress) continue;
      const std::scoped_lock lock(reporting);
      done = std::min(done + reducer.parts(), options_.count);
      if (!is_over && !options_.progress(done, options_.count)) is_over = true;
    }
  };
  const auto run_isolated = [&](std::uint64_t /*worker*/) {
    try {
      tbb::this_task_arena::isolate(run_worker);
    } catch (...) {
      is_over = true;
      throw;
    }
  };
  if (workers == 1) {
    run_worker();
  } else {
    tbb::parallel_for(std::uint64_t{0}, workers, run_isolated, tbb::simple_partitioner());
  }
  return !is_over;
}

std::vector<double> map_toys(const Loss& loss, std::span<const double> truth,
                             const ToyOptions& options, std::size_t width,
                             const std::function<void(Fitter&, std::span<double> numbers)>& work) {
  ToyLoop loop(loss, options);
  std::vector<double> numbers(options.count * width);
  bool is_complete = false;
  loop.reducer.together([&] {
    loop.prepare(truth);
    is_complete = loop.run(truth, [&](Fitter& fitter, std::uint64_t number) {
      work(fitter, std::span(numbers).subspan((number - options.first) * width, width));
    });
  });
  if (loop.reducer.any(!is_complete))
    throw Cancelled("the test was stopped before its toys were done");
  loop.reducer.sum(numbers, {.purpose = "collecting toys"});
  return numbers;
}

}  // namespace stitch::fit
