#include "ops/src/ranks/all_reduce.h"

#include <fmt/core.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <algorithm>
#include <atomic>

#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"
#include "graph/src/traversal.h"

// The rules take the ranks' programs as one, in which each rank has its own copy of every value.
// There the op is its own transpose. That a parameter's copies move together, and that the copies
// of a cost count once, is left to where a derivative begins and ends: gradients/src/ranks.h.

namespace stitch {
namespace detail {
namespace {

std::atomic<bool> is_in_use = false;

struct Collective final : Extension {
  explicit Collective(Communicator communicator) : ranks(std::move(communicator)) {}
  // Whether this rank's operands have changed says nothing about those of the others.
  [[nodiscard]] bool is_pure() const override { return false; }

  Communicator ranks;
};

const Communicator& ranks_of(const Node& node) {
  return static_cast<const Collective&>(*node.attributes->extension).ranks;
}

Type infer_all_reduce(const Application& op) {
  if (dynamic_cast<const Collective*>(op.attributes().extension.get()) == nullptr) {
    op.fail("its communicator is missing");
  }
  Type tuple{.is_tuple = true};
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    if (!is_floating(op.dtype(i))) op.fail_type("it sums floating-point values; cast them first");
    tuple.elements.push_back(op.type(i));
  }
  return tuple;
}

std::vector<Array> evaluate_all_reduce(const Evaluation& op) {
  std::vector<double> packed;
  std::vector<std::int64_t> shapes;
  for (const Array* input : op.inputs) {
    shapes.push_back(input->shape().rank());
    for (int axis = 0; axis < input->shape().rank(); ++axis) shapes.push_back(input->shape()[axis]);
    dispatch(input->dtype(), [&]<class T>(T) {
      packed.insert(packed.end(), input->values<T>().begin(), input->values<T>().end());
    });
  }
  ranks_of(op.node).sum(packed,
                        {.purpose = "an all_reduce", .agreed = std::as_bytes(std::span(shapes))});

  std::vector<Array> sums;
  auto next = packed.begin();
  for (const Array* input : op.inputs) {
    Array& total = sums.emplace_back(Array::uninitialized(input->shape(), input->dtype()));
    dispatch(input->dtype(), [&]<class T>(T) {
      for (T& element : total.mutable_values<T>()) element = static_cast<T>(*next++);
    });
  }
  return sums;
}

// A branch is dead only if it is dead on every rank, so the masks are summed too.
std::vector<Masked> all_reduce_vjp(const VjpContext& op) {
  const std::size_t count = op.masked_cotangents.size();
  std::vector<Value> parts(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!op.is_wanted[i]) continue;
    const auto& [value, is_live] = op.masked_cotangents[i];
    parts[i] = value;
    // A rank whose own arrays are empty has a mask where the others have none.
    if (value.empty()) continue;
    parts[count + i] =
        is_live.empty() ? literal(value, 1, DType::kFloat64) : cast(is_live, DType::kFloat64);
  }
  parts = all_reduce_present(parts, ranks_of(op.node()));
  std::vector<Masked> terms(count);
  for (std::size_t i = 0; i < count; ++i) {
    terms[i] = {parts[i], parts[count + i].empty() ? Value() : parts[count + i] > 0};
  }
  return terms;
}

}  // namespace

const Primitive kAllReduce({
    .name = "all_reduce",
    .infer = infer_all_reduce,
    .tuple = {
        .evaluate = evaluate_all_reduce,
        .jvp =
            [](const JvpContext& op) {
              return all_reduce_present(op.tangents, ranks_of(op.node()));
            },
        .masked_vjp = all_reduce_vjp,
        .batch =
            [](const BatchContext& op) {
              return all_reduce_present(op.operands, ranks_of(op.node()));
            },
    },
});

bool is_all_reduce_in_use() { return is_in_use; }

std::vector<Communicator> communicators_of(const Node& node) {
  if (node.is(kAllReduce)) return {ranks_of(node)};
  std::vector<Communicator> found;
  if (node.attributes == nullptr) return found;
  for (const auto& body : node.attributes->bodies) {
    for (const Node* inner : ancestors(nodes_of(body->results))) {
      std::ranges::move(communicators_of(*inner), std::back_inserter(found));
    }
  }
  return found;
}

std::vector<Value> all_reduce_present(std::span<const Value> values, const Communicator& ranks) {
  std::vector<Value> results(values.begin(), values.end());
  std::vector<Value> operands = results;
  std::erase_if(operands, [](const Value& value) { return value.empty(); });
  if (operands.empty()) return results;
  is_in_use = true;
  const Value sums =
      apply_op(kAllReduce, operands, with({.extension = std::make_shared<Collective>(ranks)}));
  std::size_t next = 0;
  for (Value& result : results) {
    if (!result.empty()) result = element(sums, next++);
  }
  return results;
}

}  // namespace detail

using namespace detail;

Value all_reduce(const Operand& x, const Communicator& ranks) {
  const CallSite site(x);
  return all_reduce({require_value("all_reduce", x)}, ranks)[0];
}

std::vector<Value> all_reduce(const ValueList& values, const Communicator& ranks) {
  const CallSite site(values);
  if (std::ranges::any_of(values.values(), &Value::empty)) {
    throw GraphError(fmt::format("all_reduce: a value is empty{}", CallSite::suffix()));
  }
  return all_reduce_present(values.values(), ranks);
}

}  // namespace stitch
