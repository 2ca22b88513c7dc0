#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "graph/src/node.h"

// A primitive is a table of rules: for shapes, for values, for derivatives and for batching.

namespace stitch::detail {

/// A node about to be made, as its shape rule sees it. A rule checks everything that its kernel
/// relies on, since stored graphs are rebuilt through it.
class Application {
 public:
  Application(const Primitive& op, std::span<const Node* const> inputs,
              const AttributesPtr& attributes)
      : op_(op), inputs_(inputs), attributes_(attributes) {}

  [[nodiscard]] const Primitive& op() const { return op_; }
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  /// These throw GraphError if there is no such operand or setting.
  [[nodiscard]] const Node& input(std::size_t index) const;
  [[nodiscard]] const Attributes& attributes() const;
  [[nodiscard]] std::int64_t integer(std::size_t index) const;
  /// The setting `index` as an axis of operand 0.
  [[nodiscard]] int axis(std::size_t index) const;
  /// The type of an operand that must be an array.
  [[nodiscard]] const Type& type(std::size_t index) const;
  [[nodiscard]] const Shape& shape(std::size_t index) const { return type(index).shape; }
  [[nodiscard]] DType dtype(std::size_t index) const { return type(index).dtype; }

  void require_inputs(std::size_t count) const;
  /// The message gets the op, its operands and the user's line.
  [[noreturn]] void fail_shape(std::string_view problem) const;
  [[noreturn]] void fail_type(std::string_view problem) const;
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  [[nodiscard]] std::string message(std::string_view problem) const;

  const Primitive& op_;
  std::span<const Node* const> inputs_;
  const AttributesPtr& attributes_;
};

/// What a session offers to kernels.
class Runtime {
 public:
  virtual ~Runtime() = default;
  /// The results own their memory, and are valid until the next call of this body.
  virtual std::span<const Array> call(const Subgraph& body, std::span<const Array> arguments) = 0;
  /// As `call`, but it may take the memory of the first `state_count` arguments. Only their types
  /// and shapes are then left.
  virtual std::span<const Array> advance(const Subgraph& body, std::span<Array> arguments,
                                         std::size_t /*state_count*/) {
    return call(body, arguments);
  }
  /// Throws Cancelled if the run should stop.
  virtual void check_cancelled() = 0;
  /// Runs task(0) to task(count - 1), in any order, on the session's threads.
  virtual void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) = 0;

  // In a session on a GPU, the arrays that go into bodies and come out of them may be in its
  // memory.

  /// An uninitialized array of that shape, with the type of `entry` and in the same memory.
  virtual Array make_stack(const Shape& shape, const Array& entry) {
    return Array::uninitialized(shape, entry.dtype());
  }
  virtual void store_entry(Array& stack, std::int64_t position, const Array& entry) {
    std::memcpy(static_cast<char*>(stack.mutable_data()) + position * entry.byte_count(),
                entry.data(), entry.byte_count());
  }
};

/// A node with the values of its operands, as its kernel sees it.
struct Evaluation {
  const Node& node;
  std::span<const Array* const> inputs;
  Runtime& runtime;
  /// Operand 0, if nothing else will read it.
  Array* given_away = nullptr;

  [[nodiscard]] const Array& input(std::size_t index) const { return *inputs[index]; }
  /// Operand 0 for the kernel to change, which then copies it only if it must. Afterwards only its
  /// type and shape are left.
  [[nodiscard]] Array take_first() const {
    if (given_away == nullptr) return input(0);
    return std::move(*given_away);
  }
  [[nodiscard]] std::int64_t integer(std::size_t index) const { return node.ints()[index]; }
  /// The message gets the node and the shapes of its operands.
  [[noreturn]] void fail_shape(std::string_view problem) const;
  [[noreturn]] void fail(std::string_view problem) const;
};

/// A node, as the rules that build other nodes from it see it.
struct Operation {
  Value output;

  [[nodiscard]] const Node& node() const { return node_of(output); }
  [[nodiscard]] Value input(std::size_t index) const { return input_of(output, index); }
  [[nodiscard]] std::int64_t integer(std::size_t index) const { return node().ints()[index]; }
};

/// A tangent or cotangent that knows its dead elements. Where the bool `is_live` is false, `value`
/// is zero and stays so whatever multiplies it. An empty `value` is zero, and an empty `is_live` is
/// true.
struct Masked {
  Value value;
  Value is_live;
};

/// One tangent per operand; an empty one is zero. At least one is not empty.
struct JvpContext : Operation {
  std::span<const Value> tangents;
  std::span<const Masked> masked_tangents;  ///< For `masked_jvp` alone.
};

/// For ops with a tuple result: one cotangent per element, empty for zero.
struct VjpContext : Operation {
  std::span<const Value> cotangents;
  std::span<const Masked> masked_cotangents;
  std::vector<bool> is_wanted;   ///< Per operand.
  std::vector<bool> wants_mask;  ///< Per operand: whether something will multiply its cotangent.
};

/// The operands of a node under vmap. Batched ones have a new leading axis, as must the result.
struct BatchContext : Operation {
  std::span<const Value> operands;
  std::vector<bool> is_batched;
  Value batch_size;  ///< An int64 scalar.

  /// The operand with the leading axis, broadcast if it has none.
  [[nodiscard]] Value batched(std::size_t index) const;
};

/// The derivative of an element-wise op in one operand. It serves both modes, as it is diagonal.
struct Partial {
  Value factor;  ///< Empty for 1.
  bool is_negated = false;
  /// If not empty, the derivative is exactly zero except where this equals `when`.
  Value condition;
  bool when = true;
};

/// Computes `count` elements from as many of each operand.
using LaneKernel = void (*)(std::size_t count, const void* const* operands, void* result);

/// The element types that an element-wise op takes.
enum class Takes : std::uint8_t { kFloating, kNumbers, kInteger, kBool, kAll };

constexpr bool includes(Takes takes, DType dtype) {
  if (takes == Takes::kAll) return true;
  if (dtype == DType::kBool) return takes == Takes::kBool;
  return takes == Takes::kNumbers ||
         takes == (is_floating(dtype) ? Takes::kFloating : Takes::kInteger);
}

enum class Cost : std::uint8_t {
  kCheap,  ///< Less than storing the result and loading it again.
  kQuick,  ///< In machine code, about as much as fetching the result from main memory.
  kSlow,
  kVerySlow,  ///< As much as a dozen slow ones.
};

/// The ops that machine code has its own form of. It calls the kernel of any other.
// clang-format off
enum class Native : std::uint8_t {
  kNone,
  kAdd, kSubtract, kMultiply, kDivide, kReciprocal, kNegate, kAbs, kSign, kMaximum, kMinimum, kLess,
  kLessEqual, kEqual, kNotEqual, kAnd, kOr, kNot, kSelect, kCast, kSqrt, kFloor, kCeil,
  kExp, kExpm1, kLog, kLog1p, kPow, kSin, kCos, kTanh, kErf, kErfc, kErfcx, kLogNdtr,
  kLogNdtrDerivative, kShortfall, kFaddeevaReal, kFaddeevaImag,
};
// clang-format on

/// Where an op is not smooth, or changes fastest. Integrals cut their range there.
enum class Site : std::uint8_t {
  // The op is made of pieces.
  kTie,         ///< An edge where the two operands are equal.
  kBreak,       ///< An edge where an operand is zero.
  kWhole,       ///< Edges at whole numbers.
  kHalf,        ///< Edges half-way between them.
  kWholeRatio,  ///< Edges where operand 0 is a multiple of operand 1.
  kTable,       ///< Edges where operand 1 is an element of operand 0.
  // It is one analytic function.
  kNowhere,
  kZero,         ///< An edge where an operand is zero.
  kRoot,         ///< The same, but nothing is defined beyond it unless another edge says so.
  kUnit,         ///< Likewise at 1 and -1.
  kExponential,  ///< Peaks at the extrema of the operand.
  kPole,         ///< Peaks where the last operand comes close to zero.
  kPower,        ///< An edge where the base is zero, and peaks at the extrema of both operands.
  kLength,       ///< Close to a kink where an operand is zero.
  kTurn,         ///< A steep rise or a peak where an operand is zero.
};

struct ElementwiseRules {
  // The traits, which an entry may set. The defaults suit a smooth function of real numbers.
  Takes takes = Takes::kFloating;
  Cost cost = Cost::kSlow;
  Native native = Native::kNone;
  Site site = Site::kTurn;
  /// For a function of one operand that takes no value twice. Equations are solved through it.
  Value (*inverse)(const Operand& result) = nullptr;
  /// With `inverse`: where the function is zero, if anywhere.
  std::optional<double> root = 0;
  /// For one without `inverse`: whether it has no extrema of its own.
  bool is_monotone = false;
  /// Whether it overflows for operands of moderate size.
  bool grows_exponentially = false;
  /// The function that this one inverts. Their composition and its derivatives are then exact.
  const Primitive* undoes = nullptr;
  /// How many operands at the end have no derivative.
  int fixed_operands = 0;
  /// An expression in the parameters. It is the entry's formula, unless that calls a CPU library.
  std::string_view cuda;
  /// For a formula that calls a CPU library, and has no such expression.
  bool is_cpu_only = false;

  // The rest follows from the entry.
  std::string_view parameters;  ///< Such as "y, x".
  int arity = 0;
  /// By the type of the last operand and of the result; null if the op does not take that type.
  LaneKernel (*kernel)(DType operand, DType result) = nullptr;
  /// Null if the op is piecewise constant.
  Partial (*partial)(const Operation& op, int operand) = nullptr;
};

/// For ops with several results. Rules give one value per element, or for `vjp` per operand.
struct TupleRules {
  std::vector<Array> (*evaluate)(const Evaluation& op) = nullptr;
  std::vector<Value> (*jvp)(const JvpContext& op) = nullptr;
  /// In place of `jvp`, for an op whose bodies have constant elements, or read some.
  std::vector<Masked> (*masked_jvp)(const JvpContext& op) = nullptr;
  /// Without this or the next, reverse mode transposes the nodes that `jvp` builds.
  std::vector<Value> (*vjp)(const VjpContext& op) = nullptr;
  /// For an op that has dead elements of its own, or must keep others out of its sums. An op with
  /// a single result may have it too.
  std::vector<Masked> (*masked_vjp)(const VjpContext& op) = nullptr;
  /// A result that is the same over the batch may lack the leading axis.
  std::vector<Value> (*batch)(const BatchContext& op) = nullptr;
  /// An operand in which the results are linear while the others stay fixed, or -1.
  int linear_operand = -1;
  /// Whether `evaluate` only hands its operands to bodies, so that they may stay on a GPU.
  bool only_calls_bodies = false;
  /// Whether it runs its bodies many times, so that tangents should go through it in one batch.
  bool repeats_bodies = false;
  /// For such an op: whether it reads the elements of that operand after all.
  bool (*reads_elements)(const Node& node, std::size_t operand) = nullptr;
};

enum class Role : std::uint8_t {
  kLeaf,
  kIdentity,     ///< Has the value of operand 0.
  kElementwise,  ///< With broadcasting.
  kMovement,     ///< Linear, and only copies, drops or adds up elements of its operands.
  kGeneral,
};

struct Rules {
  static constexpr std::size_t kAllOperands = ~std::size_t{0};
  /// Stands for the result among the operands.
  static constexpr std::size_t kResult = ~std::size_t{0};

  /// Stored graphs hold it, so it never changes.
  std::string_view name;
  Role role = Role::kGeneral;
  Type (*infer)(const Application& op) = nullptr;
  Array (*evaluate)(const Evaluation& op) = nullptr;
  /// May return an empty Value for zero.
  Value (*jvp)(const JvpContext& op) = nullptr;
  /// For ops that are linear in each differentiable operand: that operand's cotangent. Reverse mode
  /// of any other op transposes the nodes that its `jvp` builds.
  Value (*transpose)(const Operation& op, const Value& cotangent, std::size_t operand) = nullptr;
  /// For a sum of products, such as a matrix product: which elements of `to` share a term with the
  /// live ones of `from`. Each is an operand or kResult. `is_live` has the rank of `from`. The
  /// answer broadcasts with `to`, and may hold too many elements but never too few.
  Value (*coupled)(const Operation& op, std::size_t from, const Value& is_live,
                   std::size_t to) = nullptr;
  Value (*batch)(const BatchContext& op) = nullptr;
  /// For an op on small matrices: its results in element-wise ops and slices, which machine code
  /// keeps in registers. Nothing if they are too large for that.
  std::vector<Value> (*unrolled)(const Operation& op) = nullptr;
  /// Derivatives flow through this many leading operands.
  std::size_t differentiable_operands = kAllOperands;
  /// Whether it works on the last two axes, and on each matrix of a batch apart from the others.
  bool maps_over_matrices = false;
  /// Whether its kernel changes a few elements of `Evaluation::take_first`.
  bool updates_in_place = false;
  /// Whether it works out a pattern or a colouring. That costs more than the ops that use it, and
  /// is no larger than their results, so a session keeps it whatever its budget.
  bool analyses_pattern = false;
  ElementwiseRules elementwise;
  TupleRules tuple;
};

/// Define each at namespace scope; it registers itself under its name.
class Primitive : public Rules {
 public:
  explicit Primitive(const Rules& rules);
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;

  /// Null if there is none.
  static const Primitive* find(std::string_view name);
  /// In the order of their names.
  static std::vector<const Primitive*> all();
};

/// Whether it is element-wise, and costs more than storing its result and loading it again.
inline bool is_costly(const Primitive& op) {
  return op.role == Role::kElementwise && op.elementwise.cost != Cost::kCheap;
}

/// False if the node, or one in its bodies, may give another result for the same operands.
bool is_pure(const Node& node);

}  // namespace stitch::detail
