#include "executor/src/cuda/loops/passes.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace stitch::detail::cuda {
namespace {

using AxisSet = std::array<bool, Shape::kMaxRank>;

// A thread has 255 registers. A plain sum takes two, and a compensated one four.
constexpr std::int64_t kMaxPlainSums = 80;
constexpr std::int64_t kMaxCompensatedSums = 32;
// As on the CPU, compensating more sums than this in a thread would double its work.
constexpr std::size_t kMaxCheapSums = 2;
constexpr std::int64_t kMaxPlainTerms = 512;

AxisSet reduced_axes(const LoopPlan& loop, const Instruction& reduction) {
  AxisSet axes{};
  std::fill_n(axes.begin(), loop.domain.rank(), true);
  for (const View::BaseAxis& kept : loop.arguments[reduction.argument].view.axes) {
    axes[kept.view_axis] = false;
  }
  return axes;
}

std::vector<std::uint32_t> needed_for(const Kernel& kernel, std::span<const std::uint32_t> roots) {
  std::vector<bool> is_needed(kernel.instructions.size());
  for (const std::uint32_t root : roots) is_needed[root] = true;
  std::vector<std::uint32_t> needed;
  for (std::uint32_t i = is_needed.size(); i-- > 0;) {
    if (!is_needed[i]) continue;
    needed.push_back(i);
    const Instruction& instruction = kernel.instructions[i];
    for (int k = 0; k < instruction.operand_count; ++k) is_needed[instruction.operands[k]] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

void add_passes(const LoopPlan& loop, const AxisSet& axes,
                std::span<const std::uint32_t> reductions, std::vector<Pass>& passes) {
  const bool is_total = std::ranges::count(axes, true) == loop.domain.rank();
  const std::int64_t count = std::ssize(reductions);
  const std::int64_t parts = blocks_for(count, is_total ? kMaxPlainSums : kMaxCompensatedSums);
  for (std::int64_t part = 0; part < parts; ++part) {
    Pass& pass = passes.emplace_back(Pass{.is_reduced = axes, .is_total = is_total});
    pass.reductions.assign(reductions.begin() + count * part / parts,
                           reductions.begin() + count * (part + 1) / parts);
    pass.adds_plainly = is_total && pass.reductions.size() > kMaxCheapSums;
    std::ranges::stable_sort(pass.reductions, {},
                             [&](std::uint32_t i) { return kind_of(loop.kernel.instructions[i]); });
  }
}

int stride_form(std::int64_t stride) {
  return static_cast<int>(std::min<std::uint64_t>(stride, 2));
}

}  // namespace

std::vector<Pass> split_into_passes(const LoopPlan& loop) {
  std::map<AxisSet, std::vector<std::uint32_t>> reductions;
  std::vector<std::uint32_t> roots;
  for (std::uint32_t i = 0; i < loop.kernel.instructions.size(); ++i) {
    const Instruction& instruction = loop.kernel.instructions[i];
    if (instruction.code == Code::kStore) roots.push_back(i);
    if (is_reduction(instruction.code)) reductions[reduced_axes(loop, instruction)].push_back(i);
  }
  std::vector<Pass> passes;
  for (const auto& [axes, over_them] : reductions) add_passes(loop, axes, over_them, passes);
  if (passes.empty()) passes.emplace_back();
  // Every pass meets each element once, so the first can do the stores.
  for (Pass& pass : passes) {
    roots.insert(roots.end(), pass.reductions.begin(), pass.reductions.end());
    pass.instructions = needed_for(loop.kernel, roots);
    roots.clear();
  }
  return passes;
}

Walk::Walk(const LoopPlan& loop, const Pass& pass, const Strides& domain,
           std::span<const Shape> shapes) {
  places.resize(loop.arguments.size());
  std::vector<ArgumentPlace> in_domain(places.size());
  for (const std::uint32_t i : pass.instructions) {
    const Instruction& instruction = loop.kernel.instructions[i];
    const Code code = instruction.code;
    if (code != Code::kLoad && code != Code::kIndex && code != Code::kStore) continue;
    const std::uint32_t argument = instruction.argument;
    in_domain[argument] = place_of(loop.arguments[argument].view, shapes[argument]);
    places[argument].offset = in_domain[argument].offset;
  }

  int innermost = -1;
  for (const bool reduced : {false, true}) {
    kept_rank = rank;
    for (int axis = 0; axis < loop.domain.rank(); ++axis) {
      // A dynamic axis stays even with one element, so that one kernel serves all its sizes.
      if (pass.is_reduced[axis] != reduced || loop.domain[axis] == 1) continue;
      append(axis, domain[axis], in_domain, kept_rank);
      (reduced ? terms : elements) *= domain[axis];
      innermost = std::max(innermost, axis);
    }
  }
  if (pass.reductions.empty()) return;
  teams = choose_teams(elements, terms, innermost >= 0 && pass.is_reduced[innermost]);
  if (pass.adds_plainly) teams.limit_terms_per_thread(terms, kMaxPlainTerms);
}

bool Walk::has_form_of(const Walk& other) const {
  const auto are_alike = [](const ArgumentPlace& a, const ArgumentPlace& b) {
    return std::ranges::equal(a.strides, b.strides, {}, stride_form, stride_form);
  };
  return rank == other.rank && kept_rank == other.kept_rank &&
         std::ranges::equal(places, other.places, are_alike);
}

}  // namespace stitch::detail::cuda
