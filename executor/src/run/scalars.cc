#include "executor/src/run/step.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"

// A compact interpreter for scalar code. It starts at once, however many nodes there are.

namespace stitch::detail {
namespace {

constexpr double kNanosecondsPerOp = 3;

// The float64 ops that make up most derivatives are done in place; the rest call their kernels.
enum class Opcode : std::uint8_t { kAdd, kSubtract, kMultiply, kNegate, kSelect, kCall };

Opcode opcode_of(const Node& node) {
  if (node.is(kSelect)) return Opcode::kSelect;
  if (node.dtype() != DType::kFloat64) return Opcode::kCall;
  if (node.is(kAdd)) return Opcode::kAdd;
  if (node.is(kSubtract)) return Opcode::kSubtract;
  if (node.is(kMultiply)) return Opcode::kMultiply;
  return node.is(kNegate) ? Opcode::kNegate : Opcode::kCall;
}

class ScalarsStep final : public Step {
 public:
  ScalarsStep(const ScalarsPlan& plan, Frame& frame) : Step(frame) {
    is_skippable = false;
    code_.reserve(plan.nodes.size());
    work = kNanosecondsPerOp * static_cast<double>(plan.nodes.size());
    for (const Node* node : plan.nodes) {
      ScalarOp op{.opcode = opcode_of(*node), .result = output(*node).cell};
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        op.operands[i] = frame.locate(node->input(i)).cell;
        // Its own results have the newest cells.
        if (op.operands[i] < written_cells[0]) read_cells.push_back(op.operands[i]);
      }
      if (op.opcode == Opcode::kCall) functions_.push_back(lane_kernel(*node));
      code_.push_back(op);
    }
  }

  void run() override {
    Cell* cells = frame_.cells();
    const LaneKernel* function = functions_.data();
    for (const ScalarOp& op : code_) {
      const Cell& a = cells[op.operands[0]];
      const Cell& b = cells[op.operands[1]];
      Cell& result = cells[op.result];
      switch (op.opcode) {
        case Opcode::kAdd:
          result.set(a.get<double>() + b.get<double>());
          break;
        case Opcode::kSubtract:
          result.set(a.get<double>() - b.get<double>());
          break;
        case Opcode::kMultiply:
          result.set(a.get<double>() * b.get<double>());
          break;
        case Opcode::kNegate:
          result.set(-a.get<double>());
          break;
        case Opcode::kSelect:
          result = a.get<bool>() ? b : cells[op.operands[2]];
          break;
        case Opcode::kCall: {
          const std::array<const void*, 3> operands = {&a, &b, &cells[op.operands[2]]};
          (*function++)(1, operands.data(), &result);
        }
      }
    }
  }

 private:
  struct ScalarOp {
    Opcode opcode;
    std::uint32_t result;
    std::array<std::uint32_t, 3> operands{};
  };

  std::vector<ScalarOp> code_;
  std::vector<LaneKernel> functions_;
};

}  // namespace

std::unique_ptr<Step> make_step(const ScalarsPlan& plan, Frame& frame, RunContext& /*context*/) {
  return std::make_unique<ScalarsStep>(plan, frame);
}

}  // namespace stitch::detail
