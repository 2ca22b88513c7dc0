#include "control/src/user_rules/user_op.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/body_types.h"
#include "control/src/trace.h"
#include "control/src/user_rules/derivative_rule.h"
#include "gradients/src/masks.h"
#include "gradients/src/vectorize.h"
#include "graph/src/apply.h"
#include "graph/src/reject.h"

namespace stitch {
namespace detail {
namespace {

Type infer_user_op(const Application& op) {
  if (dynamic_cast<const UserOpCode*>(op.attributes().extension.get()) == nullptr) {
    op.fail("its code is missing");
  }
  const UserOpDefinition& definition = definition_of(op.attributes());
  const std::vector<Type> operands = operand_types(op, 0);
  if (!definition.result_types) return {.is_tuple = true, .elements = {op.type(0)}};

  const auto inputs =
      transformed(operands, [](const Type& type) { return ValueType{type.shape, type.dtype}; });
  // A dynamic size that no operand has is the op's own.
  const auto own_size = [&](Dim dim) { return find_symbol(operands, dim) ? dim : new_symbol(); };
  Type tuple{.is_tuple = true};
  for (const ValueType& result : definition.result_types(inputs)) {
    tuple.elements.push_back({result.dtype, replace_symbols(result.shape, own_size)});
  }
  return tuple;
}

/// The declared shape, with the sizes that it shares with operands as they are in this run.
Shape expected_shape(const Evaluation& op, const Shape& declared) {
  if (declared.is_static()) return declared;
  const std::vector<Type> operands = types_of(inputs_of(op.node));
  return replace_symbols(declared, [&](Dim symbol) {
    const std::optional<SizeOrigin> source = find_symbol(operands, symbol);
    return source ? op.input(source->parameter).shape()[source->axis] : symbol;
  });
}

void check_results(const Evaluation& op, std::span<const Array> results) {
  const std::vector<Type>& declared = op.node.type->elements;
  const auto message = [&](const std::string& got, const std::string& expected) {
    return fmt::format("the op '{}' gave {} in place of {}; correct it or its result_types; see {}",
                       op.node.attributes->text, got, expected, describe(op.node));
  };
  if (results.size() != declared.size()) {
    throw ShapeError(
        message(fmt::format("{} results", results.size()), std::to_string(declared.size())));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Type got{results[i].dtype(), results[i].shape()};
    const Type expected{declared[i].dtype, expected_shape(op, declared[i].shape)};
    if (fits(got, expected)) continue;
    if (got.dtype != expected.dtype) throw TypeError(message(describe(got), describe(expected)));
    throw ShapeError(message(describe(got), describe(expected)));
  }
}

std::vector<Array> evaluate_user_op(const Evaluation& op) {
  const std::vector<Array> inputs =
      transformed(op.inputs, [](const Array* input) { return *input; });
  std::vector<Array> results = definition_of(*op.node.attributes).compute(inputs);
  check_results(op, results);
  for (Array& result : results) result = result.owned();
  return results;
}

class UsersRules {
 public:
  explicit UsersRules(const Operation& op)
      : node_(op.node()),
        definition_(definition_of(*op.node().attributes)),
        inputs_(inputs_of(op.node())),
        results_(elements(op.output)) {
    if (definition_.jvp || definition_.vjp) return;
    reject<GraphError>(
        "the op '{}' has no derivative rule; give it a jvp or a vjp, or wrap its inputs in "
        "stop_gradient(); see {}",
        definition_.name, describe(op.node()));
  }

  [[nodiscard]] std::vector<Masked> forward(const JvpContext& op) const {
    if (definition_.jvp) return without_masks(forward_rule().tangents(joined(op.tangents)));
    Values likes = results_;
    for (Value& like : likes) {
      if (!is_floating(like.dtype())) like = {};
    }
    return reverse_rule().transposed(likes, op.masked_tangents);
  }

  [[nodiscard]] std::vector<Masked> backward(const VjpContext& op) const {
    if (definition_.vjp) return reverse_rule().cotangents(op.masked_cotangents);
    return forward_rule().transposed(wanted_only(op, inputs_), op.masked_cotangents);
  }

 private:
  [[nodiscard]] std::string name() const {
    return fmt::format("the op '{}' in {}", definition_.name, describe(node_));
  }

  [[nodiscard]] DerivativeRule forward_rule() const {
    return {name(), [this](const Values& seeds) {
              return apply(definition_.jvp, seeds, inputs_, results_);
            }};
  }

  [[nodiscard]] DerivativeRule reverse_rule() const {
    return {name(), [this](const Values& seeds) {
              return apply(definition_.vjp, seeds, results_, inputs_);
            }};
  }

  [[nodiscard]] Values apply(const UserOpDefinition::Rule& rule, std::span<const Value> seeds,
                             const Values& from, const Values& to) const {
    Values given(seeds.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (is_floating(from[i].dtype())) given[i] = or_zero(seeds[i], from[i]);
    }
    Values derivatives = call_user(definition_.name, rule, inputs_, results_, given);
    require_derivatives(definition_.name, derivatives, to);
    return derivatives;
  }

  const Node& node_;
  const UserOpDefinition& definition_;
  Values inputs_;
  Values results_;
};

}  // namespace

const Primitive kUserOp({
    .name = "user_op",
    .infer = infer_user_op,
    .tuple = {
        .evaluate = evaluate_user_op,
        .masked_jvp = [](const JvpContext& op) { return UsersRules(op).forward(op); },
        .masked_vjp = [](const VjpContext& op) { return UsersRules(op).backward(op); },
        .batch = batch_by_loop,
    },
});

}  // namespace detail

using namespace detail;

UserOp::UserOp(UserOpDefinition definition)
    : code_(std::make_shared<const UserOpCode>(std::move(definition))) {
  if (name().empty() || !code_->definition.compute) {
    throw GraphError("UserOp: give a name and a compute function");
  }
}

Values UserOp::operator()(const ValueList& inputs) const {
  const CallSite site(inputs);
  if (inputs.values().empty()) {
    reject<GraphError>("{}: give at least one input", name());
  }
  return elements(apply_op(kUserOp, inputs.values(), with({.text = name(), .extension = code_})));
}

const std::string& UserOp::name() const { return code_->definition.name; }

}  // namespace stitch
