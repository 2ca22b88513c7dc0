#pragma once

#include "fit/src/likelihood/term.h"

namespace stitch::fit {

/// A term that is nothing but its description.
class DescribedTerm : public Term {
 public:
  explicit DescribedTerm(TermDescription description) : description_(std::move(description)) {}
  [[nodiscard]] const TermDescription& description() const override { return description_; }

 protected:
  TermDescription description_;
};

}  // namespace stitch::fit
