#pragma once

#include <string_view>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// A fitter that stands at the minimum of an earlier fit. It throws ModelError in the name of
/// `caller` if `best` is no converged fit of the loss, or a parameter is not as asked.
class Refit {
 public:
  Refit(std::string_view caller, const Loss& loss, const FitResult& best,
        const FitOptions& options);

  Fitter& fitter() { return fitter_; }

  /// The place of a parameter among all.
  [[nodiscard]] std::size_t index_of(const Parameter& parameter) const;
  /// The place of a parameter among the free ones.
  std::size_t position_of(const Parameter& parameter);

 private:
  [[noreturn]] void refuse(std::string_view reason) const;

  std::string_view caller_;
  Evaluator evaluator_;
  Fitter fitter_;
};

}  // namespace stitch::fit
