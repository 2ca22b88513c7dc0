#pragma once

#include <stitch/nn/layer.h>
#include <stitch/nn/train.h>

#include "cli/src/train/setting.h"

// What the tables of a configuration for `stitch train` stand for.

namespace stitch::cli {

struct ConfiguredModel {
  /// It is named "model", and includes what is done to its input first.
  nn::Layer layer;
  DType input_type = DType::kFloat32;
  /// Whether its targets are by default its inputs.
  bool predicts_inputs = false;
  bool takes_any_length = false;
};

/// From the table "model". Throws SettingError.
ConfiguredModel configured_model(const Setting& table);

/// Reads the files that the table "data" names, after checking all its keys. Throws Error.
nn::TrainInputs configured_data(const Setting& table, const ConfiguredModel& model);

}  // namespace stitch::cli
