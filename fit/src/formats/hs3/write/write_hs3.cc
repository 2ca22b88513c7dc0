#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/error.h>
#include <stitch/fit/model_file.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/formats/hs3/write/output.h"
#include "fit/src/likelihood/blinded.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/arrays/components.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/shapes/family.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace hs3 {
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
    // The format has no arrays, so a part that stands for several components is spelt out.
    const bool has_arrays = std::ranges::any_of(node.description.parts, [](const Density& part) {
      return component_count(node_of(part)).has_value();
    });
    const std::vector<Density>& singles =
        has_arrays ? spelt_out_.emplace_back(node.summands()) : node.description.parts;
    const auto parts =
        transformed(singles, [&](const Density& part) { return write(part, is_joint); });
    if (node.multiplies_parts()) {
      return output_.add_distribution(density.name(), "product_dist", {{"factors", parts}});
    }
    // The dialects spell an extension differently, but agree on a mixture of one.
    const bool is_extended = density.is_extended();
    const std::vector<Quantity> weights =
        elements_of(is_extended ? node.coefficients() : node.description.arguments);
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
  std::deque<std::vector<Density>> spelt_out_;  // Keeps the keys' addresses from being reused.
};

void write_unbinned(Output& output, const TermDescription& term) {
  const std::vector<Observable> observables = term.density->observables();
  const Tree axes = transformed(observables, [&](const Observable& x) {
    return axis_over(output.name_of(x), x.ranges()[0]);
  });
  output.models.push_back(DensityWriter(output).write(*term.density));

  const Dataset events = term.dataset->within(observables).gathered();
  // An object copies its members as it grows, so the long lists are filled in once it has all keys.
  Tree members = {{"axes", axes}, {"entries", Tree::array()}};
  if (events.is_weighted()) members["weights"] = nullptr;
  output.observed.push_back(output.add_data(output.models.back(), "unbinned", members));
  const auto columns =
      transformed(observables, [&](const Observable& x) { return events.column(x.name()); });
  Tree& entries = output.data.back()["entries"];
  std::vector<double> row(columns.size());
  for (std::size_t i = 0; i < events.size(); ++i) {
    std::ranges::transform(columns, row.begin(), [i](auto column) { return column[i]; });
    entries.push_back(row);
  }
  if (events.is_weighted()) output.data.back()["weights"] = events.weights();
}

/// The expected count, without a sum over an array.
Quantity count_in_scalars(const detail::DensityNode& density) {
  const std::vector<Quantity> yields = density.coefficients();
  if (std::ranges::none_of(yields, is_array)) return *density.expected_count();
  return reduced<Quantity>(elements_of(yields), std::plus());
}

void write_binned(Output& output, const TermDescription& term) {
  const Density& density = *term.density;
  const Tree axes = output.axes(*term.histogram, density.observables());
  std::string name = DensityWriter(output).write(density);
  if (term.rule == BinRule::kIntegral) {
    if (!density.is_extended()) {
      refuse_to_write("integrals over bins of a density that is not extended",
                      "extend it, or use BinRule::kCentre");
    }
    name = output.add_distribution(name + "_counts", "bincounts_extended_dist",
                                   {{"dist", name},
                                    {"rate", output.value(count_in_scalars(node_of(density)))},
                                    {"axes", axes}});
  }
  output.observed.push_back(output.add_histogram(name, *term.histogram, density.observables()));
  output.models.push_back(std::move(name));
}

std::string write_correlated(Output& output, const TermDescription& term) {
  const std::size_t size = term.measured.size();
  std::vector<std::string> measured;
  std::vector<std::string> means;
  const std::vector<Quantity> elements = elements_of(term.quantities);
  Tree rows;
  for (std::size_t i = 0; i < size; ++i) {
    means.push_back(output.name_of(elements[i]));
    measured.push_back(output.measured(means.back(), term.measured[i]));
    rows.push_back(std::span(term.covariance).subspan(i * size, size));
  }
  return output.add_distribution("constraint", "multivariate_normal_dist",
                                 {{"x", measured}, {"mean", means}, {"covariances", rows}});
}

// An array becomes a constraint for each element.
void write_independent(Output& output, const TermDescription& term) {
  const std::vector<Quantity> elements = elements_of({term.quantities[0]});
  const bool is_poisson = term.quantities.size() == 1;
  if (!is_poisson && !term.quantities[1].parameters().empty()) {
    refuse_to_write(fmt::format("a constraint whose error is {}", label_of(term.quantities[1])),
                    "use constraint() with a density");
  }
  const std::vector<double> errors =
      is_poisson ? std::vector<double>() : term.quantities[1].values();
  // Only its name tells a log-normal constraint from a Gaussian one.
  const bool is_log = term.kind == "log_normal_constraint";
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const double measured = term.measured[i];
    output.constraints.push_back(
        is_poisson ? output.add_poisson_constraint(elements[i], measured)
                   : output.add_gaussian_constraint(
                         is_log ? formula_in("log(value)", {"value"}, {elements[i]}) : elements[i],
                         is_log ? std::log(measured) : measured, errors[i % errors.size()]));
  }
}

std::string write_constraint(Output& output, const TermDescription& term) {
  if (!term.density) return write_correlated(output, term);
  const Observable x = term.density->observables()[0];
  if (x.ranges().size() > 1) refuse_to_write("a union of ranges", "give the constraint one range");
  return output.with_variable(x, output.measured(x.name(), term.measured[0], x.ranges()[0]),
                              [&] { return DensityWriter(output).write(*term.density); });
}

void write_terms(Output& output, const Loss& loss) {
  for (const hist::Spec* spec : hist::specs_of(loss)) write_histfactory(output, *spec);
  for (const std::shared_ptr<Term>& part : terms_of(loss)) {
    const TermDescription& term = part->description();
    if (term.has_replaced_data || term.type == TermType::kLeastSquares ||
        term.type == TermType::kCustom) {
      refuse_to_write(fmt::format("a loss made by {}()", term.kind),
                      "the format holds only distributions with their observed data");
    }
    if (!term.range.is_everything()) {
      refuse_to_write("a loss with a fit range",
                      "the format has one range for the fit and the yields, so write one without");
    }
    if (term.type == TermType::kDensity) {
      term.histogram ? write_binned(output, term) : write_unbinned(output, term);
    } else if (term.type == TermType::kConstraint && !term.density && term.covariance.empty()) {
      write_independent(output, term);
    } else if (term.type == TermType::kConstraint) {
      output.constraints.push_back(write_constraint(output, term));
    }
  }
  if (output.models.empty()) refuse_to_write("constraints alone", "add a channel with data");
  // RooFit includes the factors of a channel in every fit, but not `aux_distributions`. It drops a
  // constraint whose parameter is in no product, so each channel becomes one.
  for (std::size_t i = 0; i < output.models.size() && !output.constraints.empty(); ++i) {
    std::vector<std::string> factors = i == 0 ? output.constraints : std::vector<std::string>();
    factors.insert(factors.begin(), output.models[i]);
    output.models[i] =
        output.add_distribution(factors[0] + "_channel", "product_dist", {{"factors", factors}});
  }
}

// What RooFit needs to join the channels into one simultaneous model and one data set.
Tree roofit_hints(Output& output, const std::string& analysis) {
  Tree categories = {{"index_cat", output.new_name("channel")}};
  for (std::size_t i = 0; i < output.observed.size(); ++i) {
    categories["indices"].push_back(i);
    categories["labels"].push_back(output.observed[i].substr(kDataPrefix.size()));
  }
  const std::string model = output.new_name("simultaneous");
  Tree hints = {{"ModelConfigs", {{analysis, {{"mcName", "ModelConfig"}, {"pdfName", model}}}}},
                {"combined_datasets", {{"data", categories}}},
                {"combined_distributions", {{model, categories}}}};
  hints["combined_distributions"][model]["distributions"] = output.models;
  return hints;
}

// The library puts either everything or each number on a line of its own. This has a line for each
// item of a list, and leaves out an empty one.
void append_section(std::string& text, std::string_view key, const Tree& section) {
  if (section.empty()) return;
  text += fmt::format("{}\n  \"{}\": ", text.empty() ? '{' : ',', key);
  if (!section.is_array()) {
    text += text_of(section);
    return;
  }
  for (const Tree& item : section) {
    (text += &item == &section.front() ? "[\n    " : ",\n    ") += text_of(item);
  }
  text += "\n  ]";
}

std::string document_text(const Loss& loss, const std::optional<Parameter>& parameter_of_interest) {
  if (const std::vector<Parameter> blinded = blinded_parameters(loss); !blinded.empty()) {
    refuse_to_write(fmt::format("the blinded parameter '{}'", blinded[0].name()),
                    "the file would hold its offset, so write the model without blinding");
  }
  const std::vector<Parameter> parameters = loss.parameters();
  Output output(parameters);
  std::vector<std::string> of_interest;
  if (parameter_of_interest) {
    if (std::ranges::none_of(parameters,
                             [&](const Parameter& p) { return p.is(*parameter_of_interest); })) {
      throw ModelError(fmt::format("the loss does not depend on the parameter of interest '{}'",
                                   parameter_of_interest->name()));
    }
    of_interest.push_back(output.name_of(*parameter_of_interest));
  }
  write_terms(output, loss);
  const std::string analysis = output.new_name("analysis");
  const std::string likelihood = output.new_name("likelihood");
  const std::string globals = analysis + "_global_observables";
  const auto domain = [](std::string_view name, const Tree& axes) {
    return Tree{{"name", name}, {"type", "product_domain"}, {"axes", axes}};
  };
  Tree misc = {{"ROOT_internal", roofit_hints(output, analysis)}};
  if (output.stops_at_zero == true) misc["stitch"]["yields_stop_at_zero"] = true;

  std::string text;
  const auto add = std::bind_front(append_section, std::ref(text));
  const auto add_one = [&](std::string_view key, const Tree& item) {
    add(key, Tree::array({item}));
  };
  const Tree package = {{"name", "stitch"}, {"version", STITCH_VERSION}};
  add("metadata", Tree{{"hs3_version", "0.2"}, {"packages", Tree::array({package})}});
  add("distributions", output.distributions);
  add("functions", output.functions);
  add("domains",
      Tree{domain("default_domain", output.domain), domain(globals, output.global_observables)});
  add_one("parameter_points", {{"name", "default_values"}, {"parameters", output.start_values}});
  add_one("likelihoods",
          {{"name", likelihood}, {"distributions", output.models}, {"data", output.observed}});
  add_one("analyses", {{"name", analysis},
                       {"likelihood", likelihood},
                       {"parameters_of_interest", of_interest},
                       {"domain", "default_domain"},
                       {"domains", Tree::array({globals})},
                       {"init", "default_values"}});
  add("data", output.data);
  add("misc", misc);
  text += "\n}\n";
  return text;
}

}  // namespace
}  // namespace hs3

void write_hs3(const std::filesystem::path& path, const Loss& loss,
               const std::optional<Parameter>& parameter_of_interest) {
  const support::StandardFloatMode float_mode;
  const Communicator ranks = communicator_of(terms_of(loss));
  ranks.together([&] {
    const std::string text = hs3::document_text(loss, parameter_of_interest);
    if (ranks.rank() == 0) support::write_file<FileError>(path, {text});
  });
}

}  // namespace stitch::fit
