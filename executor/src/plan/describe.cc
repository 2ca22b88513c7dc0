#include <fmt/format.h>

#include <algorithm>

#include "executor/src/plan/plan.h"
#include "support/transformed.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kMaxNames = 4;

std::string listed(const std::vector<const Node*>& nodes) {
  std::string text;
  for (std::size_t i = 0; i < std::min(nodes.size(), kMaxNames); ++i) {
    text +=
        fmt::format("{}{} {}", i > 0 ? ", " : "", name_of(*nodes[i]), describe(*nodes[i]->type));
  }
  if (nodes.size() > kMaxNames) text += fmt::format(" and {} more", nodes.size() - kMaxNames);
  return nodes.empty() ? "nothing" : text;
}

std::string line(const ScalarsPlan& step) {
  return fmt::format("scalars: {} ops", step.nodes.size());
}

std::string line(const ReadPlan& step) {
  return fmt::format("read {} of {}", step.view.axes.empty() ? "the size" : "an element",
                     name_of(*step.view.base));
}

std::string line(const PackPlan& step) {
  return fmt::format("pack {} scalars into {}", step.scalars.size(), listed({step.node}));
}

std::string line(const CallPlan& step) {
  return fmt::format("call {}: reads {}; gives {}", step.node->op->name,
                     listed({step.node->inputs.begin(), step.node->inputs.end()}),
                     listed(step.results));
}

std::string line(const LoopPlan& step) {
  std::vector<const Node*> arrays;
  std::vector<const Node*> stored;
  std::size_t reductions = 0;
  for (const LoopArgument& argument : step.arguments) {
    const Node* node = argument.view.base;
    if (argument.is_columns) continue;
    if (argument.code == Code::kStore) {
      stored.push_back(node);
    } else if (is_reduction(argument.code)) {
      reductions += argument.is_errors ? 0 : 1;
    } else if (argument.code != Code::kIndex && !node->shape().is_scalar()) {
      arrays.push_back(node);
    }
  }
  const auto ops = std::ranges::count(step.kernel.instructions, Code::kApply, &Instruction::code);
  const std::size_t count = step.staged.stages.size();
  const std::string stages = count == 0 ? "" : fmt::format(" in {} stages", count);
  return fmt::format("loop over {}: {} ops, {} reductions{}; reads {}; stores {}",
                     to_string(step.domain), ops, reductions, stages, listed(arrays),
                     listed(stored));
}

std::string line(const GramPlan& step) {
  const std::vector<const Node*> grams = support::transformed(step.grams, &GramPlan::Gram::node);
  std::string text = fmt::format("Gram products {}, by blocks of rows", listed(grams));
  for (const GramPlan::Loop& loop : step.loops) text += " | " + line(loop.plan);
  return text;
}

}  // namespace

std::string describe(const StepPlan& step) {
  return std::visit([](const auto& plan) { return line(plan); }, step);
}

std::string indented(std::string_view lines, int spaces) {
  std::string text;
  for (const char letter : lines) {
    if (text.empty() || text.back() == '\n') text.append(spaces, ' ');
    text += letter;
  }
  return text;
}

}  // namespace stitch::detail
