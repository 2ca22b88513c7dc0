#pragma once

#include <stitch/fit/toys.h>

#include <functional>
#include <span>
#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// Simulates toys and works on them in parallel. If the loss is split, or the options have a
/// communicator, each of the P parts of `reducer` does every P-th toy, in full and on its own.
class ToyLoop {
 public:
  /// The fitter's evaluator has the toy as its data.
  using Work = std::function<void(Fitter& fitter, std::uint64_t number)>;

  /// The options must outlive it.
  ToyLoop(const Loss& loss, const ToyOptions& options);

  /// Collective. Checks that all parts ask for the same toys, at `truth`, which holds all
  /// parameters, and makes a loss that each can simulate on its own.
  void prepare(std::span<const double> truth);
  /// Does this part's toys, with no collective call. A toy's work is done in full or not at all.
  /// Returns false if `ToyOptions::progress` has ended the loop.
  bool run(std::span<const double> truth, const Work& work) const;

  const Reducer reducer;
  /// The rising numbers of toys that nobody need do. Progress counts them as done.
  std::vector<std::uint64_t> skipped;
  /// If it is set, all workers ask it as they would a StopCheck.
  std::function<bool()> should_stop;

 private:
  Loss loss_;
  const ToyOptions& options_;
};

/// Collective. The `width` numbers that `work` writes for each toy, toy by toy. Throws Cancelled if
/// `options.progress` ends the loop.
std::vector<double> map_toys(const Loss& loss, std::span<const double> truth,
                             const ToyOptions& options, std::size_t width,
                             const std::function<void(Fitter&, std::span<double> numbers)>& work);

}  // namespace stitch::fit
