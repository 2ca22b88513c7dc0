#include <fmt/format.h>

#include "fit/src/formats/hs3/write/output.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit::hs3 {
namespace {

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
    const detail::DensityNode& node = node_of(density);
    if (!node.multiplies_parts() && node.coefficients().empty()) refuse(density);
    // A product that is normalised as a whole makes observables of its factors' conditions.
    const bool is_joint = node.multiplies_parts() && node.factors().empty();
    const auto parts = transformed(node.description.parts,
                                   [&](const Density& part) { return write(part, is_joint); });
    if (node.multiplies_parts()) {
      return output_.add_distribution(density.name(), "product_dist", {{"factors", parts}});
    }
    // The dialects spell an extension differently, but agree on a mixture of one.
    const bool is_extended = density.is_extended();
    const std::vector<Quantity> weights =
        is_extended ? node.coefficients() : node.description.arguments;
    return output_.add_distribution(density.name(), "mixture_dist",
                                    {{"summands", parts},
                                     {"coefficients", output_.values(weights)},
                                     {"extended", is_extended}});
  }

  std::string write_shape(const Density& density) {
    const DensityDescription& description = describe(density);
    if (description.histogram) return write_template(density, *description.histogram);
    if (description.family == nullptr) refuse(density);
    const Hs3Form& own = description.family->hs3;
    const Hs3Shape shape = own.write != nullptr ? own.write(description.arguments)
                                                : Hs3Shape{.values = description.arguments};
    const Family& family = shape.family != nullptr ? *shape.family : *description.family;
    const Hs3Form& form = family.hs3;
    if (!form.formula.empty()) {
      const std::string text =
          output_.expression(form.formula, description.argument_names, shape.values);
      return output_.add_distribution(density.name(), "generic_dist", {{"expression", text}});
    }
    if (form.types.empty()) refuse(density);
    Tree members;
    for (std::size_t i = 0; i < form.keys.size(); ++i) {
      const std::span<const Quantity> rest = std::span(shape.values).subspan(i);
      members[form.keys[i]] = i == family.single_count()     ? output_.values(rest)
                              : form.keys[i] == "expression" ? Tree(output_.expression(rest[0]))
                                                             : output_.value(rest[0]);
    }
    if (!form.flag.empty()) members[form.flag] = true;
    return output_.add_distribution(density.name(), form.types[0], members);
  }

  std::string write_template(const Density& density, const Histogram& histogram) {
    const Tree data = {{"axes", output_.axes(histogram, density.observables())},
                       {"contents", histogram.counts()}};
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
  return output.add_distribution(
      stem + "_constraint", "gaussian_dist",
      {{"x", output.measured(stem, measured)}, {"mean", output.value(quantity)}, {"sigma", error}});
}

std::string write_poisson_constraint(Output& output, const Quantity& mean, double count) {
  const std::string stem = stem_for(mean);
  return output.add_distribution(stem + "_constraint", "poisson_dist",
                                 {{"x", output.measured(stem, count, {0, kInfinity})},
                                  {"mean", output.value(mean)},
                                  {"integer", false}});
}

}  // namespace stitch::fit::hs3
