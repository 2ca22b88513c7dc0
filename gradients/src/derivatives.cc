#include <stitch/gradients/derivatives.h>
#include <stitch/ops/arithmetic.h>

#include "gradients/src/arguments.h"
#include "gradients/src/forward.h"
#include "gradients/src/ranks.h"
#include "gradients/src/sparse/hessian.h"
#include "gradients/src/sparse/jacobian.h"
#include "gradients/src/vectorize.h"
#include "graph/src/apply.h"
#include "ops/src/ranks/all_reduce.h"

namespace stitch {

using namespace detail;

namespace {

Extents extents_of_both(const Value& a, const Value& b) {
  Extents sizes = extents(a);
  const Extents more = extents(b);
  sizes.insert(sizes.end(), more.begin(), more.end());
  return sizes;
}

Value curvature(std::string_view call, const Operand& cost, std::span<const Value> parameters,
                HessianPart part) {
  const Value& value = require_cost(call, cost, parameters);
  require_flat_list(call, parameters);
  const Communicator ranks = ranks_between(call, {&value, 1}, parameters);
  require_shared(call, parameters, ranks);
  if (ranks.size() == 1) return published(hessian_part(value, parameters, part), value);
  const Value own = hessian_part(value / ranks.size(), parameters, part);
  return published(all_reduce(own, ranks), value);
}

}  // namespace

std::vector<Value> gradients(const Operand& cost, const ValueList& parameters) {
  const CallSite site(cost);
  const Value& value = require_cost("gradient", cost, parameters.values());
  const std::array seed = {literal(value, 1)};
  return published(pull_back_over_ranks("gradient", {&value, 1}, parameters.values(), seed),
                   parameters.values());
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
  return curvature("hessian", cost, parameters.values(), HessianPart::kMatrix);
}

Value hessian(const Operand& cost, std::initializer_list<Value> parameters) {
  return hessian(cost, ValueList(parameters));
}

Value hessian(const Operand& cost, const Value& parameter) {
  const CallSite site(cost);
  return reshape(hessian(cost, {parameter}), extents_of_both(parameter, parameter));
}

Value hessian_diagonal(const Operand& cost, const ValueList& parameters) {
  const CallSite site(cost);
  return curvature("hessian_diagonal", cost, parameters.values(), HessianPart::kDiagonal);
}

Value hessian_diagonal(const Operand& cost, std::initializer_list<Value> parameters) {
  return hessian_diagonal(cost, ValueList(parameters));
}

Value hessian_diagonal(const Operand& cost, const Value& parameter) {
  const CallSite site(cost);
  return reshape(hessian_diagonal(cost, {parameter}), extents(parameter));
}

std::vector<Value> hessian_vector_product(const Operand& cost, const ValueList& parameters,
                                          const ValueList& vectors) {
  const CallSite site(cost);
  const std::vector<Value>& inputs = parameters.values();
  const Value& value = require_cost("hessian_vector_product", cost, inputs);
  require_seeds("hessian_vector_product", vectors.values(), inputs);
  const std::vector<Value> slopes =
      or_zeros(pull_back_over_ranks("hessian_vector_product", {&value, 1}, inputs,
                                    std::array{literal(value, 1)}),
               inputs);
  return published(push_forward(slopes, inputs, vectors.values()), inputs);
}

Value jacobian(const Operand& output, const ValueList& parameters) {
  const CallSite site(output);
  const Value& value = require_value("jacobian", output);
  require_differentiable("jacobian", {&value, 1}, value);
  require_differentiable("jacobian", parameters.values(), value);
  require_flat_list("jacobian", parameters.values());
  const Communicator ranks = ranks_between("jacobian", {&value, 1}, parameters.values());
  require_shared("jacobian", parameters.values(), ranks);
  // Reverse mode would mix the rows of different ranks, if each has its own.
  return published(ranks.size() == 1
                       ? cheapest_jacobian(value, parameters.values())
                       : forward_jacobian(value, parameters.values(), value.shape().rank()),
                   value);
}

Value jacobian(const Operand& output, std::initializer_list<Value> parameters) {
  return jacobian(output, ValueList(parameters));
}

Value jacobian(const Operand& output, const Value& parameter) {
  const CallSite site(output);
  const Value flat = jacobian(output, {parameter});
  return reshape(flat, extents_of_both(ValueAccess::value(output), parameter));
}

std::vector<Value> jvp(const ValueList& outputs, const ValueList& inputs,
                       const ValueList& tangents) {
  const CallSite site(outputs);
  if (outputs.values().empty()) return {};
  require_differentiable("jvp", outputs.values(), outputs.values()[0]);
  require_differentiable("jvp", inputs.values(), outputs.values()[0]);
  require_seeds("jvp", tangents.values(), inputs.values());
  const CallersTangents callers;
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
  return published(
      pull_back_over_ranks("vjp", outputs.values(), inputs.values(), cotangents.values()),
      inputs.values());
}

}  // namespace stitch
