#include "fit/src/likelihood/reducer.h"

#include <algorithm>
#include <numeric>

namespace stitch::fit {
namespace {

// Every message is padded to the room that is reserved. This many parameters make it 1 MB.
constexpr std::size_t kMostParametersInOneCall = 500;

// Of a value, a gradient and the lower triangle of a matrix.
std::size_t packed_size(std::size_t parameters, bool has_matrix) {
  return 1 + parameters + (has_matrix ? parameters * (parameters + 1) / 2 : 0);
}

}  // namespace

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
  sum({}, {.purpose = "setting up the loss",
           .fill = std::move(work),
           .reserve = packed_size(parameters, parameters <= kMostParametersInOneCall)});
}

double Reducer::total_in_one_message(std::span<const double> values, std::span<double> gradient,
                                     std::span<double> matrix,
                                     const std::function<double()>& compute) const {
  const std::size_t n = gradient.size();
  const std::size_t matrix_rows = matrix.empty() ? 0 : n;
  std::vector<double> packed(packed_size(n, matrix_rows > 0));
  const auto fill = [&] {
    packed[0] = compute();
    auto next = std::ranges::copy(gradient, packed.begin() + 1).out;
    for (std::size_t i = 0; i < matrix_rows; ++i) next = std::copy_n(&matrix[i * n], i + 1, next);
  };
  sum(packed, {.purpose = "evaluating the loss", .agreed = std::as_bytes(values), .fill = fill});
  auto next = packed.begin() + 1;
  for (double& element : gradient) element = *next++;
  for (std::size_t i = 0; i < matrix_rows; ++i) {
    for (std::size_t j = 0; j <= i; ++j) matrix[i * n + j] = matrix[j * n + i] = *next++;
  }
  return packed[0];
}

}  // namespace stitch::fit
