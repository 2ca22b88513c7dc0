#pragma once

#include "nn/src/train/checkpoint.h"

namespace stitch::nn::detail {

/// Throws Error for a trainer's option that is out of range.
void require_in_range(const TrainOptions& options);

/// What a checkpoint records of a run. The examples are given by their fingerprints.
Settings settings_of(const TrainOptions& options, const std::string& train_examples,
                     const std::optional<std::string>& eval_examples);

struct SettingChange {
  std::string text;
  bool can_resume = false;
};

std::vector<SettingChange> changes_between(const Settings& before, const Settings& now);

}  // namespace stitch::nn::detail
