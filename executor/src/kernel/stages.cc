#include "executor/src/kernel/stages.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace stitch::detail {
namespace {

// In instructions. LLVM takes about a second for the longest.
constexpr std::size_t kMaxUncut = 1600;
constexpr std::size_t kShortestStage = 200;
constexpr std::size_t kLongestStage = 12'800;
// Stages of twice the length must save this share of the cost to repay their spills and compiling.
constexpr double kMinSaving = 0.03;
// A value this many cheap ops from its loads takes less time to compute again than to fetch.
constexpr int kMaxRepeatedOps = 2;
// A value that is used this soon after it is made would otherwise stay in a register.
constexpr std::size_t kNearby = 16;

std::span<const std::uint32_t> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands).first(instruction.operand_count);
}

class Cutter {
 public:
  Cutter(const Kernel& kernel, std::size_t argument_count, std::size_t length)
      : code_(kernel.instructions),
        argument_count_(argument_count),
        length_(length),
        facts_(code_.size()) {}

  Stages run() {
    find_repeated();
    const std::vector<int> severed = place_the_rest();
    for (std::size_t first = 0, end = 0; first < placed_.size(); first = end) {
      end = next_cut(first, severed);
      add_stage(first, end);
    }
    return std::move(result_);
  }

 private:
  struct Facts {
    /// Whether each stage that needs the value computes it, from this many ops.
    bool is_repeated = false;
    int ops = 0;
    bool is_written = false;
    // Among the instructions that are not repeated.
    std::uint32_t place = 0;
    std::uint32_t last_use = 0;
    std::uint32_t panel_row = 0;
    // The last stage that had the value, and its instruction there.
    std::size_t stage = 0;
    std::uint32_t instruction = 0;
  };

  // What is stored or reduced is computed once, lest multiply-adds give it two roundings.
  void find_repeated() {
    for (const Instruction& instruction : code_) {
      if (instruction.code >= Code::kStore) facts_[instruction.operands[0]].is_written = true;
    }
    for (std::size_t i = 0; i < code_.size(); ++i) {
      Facts& facts = facts_[i];
      facts.is_repeated = code_[i].operand_count == 0;
      if (code_[i].code != Code::kApply || is_costly(*code_[i].op) || facts.is_written) continue;
      facts.ops = 1;
      for (const std::uint32_t operand : operands_of(code_[i]))
        facts.ops += facts_[operand].is_repeated ? facts_[operand].ops : kMaxRepeatedOps;
      facts.is_repeated = facts.ops <= kMaxRepeatedOps;
    }
  }

  // Returns how many uses of nearby values a cut before each place would sever.
  std::vector<int> place_the_rest() {
    std::vector<int> severed(code_.size() + 1);
    for (std::uint32_t i = 0; i < code_.size(); ++i) {
      if (facts_[i].is_repeated) continue;
      const std::uint32_t place = facts_[i].place = placed_.size();
      placed_.push_back(i);
      for (const std::uint32_t operand : operands_of(code_[i])) {
        Facts& used = facts_[operand];
        if (used.is_repeated) continue;
        used.last_use = place;
        if (place - used.place > kNearby) continue;
        ++severed[used.place + 1];
        --severed[place + 1];
      }
    }
    std::partial_sum(severed.begin(), severed.end(), severed.begin());
    return severed;
  }

  // The choice depends on nearby code alone. So where a model repeats a term, the cuts fall at the
  // same point of it, and the stages come out equal.
  [[nodiscard]] std::size_t next_cut(std::size_t first, const std::vector<int>& severed) const {
    if (first + length_ >= placed_.size()) return placed_.size();
    std::size_t best = first + length_;
    for (std::size_t cut = best; cut > first + length_ / 2; --cut) {
      if (severed[cut] < severed[best]) best = cut;
    }
    return best;
  }

  void add_stage(std::size_t first, std::size_t end) {
    result_.stages.emplace_back().kernel.is_stage = true;
    for (std::size_t place = first; place < end; ++place) {
      Facts& facts = facts_[placed_[place]];
      copy(placed_[place]);
      if (facts.last_use < end) continue;
      if (free_rows_.empty()) free_rows_.push_back(result_.panel_rows++);
      facts.panel_row = free_rows_.back();
      free_rows_.pop_back();
      append({.code = Code::kStore,
              .dtype = code_[placed_[place]].dtype,
              .operand_count = 1,
              .operands = {facts.instruction},
              .argument = add_argument(argument_count_ + facts.panel_row)});
    }
    for (const std::uint32_t value : std::exchange(fetched_, {})) {
      if (facts_[value].last_use < end) free_rows_.push_back(facts_[value].panel_row);
    }
  }

  void copy(std::uint32_t index) {
    Instruction instruction = code_[index];
    for (int k = 0; k < instruction.operand_count; ++k)
      instruction.operands[k] = in_this_stage(instruction.operands[k]);
    if (instruction.code != Code::kApply && instruction.code != Code::kImmediate) {
      instruction.argument = add_argument(code_[index].argument);
      if (has_errors(instruction.code, instruction.dtype)) add_argument(code_[index].argument + 1);
    }
    note(index, append(instruction));
  }

  std::uint32_t in_this_stage(std::uint32_t value) {
    const Facts& facts = facts_[value];
    if (facts.stage == result_.stages.size()) return facts.instruction;
    if (facts.is_repeated) {
      copy(value);
    } else {
      note(value, append({.code = Code::kLoad,
                          .dtype = code_[value].dtype,
                          .argument = add_argument(argument_count_ + facts.panel_row)}));
      fetched_.push_back(value);
    }
    return facts.instruction;
  }

  void note(std::uint32_t value, std::uint32_t instruction) {
    facts_[value].stage = result_.stages.size();
    facts_[value].instruction = instruction;
  }

  std::uint32_t append(const Instruction& instruction) {
    std::vector<Instruction>& code = result_.stages.back().kernel.instructions;
    code.push_back(instruction);
    return code.size() - 1;
  }

  std::uint32_t add_argument(std::size_t argument) {
    std::vector<std::uint32_t>& arguments = result_.stages.back().arguments;
    arguments.push_back(argument);
    return arguments.size() - 1;
  }

  const std::vector<Instruction>& code_;
  std::size_t argument_count_;
  std::size_t length_;  // The most instructions of a stage, besides those that fetch and repeat.
  std::vector<Facts> facts_;
  std::vector<std::uint32_t> placed_;
  std::vector<std::uint32_t> fetched_;  // From the panel, by the current stage.
  std::vector<std::uint32_t> free_rows_;
  Stages result_;
};

double cost_of(const Stages& staged) {
  std::int64_t total = 0;
  for (const Stage& stage : staged.stages) total += stage.kernel.cost();
  return static_cast<double>(total);
}

}  // namespace

// Independent terms do as well in short stages. Where all values meet all others, as in a dense
// Hessian, each stage fetches most of them, and so there should be few.
Stages cut_into_stages(const Kernel& kernel, std::size_t argument_count) {
  if (kernel.instructions.size() <= kMaxUncut) return {};
  Stages best = Cutter(kernel, argument_count, kShortestStage).run();
  for (std::size_t length = 2 * kShortestStage; length <= kLongestStage; length *= 2) {
    Stages longer = Cutter(kernel, argument_count, length).run();
    if (cost_of(longer) > (1 - kMinSaving) * cost_of(best)) break;
    best = std::move(longer);
  }
  if (best.stages.size() == 1) return {};
  return best;
}

}  // namespace stitch::detail
