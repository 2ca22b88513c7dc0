#include "fit/src/formats/hs3/scope.h"

#include <fmt/format.h>
#include <stitch/fit/formula.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>

#include "fit/src/likelihood/histfactory/curves.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

std::optional<double> number_in(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

// Gives an arithmetic result the name of its function, for descriptions and for writing it again.
Quantity with_name(const Quantity& quantity, const std::string& name) {
  if (!quantity.name().empty() || node_of(quantity).arguments.empty()) return quantity;
  detail::Access::node(quantity).name = name;
  return quantity;
}

// The nominal value and the factors of an interpolation0d, which is ROOT's FlexibleInterpVar.
std::vector<Quantity> read_interpolated_factors(const Json& function, Scope& scope) {
  allow_fields(function, {"vars", "nom", "low", "high", "interpolationCodes"});
  const std::vector<Quantity> variables = scope.list(function.at("vars"));
  const std::size_t count = variables.size();
  const double nominal = function.at("nom").number();
  const std::vector<double> low = function.at("low").numbers(count, "variable");
  const std::vector<double> high = function.at("high").numbers(count, "variable");
  const std::vector<Json> codes = function.at("interpolationCodes").items(count, "variable");
  std::vector<Quantity> factors(1, nominal);
  for (std::size_t i = 0; i < count; ++i) {
    if (codes[i].number() != 4 && codes[i].number() != 5) {
      codes[i].fail("in a function, only the codes 4 and 5 are known");
    }
    if (!variables[i].observables().empty())
      function.at("vars").fail("an observable cannot stand here");
    const std::array ends{hist::CurveEnds{low[i] / nominal, high[i] / nominal}};
    if (nominal <= 0 || low[i] <= 0 || high[i] <= 0) function.fail("the values must be positive");
    const auto factor = [ends](const Value& x) {
      return evaluate(hist::Curve::kSmoothExponential, x, ends);
    };
    factors.push_back(derived({variables[i]}, factor, function.name()));
  }
  return factors;
}

}  // namespace

TrailStep::TrailStep(Trail& trail, const Json& object) : names_(trail) {
  constexpr std::size_t kMaxDepth = 200;
  const auto first = std::ranges::find(names_, object.name());
  if (first != names_.end()) {
    object.fail("the definition is circular: {} uses {}", fmt::join(first, names_.end(), " uses "),
                object.name());
  }
  if (names_.size() == kMaxDepth) {
    object.fail("definitions refer to each other more than {} deep", kMaxDepth);
  }
  names_.push_back(object.name());
}

Quantity Scope::operator()(const Json& value) {
  document.size.terms.add(1, value);
  if (value.is_number()) return value.number();
  if (!value.is_string()) value.fail("expected a number, or the name of a variable or a function");
  if (!document.is_defined(value.string())) {
    if (const std::optional<double> number = number_in(value.string())) return *number;
  }
  return named(value.string(), value);
}

std::vector<Quantity> Scope::list(const Json& values) { return transformed(values.items(), *this); }

Quantity Scope::expression(const Json& text, const std::string& name) {
  // A term of a formula and its operator take about so many characters.
  constexpr std::size_t kBytesPerTerm = 8;
  document.size.terms.add(1 + (text.string().size() / kBytesPerTerm), text);
  const Formula parsed = text.blame([&] {
    return Formula(text.string(), {document.origin.is_roofit, [&](std::string_view used) {
                                     return known_.contains(std::string(used)) ||
                                            document.is_defined(std::string(used));
                                   }});
  });
  std::vector<Quantity> arguments;
  std::vector<std::string> quoted;
  for (const std::string& used : parsed.names()) {
    arguments.push_back(alias(named(used, text), used));
    quoted.push_back("`" + used + "`");
  }
  // Only a formula of whole numbers divided by each other differs between the dialects.
  const bool differs = document.origin.is_roofit && text.string().find('/') != std::string::npos;
  return text.blame([&] {
    return formula(differs ? parsed.portable_text(quoted) : text.string(), std::move(arguments),
                   name);
  });
}

Quantity Scope::named(const std::string& name, const Json& place) {
  if (const auto found = known_.find(name); found != known_.end()) return found->second;
  const auto defined = document.functions.find(name);
  if (defined == document.functions.end()) return document.parameter(name, place);
  const TrailStep step(trail_, defined->second);
  return known_.emplace(name, with_name(function(defined->second), name)).first->second;
}

Quantity Scope::function(const Json& json) {
  const std::string& type = type_of(json);
  const auto terms = [&](std::string_view key) {
    std::ignore = json.at(key).nonempty_items();
    return list(json.at(key));
  };
  if (type == "generic_function" || type == "generic") {
    allow_fields(json, {"expression"});
    return expression(json.at("expression"), json.name());
  }
  if (type == "sum") {
    allow_fields(json, {"summands"});
    return sum_of(terms("summands"));
  }
  if (type == "product") {
    allow_fields(json, {"factors"});
    return reduced<Quantity>(terms("factors"), std::multiplies());
  }
  if (type == "interpolation0d") {
    return reduced<Quantity>(read_interpolated_factors(json, *this), std::multiplies());
  }
  if (type == "polynomial") {
    allow_fields(json, {"x", "coefficients"});
    const Quantity x = (*this)(json.at("x"));
    std::vector<Quantity> coefficients = terms("coefficients");
    // For a RooPolyVar that starts above the constant term, ROOT pads the list with "1.0" as it
    // does for a density, though the function has no such term. A true 1 is written as "1".
    const Json first = json.at("coefficients").items()[0];
    if (document.origin.is_export() && first.is_string() && first.string() == "1.0") {
      coefficients[0] = 0.0;
      document.note("{} has no constant term, which is what RooFit means by \"1.0\".",
                    in_quotes(json.name()));
    }
    constexpr std::size_t kMaxTerms = 1000;
    if (coefficients.size() > kMaxTerms) json.fail("has over {} terms", kMaxTerms);
    return polynomial_of(x, coefficients);
  }
  json.at("type").fail(
      "unknown function type {}; the types are sum, product, polynomial, interpolation0d and "
      "generic_function",
      in_quotes(type));
}

bool is_constant(const Quantity& quantity) {
  return quantity.observables().empty() &&
         std::ranges::all_of(quantity.parameters(), &Parameter::is_fixed);
}

Quantity alias(const Quantity& quantity, const std::string& name) {
  return quantity.name() == name ? quantity : with_name(1.0 * quantity, name);
}

Quantity polynomial_of(const Quantity& x, const std::vector<Quantity>& coefficients) {
  if (coefficients.empty()) return 0.0;
  Quantity horner = coefficients.back();
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) horner = coefficients[k] + x * horner;
  return horner;
}

Quantity sum_of(const std::vector<Quantity>& terms) {
  return reduced<Quantity>(terms, std::plus());
}

}  // namespace stitch::fit::hs3
