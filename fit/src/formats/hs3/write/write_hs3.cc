#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/error.h>
#include <stitch/fit/model_file.h>

#include <algorithm>
#include <cmath>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/formats/hs3/write/output.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/density_node.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace hs3 {
namespace {

void write_unbinned(Output& output, const TermDescription& term, LikelihoodNames& names) {
  const std::vector<Observable> observables = term.density->observables();
  const Tree axes = transformed(observables, [&](const Observable& x) {
    return axis_over(output.name_of(x), x.ranges()[0]);
  });
  names.distributions.push_back(write_density(output, *term.density));

  const Dataset events = term.dataset->within(observables).gathered();
  // An object copies its members as it grows, so the long lists are filled in once it has all keys.
  Tree members = {{"axes", axes}, {"entries", Tree::array()}};
  if (events.is_weighted()) members["weights"] = nullptr;
  names.data.push_back(output.add_data(names.distributions.back(), "unbinned", members));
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

void write_binned(Output& output, const TermDescription& term, LikelihoodNames& names) {
  const Density& density = *term.density;
  const Tree axes = output.axes(*term.histogram, density.observables());
  std::string name = write_density(output, density);
  if (term.rule == BinRule::kIntegral) {
    if (!density.is_extended()) {
      refuse_to_write("integrals over bins of a density that is not extended",
                      "extend it, or use BinRule::kCentre");
    }
    name = output.add_distribution(name + "_counts", "bincounts_extended_dist",
                                   {{"dist", name},
                                    {"rate", output.value(*node_of(density).expected_count())},
                                    {"axes", axes}});
  }
  names.data.push_back(output.add_histogram(name, *term.histogram, density.observables()));
  names.distributions.push_back(std::move(name));
}

std::string write_correlated(Output& output, const TermDescription& term) {
  const std::size_t size = term.measured.size();
  std::vector<std::string> measured;
  std::vector<std::string> means;
  Tree rows;
  for (std::size_t i = 0; i < size; ++i) {
    means.push_back(output.name_of(term.quantities[i]));
    measured.push_back(output.measured(means.back(), term.measured[i]));
    rows.push_back(std::span(term.covariance).subspan(i * size, size));
  }
  return output.add_distribution("constraint", "multivariate_normal_dist",
                                 {{"x", measured}, {"mean", means}, {"covariances", rows}});
}

std::string write_constraint(Output& output, const TermDescription& term) {
  if (term.kind == "poisson_constraint") {
    return write_poisson_constraint(output, term.quantities[0], term.measured[0]);
  }
  if (term.kind == "log_normal_constraint") {
    return write_gaussian_constraint(output, formula_in("log(value)", {"value"}, term.quantities),
                                     std::log(term.measured[0]), std::sqrt(term.covariance[0]));
  }
  if (term.kind == "gaussian_constraint") {
    return term.measured.size() > 1
               ? write_correlated(output, term)
               : write_gaussian_constraint(output, term.quantities[0], term.measured[0],
                                           std::sqrt(term.covariance[0]));
  }
  if (term.kind != "constraint") {
    refuse_to_write(fmt::format("a loss made by {}()", term.kind),
                    "the format holds only distributions with their observed data");
  }
  const Observable x = term.density->observables()[0];
  if (x.ranges().size() > 1) refuse_to_write("a union of ranges", "give the constraint one range");
  return output.with_variable(x, output.measured(x.name(), term.measured[0], x.ranges()[0]),
                              [&] { return write_density(output, *term.density); });
}

LikelihoodNames write_terms(Output& output, const Loss& loss) {
  LikelihoodNames names;
  for (const hist::Spec* spec : hist::specs_of(loss)) write_histfactory(output, *spec, names);
  for (const std::shared_ptr<Term>& part : terms_of(loss)) {
    const TermDescription& term = part->description();
    if (term.kind == "unbinned_nll") {
      write_unbinned(output, term, names);
    } else if (term.kind == "binned_nll") {
      write_binned(output, term, names);
    } else if (term.kind != "histfactory") {
      names.constraints.push_back(write_constraint(output, term));
    }
  }
  if (names.distributions.empty()) refuse_to_write("constraints alone", "add a channel with data");
  // RooFit includes the factors of a channel in every fit, but not `aux_distributions`. It drops a
  // constraint whose parameter is in no product, so each channel becomes one.
  for (std::size_t i = 0; i < names.distributions.size() && !names.constraints.empty(); ++i) {
    std::vector<std::string> factors = i == 0 ? names.constraints : std::vector<std::string>();
    factors.insert(factors.begin(), names.distributions[i]);
    names.distributions[i] =
        output.add_distribution(factors[0] + "_channel", "product_dist", {{"factors", factors}});
  }
  return names;
}

// Whether the shape variations stop at a yield of 0, as they do in a model that came from RooFit.
bool stops_at_zero(const Loss& loss) {
  std::set<bool> kinds;
  for (const hist::Spec* spec : hist::specs_of(loss)) {
    for (const hist::Channel& channel : spec->channels) {
      for (const hist::Sample& sample : channel.samples) {
        if (!sample.shape_variations.empty() || !sample.norm_variations.empty()) {
          kinds.insert(sample.is_clipped);
        }
      }
    }
  }
  if (kinds.size() > 1) {
    refuse_to_write("HistFactory models of which only some stop their yields at 0",
                    "write the one from RooFit to a file of its own");
  }
  return kinds.contains(true);
}

// What RooFit needs to join the channels into one simultaneous model and one data set.
Tree roofit_hints(Output& output, const std::string& analysis, const LikelihoodNames& names) {
  Tree categories = {{"index_cat", output.new_name("channel")}};
  for (std::size_t i = 0; i < names.data.size(); ++i) {
    categories["indices"].push_back(i);
    categories["labels"].push_back(names.data[i].substr(kDataPrefix.size()));
  }
  const std::string model = output.new_name("simultaneous");
  Tree hints = {{"ModelConfigs", {{analysis, {{"mcName", "ModelConfig"}, {"pdfName", model}}}}},
                {"combined_datasets", {{"data", categories}}},
                {"combined_distributions", {{model, categories}}}};
  hints["combined_distributions"][model]["distributions"] = names.distributions;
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
  const LikelihoodNames names = write_terms(output, loss);
  const std::string analysis = output.new_name("analysis");
  const std::string likelihood = output.new_name("likelihood");
  const std::string globals = analysis + "_global_observables";
  const auto domain = [](std::string_view name, const Tree& axes) {
    return Tree{{"name", name}, {"type", "product_domain"}, {"axes", axes}};
  };
  Tree misc = {{"ROOT_internal", roofit_hints(output, analysis, names)}};
  if (stops_at_zero(loss)) misc["stitch"]["yields_stop_at_zero"] = true;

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
          {{"name", likelihood}, {"distributions", names.distributions}, {"data", names.data}});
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
