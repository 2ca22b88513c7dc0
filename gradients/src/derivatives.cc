#include <stitch/gradients/derivatives.h>

#include "gradients/src/arguments.h"
#include "gradients/src/forward.h"
#include "gradients/src/hessian.h"
#include "gradients/src/reverse.h"
#include "gradients/src/vectorize.h"
#include "graph/src/apply.h"

namespace stitch {

using namespace detail;

std::vector<Value> gradients(const Operand& cost, const ValueList& parameters) {
  const CallSite site(cost);
  const Value& value = require_cost("gradient", cost, parameters.values());
  const std::array seed = {literal(value, 1)};
  return published(pull_back({&value, 1}, parameters.values(), seed), parameters.values());
}

Value gradient(const Operand& cost, const Value& parameter) {
  return gradients(cost, {parameter})[0];
}

Value gradient(const Operand& cost, const ValueList& parameters) {
  const CallSite site(cost);
  require_flat_list("gradient", parameters.values());
  return flatten_all(gradients(cost, parameters));
}

Value gradient(const Operand& cost, std::initializer_list<Value> parameters) {
  return gradient(cost, ValueList(parameters));
}

Value hessian(const Operand& cost, const ValueList& parameters) {
  const CallSite site(cost);
  const Value& value = require_cost("hessian", cost, parameters.values());
  require_flat_list("hessian", parameters.values());
  return published(hessian_matrix(value, parameters.values()), value);
}

Value hessian(const Operand& cost, std::initializer_list<Value> parameters) {
  return hessian(cost, ValueList(parameters));
}

Value hessian(const Operand& cost, const Value& parameter) {
  const CallSite site(cost);
  const Extents axes = extents(parameter);
  Extents twice = axes;
  twice.insert(twice.end(), axes.begin(), axes.end());
  return reshape(hessian(cost, {parameter}), twice);
}

std::vector<Value> jvp(const ValueList& outputs, const ValueList& inputs,
                       const ValueList& tangents) {
  const CallSite site(outputs);
  if (outputs.values().empty()) return {};
  require_differentiable("jvp", outputs.values(), outputs.values()[0]);
  require_differentiable("jvp", inputs.values(), outputs.values()[0]);
  require_seeds("jvp", tangents.values(), inputs.values());
  return published(push_forward(outputs.values(), inputs.values(), tangents.values()),
                   outputs.values());
}

std::vector<Value> vjp(const ValueList& outputs, const ValueList& inputs,
                       const ValueList& cotangents) {
  const CallSite site(outputs);
  if (inputs.values().empty()) return {};
  require_differentiable("vjp", outputs.values(), inputs.values()[0]);
  require_differentiable("vjp", inputs.values(), inputs.values()[0]);
  require_seeds("vjp", cotangents.values(), outputs.values());
  return published(pull_back(outputs.values(), inputs.values(), cotangents.values()),
                   inputs.values());
}

}  // namespace stitch
