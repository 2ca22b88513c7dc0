#pragma once

#include <stitch/fit/error.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace stitch::fit::numeric {

using Index = std::uint32_t;

struct Entry {
  Index row = 0;
  Index column = 0;
};

/// A matrix, or its factor, has more entries than memory can be expected to hold.
class TooManyEntries : public ModelError {
 public:
  /// `subject` is such as "the Hessian".
  TooManyEntries(const char* subject, std::size_t rows, std::size_t most);

  /// The message, without the way out.
  [[nodiscard]] std::string cause() const;
};

struct Elimination;

/// Where the lower triangle of a symmetric matrix has entries: row by row, with rising columns, so
/// that each row ends with its diagonal. It never changes, and threads share it.
class Pattern {
 public:
  [[nodiscard]] static std::shared_ptr<const Pattern> full(std::size_t size);
  /// One that has the diagonal and `entries`, which may repeat and lie in either triangle. It is
  /// full if they would leave out too little to pay.
  [[nodiscard]] static std::shared_ptr<const Pattern> of(std::size_t size,
                                                         std::span<const Entry> entries);

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] std::size_t entry_count() const { return columns_.size(); }
  [[nodiscard]] bool is_full() const { return entry_count() == size() * (size() + 1) / 2; }
  /// The entries of a row are those from its start to that of the next.
  [[nodiscard]] std::size_t start(std::size_t row) const { return starts_[row]; }
  [[nodiscard]] std::size_t diagonal(std::size_t row) const { return starts_[row + 1] - 1; }
  [[nodiscard]] std::span<const Index> columns() const { return columns_; }
  /// The number of an entry that it has, in either triangle. It is quickest if that is `guess`.
  [[nodiscard]] std::size_t find(Entry entry, std::size_t guess) const;

  /// The analysis, which is made on first use. Throws TooManyEntries.
  [[nodiscard]] const Elimination& elimination() const;

 private:
  std::vector<std::size_t> starts_ = {0};
  std::vector<Index> columns_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Elimination> elimination_;
};

}  // namespace stitch::fit::numeric
