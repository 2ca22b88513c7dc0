#pragma once

#include <stitch/fit/model_file.h>

#include "support/json/json.h"

namespace stitch::fit::hs3 {

/// Who wrote an HS3 file, as far as that decides what it means.
struct Origin {
  /// Whether it has RooFit's meaning, not the standard's.
  bool is_roofit = false;
  /// Whether that is the meaning of ROOT 6.28, which followed a draft of the standard.
  bool is_root_628 = false;
  /// Whether stitch wrote it.
  bool is_own = false;
  /// Whether its ROOT is later than any whose files are known.
  bool is_later_root = false;

  /// Whether it stands for a RooFit model, of which the export may have lost a part.
  [[nodiscard]] bool is_export() const { return is_roofit && !is_own; }
};

/// Fails for a version of the standard or of ROOT whose meaning is unknown, unless `dialect` says
/// how to read the file.
Origin read_origin(const support::Json& root, Dialect dialect);

}  // namespace stitch::fit::hs3
