#pragma once

#include <stitch/ops/communicator.h>

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "fit/src/solve/matrix.h"

namespace stitch::fit {
namespace detail {

/// The rows from `first` up to `end`, among `total`. Parts follow the order of the ranks, so a
/// row's number does not depend on how many ranks there are.
struct Run {
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t total = 0;

  [[nodiscard]] std::size_t size() const { return end - first; }
};

}  // namespace detail

/// Combines what the ranks of an MPI job have computed from their parts of the events or toys. On
/// one process it is the identity, so its callers are written once for both cases.
///
/// All members but the first five are collective. An exception in the work that one of them runs
/// reaches all ranks, and ranks that are in different calls throw RankError, so none waits for
/// ever.
class Reducer : private Communicator {
 public:
  Reducer() = default;
  explicit Reducer(const Communicator& ranks) : Communicator(ranks) {}

  /// The number of parts, and the index of this one.
  [[nodiscard]] int parts() const { return size(); }
  [[nodiscard]] int part() const { return rank(); }
  /// The first part also does what must be done only once, such as adding a constraint.
  [[nodiscard]] bool is_first() const { return rank() == 0; }
  [[nodiscard]] const Communicator& communicator() const { return *this; }
  /// Throws FileError if several ranks are to read a pipe, since they would take each other's
  /// bytes.
  void refuse_pipe(const std::filesystem::path& path) const;

  using Communicator::sum;
  using Communicator::together;
  [[nodiscard]] bool any(bool holds) const;
  /// The values of all parts, end to end.
  [[nodiscard]] std::vector<double> joined(std::span<const double> values) const;
  /// Where this part's `count` rows lie among those of all.
  [[nodiscard]] detail::Run rows(std::size_t count) const;
  /// Replaces `key` and `texts` by those of the first part whose key is the largest, in
  /// lexicographic order.
  void keep_largest(std::span<double> key, std::initializer_list<std::string*> texts = {}) const;

  /// `compute` returns this part of a value, and fills `numbers`. Both become their totals, in one
  /// message. Throws RankError unless all parts have the same parameter `values`.
  template <class Compute>
  double total(std::span<const double> values, std::span<double> numbers, Compute compute) const {
    return size() == 1 ? compute() : total_in_one_message(values, numbers, compute);
  }
  /// The pattern that has the entries of all parts.
  [[nodiscard]] std::shared_ptr<const numeric::Pattern> united(const numeric::Pattern& own) const;
  /// Up to so many parameters, a value, a gradient and a full matrix take one call of the
  /// transport. Every message is padded to that size, which is then 1 MB.
  static constexpr std::size_t kMostParametersInOneCall = 500;
  /// Runs `work` as `together` does, and makes room for a `total` in that many parameters.
  void set_up(std::size_t parameters, std::function<void()> work) const;

 private:
  double total_in_one_message(std::span<const double> values, std::span<double> numbers,
                              const std::function<double()>& compute) const;
};

}  // namespace stitch::fit
