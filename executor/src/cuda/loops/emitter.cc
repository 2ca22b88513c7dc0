#include "executor/src/cuda/loops/emitter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "executor/src/cuda/loops/expressions.h"
#include "executor/src/cuda/loops/prelude.h"
#include "ops/src/primitives.h"

// Instruction 7 becomes the variable v7, or the total t7. Position i2 runs along axis 2 of the
// walk.

namespace stitch::detail::cuda {
namespace {

using Kind = Word::Kind;

class Emitter {
 public:
  Emitter(const LoopPlan& loop, const Pass& pass, const Walk& walk)
      : loop_(loop),
        code_(loop.kernel.instructions),
        pass_(pass),
        walk_(walk),
        uses_(loop.kernel.use_counts()) {}

  EmittedPass run() {
    pass_.reductions.empty() ? emit_map() : emit_reduction();
    const bool is_indirect = words_.size() > kMaxWords;
    const std::string members =
        is_indirect ? "const Index* words;" : fmt::format("Index words[{}];", words_.size());
    const std::string_view access =
        is_indirect ? "\n#define W(i) load(a.words + i)\n" : "\n#define W(i) a.words[i]\n";
    return {kernel_source(members, std::string(access) + text_, DType::kFloat64, parts_),
            std::move(words_)};
  }

 private:
  template <class... Parts>
  void line(fmt::format_string<Parts...> format, Parts&&... parts) {
    text_.append(indent_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Parts>(parts)...);
    text_ += '\n';
  }

  std::string word(Kind kind, std::uint32_t argument = 0, int axis = 0) {
    const Word wanted{kind, argument, axis};
    const auto [found, is_new] = word_numbers_.try_emplace(wanted, words_.size());
    if (is_new) words_.push_back(wanted);
    return fmt::format("W({})", found->second);
  }

  void emit_map() {
    line("const Index element = thread_number();");
    line("if (element >= {}) return;", word(Kind::kElements));
    emit_positions("element", 0, walk_.rank);
    emit_body();
  }

  void emit_reduction() {
    parts_.reductions = true;
    const std::array sizes = {word(Kind::kElements), word(Kind::kLanes), word(Kind::kSplits)};
    line("const Team team = find_team({});", fmt::join(sizes, ", "));
    emit_positions("team.element", 0, walk_.kept_rank);
    for (const std::uint32_t i : pass_.reductions) {
      line("{} t{} = {};", kind_of(code_[i]).type(), i, kind_of(code_[i]).empty());
    }
    line("const Index terms = team.has_element ? {} : 0, step = team.term_step();",
         word(Kind::kTerms));
    line("for (Index term = team.first_term(); term < terms; term += step) {{");
    indent_ += 2;
    emit_positions("term", walk_.kept_rank, walk_.rank);
    emit_body();
    indent_ -= 2;
    line("}}");
    emit_merging();
  }

  void emit_merging() {
    for (auto first = pass_.reductions.begin(); first != pass_.reductions.end();) {
      const TotalKind kind = kind_of(code_[*first]);
      const auto end = std::find_if(first, pass_.reductions.end(),
                                    [&](std::uint32_t i) { return kind_of(code_[i]) != kind; });
      line("__shared__ WarpTotals<{}> shared{}[{}];", kind.type(), *first, end - first);
      for (auto next = first; next != end; ++next) {
        line("finish_in_warp(t{}, team, shared{}[{}], (void*){});", *next, *first, next - first,
             word(Kind::kTarget, code_[*next].argument));
      }
      line("finish_in_block(team, shared{}, {});", *first, end - first);
      first = end;
    }
  }

  // Splits a row-major number into positions along some axes.
  void emit_positions(std::string_view number, int first, int end) {
    if (first == end) return;
    line("Index i{} = {};", first, number);
    for (int axis = end - 1; axis > first; --axis) {
      const std::string extent = word(Kind::kExtent, 0, axis);
      line("const Index i{} = i{} % {};", axis, first, extent);
      line("i{} /= {};", first, extent);
    }
  }

  std::string offset(std::uint32_t argument) {
    std::string sum;
    for (int axis = 0; axis < walk_.rank; ++axis) {
      const std::int64_t stride = walk_.places[argument].strides[axis];
      if (stride == 0) continue;
      sum += fmt::format(" + i{}", axis);
      if (stride != 1) sum += " * " + word(Kind::kStride, argument, axis);
    }
    return sum;
  }

  std::string pointer(const Instruction& instruction) {
    return fmt::format("({}*){}", type_name(instruction.dtype),
                       word(Kind::kAddress, instruction.argument));
  }

  void emit_body() {
    for (const std::uint32_t i : pass_.instructions) {
      const Instruction& instruction = code_[i];
      if (instruction.code == Code::kStore) {
        const std::string base = pointer(instruction);
        line("*({}{}) = v{};", base, offset(instruction.argument), instruction.operands[0]);
      } else if (is_reduction(instruction.code)) {
        emit_term(i);
      } else {
        line("const {0} v{1} = ({0})({2});", type_name(instruction.dtype), i, value(instruction));
      }
    }
  }

  // A float32 sum needs no compensation, since it is kept in float64.
  void emit_term(std::uint32_t total) {
    const Instruction& reduction = code_[total];
    const std::uint32_t term = reduction.operands[0];
    const bool is_double = reduction.dtype == DType::kFloat64;
    if (!has_errors(reduction.code, reduction.dtype) || (is_double && !pass_.adds_plainly)) {
      line("t{}.add(v{});", total, term);
    } else if (is_double && is_lone_product(term)) {
      line("t{0}.high = fma(v{1}, v{2}, t{0}.high);", total, code_[term].operands[0],
           code_[term].operands[1]);
    } else {
      line("t{}.high += v{};", total, term);
    }
  }

  // Uses are counted over the whole loop, so that all its passes fuse the same products.
  [[nodiscard]] bool is_lone_product(std::uint32_t i) const {
    return code_[i].op == &kMultiply && is_floating(code_[i].dtype) && uses_[i] == 1;
  }

  std::string value(const Instruction& instruction) {
    const std::uint32_t argument = instruction.argument;
    if (instruction.code == Code::kApply) return applied(instruction);
    if (instruction.code == Code::kImmediate) return constant(instruction.dtype, instruction.bits);
    if (instruction.code == Code::kIndex) {
      const std::string start = word(Kind::kAddress, argument);
      return start + offset(argument);
    }
    if (instruction.code == Code::kLookUp) return looked_up(instruction);
    if (loop_.arguments[argument].view.base->shape().is_scalar()) {
      return from_bits(instruction.dtype, word(Kind::kScalar, argument));
    }
    const std::string base = pointer(instruction);
    return fmt::format("load({}{})", base, offset(argument));
  }

  std::string looked_up(const Instruction& instruction) {
    const std::array parts = {pointer(instruction), word(Kind::kTableSize, instruction.argument),
                              word(Kind::kFaultClaim), word(Kind::kFaultReport),
                              word(Kind::kTableNode, instruction.argument)};
    return fmt::format("look_up({}, checked(v{}, {}, {{(unsigned*){}, (Index*){}}}, {}))", parts[0],
                       instruction.operands[0], parts[1], parts[2], parts[3], parts[4]);
  }

  std::string applied(const Instruction& instruction) {
    const auto operands = std::span(instruction.operands).first(instruction.operand_count);
    const bool is_difference = instruction.op == &kSubtract;
    for (int side = 0; (is_difference || instruction.op == &kAdd) && side < 2; ++side) {
      if (!is_lone_product(operands[side])) continue;
      const Instruction& product = code_[operands[side]];
      return fmt::format("fma({}v{}, v{}, {}v{})", is_difference && side == 1 ? "-" : "",
                         product.operands[0], product.operands[1],
                         is_difference && side == 0 ? "-" : "", operands[1 - side]);
    }
    parts_.special_functions |= needs_special_functions(*instruction.op);
    std::vector<std::string> names;
    names.reserve(operands.size());
    for (const std::uint32_t operand : operands) names.push_back(fmt::format("v{}", operand));
    return expression(instruction, code_[operands.back()].dtype, names);
  }

  const LoopPlan& loop_;
  const std::vector<Instruction>& code_;
  const Pass& pass_;
  const Walk& walk_;
  std::vector<int> uses_;
  std::string text_;
  std::size_t indent_ = 2;
  PreludeParts parts_;
  std::vector<Word> words_;
  std::map<Word, std::size_t> word_numbers_;
};

}  // namespace

EmittedPass emit(const LoopPlan& loop, const Pass& pass, const Walk& walk) {
  return Emitter(loop, pass, walk).run();
}

}  // namespace stitch::detail::cuda
