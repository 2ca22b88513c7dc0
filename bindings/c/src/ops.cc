#include "bindings/c/src/ops.h"

#include <fmt/core.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/complex_arrays.h>
#include <stitch/ops/convolution.h>
#include <stitch/ops/decompositions.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/fft.h>
#include <stitch/ops/indexing.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/random.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/registry.h>
#include <stitch/ops/rows.h>
#include <stitch/ops/searching.h>
#include <stitch/ops/sequences.h>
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
  [[nodiscard]] ValueList list(std::size_t first = 0, std::size_t left_out = 0) const {
    std::vector<Value> values;
    for (std::size_t i = first; i + left_out < call.operands.size(); ++i)
      values.push_back(value(i));
    return {values, kNowhere};
  }
  [[nodiscard]] Operand last() const { return (*this)[call.operands.size() - 1]; }
  /// A complex number is two operands, from `i` on.
  [[nodiscard]] ComplexOperand complex(std::size_t i = 0) const {
    return {value(i), value(i + 1), kNowhere};
  }
  [[nodiscard]] bool has_integers() const { return !call.integers.empty(); }
  [[nodiscard]] std::int64_t integer(std::size_t i, std::int64_t absent = 0) const {
    return i < call.integers.size() ? call.integers[i].fixed : absent;
  }
  [[nodiscard]] int small(std::size_t i, int absent = 0) const {
    if (i >= call.integers.size()) return absent;
    if (std::in_range<int>(integer(i))) return static_cast<int>(integer(i));
    throw ArgumentError(fmt::format("{}: the integer {} is out of range", call.name, integer(i)));
  }
  [[nodiscard]] std::vector<int> axes() const {
    std::vector<int> all(call.integers.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = small(i);
    return all;
  }
  [[nodiscard]] std::vector<std::int64_t> integers() const {
    std::vector<std::int64_t> all(call.integers.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = integer(i);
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
  [[nodiscard]] FftNorm fft_norm() const {
    if (text().empty() || text() == "backward") return FftNorm::kBackward;
    if (text() == "ortho") return FftNorm::kOrtho;
    if (text() == "forward") return FftNorm::kForward;
    throw ArgumentError(fmt::format("{}: the norm cannot be '{}'; give backward, ortho or forward",
                                    call.name, text()));
  }
  /// The integers are the axis and the length. An operand after the `parts` may be the length.
  [[nodiscard]] FftOptions fft(std::size_t parts) const {
    FftOptions options{.axis = small(0, -1), .norm = fft_norm()};
    if (call.integers.size() > 1) options.length = call.integers[1];
    if (call.operands.size() == parts) return options;
    if (options.length) {
      throw ArgumentError(
          fmt::format("{}: give the length as an operand or as an integer, not both", call.name));
    }
    options.length = value(parts);
    return options;
  }
  /// The integers are the number of axes, the axes, and then any lengths.
  [[nodiscard]] FftnOptions fftn() const {
    FftnOptions options{.norm = fft_norm()};
    if (!has_integers()) return options;
    const std::int64_t count = integer(0);
    if (count < 0 || count >= std::ssize(call.integers)) {
      throw ArgumentError(fmt::format(
          "{}: the integers are the number of axes, that many axes, and any lengths", call.name));
    }
    for (std::int64_t i = 1; i <= count; ++i) options.axes.push_back(small(i));
    options.lengths.assign(call.integers.begin() + 1 + count, call.integers.end());
    return options;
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
  /// In place of `apply`, for an op with several results.
  std::vector<Value> (*apply_many)(Args) = nullptr;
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

template <Value (*kOp)(const Operand&, int)>
constexpr NamedOp along_last_axis(std::string_view name) {
  return {name, {1}, {0, 1}, [](Args a) { return kOp(a[0], a.small(0, -1)); }};
}

template <Value (*kOp)(int, const Operand&)>
constexpr NamedOp of_order(std::string_view name) {
  return {name, {1}, {1}, [](Args a) { return kOp(a.small(0), a[0]); }};
}

template <Value (*kOp)(const Operand&, const ValueList&, const Operand&, int)>
constexpr NamedOp update_at_indices(std::string_view name) {
  return {name, {3, kAny}, {0, 1}, [](Args a) {
            return kOp(a[0], a.list(1, 1), a.last(), a.small(0));
          }};
}

// `Make` gives a struct of two or three values.
template <class Make>
constexpr NamedOp several(std::string_view name, Count operands, Count integers, Make /*make*/,
                          Text text = Text::kNone) {
  const auto apply = [](Args a) -> std::vector<Value> {
    if constexpr (std::is_same_v<decltype(Make{}(a)), SingularSystem>) {
      const auto [first, second, third] = Make{}(a);
      return {first, second, third};
    } else {
      const auto [first, second] = Make{}(a);
      return {first, second};
    }
  };
  return {name, operands, integers, nullptr, text, apply};
}

template <Complex (*kOp)(const ComplexOperand&)>
constexpr NamedOp complex_unary(std::string_view name) {
  return several(name, {2}, {0}, [](Args a) { return kOp(a.complex()); });
}

template <Complex (*kOp)(const ComplexOperand&, const ComplexOperand&)>
constexpr NamedOp complex_binary(std::string_view name) {
  return several(name, {4}, {0}, [](Args a) { return kOp(a.complex(0), a.complex(2)); });
}

Value counted_range(Args a) {
  require(a.call, "operands and integers", a.call.operands.size() + a.call.integers.size(), {1});
  return arange(*a.call.graph, a.has_integers() ? a.call.integers[0] : a.value(0), kNowhere);
}

// All but the functions of the registry.
// clang-format off
constexpr NamedOp kOps[] = {
    {"cast", {1}, {1}, [](Args a) { return cast(a[0], dtype_from(a.small(0))); }},
    of_order<polygamma>("polygamma"), of_order<bessel_jn>("bessel_jn"),
    of_order<legendre>("legendre"),
    {"assoc_legendre", {1}, {2},
     [](Args a) { return assoc_legendre(a.small(0), a.small(1), a[0]); }},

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
    {"scatter_set", {3}, {0, 1}, [](Args a) { return scatter_set(a[0], a[1], a[2], a.small(0)); }},
    {"gather_nd", {2, kAny}, {0, 1}, [](Args a) { return gather_nd(a[0], a.list(1), a.small(0)); }},
    update_at_indices<scatter_set_nd>("scatter_set_nd"),
    update_at_indices<scatter_add_nd>("scatter_add_nd"),
    {"take_along_axis", {2}, {0, 1},
     [](Args a) { return take_along_axis(a[0], a[1], a.small(0, -1)); }},
    {"dynamic_slice", {2}, {1, 2},
     [](Args a) { return dynamic_slice(a[0], a[1], a.integer(0), a.small(1)); }},
    {"dynamic_update_slice", {3}, {0, 1},
     [](Args a) { return dynamic_update_slice(a[0], a[1], a[2], a.small(0)); }},

    {"roll", {2}, {0, 1}, [](Args a) { return roll(a[0], a[1], a.small(0)); }},
    {"diff", {1}, {0, 2}, [](Args a) { return diff(a[0], a.small(0, 1), a.small(1, -1)); }},
    {"tile", {1}, {0, kAny}, [](Args a) { return tile(a[0], a.integers()); }},
    along_last_axis<sort>("sort"), along_last_axis<argsort>("argsort"),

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
    binary<outer>("outer"), binary<dot>("dot"), binary<cross>("cross"),
    {"diag", {1}, {0, 1}, [](Args a) { return diag(a[0], a.integer(0)); }},
    {"trace", {1}, {0, 1}, [](Args a) { return trace(a[0], a.integer(0)); }},
    unary<inv>("inv"), unary<pinv>("pinv"), binary<lstsq>("lstsq"),
    unary<eigvalsh>("eigvalsh"), unary<svdvals>("svdvals"),
    several("eigh", {1}, {0}, [](Args a) { return eigh(a[0]); }),
    several("svd", {1}, {0}, [](Args a) { return svd(a[0]); }),
    several("qr", {1}, {0}, [](Args a) { return qr(a[0]); }),

    complex_binary<(operator*)>("complex_multiply"), complex_binary<(operator/)>("complex_divide"),
    complex_binary<pow>("complex_pow"), complex_unary<exp>("complex_exp"),
    complex_unary<log>("complex_log"), complex_unary<sqrt>("complex_sqrt"),
    complex_unary<faddeeva>("complex_faddeeva"), complex_unary<inv>("complex_inv"),
    complex_binary<matmul>("complex_matmul"), complex_binary<solve>("complex_solve"),

    several("fft", {2, 3}, {0, 2}, [](Args a) { return fft(a.complex(), a.fft(2)); },
            Text::kOptional),
    several("ifft", {2, 3}, {0, 2}, [](Args a) { return ifft(a.complex(), a.fft(2)); },
            Text::kOptional),
    several("rfft", {1, 2}, {0, 2}, [](Args a) { return rfft(a[0], a.fft(1)); }, Text::kOptional),
    {"irfft", {2, 3}, {0, 2}, [](Args a) { return irfft(a.complex(), a.fft(2)); }, Text::kOptional},
    several("fftn", {2}, {0, kAny}, [](Args a) { return fftn(a.complex(), a.fftn()); },
            Text::kOptional),
    several("ifftn", {2}, {0, kAny}, [](Args a) { return ifftn(a.complex(), a.fftn()); },
            Text::kOptional),
    several("rfftn", {1}, {0, kAny}, [](Args a) { return rfftn(a[0], a.fftn()); }, Text::kOptional),
    {"irfftn", {2}, {0, kAny}, [](Args a) { return irfftn(a.complex(), a.fftn()); },
     Text::kOptional},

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
  if (op->apply == nullptr) {
    throw ArgumentError(
        fmt::format("{} has several results; apply it with stitch_op_results", call.name));
  }
  return op->apply({call});
}

std::vector<Value> named_op_results(const OpCall& call) {
  const NamedOp* op = std::ranges::find(kOps, call.name, &NamedOp::name);
  if (op == std::end(kOps) || op->apply_many == nullptr) return {apply_named_op(call)};
  check_arguments(call, *op);
  return op->apply_many({call});
}

}  // namespace stitch::c
