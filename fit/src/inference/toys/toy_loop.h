#pragma once

#include <stitch/fit/toys.h>

#include <functional>
#include <span>
#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// The ranks that the toys are spread over.
Communicator toy_ranks(const Loss& loss, const ToyOptions& options);

using ToyWork = std::function<void(Fitter& fitter, std::uint64_t number)>;

/// Simulates the toys of `options` at `truth`, which holds all parameters, and calls `work` on
/// each, in parallel. The fitter's evaluator has the toy as its data. A toy's work is done in full
/// or not at all, also when `options.progress` ends the loop.
///
/// It is collective: of P ranks, each does every P-th toy, in full and on its own.
void for_each_toy(const Loss& loss, std::span<const double> truth, const ToyOptions& options,
                  const ToyWork& work);

/// The collective start of `for_each_toy`. It checks that the ranks ask for the same toys, and
/// gives a loss that each can simulate on its own.
Loss prepare_toys(const Loss& loss, std::span<const double> truth, const ToyOptions& options);

/// The toys of a study that one rank has to do.
struct ToyShare {
  Communicator ranks;
  /// The rising numbers of those that nobody need do. Progress counts them as done.
  std::vector<std::uint64_t> skipped;
  /// If it is set, all workers ask it as they would a StopCheck.
  std::function<bool()> should_stop;
};

/// The rest of `for_each_toy`, for a loss from `prepare_toys`. It makes no collective call.
void for_own_toys(const Loss& loss, std::span<const double> truth, const ToyOptions& options,
                  const ToyShare& share, const ToyWork& work);

}  // namespace stitch::fit
