#include <stitch/fit/densities.h>
#include <stitch/ops/registry.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <string>
#include <vector>

#include "fit/src/model/density_node.h"
#include "fit/src/model/formula/program.h"
#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

using Args = std::span<const Value>;
using std::numbers::pi;

Value truth(const Value& number) { return number != 0.0; }
Value bell(const Value& z) { return exp(-0.5 * square(z)); }
Value breit_wigner(Args a) { return a[2] / (2 * pi * (square(a[0] - a[1]) + 0.25 * square(a[2]))); }

Value beta_density(Args a) {
  const Value scale = exp(lgamma(a[1] + a[2]) - lgamma(a[1]) - lgamma(a[2]));
  return select(a[0] >= 0.0 && a[0] <= 1.0,
                scale * pow(a[0], a[1] - 1.0) * pow(1.0 - a[0], a[2] - 1.0), 0.0);
}

// TMath::Landau(x, location = 0, width = 1, normalised = false). The shape's arguments are all
// observables, so that it makes its nodes from the given ones, in their graph.
Value landau_function(Args a) {
  const auto argument = [&](std::size_t i, double otherwise) {
    return i < a.size() ? a[i] : a[0].graph().constant(otherwise);
  };
  const Value is_valid = argument(2, 1) > 0.0;
  const Value width = select(is_valid, argument(2, 1), 1.0);
  const Density shape = landau(Observable("x"), Observable("location"), Observable("width"));
  Stitcher unused;
  const Value height = value_of(
      node_of(shape).shape(unused, {{"x", a[0]}, {"location", argument(1, 0)}, {"width", width}}));
  return select(is_valid, a.size() < 4 ? height : height / select(truth(a[3]), width, 1.0), 0.0);
}

constexpr auto kOperators = std::to_array<Operation>({
    {"?", 3, "select", "$0 ? $1 : $2", Binding::kChoice,
     [](Args a) { return select(truth(a[0]), a[1], a[2]); }},
    {"||", 2, "logical_or", "$0 || $1", Binding::kOr,
     [](Args a) { return truth(a[0]) || truth(a[1]); }},
    {"&&", 2, "logical_and", "$0 && $1", Binding::kAnd,
     [](Args a) { return truth(a[0]) && truth(a[1]); }},
    {"==", 2, "equal", "$0 == $1", Binding::kEquality},
    {"!=", 2, "not_equal", "$0 != $1", Binding::kEquality},
    {"<", 2, "less", "$0 < $1", Binding::kOrder},
    {"<=", 2, "less_equal", "$0 <= $1", Binding::kOrder},
    {">", 2, "greater", "$0 > $1", Binding::kOrder},
    {">=", 2, "greater_equal", "$0 >= $1", Binding::kOrder},
    {"+", 2, "add", "$0 + $1", Binding::kSum},
    {"-", 2, "subtract", "$0 - $1", Binding::kSum},
    {"*", 2, "multiply", "$0 * $1", Binding::kProduct},
    {"/", 2, "divide", "$0 / $1", Binding::kProduct},
    {"%", 2, "fmod", "fmod($0, $1)", Binding::kProduct},
    {"-", 1, "negative", "-$0", Binding::kPrefix},
    {"!", 1, "logical_not", "!$0", Binding::kPrefix, [](Args a) { return a[0] == 0.0; }},
    {"^", 2, "pow", "pow($0, $1)", Binding::kPower},
    {"**", 2, "pow", "pow($0, $1)", Binding::kPower},
});

constexpr Operation composed(std::string_view name, std::size_t arity, std::string_view pattern,
                             Value (*compose)(Args)) {
  return {.name = name, .arity = arity, .pattern = pattern, .compose = compose};
}

// The functions that RooFit knows by another name than the registry does, or that are not there.
constexpr auto kRootFunctions = std::to_array<Operation>({
    {"max", 2, "maximum"},
    {"min", 2, "minimum"},
    {"sq", 1, "square", "pow($0, 2.0)"},
    {"copysign", 2, "copysign", "(($1 < 0.0 ? -1.0 : 1.0) * abs($0))"},
    {"besseli0", 1, "bessel_i0", "TMath::BesselI0($0)"},
    {"besseli1", 1, "bessel_i1", "TMath::BesselI1($0)"},
    {"erfinverse", 1, "erfinv", "TMath::ErfInverse($0)"},
    {"freq", 1, "ndtr", "TMath::Freq($0)"},
    composed("sign", 2, "(($1 < 0.0 ? -1.0 : 1.0) * abs($0))",
             [](Args a) { return select(a[1] < 0.0, -abs(a[0]), abs(a[0])); }),
    composed("gaus", 1, "exp(-0.5 * pow($0, 2.0))", [](Args a) { return bell(a[0]); }),
    composed("gaus", 2, "exp(-0.5 * pow($0 - $1, 2.0))", [](Args a) { return bell(a[0] - a[1]); }),
    composed("gaus", 3, "exp(-0.5 * pow(($0 - $1) / $2, 2.0))",
             [](Args a) { return bell((a[0] - a[1]) / a[2]); }),
    composed("besselk0", 1, "TMath::BesselK0($0)", [](Args a) { return bessel_k(0.0, a[0]); }),
    composed("besselk1", 1, "TMath::BesselK1($0)", [](Args a) { return bessel_k(1.0, a[0]); }),
    composed("root::math::beta_pdf", 3, "ROOT::Math::beta_pdf($0, $1, $2)", beta_density),
    composed("landau", 1, "TMath::Landau($0)", landau_function),
    composed("landau", 2, "TMath::Landau($0, $1)", landau_function),
    composed("landau", 3, "TMath::Landau($0, $1, $2)", landau_function),
    composed("landau", 4, "TMath::Landau($0, $1, $2, $3)", landau_function),
    composed("breitwigner", 3, "TMath::BreitWigner($0, $1, $2)", breit_wigner),
});

// The names that mean to RooFit what they mean in the registry. This is a fact about RooFit, so a
// new op needs no entry. Its `remainder` is that of <cmath>, and so is not ours.
constexpr auto kKnownToRooFit = std::to_array<std::string_view>(
    {"abs",  "acos",  "acosh",  "asin", "asinh", "atan",  "atan2",  "atanh", "cbrt",
     "ceil", "cos",   "cosh",   "erf",  "erfc",  "exp",   "exp2",   "expm1", "floor",
     "fmod", "hypot", "lgamma", "log",  "log10", "log1p", "log2",   "pow",   "round",
     "sign", "sin",   "sinh",   "sqrt", "tan",   "tanh",  "tgamma", "trunc"});

// The first entry that fits a call wins. So fmod(a, b) is the function and not the operator %, but
// less(a, b) is the operator <, which has a portable text.
std::vector<Operation> all_functions() {
  std::vector<Operation> all(kRootFunctions.begin(), kRootFunctions.end());
  for (const ElementwiseFunction* function : elementwise_functions()) {
    all.push_back({.name = function->name,
                   .arity = static_cast<std::size_t>(function->arity),
                   .function = function->name,
                   .is_portable = std::ranges::count(kKnownToRooFit, function->name) > 0});
  }
  const auto unportable = std::ranges::stable_partition(all, &Operation::is_portable);
  all.insert(unportable.begin(), kOperators.begin(), kOperators.end());
  return all;
}

template <class T>
using Entry = std::pair<std::string_view, T>;

template <class T, std::size_t kSize>
std::optional<T> look_up(const std::array<Entry<T>, kSize>& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &Entry<T>::first);
  return found == entries.end() ? std::nullopt : std::optional(found->second);
}

// The name in the table: "TMath::Power" and "std::pow" are both "pow".
std::string canonical(std::string_view name) {
  constexpr auto kAliases = std::to_array<Entry<std::string_view>>({{"power", "pow"},
                                                                    {"fabs", "abs"},
                                                                    {"ln", "log"},
                                                                    {"gamma", "tgamma"},
                                                                    {"lngamma", "lgamma"}});
  for (const std::string_view space : {"TMath::", "std::"}) {
    if (name.starts_with(space)) name.remove_prefix(space.size());
  }
  std::string lower = support::lower_case(name);
  if (lower.starts_with("arc")) lower.erase(1, 2);
  return std::string(look_up(kAliases, lower).value_or(lower));
}

}  // namespace

Value Operation::build(Args arguments) const {
  const Value result = compose != nullptr ? compose(arguments)
                                          : find_elementwise(function)->call(std::vector<Operand>(
                                                arguments.begin(), arguments.end()));
  return result.dtype() == DType::kFloat64 ? result : cast(result, DType::kFloat64);
}

const Operation* find_operator(std::string_view symbol, std::size_t arity) {
  const auto* found = std::ranges::find_if(kOperators, [&](const Operation& entry) {
    return entry.name == symbol && entry.arity == arity;
  });
  return found == kOperators.end() ? nullptr : found;
}

const Operation* find_function(std::string_view name, std::optional<std::size_t> arity) {
  // Never freed, as formulas point into it and may be used while the program exits.
  static const auto& functions = *new std::vector<Operation>(all_functions());
  const std::string in_root = canonical(name);
  for (const Operation& entry : functions) {
    // ROOT's spellings, such as TMath::Exp, stand only for functions that ROOT has.
    const bool is_meant = (entry.is_portable && entry.name == in_root) ||
                          (!entry.function.empty() && entry.function == name);
    if (is_meant && entry.arity == arity.value_or(entry.arity)) return &entry;
  }
  return nullptr;
}

std::optional<double> named_constant(std::string_view name) {
  constexpr auto kConstants = std::to_array<Entry<double>>({{"PI", pi},
                                                            {"pi", pi},
                                                            {"EULER", std::numbers::e},
                                                            {"true", 1},
                                                            {"false", 0},
                                                            {"TRUE", 1},
                                                            {"FALSE", 0}});
  return look_up(kConstants, name);
}

std::optional<double> constant_function(std::string_view name) {
  constexpr auto kConstants = std::to_array<Entry<double>>({{"pi", pi},
                                                            {"twopi", 2 * pi},
                                                            {"piover2", pi / 2},
                                                            {"piover4", pi / 4},
                                                            {"invpi", 1 / pi},
                                                            {"e", std::numbers::e},
                                                            {"sqrt2", std::numbers::sqrt2},
                                                            {"ln10", std::numbers::ln10},
                                                            {"loge", std::numbers::log10e},
                                                            {"degtorad", pi / 180},
                                                            {"radtodeg", 180 / pi}});
  return look_up(kConstants, canonical(name));
}

}  // namespace stitch::fit::detail
