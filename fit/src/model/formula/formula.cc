#include <fmt/core.h>
#include <stitch/fit/formula.h>
#include <stitch/stitch.h>

#include <cmath>

#include "fit/src/model/formula/program.h"
#include "fit/src/model/lists.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using detail::Term;

// Products are faster than pow, and their derivatives need no care at a base of 0 or below.
Value whole_power(Value base, unsigned exponent) {
  Value product;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) product = product.empty() ? base : product * base;
    if (exponent > 1) base = square(base);
  }
  return product;
}

std::optional<unsigned> small_exponent(const Term& term, const std::vector<Term>& terms) {
  if (term.operation->function != "pow") return {};
  const Term& exponent = terms[term.arguments[1]];
  const double number = exponent.number;
  if (!exponent.is_number() || number < 1 || number > 32 || number != std::floor(number)) return {};
  return static_cast<unsigned>(number);
}

// The scalars and the arrays of a product are multiplied apart. In a * x * y, the part x * y then
// depends on the data alone, and is also the derivative in a.
struct Factors {
  Value scalars;
  Value arrays;
};

Value times(const Value& a, const Value& b) { return a.empty() ? b : b.empty() ? a : a * b; }

Factors one_factor(const Value& value) {
  return value.shape().is_scalar() ? Factors{.scalars = value} : Factors{.arrays = value};
}

bool is_product(const Term& term) {
  return term.operation != nullptr && term.operation->name == "*";
}

}  // namespace

void detail::FormulaProgram::check_count(std::size_t count) const {
  if (count == names.size()) return;
  throw FormulaError(fmt::format("the formula '{}' has {} names, but {} were given values", text,
                                 names.size(), count));
}

const std::string& Formula::text() const { return program_->text; }

const std::vector<std::string>& Formula::names() const { return program_->names; }

Value Formula::build(const Graph& graph, std::span<const Value> values) const {
  const support::StandardFloatMode float_mode;
  program_->check_count(values.size());
  std::vector<Value> built;
  std::vector<Factors> factors;
  std::vector<Value> arguments;
  for (const Term& term : program_->terms) {
    if (is_product(term)) {
      const Factors& a = factors[term.arguments[0]];
      const Factors& b = factors[term.arguments[1]];
      Factors both{times(a.scalars, b.scalars), times(a.arrays, b.arrays)};
      built.push_back(times(both.scalars, both.arrays));
      factors.push_back(std::move(both));
      continue;
    }
    arguments.clear();
    for (const std::size_t index : term.arguments) arguments.push_back(built[index]);
    if (term.is_number()) {
      built.push_back(Graph(graph).constant(term.number));
    } else if (term.name) {
      const Value& value = values[*term.name];
      built.push_back(value.dtype() == DType::kFloat64 ? value : cast(value, DType::kFloat64));
    } else if (const auto exponent = small_exponent(term, program_->terms)) {
      built.push_back(whole_power(arguments[0], *exponent));
    } else {
      built.push_back(term.operation->build(arguments));
    }
    factors.push_back(one_factor(built.back()));
  }
  return built.back();
}

Value Formula::build(const Graph& graph,
                     const std::function<Value(const std::string&)>& lookup) const {
  return build(graph, transformed(names(), lookup));
}

}  // namespace stitch::fit
