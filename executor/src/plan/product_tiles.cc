#include "executor/src/plan/product_tiles.h"

#include <algorithm>
#include <map>

#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kSide = ProductTile::kSide;
// With fewer sums, the kernel's own stay in the first-level cache and are as fast.
constexpr std::size_t kMinSums = 150;
// A factor must be in this many products, and a tile hold as many, to pay for the trip through
// memory.
constexpr std::size_t kMinProducts = 6;
constexpr std::uint32_t kNone = ~std::uint32_t{0};

struct Term {
  std::uint32_t value;
  bool is_negated;
  bool is_tiled = false;
};

std::span<const std::uint32_t> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands).first(instruction.operand_count);
}

Instruction applying(const Primitive& op, std::uint32_t a, std::uint32_t b) {
  return {.operand_count = static_cast<std::uint8_t>(op.elementwise.arity),
          .operands = {a, b},
          .op = &op};
}

class Extraction {
 public:
  explicit Extraction(LoopPlan& loop)
      : loop_(loop),
        code_(loop.kernel.instructions),
        uses_(code_.size()),
        panel_rows_(code_.size(), kNone) {}

  void run() {
    for (const Instruction& instruction : code_) {
      for (const std::uint32_t operand : operands_of(instruction)) ++uses_[operand];
    }
    for (std::uint32_t i = 0; i < code_.size(); ++i) {
      if (code_[i].code == Code::kReduceSum && code_[i].dtype == DType::kFloat64)
        sums_[i] = terms_of(code_[i]);
    }
    if (sums_.size() < kMinSums) return;
    make_tiles(order_factors());
    if (!loop_.tiles.empty()) rebuild_kernel();
  }

 private:
  [[nodiscard]] std::vector<Term> terms_of(const Instruction& sum) const {
    std::vector<Term> terms;
    std::vector<Term> open = {{sum.operands[0], false}};
    while (!open.empty()) {
      const Term term = open.back();
      open.pop_back();
      const Instruction& made = code_[term.value];
      const bool splits = uses_[term.value] == 1 && (made.op == &kAdd || made.op == &kSubtract);
      if (splits) {
        open.push_back({made.operands[1], term.is_negated != (made.op == &kSubtract)});
        open.push_back({made.operands[0], term.is_negated});
      } else if (made.op == &kNegate) {
        open.push_back({made.operands[0], !term.is_negated});
      } else {
        terms.push_back(term);
      }
    }
    return terms;
  }

  template <class Visit>
  void for_each_product(Visit visit) {
    for (auto& [sum, terms] : sums_) {
      for (Term& term : terms) {
        const Instruction& made = code_[term.value];
        if (made.op == &kMultiply) visit(sum, term, made.operands[0], made.operands[1]);
      }
    }
  }

  // Breadth first from the busiest factor. In a product of two families, that lists one family and
  // then the other, which fills the tiles.
  std::vector<std::uint32_t> order_factors() {
    std::vector<std::vector<std::uint32_t>> partners(code_.size());
    for_each_product([&](std::uint32_t, Term&, std::uint32_t a, std::uint32_t b) {
      partners[a].push_back(b);
      partners[b].push_back(a);
    });
    std::vector<std::uint32_t> busiest;
    for (std::uint32_t i = 0; i < code_.size(); ++i) {
      if (partners[i].size() >= kMinProducts) busiest.push_back(i);
    }
    std::ranges::stable_sort(busiest, std::greater(),
                             [&](std::uint32_t i) { return partners[i].size(); });

    std::vector<std::uint32_t> order;
    std::vector<bool> is_listed(code_.size());
    const auto list = [&](std::uint32_t factor) {
      if (is_listed[factor] || partners[factor].size() < kMinProducts) return;
      is_listed[factor] = true;
      order.push_back(factor);
    };
    std::size_t next = 0;
    for (const std::uint32_t start : busiest) {
      for (list(start); next < order.size(); ++next)
        std::ranges::for_each(partners[order[next]], list);
    }
    return order;
  }

  void make_tiles(const std::vector<std::uint32_t>& order) {
    struct Product {
      Term* term;
      ProductTile::Target target;
    };
    std::vector<std::uint32_t> places(code_.size(), kNone);
    for (std::uint32_t i = 0; i < order.size(); ++i) places[order[i]] = i;
    std::map<std::pair<std::size_t, std::size_t>, std::vector<Product>> tiles;
    for_each_product([&](std::uint32_t sum, Term& term, std::uint32_t a, std::uint32_t b) {
      const auto [row, column] = std::minmax(places[a], places[b]);
      if (column == kNone) return;
      const std::size_t cell = row % kSide * kSide + column % kSide;
      tiles[{row / kSide, column / kSide}].push_back(
          {&term, {cell, code_[sum].argument, term.is_negated}});
    });

    const auto panel_row = [&](std::size_t place) {
      std::uint32_t& row = panel_rows_[order[std::min(place, order.size() - 1)]];
      if (row == kNone) row = loop_.panel_rows++;
      return row;
    };
    for (const auto& [corner, products] : tiles) {
      if (products.size() < kMinProducts) continue;
      ProductTile& tile = loop_.tiles.emplace_back();
      for (std::size_t i = 0; i < kSide; ++i) {
        tile.factors[i] = panel_row(corner.first * kSide + i);
        tile.factors[kSide + i] = panel_row(corner.second * kSide + i);
      }
      for (const Product& product : products) {
        product.term->is_tiled = true;
        tile.targets.push_back(product.target);
      }
    }
  }

  [[nodiscard]] std::vector<bool> find_needed() const {
    std::vector<bool> is_needed(code_.size());
    for (std::uint32_t i = code_.size(); i-- > 0;) {
      if (const auto sum = sums_.find(i); sum != sums_.end()) {
        for (const Term& term : sum->second)
          is_needed[term.value] = is_needed[term.value] || !term.is_tiled;
      } else if (is_needed[i] || code_[i].code >= Code::kStore || panel_rows_[i] != kNone) {
        is_needed[i] = true;
        for (const std::uint32_t operand : operands_of(code_[i])) is_needed[operand] = true;
      }
    }
    return is_needed;
  }

  void rebuild_kernel() {
    const std::vector<bool> is_needed = find_needed();
    std::vector<Instruction> rebuilt;
    std::vector<std::uint32_t> moved(code_.size());
    const auto append = [&](const Instruction& instruction) {
      rebuilt.push_back(instruction);
      return static_cast<std::uint32_t>(rebuilt.size() - 1);
    };
    for (std::uint32_t i = 0; i < code_.size(); ++i) {
      Instruction instruction = code_[i];
      if (const auto sum = sums_.find(i); sum != sums_.end()) {
        std::uint32_t& rest = instruction.operands[0] = kNone;
        for (const Term& term : sum->second) {
          if (term.is_tiled) continue;
          const std::uint32_t value =
              term.is_negated ? append(applying(kNegate, moved[term.value], 0)) : moved[term.value];
          rest = rest == kNone ? value : append(applying(kAdd, rest, value));
        }
        if (rest != kNone) append(instruction);
        for (const std::uint32_t part : {0, 1})
          loop_.arguments[instruction.argument + part].is_in_kernel = rest != kNone;
      } else if (is_needed[i]) {
        for (int k = 0; k < instruction.operand_count; ++k)
          instruction.operands[k] = moved[instruction.operands[k]];
        moved[i] = append(instruction);
        if (panel_rows_[i] == kNone) continue;
        const auto argument = static_cast<std::uint32_t>(loop_.arguments.size() + panel_rows_[i]);
        append({.code = Code::kStore,
                .operand_count = 1,
                .operands = {moved[i]},
                .argument = argument});
      }
    }
    loop_.kernel.instructions = std::move(rebuilt);
  }

  LoopPlan& loop_;
  const std::vector<Instruction>& code_;
  std::vector<std::uint32_t> uses_;
  std::vector<std::uint32_t> panel_rows_;
  std::map<std::uint32_t, std::vector<Term>> sums_;
};

Kernel make_tile_kernel() {
  std::vector<Instruction> code;
  std::uint32_t argument = 0;
  while (argument < 2 * kSide) code.push_back({.code = Code::kLoad, .argument = argument++});
  for (std::uint32_t cell = 0; cell < kSide * kSide; ++cell, argument += 2) {
    code.push_back(applying(kMultiply, cell / kSide, kSide + cell % kSide));
    const auto product = static_cast<std::uint32_t>(code.size() - 1);
    code.push_back({.code = Code::kReduceSum,
                    .operand_count = 1,
                    .operands = {product},
                    .argument = argument});
  }
  return {code};
}

}  // namespace

void extract_product_tiles(LoopPlan& loop) {
  // Along one axis, every sum is a scalar.
  if (loop.domain.rank() == 1 && loop.arguments.size() > 2 * kMinSums) Extraction(loop).run();
}

const Kernel& tile_kernel() {
  static const Kernel kernel = make_tile_kernel();
  return kernel;
}

}  // namespace stitch::detail
