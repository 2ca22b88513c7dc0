#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/registry.h>

#include <map>

#include "ops/src/elementwise/entry.h"

namespace stitch {
namespace {

std::map<std::string_view, const ElementwiseFunction*>& listed_functions() {
  static std::map<std::string_view, const ElementwiseFunction*> functions;
  return functions;
}

}  // namespace

detail::Listed::Listed(const ElementwiseFunction& function) : ElementwiseFunction(function) {
  listed_functions().emplace(name, this);
}

void detail::Listed::require_count(std::span<const Operand> operands, std::size_t count) {
  if (operands.size() == count) return;
  throw GraphError(
      fmt::format("ElementwiseFunction::call: got {} operands; give `arity` of them, here {}",
                  operands.size(), count));
}

std::vector<const ElementwiseFunction*> elementwise_functions() {
  std::vector<const ElementwiseFunction*> functions;
  for (const auto& entry : listed_functions()) functions.push_back(entry.second);
  return functions;
}

const ElementwiseFunction* find_elementwise(std::string_view name) {
  const auto found = listed_functions().find(name);
  return found == listed_functions().end() ? nullptr : found->second;
}

}  // namespace stitch
