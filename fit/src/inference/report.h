#pragma once

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

struct Warning {
  enum Kind : std::uint8_t { kAtLowerLimit, kAtUpperLimit, kOnBoundary, kFlat, kOther };
  Kind kind = kOther;
  /// What it is about, such as a parameter's name. Warnings of one kind and subject, from several
  /// fits, differ only in their numbers.
  std::string subject;
  std::string text;
};

struct Report {
  /// Without its `warnings`.
  FitResult result;
  std::vector<Warning> warnings;
};

/// The fitter's last minimum, with its errors and all that is wrong with it.
Report make_report(Fitter& fitter, ErrorMethod errors);

}  // namespace stitch::fit
