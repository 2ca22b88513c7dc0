#include "fit/src/likelihood/loss_state.h"

#include <algorithm>
#include <tuple>

#include "fit/src/likelihood/split_loss.h"

namespace stitch::fit {
namespace {

auto fields_of(const SessionOptions& o) {
  return std::tie(o.threads, o.engine, o.cache_bytes, o.pinned_bytes, o.profile, o.find_nan,
                  o.check_cached, o.device, o.device_index, o.cuda_stream);
}

}  // namespace

using detail::LossState;

void LossState::bring_up_to_date() {
  if (stitched_ == nullptr || !stitched_->is_current()) {
    idle_.clear();
    observed_ = nullptr;
    stitched_ = std::make_shared<StitchedLoss>(terms_);
  }
  std::uint64_t data_version = 0;
  for (const auto& term : terms_) data_version += term->data_version;
  if (observed_ != nullptr && data_version == data_version_) return;
  observed_ = std::make_shared<const LossData>(observed_data(terms_));
  data_version_ = data_version;
}

std::unique_ptr<Workspace> LossState::borrow(const SessionOptions& options) {
  std::unique_lock lock(mutex_);
  bring_up_to_date();
  const auto found = std::ranges::find_if(
      idle_, [&](const auto& idle) { return fields_of(idle->options) == fields_of(options); });
  std::unique_ptr<Workspace> workspace;
  if (found == idle_.end()) {
    workspace = std::make_unique<Workspace>(stitched_, options);
  } else {
    workspace = std::move(*found);
    idle_.erase(found);
  }
  std::shared_ptr<const LossData> observed = observed_;
  lock.unlock();
  workspace->reset(std::move(observed));
  return workspace;
}

void LossState::give_back(std::unique_ptr<Workspace> workspace) {
  const std::scoped_lock lock(mutex_);
  if (workspace->stitched == stitched_) idle_.push_back(std::move(workspace));
}

}  // namespace stitch::fit
