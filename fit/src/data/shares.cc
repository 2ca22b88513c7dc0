#include "fit/src/data/shares.h"

#include <algorithm>

#include "fit/src/data/records.h"
#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

std::size_t line_start_from(std::string_view text, std::size_t place) {
  if (place == 0) return 0;
  place = std::min(text.find_first_of("\r\n", place - 1), text.size());
  return std::min(place + (text.substr(place, 2) == "\r\n" ? 2 : 1), text.size());
}

// The end of the records from `start` on that begin before the line start `limit`.
std::size_t end_of_records(std::string_view text, char separator, std::size_t start,
                           std::size_t limit) {
  if (start >= limit) return start;
  if (text.substr(start, limit - start).find('"') == std::string_view::npos) return limit;
  RecordReader reader(text, separator, start);
  for (Record record; reader.offset() < limit;) reader.read(record);
  return reader.offset();
}

}  // namespace

Run even_run(std::size_t total, const Communicator& ranks) {
  const auto parts = static_cast<std::size_t>(ranks.size());
  const auto start = [&](std::size_t part) {
    return total / parts * part + std::min(part, total % parts);
  };
  return {start(ranks.rank()), start(ranks.rank() + 1), total};
}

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

// A quoted field may hold a line end, so a line's start is only a guess at a record's. Each rank
// takes the end that the one before it has found, until none has to move.
Run run_of_records(std::string_view text, char separator, std::size_t body_start,
                   const Communicator& ranks) {
  if (ranks.size() == 1) return {body_start, text.size(), text.size()};
  const Run bytes = even_run(text.size() - body_start, ranks);
  const auto guess = [&](std::size_t offset) {
    return offset == 0 ? body_start : line_start_from(text, body_start + offset);
  };
  Run run{.first = guess(bytes.first), .total = text.size()};
  for (bool has_moved = true; has_moved;) {
    run.end = end_of_records(text, separator, run.first, guess(bytes.end));
    const auto end = static_cast<double>(run.end);
    const std::vector<double> ends = joined({&end, 1}, ranks);
    const std::size_t first =
        ranks.rank() == 0 ? body_start : static_cast<std::size_t>(ends[ranks.rank() - 1]);
    has_moved = on_any_rank(first != run.first, ranks);
    run.first = first;
  }
  return run;
}

void refuse_pipe(const std::filesystem::path& path, const Communicator& ranks) {
  std::error_code ignored;
  if (ranks.size() == 1 || !std::filesystem::is_fifo(path, ignored)) return;
  throw FileError(path.string() + ": several ranks cannot read one pipe; write it to a file first");
}

}  // namespace stitch::fit::detail
