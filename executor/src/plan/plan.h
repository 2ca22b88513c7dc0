#pragma once

#include <map>
#include <variant>

#include "executor/src/kernel/stages.h"
#include "executor/src/plan/lowering.h"

// A plan is a list of steps over the nodes of a lowered graph. Only the nodes that steps read and
// write ever reach memory.

namespace stitch::detail {

/// How the elements of a view are found in the node that holds them.
struct View {
  static constexpr int kNoAxis = -1;

  /// The position along an axis of the base is start + step * (the position along `view_axis`).
  struct BaseAxis {
    int view_axis = kNoAxis;
    std::int64_t start = 0;
    std::int64_t step = 1;
  };

  const Node* base = nullptr;  ///< In memory, or an arange.
  std::vector<BaseAxis> axes;
};

/// Where the size of a loop's axis is known from. All sources of one axis must agree.
struct SizeSource {
  static constexpr int kValue = -1;
  static constexpr int kStatic = -2;

  int loop_axis;
  const Node* node;
  int axis;               ///< Of `node`; or kValue for a scalar's value, or kStatic.
  std::int64_t size = 0;  ///< If static.
};

struct LoopArgument {
  Code code;  ///< Of the instruction that uses it.
  /// For an output, the base is the node that is written.
  View view;
  bool is_errors = false;   ///< The companion of a sum.
  bool is_columns = false;  ///< A store to the panel of a GramPlan, rather than to the base.
};

/// One pass over a block of elements.
struct LoopPlan {
  Shape domain;
  Kernel kernel;
  std::vector<LoopArgument> arguments;
  std::vector<SizeSource> sizes;
  /// How machine code runs a large kernel.
  Stages staged;
};

/// Weighted Gram matrices over the same rows. For each block of rows, the loops in turn store the
/// operands in a panel, whose products are then added up.
struct GramPlan {
  /// It may have sums and stores of its own, which thus share the pass.
  struct Loop {
    LoopPlan plan;
    int row_axis;
  };
  struct Operand {
    std::size_t loop;
    std::uint32_t argument;
  };
  struct Gram {
    const Node* node;
    std::vector<Operand> operands;
  };

  std::vector<Loop> loops;
  std::vector<Gram> grams;
};

/// Element-wise ops on scalars, in order.
struct ScalarsPlan {
  std::vector<const Node*> nodes;
};

/// One element of an array, or with kSize its size.
struct ReadPlan {
  const Node* node;
  View view;
};

/// An array put together from scalars.
struct PackPlan {
  const Node* node;
  std::vector<const Node*> scalars;
};

/// An op with a kernel of its own.
struct CallPlan {
  const Node* node;
  std::vector<const Node*> results;  ///< The node itself, or the elements of its tuple.
};

using StepPlan = std::variant<ScalarsPlan, ReadPlan, PackPlan, CallPlan, LoopPlan, GramPlan>;

struct Plan {
  std::vector<StepPlan> steps;
  /// How many costly terms depend on bound data alone, whether or not they are stored. They are
  /// counted by their dimensions.
  std::map<std::vector<Dim>, std::size_t> data_terms;
};

/// Which of the terms of one shape are stored, so that later runs can skip them.
struct TermLimit {
  std::size_t count = ~std::size_t{0};
  /// Leaves out those that take less time to compute than to fetch from memory.
  bool is_large = false;
  bool operator==(const TermLimit&) const = default;
};
using TermLimits = std::map<std::vector<Dim>, TermLimit>;

Plan make_plan(const Lowered& lowered, const TermLimits& limits = {});

/// One line for people.
std::string describe(const StepPlan& step);
/// `lines`, each with that many spaces before it.
std::string indented(std::string_view lines, int spaces);

}  // namespace stitch::detail
