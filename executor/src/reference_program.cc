#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <cmath>

#include "executor/src/body_runtime.h"
#include "executor/src/program.h"
#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"
#include "graph/src/node_map.h"
#include "graph/src/stop_check.h"

namespace stitch::detail {
namespace {

bool has_nan(const Array& array) {
  return dispatch(array.dtype(), [&]<class T>(T) {
    return std::ranges::any_of(array.values<T>(), [](double x) { return std::isnan(x); });
  });
}

class ReferenceProgram final : public Program {
 public:
  ReferenceProgram(const Lowered& lowered, RunContext& context)
      : lowered_(lowered), context_(context), runtime_(context) {
    for (const Node* node : lowered.nodes) {
      for (const Node* input : node->inputs) last_users_[*input] = node;
    }
    for (const Node* output : lowered.outputs) last_users_[*output] = nullptr;
  }

  void run(std::span<const Binding> inputs, std::span<Array> outputs) override {
    NodeMap<Result> results;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      results[*lowered_.inputs[i].node].arrays = {*inputs[i].value};
    }
    for (const Node* node : lowered_.nodes) {
      context_.check_cancelled();
      throw_if_asked_to_stop();
      if (!node->is(kPlaceholder)) results[*node].arrays = evaluate(*node, results, runtime_);
      if (context_.options.find_nan) trace_nan(*node, results);
      for (const Node* input : node->inputs) {
        if (last_users_[*input] == node) results[*input].arrays.clear();
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Result& result = results[*lowered_.outputs[i]];
      if (result.nan_origin != nullptr) throw_nan(*result.nan_origin);
      outputs[i] = result.arrays[0].owned();
    }
  }

  [[nodiscard]] std::string describe() const override {
    return fmt::format("reference evaluator: {} ops, one at a time\n", lowered_.nodes.size());
  }

 private:
  struct Result {
    std::vector<Array> arrays;
    const Node* nan_origin = nullptr;
  };

  static std::vector<Array> evaluate(const Node& node, const NodeMap<Result>& results,
                                     Runtime& runtime) {
    if (node.is(kElement)) return {results.get(node.input(0)).arrays[node.ints()[0]]};
    std::vector<const Array*> operands;
    for (const Node* input : node.inputs) operands.push_back(results.get(*input).arrays.data());
    const Evaluation evaluation{node, operands, runtime};
    if (node.type->is_tuple) return node.op->tuple.evaluate(evaluation);
    return {node.op->evaluate(evaluation)};
  }

  // A NaN that a select discards is harmless, so origins are only reported once they reach a
  // result.
  static void trace_nan(const Node& node, NodeMap<Result>& results) {
    Result& result = results[node];
    if (std::ranges::none_of(result.arrays, has_nan)) return;
    result.nan_origin = &node;
    for (const Node* input : node.inputs) {
      const Node* origin = results[*input].nan_origin;
      if (origin != nullptr && origin->id < result.nan_origin->id) result.nan_origin = origin;
    }
  }

  [[noreturn]] static void throw_nan(const Node& origin) {
    const std::string cause = origin.op->role == Role::kLeaf
                                  ? "was given to the run in"
                                  : fmt::format("was first made by {} in", origin.op->name);
    throw RunError(
        fmt::format("a result holds a NaN, which {} {}", cause, detail::describe(origin)));
  }

  const Lowered& lowered_;
  RunContext& context_;
  BodyRuntime runtime_;
  NodeMap<const Node*> last_users_;
};

}  // namespace

std::unique_ptr<Program> make_reference_program(const Lowered& lowered, RunContext& context) {
  return std::make_unique<ReferenceProgram>(lowered, context);
}

}  // namespace stitch::detail
