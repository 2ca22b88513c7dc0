#pragma once

#include <span>

#include "support/transformed.h"

namespace stitch::fit {

using support::transformed;

/// Combines at least one term in a balanced tree, so that a long list does not become a deep one.
template <class T, class Operation>
T reduced(std::span<const T> terms, Operation operation) {
  if (terms.size() == 1) return terms[0];
  const std::size_t half = terms.size() / 2;
  return operation(reduced(terms.first(half), operation), reduced(terms.subspan(half), operation));
}

}  // namespace stitch::fit
