#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "fit/src/likelihood/workspace.h"

namespace stitch::fit {

/// What a Loss handle holds: its terms, their graph, and the sessions that no evaluator is using.
class detail::LossState {
 public:
  explicit LossState(std::vector<std::shared_ptr<Term>> terms) : terms_(std::move(terms)) {}

  [[nodiscard]] const std::vector<std::shared_ptr<Term>>& terms() const { return terms_; }

  /// A workspace for the loss as it is now. Any thread may call these.
  std::unique_ptr<Workspace> borrow(const SessionOptions& options);
  void give_back(std::unique_ptr<Workspace> workspace);

 private:
  void bring_up_to_date();

  std::vector<std::shared_ptr<Term>> terms_;
  std::mutex mutex_;
  std::shared_ptr<StitchedLoss> stitched_;
  std::shared_ptr<const LossData> observed_;
  std::uint64_t data_version_ = 0;  // The sum of the terms'.
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace stitch::fit
