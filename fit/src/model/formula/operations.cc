#include "fit/src/model/formula/operations.h"

#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <string>

#include "fit/src/model/density_node.h"
#include "support/text/text.h"

namespace stitch::fit::detail {
namespace {

using Args = std::span<const Value>;
using std::numbers::pi;

Value number(const Value& truth) { return cast(truth, DType::kFloat64); }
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

template <Value (*kFunction)(const Operand&)>
Value unary(Args a) {
  return kFunction(a[0]);
}

template <Value (*kFunction)(const Operand&, const Operand&)>
Value binary(Args a) {
  return kFunction(a[0], a[1]);
}

template <Value (*kTest)(const Operand&, const Operand&)>
Value comparison(Args a) {
  return number(kTest(a[0], a[1]));
}

template <Value (*kTest)(const Operand&, const Operand&)>
Value logic(Args a) {
  return number(kTest(truth(a[0]), truth(a[1])));
}

constexpr auto kOperators = std::to_array<Operation>({
    {"?", 3, [](Args a) { return select(truth(a[0]), a[1], a[2]); }, "$0 ? $1 : $2",
     Binding::kChoice},
    {"||", 2, logic<(stitch::operator||)>, "$0 || $1", Binding::kOr},
    {"&&", 2, logic<(stitch::operator&&)>, "$0 && $1", Binding::kAnd},
    {"==", 2, comparison<(stitch::operator==)>, "$0 == $1", Binding::kEquality},
    {"!=", 2, comparison<(stitch::operator!=)>, "$0 != $1", Binding::kEquality},
    {"<", 2, comparison<(stitch::operator<)>, "$0 < $1", Binding::kOrder},
    {"<=", 2, comparison<(stitch::operator<=)>, "$0 <= $1", Binding::kOrder},
    {">", 2, comparison<(stitch::operator>)>, "$0 > $1", Binding::kOrder},
    {">=", 2, comparison<(stitch::operator>=)>, "$0 >= $1", Binding::kOrder},
    {"+", 2, binary<(stitch::operator+)>, "$0 + $1", Binding::kSum},
    {"-", 2, binary<(stitch::operator-)>, "$0 - $1", Binding::kSum},
    {"*", 2, binary<(stitch::operator*)>, "$0 * $1", Binding::kProduct},
    {"/", 2, binary<(stitch::operator/)>, "$0 / $1", Binding::kProduct},
    {"%", 2, binary<stitch::fmod>, "fmod($0, $1)", Binding::kProduct},
    {"-", 1, unary<(stitch::operator-)>, "-$0", Binding::kPrefix},
    {"!", 1, [](Args a) { return number(a[0] == 0.0); }, "!$0", Binding::kPrefix},
    {"^", 2, binary<stitch::pow>, "pow($0, $1)", Binding::kPower},
    {"**", 2, binary<stitch::pow>, "pow($0, $1)", Binding::kPower},
});

constexpr auto kFunctions = std::to_array<Operation>({
    {"abs", 1, unary<stitch::abs>},
    {"acos", 1, unary<stitch::acos>},
    {"acosh", 1, unary<stitch::acosh>},
    {"asin", 1, unary<stitch::asin>},
    {"asinh", 1, unary<stitch::asinh>},
    {"atan", 1, unary<stitch::atan>},
    {"atanh", 1, unary<stitch::atanh>},
    {"cbrt", 1, unary<stitch::cbrt>},
    {"ceil", 1, unary<stitch::ceil>},
    {"cos", 1, unary<stitch::cos>},
    {"cosh", 1, unary<stitch::cosh>},
    {"erf", 1, unary<stitch::erf>},
    {"erfc", 1, unary<stitch::erfc>},
    {"exp", 1, unary<stitch::exp>},
    {"exp2", 1, unary<stitch::exp2>},
    {"expm1", 1, unary<stitch::expm1>},
    {"floor", 1, unary<stitch::floor>},
    {"lgamma", 1, unary<stitch::lgamma>},
    {"log", 1, unary<stitch::log>},
    {"log10", 1, unary<stitch::log10>},
    {"log1p", 1, unary<stitch::log1p>},
    {"log2", 1, unary<stitch::log2>},
    {"round", 1, unary<stitch::round>},
    {"sin", 1, unary<stitch::sin>},
    {"sinh", 1, unary<stitch::sinh>},
    {"sqrt", 1, unary<stitch::sqrt>},
    {"tan", 1, unary<stitch::tan>},
    {"tanh", 1, unary<stitch::tanh>},
    {"tgamma", 1, unary<stitch::tgamma>},
    {"trunc", 1, unary<stitch::trunc>},
    {"atan2", 2, binary<stitch::atan2>},
    {"fmod", 2, binary<stitch::fmod>},
    {"hypot", 2, binary<stitch::hypot>},
    {"pow", 2, binary<stitch::pow>},
    {"max", 2, binary<stitch::maximum>},
    {"min", 2, binary<stitch::minimum>},
    {"sq", 1, unary<stitch::square>, "pow($0, 2.0)"},
    {"sign", 1, unary<stitch::sign>},
    {"sign", 2, [](Args a) { return select(a[1] < 0.0, -abs(a[0]), abs(a[0])); },
     "(($1 < 0.0 ? -1.0 : 1.0) * abs($0))"},
    {"gaus", 1, [](Args a) { return bell(a[0]); }, "exp(-0.5 * pow($0, 2.0))"},
    {"gaus", 2, [](Args a) { return bell(a[0] - a[1]); }, "exp(-0.5 * pow($0 - $1, 2.0))"},
    {"gaus", 3, [](Args a) { return bell((a[0] - a[1]) / a[2]); },
     "exp(-0.5 * pow(($0 - $1) / $2, 2.0))"},
    {"besseli0", 1, unary<stitch::bessel_i0>, "TMath::BesselI0($0)"},
    {"besseli1", 1, unary<stitch::bessel_i1>, "TMath::BesselI1($0)"},
    {"besselk0", 1, [](Args a) { return bessel_k(0.0, a[0]); }, "TMath::BesselK0($0)"},
    {"besselk1", 1, [](Args a) { return bessel_k(1.0, a[0]); }, "TMath::BesselK1($0)"},
    {"erfinverse", 1, unary<stitch::erfinv>, "TMath::ErfInverse($0)"},
    {"freq", 1, unary<stitch::ndtr>, "TMath::Freq($0)"},
    {"root::math::beta_pdf", 3, beta_density, "ROOT::Math::beta_pdf($0, $1, $2)"},
    {"landau", 1, landau_function, "TMath::Landau($0)"},
    {"landau", 2, landau_function, "TMath::Landau($0, $1)"},
    {"landau", 3, landau_function, "TMath::Landau($0, $1, $2)"},
    {"landau", 4, landau_function, "TMath::Landau($0, $1, $2, $3)"},
    {"breitwigner", 3, breit_wigner, "TMath::BreitWigner($0, $1, $2)"},
});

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
                                                                    {"lngamma", "lgamma"},
                                                                    {"copysign", "sign"}});
  for (const std::string_view space : {"TMath::", "std::"}) {
    if (name.starts_with(space)) name.remove_prefix(space.size());
  }
  std::string lower = support::lower_case(name);
  if (lower.starts_with("arc")) lower.erase(1, 2);
  return std::string(look_up(kAliases, lower).value_or(lower));
}

const Operation* find_in(std::span<const Operation> table, std::string_view name,
                         std::size_t arity) {
  const auto found = std::ranges::find_if(
      table, [&](const Operation& entry) { return entry.name == name && entry.arity == arity; });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace

const Operation* find_operator(std::string_view symbol, std::size_t arity) {
  return find_in(kOperators, symbol, arity);
}

const Operation* find_function(std::string_view name, std::size_t arity) {
  return find_in(kFunctions, canonical(name), arity);
}

bool is_function(std::string_view name) {
  return std::ranges::count(kFunctions, canonical(name), &Operation::name) > 0;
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
