#include "fit/src/data/shares.h"

namespace stitch::fit::detail {

Run run_of(std::size_t count, const Communicator& ranks) {
  std::vector<double> counts(ranks.size());
  counts[ranks.rank()] = static_cast<double>(count);
  ranks.sum(counts, {.purpose = "counting rows"});
  Run run;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) run.first = run.total;
    run.total += static_cast<std::size_t>(counts[rank]);
  }
  run.end = run.first + count;
  return run;
}

std::vector<double> joined(std::span<const double> values, const Communicator& ranks) {
  std::vector<double> all;
  for (const std::vector<double>& part : ranks.gather(values)) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

bool on_any_rank(bool holds, const Communicator& ranks) {
  double count = holds ? 1 : 0;
  ranks.sum({&count, 1}, {.purpose = "a vote"});
  return count > 0;
}

void refuse_pipe(const std::filesystem::path& path, const Communicator& ranks) {
  std::error_code ignored;
  if (ranks.size() == 1 || !std::filesystem::is_fifo(path, ignored)) return;
  throw FileError(path.string() + ": several ranks cannot read one pipe; write it to a file first");
}

}  // namespace stitch::fit::detail
