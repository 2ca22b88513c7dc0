#include <fmt/format.h>

#include <algorithm>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/formats/hs3/write/output.h"
#include "fit/src/model/density_node.h"

namespace stitch::fit::hs3 {
namespace {

// Shapes that have no type, or one that the two dialects read differently, in the names of their
// arguments' places.
std::string_view formula_of(std::string_view kind) {
  static const std::map<std::string_view, std::string_view> kFormulas{
      {"breit_wigner", "1 / ((a - b)^2 + c^2 / 4)"},
      {"relativistic_breit_wigner", "1 / ((a^2 - b^2)^2 + (b * c)^2)"},
      {"student_t", "(1 + ((a - b) / c)^2 / d)^(-(d + 1) / 2)"},
      {"johnson",
       "exp(-0.5 * (d + e * log((a - b) / c + sqrt(1 + ((a - b) / c)^2)))^2) / "
       "sqrt(1 + ((a - b) / c)^2)"},
      {"decay", "exp(0.5 * (c / b)^2 - (a - d) / b) * erfc((c / b - (a - d) / c) / sqrt(2))"},
      {"crystal_ball",
       "(a - b) / c * d >= -d^2 ? exp(-0.5 * ((a - b) / c)^2) : "
       "exp(-0.5 * d^2) * (1 - d * ((a - b) / c + d) / e)^(-e)"},
  };
  const auto found = kFormulas.find(kind);
  return found == kFormulas.end() ? "" : found->second;
}

bool is_number(const Quantity& quantity, double value) {
  return node_of(quantity).kind == QuantityKind::kNumber && quantity.value() == value;
}

// Undoes the reader's negation, so that files do not grow as they are read and written.
Quantity negated(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  const bool is_negation = node.kind == QuantityKind::kProduct && is_number(node.arguments[0], -1);
  return is_negation ? node.arguments[1] : -quantity;
}

bool is_always_positive(const Quantity& quantity) {
  const detail::QuantityNode& node = node_of(quantity);
  return (node.kind == QuantityKind::kNumber && node.value > 0) ||
         (node.kind == QuantityKind::kParameter && node.limits.lower >= 0);
}

class DensityWriter {
 public:
  explicit DensityWriter(Output& output) : output_(output) {}

  std::string write(const Density& density, bool may_have_conditions = false) {
    const DensityDescription& description = describe(density);
    if (!density.conditions().empty() && !(may_have_conditions && description.parts.empty())) {
      refuse_to_write(fmt::format("the conditional density '{}'", density.name()),
                      "a reader would normalise it over its conditions too");
    }
    std::string& name = names_[&node_of(density)];
    if (name.empty())
      name = description.parts.empty() ? write_shape(density) : write_whole(density);
    return name;
  }

 private:
  std::string write_whole(const Density& density) {
    const DensityDescription& description = describe(density);
    const std::string& kind = description.kind;
    if (kind == "convolution") refuse(density);
    std::vector<std::string> parts;
    std::vector<Quantity> weights = description.arguments;
    for (const Density& part : description.parts) {
      parts.push_back(write(part, kind == "joint"));
      if (kind == "extended_mixture" && description.arguments.empty()) {
        weights.push_back(*node_of(part).expected_count());
      }
    }
    if (kind == "product" || kind == "joint") {
      return output_.add_distribution(density.name(), "product_dist",
                                      {{"factors", json_strings(parts)}});
    }
    // The dialects spell an extension differently, but agree on a mixture of one.
    return output_.add_distribution(density.name(), "mixture_dist",
                                    {{"summands", json_strings(parts)},
                                     {"coefficients", output_.values(weights)},
                                     {"extended", kind == "mixture" ? "false" : "true"}});
  }

  std::string write_shape(const Density& density) {
    const DensityDescription& description = describe(density);
    std::string_view kind = description.kind;
    std::vector<Quantity> a = description.arguments;
    if (kind == "custom") return write_generic(density, a[0]);
    if (kind == "histogram_template") return write_template(density);
    if (kind == "exponential") a[1] = negated(a[1]);
    if (kind == "uniform") {
      kind = "polynomial";
      a.emplace_back(1.0);
    }
    if (kind == "crystal_ball" && is_always_positive(a[3])) {
      kind = "double_crystal_ball";
      a.insert(a.end(), {a[2], kInfinity, 1.0});
    }
    if (kind == "double_crystal_ball") {
      // RooFit cannot read a side without a tail, but this far out none is left in a double.
      constexpr double kNoTail = 40;
      for (const std::size_t alpha : {3, 6}) {
        if (is_number(a[alpha], kInfinity)) a[alpha] = kNoTail;
      }
    }
    // RooFit misreads some patterns of plain zeros and ones, but not named numbers.
    for (std::size_t i = 1; i < a.size() && kind == "polynomial"; ++i) {
      if (node_of(a[i]).kind == QuantityKind::kNumber) a[i] = 1.0 * a[i];
    }

    if (const std::string_view text = formula_of(kind); !text.empty()) {
      std::vector<std::string_view> places{"a", "b", "c", "d", "e"};
      places.resize(a.size());
      return write_generic(density, formula_in(text, places, a));
    }
    const auto type = std::ranges::find(shape_types(), kind, &ShapeType::kind);
    if (type == shape_types().end()) refuse(density);
    Members members;
    for (std::size_t i = 0; i < type->keys.size(); ++i) {
      members.emplace_back(type->keys[i], output_.value(a[i]));
    }
    if (!type->list_key.empty()) {
      members.emplace_back(type->list_key, output_.values(std::span(a).subspan(type->keys.size())));
    }
    if (kind == "poisson") members.emplace_back("integer", "true");
    return output_.add_distribution(density.name(), type->type, std::move(members));
  }

  std::string write_generic(const Density& density, const Quantity& shape) {
    return output_.add_distribution(density.name(), "generic_dist",
                                    {{"expression", json_string(output_.expression(shape))}});
  }

  std::string write_template(const Density& density) {
    const Histogram& histogram = *describe(density).histogram;
    const std::string data = json_object({{"axes", output_.axes(histogram, density.observables())},
                                          {"contents", json_numbers(histogram.counts())}});
    return output_.add_distribution(density.name(), "histogram_dist", {{"data", data}});
  }

  [[noreturn]] static void refuse(const Density& density) {
    refuse_to_write(fmt::format("the density '{}'", density.name()),
                    fmt::format("the format has no type for a {}", describe(density).kind));
  }

  Output& output_;
  std::map<const detail::DensityNode*, std::string> names_;
};

std::string stem_for(const Quantity& quantity) {
  const std::vector<Parameter> parameters = quantity.parameters();
  if (!quantity.name().empty()) return quantity.name();
  return parameters.empty() ? "measured" : parameters[0].name();
}

}  // namespace

std::string write_density(Output& output, const Density& density) {
  return DensityWriter(output).write(density);
}

std::string write_gaussian_constraint(Output& output, const Quantity& quantity, double measured,
                                      double error) {
  const std::string stem = stem_for(quantity);
  return output.add_distribution(stem + "_constraint", "gaussian_dist",
                                 {{"x", json_string(output.measured(stem, measured))},
                                  {"mean", output.value(quantity)},
                                  {"sigma", json_number(error)}});
}

std::string write_poisson_constraint(Output& output, const Quantity& mean, double count) {
  const std::string stem = stem_for(mean);
  return output.add_distribution(stem + "_constraint", "poisson_dist",
                                 {{"x", json_string(output.measured(stem, count, {0, kInfinity}))},
                                  {"mean", output.value(mean)},
                                  {"integer", "false"}});
}

}  // namespace stitch::fit::hs3
