#include "bindings/c/src/ops.h"

#include <fmt/core.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/convolution.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/random.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/registry.h>
#include <stitch/ops/rows.h>
#include <stitch/ops/searching.h>
#include <stitch/ops/slicing.h>
#include <stitch/ops/special.h>

#include <utility>

#include "bindings/c/src/arrays.h"
#include "bindings/c/src/boundary.h"
#include "bindings/c/src/handles.h"

namespace stitch::c {
namespace {

/// Reads the arguments of a call as the types that ops take.
struct Reader {
  const OpCall& call;

  Operand operator[](std::size_t i) const { return operand_of(call.operands[i]); }
  [[nodiscard]] const Value& value(std::size_t i) const {
    return std::get<Value>(call.operands[i]);
  }
  [[nodiscard]] ValueList list(std::size_t first = 0) const {
    std::vector<Value> values;
    for (std::size_t i = first; i < call.operands.size(); ++i) values.push_back(value(i));
    return {values, kNowhere};
  }
  [[nodiscard]] bool has_integers() const { return !call.integers.empty(); }
  [[nodiscard]] std::int64_t integer(std::size_t i, std::int64_t absent = 0) const {
    return i < call.integers.size() ? call.integers[i].fixed : absent;
  }
  [[nodiscard]] int small(std::size_t i) const {
    if (std::in_range<int>(integer(i))) return static_cast<int>(integer(i));
    throw ArgumentError(fmt::format("{}: the integer {} is out of range", call.name, integer(i)));
  }
  [[nodiscard]] std::vector<int> axes() const {
    std::vector<int> all(call.integers.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = small(i);
    return all;
  }
  /// Operands after the first stand in for the dynamic sizes, in order, while there are any.
  [[nodiscard]] Extents shape() const {
    Extents sizes = call.integers;
    std::size_t next = 1;
    for (Extent& size : sizes) {
      if (size.fixed == kDynamic && next < call.operands.size()) size = value(next++);
    }
    if (next < call.operands.size()) {
      throw ArgumentError(fmt::format(
          "{}: each operand after the first needs a STITCH_DYNAMIC in the shape", call.name));
    }
    return sizes;
  }
  [[nodiscard]] std::string_view text() const { return call.text.value_or(""); }
  [[nodiscard]] KeepDims keep() const {
    if (text().empty()) return KeepDims::kNo;
    if (text() == "keepdims") return KeepDims::kYes;
    throw ArgumentError(fmt::format("{} takes no text after its name but keepdims", call.name));
  }
  [[nodiscard]] DType dtype() const {
    if (text().empty()) return DType::kFloat64;
    for (const DType each : {DType::kFloat64, DType::kFloat32, DType::kInt64, DType::kBool}) {
      if (text() == to_string(each)) return each;
    }
    throw ArgumentError(
        fmt::format("{} takes no text after its name but a dtype, such as float32", call.name));
  }
  /// The integers of a window op are its padding, and then two lists of equal length.
  [[nodiscard]] Padding padding() const {
    return chosen(small(0), "the padding", {Padding::kValid, Padding::kSame});
  }
  [[nodiscard]] std::vector<std::int64_t> window_list(std::size_t which) const {
    if (has_integers() && call.integers.size() % 2 == 0) {
      throw ArgumentError(fmt::format(
          "{}: after the padding, give two lists of integers of equal length", call.name));
    }
    std::vector<std::int64_t> list(call.integers.size() / 2);
    for (std::size_t i = 0; i < list.size(); ++i) list[i] = integer(1 + which * list.size() + i);
    return list;
  }
  [[nodiscard]] PoolOptions pool() const {
    return {.window = window_list(0), .strides = window_list(1), .padding = padding()};
  }
};

using Args = const Reader&;

constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();

struct Count {
  std::size_t least = 0;
  std::size_t most = least;
};

enum class Text : std::uint8_t { kNone, kOptional, kRequired };

struct NamedOp {
  std::string_view name;
  Count operands;
  Count integers;
  Value (*apply)(Args) = nullptr;
  Text text = Text::kNone;
};

void require(const OpCall& call, std::string_view what, std::size_t given, Count count) {
  if (count.least <= given && given <= count.most) return;
  std::string wanted = std::to_string(count.least);
  if (count.most != count.least) {
    wanted += count.most == kAny ? " or more" : fmt::format(" to {}", count.most);
  }
  throw ArgumentError(
      fmt::format("{}: the number of {} must be {}, not {}", call.name, what, wanted, given));
}

void check_arguments(const OpCall& call, const NamedOp& op) {
  require(call, "operands", call.operands.size(), op.operands);
  require(call, "integers", call.integers.size(), op.integers);
  if (op.text == Text::kRequired && !call.text) {
    throw ArgumentError(fmt::format("{} takes a text after its name", call.name));
  }
  if (op.text == Text::kNone && !call.text.value_or("").empty()) {
    throw ArgumentError(fmt::format("{} takes no text after its name", call.name));
  }
}

template <Value (*kOp)(const Operand&)>
constexpr NamedOp unary(std::string_view name) {
  return {name, {1}, {0}, [](Args a) { return kOp(a[0]); }};
}

template <Value (*kOp)(const Operand&, const Operand&)>
constexpr NamedOp binary(std::string_view name) {
  return {name, {2}, {0}, [](Args a) { return kOp(a[0], a[1]); }};
}

template <Value (*kOp)(const Operand&, int)>
constexpr NamedOp along_axis(std::string_view name) {
  return {name, {1}, {0, 1}, [](Args a) { return kOp(a[0], a.small(0)); }};
}

template <Value (*kOfAll)(const Operand&), Value (*kOfAxis)(const Operand&, int)>
constexpr NamedOp over_all_or_axis(std::string_view name) {
  const auto apply = [](Args a) {
    return a.has_integers() ? kOfAxis(a[0], a.small(0)) : kOfAll(a[0]);
  };
  return {name, {1}, {0, 1}, apply};
}

template <Value (*kOp)(const Operand&, const Axes&, KeepDims)>
constexpr NamedOp reduction(std::string_view name) {
  const auto apply = [](Args a) {
    return kOp(a[0], a.has_integers() || a.call.lists_axes ? Axes(a.axes()) : Axes(), a.keep());
  };
  return {name, {1}, {0, kAny}, apply, Text::kOptional};
}

Value counted_range(Args a) {
  require(a.call, "operands and integers", a.call.operands.size() + a.call.integers.size(), {1});
  return arange(*a.call.graph, a.has_integers() ? a.call.integers[0] : a.value(0), kNowhere);
}

// All but the functions of the registry.
// clang-format off
constexpr NamedOp kOps[] = {
    {"cast", {1}, {1}, [](Args a) { return cast(a[0], dtype_from(a.small(0))); }},
    {"polygamma", {1}, {1}, [](Args a) { return polygamma(a.small(0), a[0]); }},

    reduction<sum>("sum"), reduction<mean>("mean"), reduction<max>("max"), reduction<min>("min"),
    reduction<prod>("prod"), reduction<logsumexp>("logsumexp"), reduction<norm>("norm"),
    reduction<any>("any"), reduction<all>("all"),
    along_axis<cumsum>("cumsum"), along_axis<cumprod>("cumprod"),

    over_all_or_axis<size, size>("size"),
    unary<zeros_like>("zeros_like"), unary<ones_like>("ones_like"), unary<flatten>("flatten"),
    along_axis<expand_dims>("expand_dims"), along_axis<squeeze>("squeeze"),
    {"transpose", {1}, {0, kAny}, [](Args a) { return transpose(a[0], a.axes()); }},
    {"reshape", {1, kAny}, {0, kAny}, [](Args a) { return reshape(a[0], a.shape()); }},
    {"broadcast_to", {1, kAny}, {0, kAny}, [](Args a) { return broadcast_to(a[0], a.shape()); }},
    {"arange", {0, 1}, {0, 1}, counted_range},

    {"slice", {1}, {2, 4},
     [](Args a) { return slice(a[0], a.integer(0), a.integer(1), a.small(2), a.integer(3, 1)); }},
    {"at", {1}, {1, 2}, [](Args a) { return at(a[0], a.integer(0), a.small(1)); }},
    {"pad", {1, 2}, {2, 3},
     [](Args a) {
       const Operand fill = a.call.operands.size() > 1 ? a[1] : operand_of(false);
       return pad(a[0], a.integer(0), a.integer(1), a.small(2), fill);
     }},
    {"stack", {1, kAny}, {0, 1}, [](Args a) { return stack(a.list(), a.small(0)); }},
    {"concatenate", {1, kAny}, {0, 1}, [](Args a) { return concatenate(a.list(), a.small(0)); }},
    {"gather", {2}, {0, 1}, [](Args a) { return gather(a[0], a[1], a.small(0)); }},
    {"scatter_add", {3}, {0, 1}, [](Args a) { return scatter_add(a[0], a[1], a[2], a.small(0)); }},

    over_all_or_axis<argmax, argmax>("argmax"), over_all_or_axis<argmin, argmin>("argmin"),
    unary<first_occurrences>("first_occurrences"),
    {"compress", {2}, {0, 1}, [](Args a) { return compress(a[0], a[1], a.small(0)); }},
    {"interp", {3}, {0}, [](Args a) { return interp(a[0], a[1], a[2]); }},
    {"searchsorted", {2}, {0, 1},
     [](Args a) { return searchsorted(a[0], a[1], a.small(0) != 0 ? Side::kRight : Side::kLeft); }},

    binary<matmul>("matmul"), binary<solve>("solve"),
    unary<cholesky>("cholesky"), unary<logdet>("logdet"), unary<diagonal>("diagonal"),
    {"eye", {0}, {1},
     [](Args a) { return eye(*a.call.graph, a.call.integers[0], a.dtype(), kNowhere); },
     Text::kOptional},
    {"einsum", {1, kAny}, {0}, [](Args a) { return einsum(a.text(), a.list()); }, Text::kRequired},
    {"triangular_solve", {2}, {0, 1},
     [](Args a) {
       return triangular_solve(a[0], a[1], a.small(0) != 0 ? Triangle::kUpper : Triangle::kLower);
     }},

    {"conv", {2}, {0, kAny},
     [](Args a) {
       return conv(a[0], a[1], {.strides = a.window_list(0), .padding = a.padding(),
                                .dilations = a.window_list(1)});
     }},
    {"max_pool", {1}, {3, kAny}, [](Args a) { return max_pool(a[0], a.pool()); }},
    {"average_pool", {1}, {3, kAny}, [](Args a) { return average_pool(a[0], a.pool()); }},

    binary<random_key>("random_key"),
    {"random_uniform", {1, kAny}, {0, kAny},
     [](Args a) { return random_uniform(a[0], a.shape(), a.dtype()); }, Text::kOptional},
    {"random_normal", {1, kAny}, {0, kAny},
     [](Args a) { return random_normal(a[0], a.shape(), a.dtype()); }, Text::kOptional},

    {"assign", {2}, {0}, [](Args a) { return assign(Variable(a.value(0)), a[1]); }},
    {"assign_rows", {3}, {0}, [](Args a) { return assign_rows(Variable(a.value(0)), a[1], a[2]); }},
    {"assert_that", {1}, {0}, [](Args a) { return assert_that(a[0], a.text()); }, Text::kRequired},
    {"after", {1, kAny}, {0}, [](Args a) { return after(a[0], a.list(1)); }},
};
// clang-format on

}  // namespace

Value apply_named_op(const OpCall& call) {
  if (const ElementwiseFunction* function = find_elementwise(call.name)) {
    check_arguments(call, {.operands = {static_cast<std::size_t>(function->arity)}});
    std::vector<Operand> operands;
    operands.reserve(call.operands.size());
    for (const OpArgument& argument : call.operands) operands.push_back(operand_of(argument));
    return function->call(operands);
  }
  const NamedOp* op = std::ranges::find(kOps, call.name, &NamedOp::name);
  if (op == std::end(kOps)) {
    throw ArgumentError(
        fmt::format("there is no op '{}'; docs/c-and-fortran.md lists their names", call.name));
  }
  check_arguments(call, *op);
  return op->apply({call});
}

}  // namespace stitch::c
