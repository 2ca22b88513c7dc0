#pragma once

#include <stitch/ops/communicator.h>

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

// Rows that are split between ranks. Each rank has a run of them, and the runs follow the order of
// the ranks, so a row's number among all does not depend on how many ranks there are.

namespace stitch::fit::detail {

/// The places from `first` up to `end`, among `total`.
struct Run {
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t total = 0;

  [[nodiscard]] std::size_t size() const { return end - first; }
};

/// Collective. Where this rank's `count` rows lie among those of all.
Run run_of(std::size_t count, const Communicator& ranks);
/// Collective. The values of all ranks, end to end.
std::vector<double> joined(std::span<const double> values, const Communicator& ranks);
/// Collective.
bool on_any_rank(bool holds, const Communicator& ranks);

/// Throws FileError if several ranks are to read a pipe, since they would take each other's bytes.
void refuse_pipe(const std::filesystem::path& path, const Communicator& ranks);

}  // namespace stitch::fit::detail
