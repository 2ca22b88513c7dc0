#include "fit/src/likelihood/reducer.h"

#include <algorithm>
#include <numeric>

namespace stitch::fit {

void Reducer::refuse_pipe(const std::filesystem::path& path) const {
  std::error_code ignored;
  if (size() == 1 || !std::filesystem::is_fifo(path, ignored)) return;
  throw FileError(path.string() + ": several ranks cannot read one pipe; write it to a file first");
}

bool Reducer::any(bool holds) const {
  double count = holds ? 1 : 0;
  sum({&count, 1}, {.purpose = "a vote"});
  return count > 0;
}

std::vector<double> Reducer::joined(std::span<const double> values) const {
  std::vector<double> all;
  for (const std::vector<double>& one : gather(values))
    all.insert(all.end(), one.begin(), one.end());
  return all;
}

detail::Run Reducer::rows(std::size_t count) const {
  std::vector<double> counts(size());
  counts[rank()] = static_cast<double>(count);
  sum(counts, {.purpose = "counting rows"});
  const auto first = static_cast<std::size_t>(std::reduce(counts.begin(), counts.begin() + rank()));
  return {first, first + count,
          static_cast<std::size_t>(std::reduce(counts.begin(), counts.end()))};
}

void Reducer::keep_largest(std::span<double> key, std::initializer_list<std::string*> texts) const {
  if (size() == 1) return;
  const std::vector<std::vector<double>> keys = gather(key);
  const auto largest = std::ranges::max_element(keys);
  std::ranges::copy(*largest, key.begin());
  for (std::string* text : texts) {
    if (largest - keys.begin() != rank()) text->clear();
    const std::vector<double> letters = joined(std::vector<double>(text->begin(), text->end()));
    text->assign(letters.begin(), letters.end());
  }
}

void Reducer::set_up(std::size_t parameters, std::function<void()> work) const {
  // A larger matrix follows in a message of its own, and one number says if its pattern is new.
  const std::size_t matrix =
      parameters <= kMostParametersInOneCall ? parameters * (parameters + 1) / 2 : 1;
  sum({}, {.purpose = "setting up the loss",
           .fill = std::move(work),
           .reserve = 1 + parameters + matrix});
}

double Reducer::total_in_one_message(std::span<const double> values, std::span<double> numbers,
                                     const std::function<double()>& compute) const {
  std::vector<double> packed(1 + numbers.size());
  const auto fill = [&] {
    packed[0] = compute();
    std::ranges::copy(numbers, packed.begin() + 1);
  };
  sum(packed, {.purpose = "evaluating the loss", .agreed = std::as_bytes(values), .fill = fill});
  std::copy(packed.begin() + 1, packed.end(), numbers.begin());
  return packed[0];
}

std::shared_ptr<const numeric::Pattern> Reducer::united(const numeric::Pattern& own) const {
  // The parts take turns, so that no message holds the patterns of all.
  std::shared_ptr<const numeric::Pattern> all = numeric::Pattern::of(own.size(), {});
  for (int turn = 0; turn < parts(); ++turn) {
    std::vector<double> numbers;  // The length of each row, then all columns.
    if (turn == part()) {
      for (std::size_t row = 0; row < own.size(); ++row) {
        numbers.push_back(static_cast<double>(own.start(row + 1) - own.start(row)));
      }
      std::ranges::copy(own.columns(), std::back_inserter(numbers));
    }
    numbers = joined(numbers);
    std::vector<numeric::Entry> entries;
    std::size_t next = own.size();
    for (numeric::Index row = 0; row < own.size(); ++row) {
      for (const std::size_t end = next + static_cast<std::size_t>(numbers[row]); next < end;) {
        entries.push_back({row, static_cast<numeric::Index>(numbers[next++])});
      }
      for (std::size_t e = all->start(row); e < all->diagonal(row); ++e) {
        entries.push_back({row, all->columns()[e]});
      }
    }
    all = numeric::Pattern::of(own.size(), entries);
  }
  return all;
}

}  // namespace stitch::fit
